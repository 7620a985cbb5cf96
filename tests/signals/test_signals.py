import random
import shutil

import numpy as np
import pandas as pd
import pytest

import dlprio_core as dp
from dlprio_core.core.errors import NotReadyError
from dlprio_core.core.progress import Tracker
from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.core.task import tasks
from dlprio_core.models.training.vae import reconstruction_error
from dlprio_core.numerics import device
from dlprio_core.session import Session
from dlprio_core.signals import mutants
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.mutants import MUTANTS
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.rowwise import Work
from dlprio_core.signals.scanning import signals_of
from tests.samples import write_images, write_net


def fill(folder, names, stop_at=None):
    """Fill an entry with each name's length. Returns it, and the rows that were computed."""
    entry, computed = Entry(folder), []
    folder.mkdir(exist_ok=True)

    def compute(rows, _):
        if stop_at in rows:
            raise KeyboardInterrupt
        computed.extend(rows.tolist())
        return {"length": np.array([[len(names[row])] for row in rows])}

    entry.fill(pd.Index(names, dtype=object), Work(compute, 2).results, lambda filled: None)
    entry.finish()
    return entry.arrays()["length"][:, 0].tolist(), computed


def test_an_interrupted_signal_resumes(tmp_path):
    names = ["a", "bb", "ccc", "dddd", "eeeee"]
    with pytest.raises(KeyboardInterrupt):
        fill(tmp_path / "one", names, stop_at=2)
    assert fill(tmp_path / "one", names) == ([1, 2, 3, 4, 5], [2, 3, 4])


def test_only_new_inputs_are_computed(tmp_path):
    fill(tmp_path / "one", ["a", "bb", "ccc"])
    assert fill(tmp_path / "two", ["ccc", "dddd", "a"]) == ([3, 4, 1], [1])


def test_a_changed_model_gets_new_outputs(tmp_path):
    data = write_images(tmp_path / "data", ["red/a.png", "green/b.png", "blue/c.png"])
    project = dp.Project.create(tmp_path / "p", data, None, write_net(tmp_path), None, "none")

    def predicted():
        return list(project.queue("faults").ranking().sort_values("id")["predicted"])

    assert predicted() == ["blue", "green", "red"]
    (tmp_path / "net.py").write_text((tmp_path / "net.py").read_text().replace(".flip(0)", ""))
    assert predicted() == ["red", "green", "blue"]


def test_the_cache_can_be_deleted_under_an_open_project(small, tmp_path):
    queue = small.queue("faults")
    queue.record({"w": "dog"}, annotator="ana")
    before = queue.ranking()
    shutil.rmtree(tmp_path / "small" / "cache")
    with pytest.raises(NotReadyError):
        Session(tmp_path / "small", passive=True).queue(FAULTS)
    pd.testing.assert_frame_equal(queue.ranking(), before)


def test_removal_is_per_class():
    labels = np.array([0] * 4 + [1] * 4 + [-1])
    scores = np.array([9.0, 8, 7, 6, 1, 3, 2, 0, 99])
    assert np.flatnonzero(~mutants.without_top(scores, labels, 0.25)).tolist() == [0, 5, 8]
    activations = np.array([[0.0], [0.1], [5], [0.2], [9], [5], [5.1], [5.2], [0]])
    assert np.flatnonzero(~mutants.larger_clusters(activations, labels, 0)).tolist() == [2, 4, 8]


def test_each_mutant_is_fine_tuned_without_its_own_outliers(colours):
    signals = Session(colours).signals
    by_layer, original = signals.get(MUTANTS, "train").by_layer, signals.get(OUTPUTS, "train")
    logits = [original.scores, *(by_layer[layer].scores for layer in mutants.LAYERS)]
    assert len({outputs.tobytes() for outputs in logits}) == 4
    planted = np.arange(150) % 10 == 0
    assert (~by_layer["hidden"].kept == planted).all()
    assert (~by_layer["output"].kept).sum() == (~by_layer["output"].kept & planted).sum() == 6
    assert (~by_layer["input"].kept).sum() == 6


@pytest.mark.slow
def test_the_vae_finds_a_foreign_input_and_leaves_global_generators_alone():
    inputs = np.random.default_rng(0).random((200, 16), np.float32) * 0.1
    inputs[7] = 1
    before = random.getstate(), np.random.get_state()[1].tobytes()
    assert reconstruction_error(inputs, 3, device.choose("cpu")).argmax() == 7
    assert (random.getstate(), np.random.get_state()[1].tobytes()) == before


def test_time_left_ignores_work_that_was_resumed():
    times = iter([0, 10])
    tracker = Tracker(clock=lambda: next(times))
    tracker("Embedding", 600, 1000)
    tracker("Embedding", 700, 1000)
    assert str(tracker) == "Embedding: 70%, about 30 s left"


def test_a_signal_ruined_by_a_power_cut_starts_again(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fill(tmp_path / "one", ["a", "bb", "ccc"], stop_at=2)
    (tmp_path / "one/length.npy").write_bytes(bytes(200))
    assert fill(tmp_path / "one", ["a", "bb", "ccc"]) == ([1, 2, 3], [0, 1, 2])


@pytest.mark.parametrize(
    "signal", signals_of(tasks()["classification"]).values(), ids=lambda signal: signal.name
)
def test_a_scan_leaves_every_quick_signal_ready_or_says_why_not(colours, signal):
    store = Session(colours, passive=True).signals
    assert signal.title and signal.splits
    for split in set(signal.splits) & set(store.dataset.split_names):
        if not store.obstacle(signal, split):
            assert signal.costly or store.lookup(signal, split) is not None
            assert store.key(signal, split) == Session(colours).signals.key(signal, split)
