"""DeepAbstraction's monitor boxes and ranking, against hand-worked values."""

import numpy as np

from dlprio_core.monitors.boxes import (
    ACCEPTED,
    REJECTED,
    UNCERTAIN,
    MonitorBoxes,
    default_tau,
    tau_clusters,
)
from dlprio_core.monitors.rankers import two_level_scores


def test_tau_keeps_the_first_k_that_one_more_cluster_hardly_improves():
    generator = np.random.default_rng(0)
    blobs = 30 * np.eye(3, 20)[np.arange(300) % 3] + generator.normal(size=(300, 20))
    assert len(set(tau_clusters(blobs, [0.05], 0)[0])) == 3
    assert len(set(tau_clusters(blobs, [0.6], 0)[0])) == 1  # a second cluster gains only a half
    assert (default_tau(0.98), default_tau(0.99)) == (0.05, 0.4)


def test_the_three_monitor_verdicts():
    # Predicted as 0: correct from 0 to 4, wrong from 3 to 6. Predicted as 1: correct at 8 and 9.
    vectors = np.array([[0.0], [4], [3], [6], [8], [9]])
    said, labels = np.array([0, 0, 0, 0, 1, 1]), np.array([0, 0, 1, 1, 1, 1])
    (boxes,) = MonitorBoxes.for_each([2], vectors, said, labels, 0)
    asked, predicted = np.array([[0.0], [4], [5], [-0.5], [8.5], [8.5]]), np.array([0] * 5 + [1])
    expected = [ACCEPTED, UNCERTAIN, REJECTED, REJECTED, REJECTED, ACCEPTED]
    assert boxes.verdicts(asked, predicted).tolist() == expected
    assert boxes.enlarged(0.25).verdicts(asked, predicted)[3] == ACCEPTED
    assert boxes.enlarged(0.2).verdicts(asked, predicted)[3] == REJECTED


def test_deepabstraction_orders_by_monitor_verdict_and_puts_zero_scores_last():
    verdicts = np.array([ACCEPTED, REJECTED, UNCERTAIN, REJECTED, REJECTED])
    scores = two_level_scores(verdicts, np.array([3.0, 0.1, 0.5, 0.2, 0.001]), 0.01)
    assert np.argsort(-scores).tolist() == [3, 1, 2, 0, 4]
