"""Scans that are killed, short of memory, or spread over a Ray cluster."""

import secrets
import subprocess
import tempfile
import time
from collections import Counter
from dataclasses import replace
from signal import SIGKILL

import numpy as np
import pytest
from safetensors.torch import save_file

import dlprio_core as dp
from dlprio_core.session import Session
from dlprio_core.signals import cluster as spreading
from dlprio_core.signals.mutants import MUTANTS
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.sketch import SKETCH
from dlprio_core.tasks.classification.signals.stability import STABILITY
from tests.browser.harness import COMMAND
from tests.samples import CLASSES, coloured, write_npz

WATCHED = """
import os, pathlib, signal
import torch
from torch import nn

HERE = pathlib.Path(__file__).parent

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(192, 8), nn.ReLU(), nn.Linear(8, 3))

    def forward(self, images):
        if (HERE / "most").exists() and len(images) > int((HERE / "most").read_text()):
            raise torch.OutOfMemoryError("CUDA out of memory")
        if (HERE / "calls").exists() and len(images) == 256:
            with (HERE / "calls").open("a") as log:
                print(os.getpid(), float(images.double().square().sum()), file=log)
            if (HERE / "die").exists() and len((HERE / "calls").read_text().splitlines()) > 3:
                os.rename(HERE / "die", HERE / "died")
                os.kill(os.getpid(), signal.SIGKILL)
        return self.layers(images)
"""
BATCHES = 8
"""The fewest that a cluster shares between two workers."""


@pytest.fixture
def make(tmp_path):
    """Projects on the same data and model, whose every full batch is logged in `calls`."""
    (tmp_path / "net.py").write_text(WATCHED)
    exec(WATCHED, names := {"__file__": tmp_path / "net.py"})
    save_file(names["Net"]().state_dict(), tmp_path / "net.safetensors")

    def project(name, batches=BATCHES):
        if not (train := tmp_path / f"train-{batches}.npz").exists():
            truth = np.arange(256 * batches) % 3
            write_npz(train, images=coloured(truth), labels=truth, classes=CLASSES)
        model = f"{tmp_path}/net.py:Net", tmp_path / "net.safetensors"
        dp.Project.create(tmp_path / name, train, None, *model, "none")
        (session := Session(tmp_path / name)).set(
            {"mutants": {"epochs": 1}, "relations": {"use": []}, "device": "cpu"}
        )
        return session

    return project


def calls(folder):
    return [line.split() for line in (folder / "calls").read_text().splitlines()]


def assert_same_signals(first, second, signals, tolerance=1e-5):
    for signal in signals:
        first.signals.get(signal, "train")
        assert second.signals.lookup(signal, "train") is not None
        found = second.signals.entry(signal, "train").arrays()
        for key, expected in first.signals.entry(signal, "train").arrays().items():
            np.testing.assert_allclose(found[key], expected, atol=tolerance, err_msg=key)


@pytest.mark.slow
def test_a_killed_scan_repeats_one_batch(make, tmp_path):
    session, whole = make("killed"), make("whole")
    (tmp_path / "calls").touch()
    (tmp_path / "die").touch()
    assert subprocess.run([*COMMAND, "scan", session.folder]).returncode == -SIGKILL
    session.signals.get(OUTPUTS, "train")
    counts = Counter(batch for _, batch in calls(tmp_path))
    assert sorted(counts.values()) == [1] * (BATCHES - 1) + [2]
    assert_same_signals(whole, session, [OUTPUTS])


@pytest.mark.slow
def test_after_a_restart_only_checkpointed_rows_are_trusted(make, tmp_path, monkeypatch):
    session = make("killed")
    (tmp_path / "calls").touch()
    (tmp_path / "die").touch()
    subprocess.run([*COMMAND, "scan", session.folder])
    entry = session.signals.entry(OUTPUTS, "train")
    unsure = 3 - int(entry.get("_filled").sum()) // 256
    monkeypatch.setattr("psutil.boot_time", time.time)
    session.signals.get(OUTPUTS, "train")
    assert len(calls(tmp_path)) == BATCHES + 1 + unsure


@pytest.mark.slow
def test_batches_shrink_when_memory_runs_out_and_give_the_same_values(make, tmp_path):
    roomy, tight, hopeless = (make(name, batches=2) for name in ("roomy", "tight", "hopeless"))
    roomy.signals.get(MUTANTS, "train")
    (tmp_path / "most").write_text("20")
    tight.signals.get(MUTANTS, "train")
    assert_same_signals(roomy, tight, [OUTPUTS, MUTANTS], 1e-3)
    (tmp_path / "most").write_text("0")
    with pytest.raises(dp.DlprioError, match="out of memory"):
        hopeless.scan()


@pytest.fixture
def cluster(monkeypatch):
    """The address of a real cluster of two CPUs, on loopback."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps to loopback, anywhere
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())  # or Ray keeps one in the home folder
    ray = pytest.importorskip("ray")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        own = {"_node_ip_address": "127.0.0.1", "_temp_dir": scratch, "include_dashboard": False}
        started = ray.init("local", num_cpus=2, num_gpus=0, object_store_memory=2**27, **own)
        try:
            assert started.address_info["gcs_address"].startswith("127.0.0.1:")
            yield started.address_info["gcs_address"]
        finally:
            ray.shutdown()


@pytest.mark.ray
def test_a_ray_scan_gives_the_local_signals_and_a_killed_worker_costs_its_chunk(
    make, cluster, tmp_path
):
    local, spread = make("local"), make("spread")
    compared = [OUTPUTS, STABILITY, SKETCH, MUTANTS]
    for signal in compared:
        local.signals.get(signal, "train")
    (tmp_path / "calls").touch()
    (tmp_path / "die").touch()
    command = [*COMMAND, "scan", spread.folder, "--mutants", "--ray", cluster]
    with subprocess.Popen(command) as driver:
        assert driver.wait() == 0
    assert_same_signals(local, spread, compared, 1e-3)
    inference = calls(tmp_path)[: BATCHES + 2]
    assert (tmp_path / "died").exists() and str(driver.pid) not in {p for p, _ in calls(tmp_path)}
    assert len({batch for _, batch in inference}) >= BATCHES and len({p for p, _ in inference}) > 1


def test_a_chunk_that_keeps_killing_workers_ends_the_scan(make, tmp_path):
    order = spreading._Order.of(make("p", batches=1).signals)
    worker, chunk = spreading._Worker(order, SKETCH, "train", tmp_path), np.arange(4).tobytes()
    errors = [worker({"rows": chunk})["error"] for _ in range(5)]
    assert errors[:4] == [""] * 4 and "Every Ray worker dies" in errors[4]
    unseen = spreading._Worker(replace(order, folder=tmp_path / "no"), SKETCH, "train", tmp_path)
    assert "at the same paths" in unseen({"rows": chunk})["error"]


def test_a_client_address_is_refused(small, tmp_path):
    with pytest.raises(dp.DlprioError, match="ray:// client"):
        Session(tmp_path / "small").scan(ray="ray://127.0.0.1:1")
