"""TestRank's two networks and their training. The only ranker code that imports torch."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array, eye_array
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.core.settings import Settings
from dlprio_core.numerics.device import choose

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # it still calls torch.jit.script
    from torch_geometric.nn import GCNConv

WIDTH = 32
LEARNING_RATE = 1e-3
WEIGHT_DECAY = 5e-4
VALIDATION_SHARE = 0.1
PATIENCE = 100
WARM_SHARE, FEWEST_WARM, WARM_GROWTH = 30, 10, 1.25
"""A warm fit takes a thirtieth of the epochs, until the labelled set has grown by a quarter."""
UNFORESEEN, MOST_UNFORESEEN = 0.1, 0.05
"""A failure that scored under the first is news. Above the second share of that, a fit is cold."""


def normalised_adjacency(sources: IntArray, weights: FloatArray) -> csr_array:
    """D^-1/2 (A + I) D^-1/2, where row i of A holds the edges into node i."""
    nodes, k = sources.shape
    edges = csr_array((weights.ravel(), sources.ravel(), np.arange(nodes + 1) * k), (nodes, nodes))
    looped = edges + eye_array(nodes)
    scale = diags_array(looped.sum(axis=1) ** -0.5)
    return csr_array(scale @ looped @ scale, dtype=np.float32)


def _sparse_tensor(matrix: csr_array, device: torch.device) -> Tensor:
    matrix = csr_array(matrix).sorted_indices()
    parts = (matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data)
    rows, columns, values = map(torch.from_numpy, parts)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # "sparse CSR support is in beta"
        return torch.sparse_csr_tensor(rows, columns, values, matrix.shape).to(device)


class _SparseProduct(torch.autograd.Function):
    """Multiplies by a sparse matrix, and by its given transpose on the backward pass."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, transpose: Tensor, values: Tensor) -> Tensor:
        ctx.transpose = transpose
        return matrix @ values

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return None, None, ctx.transpose @ gradient


class GraphLayer(GCNConv):  # type: ignore[misc]
    """torch-geometric's GCN layer, on a sparse adjacency that is normalised already.

    Give the adjacency's transpose when training. Without it, torch sorts the edges again on every
    backward pass, which takes several times as long as the rest of an epoch.
    """

    def __init__(self, width: int) -> None:
        super().__init__(width, WIDTH, normalize=False)

    def forward(self, x: Tensor, adjacency: Tensor, transpose: Tensor | None = None) -> Any:
        self._transpose = transpose
        return super().forward(x, adjacency)

    def message_and_aggregate(self, adj_t: Tensor, x: Tensor) -> Any:
        if self._transpose is None:
            return super().message_and_aggregate(adj_t, x)
        return _SparseProduct.apply(adj_t, self._transpose, x)


@dataclass(frozen=True)
class Subgraph:
    """What the network needs to score some target nodes: their neighbours, and the edges from them.

    The first layer computes A X W, and A X never changes. So that product is the layer's input,
    and only self-loops are left for it to apply.
    """

    aggregated: Tensor
    """A X: (neighbours, width)."""
    self_loops: Tensor
    adjacency: Tensor
    """(targets, neighbours)."""
    transpose: Tensor | None = None

    @classmethod
    def whole(cls, aggregated: Tensor, adjacency: csr_array) -> "Subgraph":
        self_loops = eye_array(len(aggregated), dtype=np.float32, format="csr")
        device = aggregated.device
        return cls(
            aggregated, _sparse_tensor(self_loops, device), _sparse_tensor(adjacency, device)
        )

    @classmethod
    def for_training(cls, aggregated: Tensor, adjacency: csr_array, rows: IntArray) -> "Subgraph":
        """Keep only the nodes with an edge into `rows`, since only those bear on the loss."""
        neighbours = np.unique(adjacency[rows].indices)
        block = adjacency[rows][:, neighbours]
        transpose = _sparse_tensor(block.T, aggregated.device)
        return replace(cls.whole(aggregated[neighbours], block), transpose=transpose)


class ContextNetwork(nn.Module):
    """Two GCN layers and a linear head."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = GraphLayer(width), GraphLayer(WIDTH)
        self.head = nn.Linear(WIDTH, 1)

    def context(self, graph: Subgraph) -> Tensor:
        """Return the second layer's output: (targets, WIDTH)."""
        hidden = self.first(graph.aggregated, graph.self_loops, transpose=graph.self_loops).relu()
        context: Tensor = self.second(hidden, graph.adjacency, graph.transpose).relu()
        return context


def _held_out(failed: BoolArray, seed: int) -> BoolArray:
    """Return a stratified validation split; empty while either kind has none to spare."""
    held = np.zeros(len(failed), bool)
    if min(failed.sum(), (~failed).sum()) * VALIDATION_SHARE >= 1:
        for kind in (failed, ~failed):
            rows = np.random.default_rng(seed).permutation(np.flatnonzero(kind))
            held[rows[: round(VALIDATION_SHARE * len(rows))]] = True
    return held


def _train(
    module: nn.Module, forward: Callable[[], Tensor], failed: Tensor, held: Tensor, epochs: int
) -> None:
    """Full-batch Adam on a class-balanced loss. Keeps the best epoch on the held-out rows."""
    balance = torch.where(failed, 0.5 / failed.float().mean(), 0.5 / (~failed).float().mean())
    taught = balance * ~held / (~held).sum()
    checked = balance * held if held.any() else taught
    optimiser = torch.optim.Adam(module.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    best, best_epoch, best_state = float("inf"), 0, module.state_dict()
    for epoch in range(epochs):
        losses = nn.functional.binary_cross_entropy_with_logits(
            forward().squeeze(1), failed.float(), reduction="none"
        )
        if (loss := float(losses.detach() @ checked)) < best:
            best, best_epoch = loss, epoch
            best_state = {name: value.clone() for name, value in module.state_dict().items()}
        elif epoch - best_epoch >= PATIENCE:
            break
        optimiser.zero_grad()
        (losses @ taught).backward()
        optimiser.step()
    module.load_state_dict(best_state)


def _carry_on(
    module: nn.Module, forward: Callable[[], Tensor], failed: Tensor, held: Tensor, epochs: int
) -> None:
    """Nothing is held out: the weights have seen most rows already, and the epochs are few."""
    _train(module, forward, failed, torch.zeros_like(held), epochs)


def _can_start_warm(memory: dict[str, Any], labelled: IntArray, failed: BoolArray) -> bool:
    """Return whether a few epochs will do. They add to what was learnt, but cannot unlearn it."""
    if "scores" not in memory or len(labelled) > WARM_GROWTH * memory["cold_on"]:
        return False
    old = np.isin(labelled, memory["labelled"])
    news = (failed & (memory["scores"][labelled] < UNFORESEEN))[~old]
    same = np.array_equal(failed[old], memory["failed"])
    return same and news.sum() <= max(2, MOST_UNFORESEEN * len(news))


def _standardised(values: Tensor) -> Tensor:
    return (values - values.mean(dim=0)) / values.std(dim=0).clamp_min(1e-6)


def failure_probability(
    vectors: FloatArray,
    sources: IntArray,
    weights: FloatArray,
    intrinsic: FloatArray,
    labelled: IntArray,
    failed: BoolArray,
    settings: Settings,
    device_name: str,
    memory: dict[str, Any],
) -> FloatArray:
    """Predict each node's failure from the graph, its own attributes and the labelled nodes.

    The last column of `intrinsic` is the sum of squared probabilities. A fit leaves its weights in
    `memory`, and the next starts from those where that is enough.
    """
    device = choose(device_name)
    device = torch.device("cpu") if device.type == "mps" else device  # MPS has no CSR product
    adjacency = normalised_adjacency(sources, weights)
    centred = vectors - vectors.mean(axis=0)
    aggregated = torch.tensor(adjacency @ (centred / max(centred.std(), 1e-9)), device=device)
    training = Subgraph.for_training(aggregated, adjacency, labelled)
    targets = torch.tensor(failed, device=device)
    held = torch.tensor(_held_out(failed, settings.seed), device=device)
    epochs = settings.testrank.epochs
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(settings.seed)
        graph = ContextNetwork(vectors.shape[1]).to(device)
        layers = [nn.Linear(WIDTH + intrinsic.shape[1], WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1)]
        mlp = nn.Sequential(*layers).to(device)

    networks = nn.ModuleList([graph, mlp])
    train = _train
    if _can_start_warm(memory, labelled, failed):
        vector_to_parameters(torch.tensor(memory["weights"], device=device), networks.parameters())
        train, epochs = _carry_on, max(FEWEST_WARM, epochs // WARM_SHARE)
    else:
        memory["cold_on"] = np.array(len(labelled))

    def remembered(logits: Tensor) -> FloatArray:
        weights = parameters_to_vector(networks.parameters()).detach().cpu().numpy()
        scores: FloatArray = logits.squeeze(1).double().sigmoid().cpu().numpy()
        memory.update(weights=weights, scores=scores, labelled=labelled, failed=failed)
        return scores

    train(graph, lambda: graph.head(graph.context(training)), targets, held, epochs)
    with torch.no_grad():
        context = graph.context(Subgraph.whole(aggregated, adjacency))
        if settings.testrank.contextual_only:
            return remembered(graph.head(context))
    attributes = torch.cat([context, _standardised(torch.tensor(intrinsic, device=device))], dim=1)
    known = attributes[labelled]
    # Reviewed items are the most doubtful ones, and say nothing about confident items. Adding
    # DeepGini's log-odds keeps the MLP from extrapolating at random there.
    confidence = torch.tensor(intrinsic[:, -1:], device=device)
    start = -confidence.logit(eps=1e-7)
    start -= start[labelled].mean()
    train(mlp, lambda: mlp(known) + start[labelled], targets, held, epochs)
    with torch.no_grad():
        return remembered(mlp(attributes) + start)
