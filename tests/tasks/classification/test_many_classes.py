"""Nothing is kept or solved for every pair of classes, or of columns."""

import tracemalloc

import numpy as np
import pytest

import dlprio_core as dp
from dlprio_core.core.arrays import softmax
from dlprio_core.insights.rates import Rates
from dlprio_core.numerics.probe import Projection
from dlprio_core.signals.views import _axes
from dlprio_core.tasks.classification.checks import mismatch
from dlprio_core.tasks.classification.guesses.trust import one_sidedness
from dlprio_core.tasks.classification.guesses.unseen import class_shift
from dlprio_core.tasks.classification.mistakes import Mistakes
from dlprio_core.tasks.classification.signals.surprise import distance_surprise
from tests.samples import write_npz

CLASSES = 4000
LABELS = np.random.default_rng(0).integers(CLASSES, size=20).repeat(3)
LOGITS = np.random.default_rng(0).standard_normal((60, CLASSES), np.float32)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_refit_and_the_mistakes_need_less_than_a_byte_for_each_pair_of_classes(tmp_path):
    train = write_npz(tmp_path / "t.npz", labels=LABELS, logits=LOGITS)
    project = dp.Project.create(tmp_path / "p", train, write_npz(tmp_path / "n.npz", logits=LOGITS))
    faults, failures = project.queue("faults"), project.queue("failures", "deepgini")
    for queue in (faults, failures):
        queue.ranking()
        queue.record({str(row): str(LABELS[-row]) for row in range(20)}, "ana")
    assert peak_bytes(faults.ranking) < CLASSES**2
    rates = Rates.of(failures._queue())
    assert rates.finds.sum() == 20 and peak_bytes(lambda: Mistakes.of(rates)) < CLASSES**2


@pytest.mark.parametrize(
    "work",
    [
        lambda: class_shift(softmax(LOGITS), LABELS, softmax(LOGITS[:30])),
        lambda: mismatch(LABELS, LABELS[::-1], list(map(str, range(CLASSES))), True),
        lambda: one_sidedness(LABELS, LABELS[::-1], CLASSES),
    ],
    ids=["class shift", "class order", "one-sidedness"],
)
def test_comparisons_need_less_than_a_byte_for_each_pair_of_classes(work):
    work()  # its imports are not counted
    assert peak_bytes(work) < CLASSES**2


@pytest.mark.parametrize(
    "project", [lambda rows: Projection.fit(rows, 32), lambda rows: _axes(rows, 32, 1, 0)]
)
def test_wide_vectors_need_a_few_times_their_own_memory(project):
    vectors = np.random.default_rng(0).standard_normal((100, 5000), np.float32)
    project(vectors[:, :10])  # its imports are not counted
    assert peak_bytes(lambda: project(vectors)) < 12 * vectors.nbytes


def test_one_sidedness_is_counted_by_pair_of_classes():
    first, second = np.repeat([[5, 9999], [9999, 5], [7, 8], [3, 3]], [30, 2, 1, 50], axis=0).T
    by_chance = np.sqrt(2 * 32 / np.pi) + 1
    expected = (28 + 1 - by_chance) / (33 - by_chance)
    assert one_sidedness(first, second, 10_000) == pytest.approx(expected)


def test_surprise_among_many_classes_is_that_of_the_formula():
    generator = np.random.default_rng(0)
    known, queries = np.float32(generator.normal(size=(2, 120, 5)))
    classes, predicted = np.arange(120) % 37, generator.integers(37, size=120)

    def nearest(point, rows):
        return min(rows, key=lambda row: np.linalg.norm(row - point))

    found = distance_surprise(known, classes, queries, predicted)
    for x, guess, surprise in zip(queries[:30], predicted, found, strict=False):
        a = nearest(x, known[classes == guess])
        b = nearest(a, known[classes != guess])
        assert surprise == pytest.approx(np.linalg.norm(x - a) / np.linalg.norm(a - b), rel=1e-4)
