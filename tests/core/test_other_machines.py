"""What macOS, Windows and older GPUs need. Each is simulated, since the tests run on Linux."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import dlprio_core as dp
from dlprio_core.cli import main
from dlprio_core.core.progress import silent
from dlprio_core.numerics import device, neighbours, searching
from dlprio_core.signals.map import flat_map
from tests.samples import CLASSES, coloured, write_net, write_npz


@pytest.fixture
def without_faiss(monkeypatch):
    monkeypatch.setattr(searching, "USES_FAISS", False)
    monkeypatch.setitem(sys.modules, "faiss", None)


def clustered(count):
    generator = np.random.default_rng(0)
    centres = generator.normal(size=(20, 16))
    return np.float32(centres[np.arange(count) % 20] + 0.2 * generator.normal(size=(count, 16)))


@pytest.mark.parametrize(("exact_up_to", "recall"), [(10_000, 1), (100, 0.95)])
def test_neighbours_are_found_without_faiss(without_faiss, monkeypatch, exact_up_to, recall):
    monkeypatch.setattr(neighbours, "EXACT_UP_TO", exact_up_to)
    vectors = clustered(1500)
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    true = np.argsort(-(units @ units.T), axis=1)[:, 1:6]
    similarities, rows = neighbours.nearest(vectors, vectors, 5, "cpu", np.arange(1500))
    assert (rows[:, :, None] == true[:, None]).any(axis=2).mean() >= recall - 1e-3
    assert (np.diff(similarities, axis=1) <= 0).all()


def test_distances_are_the_same_with_and_without_faiss(request):
    vectors = clustered(200)
    true = np.sort(np.linalg.norm(vectors[:9, None] - vectors, axis=2), axis=1)[:, :4]
    assert searching.nearest_by_distance(vectors, vectors[:9], 4)[0] == pytest.approx(
        true, abs=0.01
    )
    request.getfixturevalue("without_faiss")
    assert searching.nearest_by_distance(vectors, vectors[:9], 4)[0] == pytest.approx(
        true, abs=0.01
    )


@pytest.mark.slow
def test_the_map_is_drawn_without_faiss(without_faiss):
    places = flat_map(clustered(100), 0, silent)
    gaps = np.linalg.norm(places[:, None] - places, axis=2) + 1e9 * np.eye(100)
    assert (gaps.argmin(axis=1) % 20 == np.arange(100) % 20).mean() > 0.9


@pytest.fixture
def gpu_without_kernels(monkeypatch):
    ones = torch.ones

    def failing(*shape, device="cpu", **named):
        if str(device).startswith("cuda"):
            raise RuntimeError("CUDA error: no kernel image is available for execution")
        return ones(*shape, **named)

    monkeypatch.setattr(torch, "ones", failing)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(device, "has_driver", lambda: True)
    for name in ("_fault_of", "_first_working"):  # each remembers what it found
        monkeypatch.setattr(device, name, getattr(device, name).__wrapped__)


def test_auto_passes_over_a_gpu_that_torch_has_no_kernels_for(gpu_without_kernels, caplog):
    assert device.choose("auto").type == "cpu" and device.accelerator("auto") is None
    assert "no kernel image" in caplog.text
    with pytest.raises(dp.DlprioError, match=r"no kernel image.*build of PyTorch"):
        device.choose("cuda")


def test_on_windows_serve_waits_for_the_server_and_keeps_its_arguments_whole(
    small, tmp_path, monkeypatch
):
    ran = []
    monkeypatch.setattr(
        "dlprio_core.cli.serving.sys", SimpleNamespace(platform="win32", executable=sys.executable)
    )
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(os, "execv", lambda *_: pytest.fail("execv returns at once on Windows"))
    monkeypatch.setattr(subprocess, "call", lambda command: ran.append(command) or 3)
    assert main(["serve", str(tmp_path / "small"), "--no-browser"]) == 3
    assert ran[0][:5] == [sys.executable, "-P", "-m", "streamlit", "run"]


@pytest.mark.slow
def test_on_windows_an_open_project_keeps_no_file_mapped(tmp_path, monkeypatch):
    def mapped_after_a_scan(name):
        labels = np.arange(30) % 3
        train = write_npz(
            tmp_path / "t.npz", images=coloured(labels), labels=labels, classes=CLASSES
        )
        project = dp.Project.create(
            tmp_path / name, train, model=write_net(tmp_path), embedder="none"
        )
        project.scan()
        ranking = project.queue("faults").ranking()
        return str(tmp_path / name) in Path("/proc/self/maps").read_text(), ranking

    mapped, ranking = mapped_after_a_scan("posix")
    monkeypatch.setattr("dlprio_core.core.files.MAPS_FILES", False)
    mapped_on_windows, same = mapped_after_a_scan("windows")
    assert mapped and not mapped_on_windows and same.equals(ranking)
