import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import dlprio_core as dp
from dlprio_core.core.settings import Settings
from dlprio_core.monitors.rankers import RANKERS
from dlprio_core.ranking import dfaulo
from dlprio_core.ranking.contract import Evidence
from dlprio_core.session import Session
from dlprio_core.signals.mutants import LAYERS
from dlprio_core.tasks.classification.rankers import testrank, testrank_networks
from tests.samples import CLASSES, clustered, write_npz

EVERY = [(queue, ranker.name) for queue, rankers in RANKERS.items() for ranker in rankers]


@pytest.fixture
def project(colours, tmp_path):
    return dp.Project.open(shutil.copytree(colours, tmp_path / "copy"))


@pytest.mark.parametrize("answered", [0, 1, 12])
@pytest.mark.parametrize(("name", "method"), EVERY)
def test_every_ranker_keeps_the_contract(project, tmp_path, name, method, answered):
    queue = project.queue(name, method=method)
    answers = {str(row): CLASSES[row % 2] for row in range(answered)}
    queue.record(answers, annotator="ana")
    ranking = queue.ranking()
    count = 60 if name == "failures" else 150
    assert list(ranking) == ["id", "score", "predicted", "label", "suggested", "reason"]
    assert sorted(ranking["id"], key=int) == [str(row) for row in range(answered, count)]
    assert np.isfinite(ranking["score"]).all()
    assert ranking["score"].is_monotonic_decreasing
    assert (ranking["suggested"] != ranking["predicted" if name == "failures" else "label"]).all()
    assert ranking["reason"].str.fullmatch(r"[^{}]+\.").all()
    shutil.rmtree(tmp_path / "copy" / "cache" / "rankings", ignore_errors=True)
    again = dp.Project.open(tmp_path / "copy").queue(name, method=method).ranking()
    pd.testing.assert_frame_equal(again, ranking)


def test_deepgini_and_loss_match_hand_worked_scores(small):
    gini = small.queue("failures", method="deepgini").ranking()
    assert list(gini["id"]) == list("cadb")
    np.testing.assert_allclose(gini["score"], [0.6642, 0.54, 0.34, 0.0776], atol=1e-6)
    assert gini["reason"][1] == "The model gives 60% to cat and 30% to dog."
    loss = small.queue("faults", method="loss").ranking()
    assert list(loss["id"]) == list("wyxv")
    np.testing.assert_allclose(loss["score"], -np.log([0.02, 0.1, 0.37, 0.6]), atol=1e-6)


def test_an_unavailable_method_says_why(small):
    with pytest.raises(dp.DlprioError, match=r"dfaulo is unavailable: .* outputs alone"):
        small.queue("faults", method="dfaulo")
    with pytest.raises(dp.DlprioError, match='Did you mean "deepgini"'):
        small.queue("failures", method="deepginni")


def test_edges_come_from_the_nearest_other_labelled_nodes():
    angles = np.radians([0, 60, 90, 0])
    vectors = np.column_stack([np.cos(angles), np.sin(angles)])
    sources, weights = testrank.similarity_graph(vectors, np.array([0, 1, 2]), 1, "cpu")
    assert sources[:, 0].tolist() == [1, 2, 1, 0]
    near = 1 / (1 - np.cos(np.radians(30)))
    np.testing.assert_allclose(weights[:, 0], [2, near, near, 1000], rtol=1e-4)


@pytest.mark.parametrize("edges_from", [12, 30], ids=["approximate", "exact"])
def test_the_graph_network_equals_plain_gcnconv_with_its_gradients(edges_from):
    vectors = np.random.default_rng(0).normal(size=(30, 5)).astype(np.float32)
    sources, weights = testrank.similarity_graph(vectors, np.arange(edges_from), 4, "cpu")
    network = testrank_networks.ContextNetwork(5)
    first, second = testrank_networks.GCNConv(5, 32), testrank_networks.GCNConv(32, 32)
    first.load_state_dict(network.first.state_dict())
    second.load_state_dict(network.second.state_dict())
    edges = torch.tensor(np.array([sources.ravel(), np.repeat(np.arange(30), 4)]))
    hidden = first(torch.tensor(vectors), edges, torch.tensor(weights.ravel())).relu()
    plain = second(hidden, edges, torch.tensor(weights.ravel())).relu()

    adjacency = testrank_networks.normalised_adjacency(sources, weights)
    aggregated, rows = torch.tensor(adjacency @ vectors), np.arange(0, 12, 2)
    whole = network.context(testrank_networks.Subgraph.whole(aggregated, adjacency))
    part = network.context(testrank_networks.Subgraph.for_training(aggregated, adjacency, rows))
    torch.testing.assert_close(whole, plain)
    torch.testing.assert_close(part, plain[rows])
    torch.testing.assert_close(
        torch.autograd.grad(part.sum(), network.first.lin.weight),
        torch.autograd.grad(plain[rows].sum(), first.lin.weight),
        atol=1e-4,
        rtol=1e-4,
    )


def test_testrank_starts_as_deepgini_and_then_finds_confident_failures(tmp_path):
    arrays, truth = clustered(600, seed=0)
    project = dp.Project.create(tmp_path / "p", pool=write_npz(tmp_path / "pool.npz", **arrays))
    queue, gini = (project.queue("failures", method=name) for name in ("testrank", "deepgini"))
    pd.testing.assert_frame_equal(queue.ranking(), gini.ranking())
    assert (
        "DeepGini"
        in Session(tmp_path / "p").queue("failures", None, "testrank").ranked()[1].ranking.note
    )
    queue.record({str(row): str(truth[row]) for row in range(200)}, annotator="ana")

    def precision(ranking):
        top = ranking.head(40)
        return (truth[top["id"].astype(int)] != top["predicted"].astype(int)).mean()

    assert precision(queue.ranking()) > 0.85 > 0.5 > precision(gini.ranking())


def test_fault_features_are_those_of_table_1():
    outputs = [np.array([[p, 1 - p]]) for p in (0.5, 0.25, 0.1, 0.8)]
    mutants = {}
    for layer, probs, kept in zip(LAYERS, outputs[1:], (True, False, True), strict=True):
        mutants |= {f"outputs_{layer}": np.log(probs), f"loss_{layer}": -np.log(probs[:, 1])}
        mutants[f"kept_{layer}"] = np.array([kept])
    signals = {"outputs": {"logits": np.log(outputs[0])}, "losses": {"loss": -np.log([0.5])}}

    def features(**changes):
        settings, rows = Settings().changed(changes), np.array([0])
        evidence = Evidence({**signals, "mutants": mutants}, rows + 1, rows - 1, settings)
        return dfaulo._item_features(evidence, rows)[0]

    expected = [1, 0, 1, 0, 1, *np.ravel(outputs), *-np.log([0.5, 0.75, 0.9, 0.2])]
    np.testing.assert_allclose(features(), expected, rtol=1e-6)
    ablated = [0, 0, 1, 0.5, 0.5, 0.1, 0.9, *-np.log([0.5, 0.9])]
    np.testing.assert_allclose(features(dfaulo={"mutants": ["hidden"]}), ablated, rtol=1e-6)


def test_susp_keeps_its_starting_rows_until_verdicts_hold_both_kinds(colours):
    signals = Session(colours).signals
    arrays = {name: signals.get(name, "train") for name in dfaulo.RANKER.requires}
    labels, answers = signals.dataset.labels("train").class_indices, np.full(150, -1)

    def rows():
        faulty = dfaulo.training_rows(Evidence(arrays, labels, answers), True)[1]
        return (~faulty).sum(), faulty.sum()

    assert rows() == (30, 30)
    answers[:3] = [-2, -4, -4]  # unusable, unsure, unsure
    assert rows()[1] == 31
    answers[3] = labels[3]
    assert rows() == (1, 1)


def test_dfaulo_learns_from_verdicts_and_its_static_form_does_not(project):
    queue, static = (project.queue("faults", method=m) for m in ("dfaulo", "dfaulo-static"))
    before = queue.ranking().set_index("id")["score"]
    queue.record({str(row): CLASSES[row % 3] for row in range(30)}, annotator="ana")
    assert sorted(map(int, queue.ranking()["id"][:12])) == list(range(30, 150, 10))
    after = static.ranking().set_index("id")["score"]
    assert (after == before[after.index]).all()


@pytest.mark.parametrize(
    "option", [{"graph": "exact"}, {"contextual_only": True}, {"seed_from_train": True}]
)
def test_each_form_of_testrank_finds_confident_failures(tmp_path, option):
    (train, labels), (pool, truth) = clustered(300, seed=1), clustered(500, seed=0)
    given = np.where((np.arange(500) < 200) & ("seed_from_train" not in option), truth, -1)
    project = dp.Project.create(
        tmp_path / "p",
        write_npz(tmp_path / "train.npz", labels=labels, **train),
        write_npz(tmp_path / "pool.npz", labels=given, **pool),
    )
    queue = project.queue("failures", method="testrank")
    usual = queue.ranking()
    Session(tmp_path / "p").set({"testrank": option})
    top = queue.ranking().head(40)
    assert (truth[top["id"].astype(int)] != top["predicted"].astype(int)).mean() > 0.55  # of 0.16
    assert list(top["id"]) != list(usual["id"][:40])
