"""Whatever happens to the cache, a scan brings back the same results."""

import errno
import os
import shutil
import subprocess
import sys
from itertools import cycle

import numpy as np
import pandas as pd
import pytest
import torch

import dlprio_core as dp
from dlprio_core.cli import main
from dlprio_core.core.errors import NotReadyError
from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.models.training.finetune import load_checkpoint, save_tensors
from dlprio_core.session import Session
from dlprio_core.signals import mutants
from dlprio_core.signals.array_file import ArrayFile
from dlprio_core.signals.scanning import is_pending, needs_scan
from tests.samples import CLASSES, clustered, sentences, write_images, write_npz


def halve(file):
    os.truncate(file, file.stat().st_size // 2)


def empty(file):
    os.truncate(file, 0)


def overwrite(file):
    before = file.stat()
    with file.open("r+b") as opened:
        opened.seek(before.st_size // 2)
        opened.write(b"\xff" * (before.st_size - before.st_size // 2))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns + 10**9))  # clocks tick slowly


DAMAGES = (halve, empty, os.remove, overwrite)


def outputs_alone(folder):
    arrays, truth = clustered(30, seed=0)
    source = write_npz(folder / "train.npz", **arrays, labels=truth, site=truth % 2)
    return dp.Project.create(folder / "p", source)


def texts(folder):
    topics = ["food", "sport"] * 6
    pd.DataFrame({"text": sentences(topics), "label": topics}).to_csv(folder / "t.csv", index=False)
    return dp.Project.create(folder / "p", folder / "t.csv", embedder="none")


def zipped_images(folder):
    write_images(folder / "data", [f"{CLASSES[i % 2]}/{i}.png" for i in range(4)])
    archive = shutil.make_archive(folder / "data", "zip", folder / "data")
    return dp.Project.create(folder / "p", archive, embedder="none")


def cache_files(folder, pattern):
    """Those that hold anything."""
    return sorted(f for f in folder.glob(f"cache/{pattern}") if f.is_file() and f.stat().st_size)


def results(project):
    return project.queue("faults").ranking().to_csv()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "pattern"),
    [(outputs_alone, "**/*"), (texts, "splits/**/inputs*"), (zipped_images, "[!s]*/**/*")],
)
def test_a_scan_rebuilds_any_one_file(make, pattern, tmp_path, capsys):
    make(tmp_path).scan()
    folder = tmp_path / "p"
    expected, count = results(dp.Project.open(folder)), len(cache_files(folder, pattern))
    assert count
    for index, damage in zip(range(count), cycle(DAMAGES)):
        file = cache_files(folder, pattern)[index]
        damage(file)
        assert main(["status", str(folder)]) == 0
        out, err = capsys.readouterr()
        assert "faults,train,True" in out or "scan" in err, file
        (project := dp.Project.open(folder)).scan()
        assert results(project) == expected, file


@pytest.mark.parametrize("damage", DAMAGES[:3])
def test_a_scan_does_without_its_memo_of_files(damage, tmp_path):
    data = write_images(tmp_path / "data", ["red/a.png", "blue/b.png"])
    dp.Project.create(tmp_path / "p", data, embedder="none")
    damage(next(tmp_path.glob("p/cache/splits/train/files-*.json")))
    write_images(data, ["red/c.png"], seed=1)
    assert len(Session(tmp_path / "p").dataset.split("train")) == 3


def test_a_copied_cache_needs_no_scan(colours, tmp_path):
    folder = shutil.copytree(colours, tmp_path / "p", copy_function=shutil.copy)  # new times
    assert not needs_scan(Session(folder, passive=True).signals, [mutants.MUTANTS])


def test_an_open_project_notices_that_the_files_it_has_mapped_are_gone(tmp_path):
    (project := outputs_alone(tmp_path)).scan()
    expected, server = results(project), Session(tmp_path / "p", passive=True)
    for pattern in ("signals/*/*/*/*.npy", "splits/*/*/*.npy"):
        server.queue(FAULTS).ranked()
        for file in tmp_path.glob(f"p/cache/{pattern}"):
            empty(file)
        if "signals" in pattern:
            assert needs_scan(server.signals)
        else:
            with pytest.raises(NotReadyError, match="needs a scan"):
                server.queue(FAULTS)
        assert results(project) == expected


@pytest.mark.slow
def test_a_plain_scan_rebuilds_mutants_even_if_damaged_again_halfway(
    colours, tmp_path, monkeypatch
):
    folder = shutil.copytree(colours, tmp_path / "p")
    expected, train = results(dp.Project.open(folder)), mutants._train_mutant
    (file,) = folder.glob("cache/signals/mutants/*/*/kept_input.npy")
    halve(file)
    signals = Session(folder, passive=True).signals
    assert needs_scan(signals) and is_pending(signals, mutants.MUTANTS, "train")

    def stop_at_the_second(signals, split, entry, layer, *rest):
        if layer == mutants.LAYERS[1]:
            raise KeyboardInterrupt
        train(signals, split, entry, layer, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(mutants, "_train_mutant", stop_at_the_second)
        dp.Project.open(folder).scan()
    file.unlink()
    (project := dp.Project.open(folder)).scan()
    assert file.exists() and results(project) == expected


@pytest.mark.parametrize("damage", DAMAGES[:3])
def test_a_damaged_checkpoint_counts_as_none(damage, tmp_path):
    save_tensors({"weight": torch.ones(100)}, file := tmp_path / "run.safetensors")
    assert load_checkpoint(file)["weight"].sum() == 100
    damage(file)
    assert load_checkpoint(file) is None


def test_rows_are_written_in_any_order(tmp_path):
    file = ArrayFile.create(tmp_path / "a.npy", np.float16, (6, 2))
    values = np.arange(8).reshape(4, 2)
    file.write(np.array([4, 5, 0, 2]), values)
    assert np.load(file.path).tolist() == [[4, 5], [0, 0], [6, 7], [0, 0], [0, 1], [2, 3]]


def test_a_scan_that_fills_the_disk_says_so_and_resumes(colours, tmp_path, monkeypatch, capsys):
    folder = shutil.copytree(colours, tmp_path / "p")
    shutil.rmtree(folder / "cache/signals/sketch")

    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(ArrayFile, "write", full)
        assert main(["scan", str(folder)]) == 2
    assert "No space left" in capsys.readouterr().err
    assert main(["scan", str(folder)]) == 0
    assert results(dp.Project.open(folder)) == results(dp.Project.open(colours))


ON_A_SMALL_DISK = """
import subprocess, sys
from dlprio_core.cli import main
from dlprio_core.session import Session
from dlprio_core.signals.sketch import SKETCH

disk, source = sys.argv[1:]
assert main(["init", f"{disk}/p", "--train", source, "--embedder", "none"]) == 0
assert main(["scan", f"{disk}/p"]) == 2
subprocess.run(["mount", "-o", "remount,size=20m", disk], check=True)
assert len(Session(f"{disk}/p").signals.get(SKETCH, "train")) == 300
"""


@pytest.mark.slow
def test_a_disk_that_really_fills_kills_nothing(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = 'mount -t tmpfs -o size=400k tmpfs "$0" && exec "$@"'
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, disk]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"]).returncode:
        pytest.skip("this system lets no test mount a disk of its own")
    topics = ["food", "sport"] * 150
    source = write_npz(tmp_path / "t.npz", texts=sentences(topics), labels=topics)
    command = [*mounted, sys.executable, "-c", ON_A_SMALL_DISK, disk, source]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0 and "No space left" in run.stderr, run.stderr
