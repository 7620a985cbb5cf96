import numpy as np
import pandas as pd
import pytest
import torch

import dlprio_core as dp
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.session import Session
from dlprio_core.tasks.classification.rankers import testrank, testrank_networks
from tests.samples import clustered, write_npz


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


@pytest.mark.slow
def test_testrank_starts_as_deepgini_and_then_finds_confident_failures(tmp_path):
    arrays, truth = clustered(600, seed=0)
    project = dp.Project.create(tmp_path / "p", pool=write_npz(tmp_path / "pool.npz", **arrays))
    queue, gini = (project.queue("failures", method=name) for name in ("testrank", "deepgini"))
    pd.testing.assert_frame_equal(queue.ranking(), gini.ranking())
    fit = Session(tmp_path / "p").queue(FAILURES, method="testrank").fit()
    assert "DeepGini" in fit.ranking.note
    queue.record({str(row): str(truth[row]) for row in range(200)}, annotator="ana")

    def precision(ranking):
        top = ranking.head(40)
        return (truth[top["id"].astype(int)] != top["predicted"].astype(int)).mean()

    assert precision(queue.ranking()) > 0.85 > 0.5 > precision(gini.ranking())


@pytest.mark.slow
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
