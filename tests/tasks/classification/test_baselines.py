"""The published failure rankers, against hand-worked values and the `dnn-tip` package."""

import numpy as np
import pytest
import scipy.stats
from dnn_tip.surprise import DSA

import dlprio_core as dp
from dlprio_core.numerics.uncertainty import entropy
from dlprio_core.session import Session
from dlprio_core.tasks.classification.rankers import mcp
from dlprio_core.tasks.classification.signals.dropout import DROPOUT
from dlprio_core.tasks.classification.signals.surprise import distance_surprise
from tests.samples import NET, clustered, coloured, write_net, write_npz


def test_entropy_is_scipys_in_bits():
    probs = np.array([[0.5, 0.5, 0], [1, 0, 0], [0.2, 0.3, 0.5]])
    np.testing.assert_allclose(entropy(probs), scipy.stats.entropy(probs, base=2, axis=1))


def test_mcp_takes_each_boundarys_closest_call_in_rounds():
    probs = np.array([[50, 45, 5], [52, 43, 5], [5, 70, 25], [60, 35, 5], [40, 55, 5]]) / 100
    order = np.argsort(-mcp.boundary_scores(np.log(probs), np.ones(5, bool)))
    assert order.tolist() == [0, 4, 2, 1, 3]


def test_dsa_equals_dnn_tips(tmp_path):
    (train, labels), (pool, _) = clustered(200, seed=0), clustered(50, seed=1)
    project = dp.Project.create(
        tmp_path / "p",
        write_npz(tmp_path / "train.npz", labels=labels, **train),
        write_npz(tmp_path / "pool.npz", **pool),
    )
    ranking = project.queue("failures", method="dsa").ranking()
    reference = DSA(train["features"], train["logits"].argmax(axis=1), badge_size=50)
    expected = reference(pool["features"], pool["logits"].argmax(axis=1))
    np.testing.assert_allclose(ranking["score"], expected[ranking["id"].astype(int)], rtol=1e-4)


def test_a_class_never_predicted_in_training_is_the_most_surprising():
    known, queries = np.array([[0.0], [4]]), np.array([[1.0], [7], [2]])
    surprise = distance_surprise(known, np.array([0, 1]), queries, np.array([0, 1, 2]))
    assert surprise.tolist() == [0.25, 0.75, 1.75]


def test_dropout_samples_only_the_dropout_layers(tmp_path):
    code = NET.replace("nn.Flatten(),", "nn.Flatten(), nn.BatchNorm1d(3),").replace("0.2", "0.5")
    pool = write_npz(tmp_path / "pool.npz", images=np.full((4, 2, 2, 3), [255, 0, 0], np.uint8))
    dp.Project.create(tmp_path / "p", None, pool, write_net(tmp_path, code), embedder="none")
    session = Session(tmp_path / "p")
    session.set({"dropout": {"passes": 1000}})
    # Red is dropped half the time, leaving a third each; else its logit is 16. Batch statistics
    # would make every pass uniform.
    probs = session.signals.get(DROPOUT, "pool")
    np.testing.assert_allclose(probs, [[1 / 6, 1 / 6, 2 / 3]] * 4, atol=0.04)
    scores = dp.Project.open(tmp_path / "p").queue("failures", method="dropout").ranking()["score"]
    np.testing.assert_allclose(
        sorted(scores), sorted(scipy.stats.entropy(probs, base=2, axis=1)), 1e-5
    )


def test_a_model_without_dropout_says_so(tmp_path):
    model = write_net(tmp_path, NET.replace("nn.Dropout(0.2), ", ""))
    pool = write_npz(tmp_path / "pool.npz", images=coloured([0, 1]))
    project = dp.Project.create(tmp_path / "p", None, pool, model, embedder="none")
    with pytest.raises(dp.DlprioError, match="no dropout layer"):
        project.queue("failures", method="dropout")


def test_deepgini_and_loss_match_hand_worked_scores(small):
    gini = small.queue("failures", method="deepgini").ranking()
    assert list(gini["id"]) == list("cadb")
    np.testing.assert_allclose(gini["score"], [0.6642, 0.54, 0.34, 0.0776], atol=1e-6)
    assert gini["reason"][1] == "The model gives 60% to cat and 30% to dog."
    loss = small.queue("faults", method="loss").ranking()
    assert list(loss["id"]) == list("wyxv")
    np.testing.assert_allclose(loss["score"], -np.log([0.02, 0.1, 0.37, 0.6]), atol=1e-6)
