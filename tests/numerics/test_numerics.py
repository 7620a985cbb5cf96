"""The quick numeric routines, each against a slow and obvious one."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import dlprio_core as dp
from dlprio_core.core import arrays
from dlprio_core.core.arrays import softmax, unit_rows
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.monitors.boxes import MonitorBoxes
from dlprio_core.numerics import axes, copies, kernel, means, neighbours, probe
from dlprio_core.numerics.copies import near_pairs
from dlprio_core.session import Session
from dlprio_core.tasks.classification.rankers import testrank_networks
from tests.samples import clustered, write_npz

GENERATOR = np.random.default_rng


def test_long_arrays_give_what_short_ones_do(monkeypatch):
    logits = GENERATOR(0).normal(size=(300, 7))
    expected = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    monkeypatch.setattr(arrays, "BLOCK_CELLS", 7 * 70)
    np.testing.assert_allclose(softmax(logits), expected)
    assert (arrays.best_other(logits, logits.argmax(axis=1)) == logits.argsort()[:, -2]).all()
    assert softmax(logits[:0]).shape == (0, 7)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("spread", [0.2, 100], ids=["clusters", "no structure"])
def test_approximate_neighbours_find_95_percent(monkeypatch, spread, threads):
    generator = GENERATOR(0)
    centres = generator.normal(size=(60, 24))[generator.integers(60, size=4000)]
    vectors = centres + generator.normal(0, spread, centres.shape)
    vectors[:300] = vectors[0]  # one crowded cell, and empty ones
    own, units = np.arange(4000), unit_rows(vectors)
    true = neighbours.nearest(vectors, vectors, 10, own_rows=own)[0]
    monkeypatch.setattr(neighbours, "EXACT_UP_TO", 100)
    with threadpool_limits(threads, "blas"):
        similarities, rows = neighbours.nearest(vectors, vectors, 10, own_rows=own)
    assert (similarities >= true[:, -1:] - 1e-6).mean() >= 0.95 and (rows != own[:, None]).all()
    np.testing.assert_allclose(similarities, (units[:, None] * units[rows]).sum(axis=2), atol=1e-5)
    assert neighbours.nearest(vectors, vectors, 900, probes=1)[1].min() >= 0


def test_an_approximate_search_finds_the_near_copies(monkeypatch):
    vectors = GENERATOR(0).normal(size=(3000, 40))
    vectors[:50] = vectors[50:100] + GENERATOR(1).normal(0, 0.03, (50, 40))
    monkeypatch.setattr(neighbours, "EXACT_UP_TO", 100)
    assert {tuple(sorted(pair)) for pair in near_pairs(vectors)} == {(k, k + 50) for k in range(50)}


def test_the_bound_on_the_yardstick_loses_no_pair_and_spares_most_items(monkeypatch):
    vectors = GENERATOR(0).normal(size=(1500, 200))
    noise = np.linspace(0, 0.6, 100)[:, None] * GENERATOR(1).normal(size=(100, 200))
    vectors[:100] = vectors[100:200] + noise
    measured, yardstick = [], copies._yardstick
    monkeypatch.setattr(copies, "_yardstick", lambda *a: measured.extend(a[1]) or yardstick(*a))
    found = near_pairs(vectors)
    assert 100 < len(found) < 180 and len(measured) < 500
    monkeypatch.setattr(copies, "_longest_yardstick", lambda _, units: np.full(len(units), np.inf))
    np.testing.assert_array_equal(found, near_pairs(vectors))


@pytest.mark.parametrize(
    ("shape", "exact_up_to"),
    [((300, 40), 1024), ((40, 300), 1024), ((300, 250), 0)],
    ids=["tall", "wide", "by iteration"],
)
def test_principal_axes_are_those_of_a_full_decomposition(monkeypatch, shape, exact_up_to):
    monkeypatch.setattr(axes, "EXACT_UP_TO", exact_up_to)
    sample = np.float32(GENERATOR(0).normal(size=shape) / np.arange(1, shape[1] + 1))
    variances, found = axes.principal_axes(sample, 8)
    _, lengths, expected = np.linalg.svd(sample.astype(float))
    np.testing.assert_allclose(variances, lengths[:8] ** 2 / shape[0], rtol=1e-3)
    np.testing.assert_allclose(np.abs(expected[:8] @ found), np.eye(8), atol=0.01)


def test_an_axis_that_the_sample_does_not_fill_magnifies_no_other_item():
    known, others = GENERATOR(0).normal(size=(2, 20, 50))
    assert np.linalg.norm(probe.Projection.fit(known, 50).apply(others), axis=1).max() < 1


def test_rough_means_find_a_small_remote_cluster():
    vectors = np.float32(GENERATOR(0).normal(size=(1000, 8)))
    vectors[:10] += 12
    centres = means.refined_centres(vectors, means.spread_centres(vectors, 4, 0), 5)
    owners = means.closest_centres(vectors, centres)
    assert list(np.flatnonzero(owners == owners[0])) == list(range(10))
    np.testing.assert_allclose(centres[owners[0]], vectors[:10].mean(axis=0), rtol=1e-5)


@pytest.mark.parametrize("columns", [512, 4], ids=["together", "one by one"])
@pytest.mark.parametrize("first_axes", [64, 2], ids=["at once", "in two stages"])
def test_the_probes_are_scikit_learns(monkeypatch, columns, first_axes):
    monkeypatch.setattr("dlprio_core.numerics.logistic.FIRST_AXES", first_axes)
    monkeypatch.setattr("dlprio_core.numerics.logistic.MOST_COLUMNS", columns)
    given, truth = clustered(400, seed=0)
    vectors = probe.Projection.fit(given["embeddings"], 12).apply(given["embeddings"])
    labels = np.where(np.arange(400) % 7 == 0, -1, np.minimum(truth, 2))
    folds = probe.stratified_folds(labels, 0)
    found = np.exp(probe.out_of_fold_log_probs(vectors, labels, 4, folds, np.arange(400)))
    for fold in range(probe.FOLDS):
        taught = (folds != fold) & (labels >= 0)
        model = LogisticRegression(C=3, class_weight="balanced", tol=1e-8)
        expected = model.fit(vectors[taught], labels[taught]).predict_proba(vectors[folds == fold])
        np.testing.assert_allclose(found[folds == fold, :3], expected, atol=0.01)
    assert found[:, 3].max() < 1e-5


def test_left_out_predictions_are_those_of_fitting_without_the_item(monkeypatch):
    monkeypatch.setattr(kernel, "RIDGES", (0.3,))
    vectors = GENERATOR(0).normal(0, 0.5, (40, 4)).astype(np.float32)
    targets = np.sin(3 * vectors[:35, :1])
    found = kernel.KernelRidge(vectors, np.arange(35), 0).left_out(targets)
    among = np.exp(-0.7 * kernel.squared_distances(vectors, vectors))
    for row in range(40):
        rest = np.setdiff1d(np.arange(35), row)
        ridged = among[np.ix_(rest, rest)] + 0.3 * np.eye(len(rest))
        expected = among[row, rest] @ np.linalg.solve(ridged, targets[rest] - targets.mean())
        assert found[row] == pytest.approx(expected + targets.mean(), abs=0.01)


def test_boxes_in_torch_give_the_same_monitor_verdicts():
    given, truth = clustered(600, seed=0)
    logits = given["logits"].astype(np.float32)
    predicted = logits.argmax(axis=1)
    (boxes,) = MonitorBoxes.for_each([0.1], logits[:300], predicted[:300], truth[:300], 0)
    expected = boxes.verdicts(logits, predicted)
    assert set(expected) == {0, 1, 2}
    assert (boxes.verdicts(logits, predicted, torch.device("cpu")) == expected).all()


@pytest.mark.slow
def test_testrank_refits_warm_until_much_is_new_or_a_verdict_changes(tmp_path, monkeypatch):
    given, truth = clustered(600, seed=0)
    project = dp.Project.create(tmp_path / "p", pool=write_npz(tmp_path / "x.npz", **given))
    record = project.queue("failures", "deepgini").record
    epochs, train = [], testrank_networks._train
    monkeypatch.setattr(testrank_networks, "_train", lambda *a: (epochs.append(a[-1]), train(*a)))
    for count in (200, 220, 300):
        record({str(row): str(truth[row]) for row in range(count)}, "ana")
        queue = Session(tmp_path / "p").queue(FAILURES, None, "testrank")
        first = queue.ranked()[0][:20]
        assert (given["logits"].argmax(axis=1) != truth)[first].mean() > 0.6
    predicted = queue.outputs().predicted[0]
    record({"0": str((truth[0] + 1) % 4 if truth[0] == predicted else predicted)}, "ana")
    queue.ranked()
    assert epochs[::2] == [600, 20, 600, 600]
