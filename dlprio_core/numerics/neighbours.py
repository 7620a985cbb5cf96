"""Nearest neighbours: exact while that is quick on the device, and else approximate on the CPU."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import Arrays, FloatArray, IntArray, unit_rows
from dlprio_core.numerics.cells import RECALL, TRIAL_QUERIES, Cells
from dlprio_core.numerics.device import Shrinking, accelerator, to_device
from dlprio_core.numerics.searching import as_inner_products, exact_search
from dlprio_core.numerics.threads import by_threads, every_core, side_by_side

if TYPE_CHECKING:
    import torch

Search = Callable[[FloatArray], tuple[FloatArray, IntArray]]
"""Queries in; their k largest inner products with a reference, and those rows, out."""
GPU_CELLS = 2**27
EXACT_UP_TO = 15_000
"""Of the reference or of the queries. `benchmarks.neighbours` measures where the two ways meet."""
GPU_PAIRS = {"cuda": 2e12, "mps": 2e10}
"""The most that a GPU compares, since that grows with the square. Judged, not measured."""
MOST_READ = 0.4
"""If more than this share of the cells must be read, reading all is quicker."""
BLOCK = 50_000


def nearest(
    reference: FloatArray,
    queries: FloatArray,
    k: int,
    device: str = "cpu",
    own_rows: IntArray | None = None,
    probes: int | None = None,
    recall: float = RECALL,
) -> tuple[FloatArray, IntArray]:
    """Return cosine similarities and reference rows, both (queries, k), nearest first.

    `own_rows` gives each query's own row in the reference, or -1; a query is never its own
    neighbour. k shrinks to what the reference holds. An approximate search reads as many cells as
    it takes to find the share `recall`; or `probes`, for a caller who wants only the very near.
    """
    spare, count = int(own_rows is not None), len(queries)
    k = max(0, min(k, len(reference) - spare))
    similarities, rows = np.zeros((count, k), np.float32), np.zeros((count, k), np.int32)
    if k == 0 or count == 0:
        return similarities, rows
    units = unit_rows(reference)
    search, by_cells = _way_to_search(units, queries, k + spare, device, probes, recall)

    def fill(part: slice) -> None:
        products, near = search(unit_rows(queries[part]))
        kept = np.ones(near.shape, bool)
        if own_rows is not None:
            kept = near != own_rows[part, None]
            kept[kept.all(axis=1), -1] = False
        similarities[part], rows[part] = (a[kept].reshape(-1, k) for a in (products, near))

    with every_core() as threads:
        blocks = _blocks(count, threads if by_cells else 1)
        list(side_by_side(fill, blocks) if by_cells else map(fill, blocks))
    return similarities, rows


def _blocks(count: int, threads: int) -> list[slice]:
    rounds = math.ceil(count / (threads * BLOCK))
    size = math.ceil(count / (threads * rounds))
    return [slice(start, start + size) for start in range(0, count, size)]


@every_core()
def _way_to_search(
    units: FloatArray, queries: FloatArray, k: int, device: str, probes: int | None, recall: float
) -> tuple[Search, bool]:
    """Choose the search, and say whether it reads cells. An exact one brings its own threads."""
    gpu, sizes = accelerator(device), (len(units), len(queries))
    if min(sizes) <= EXACT_UP_TO or (gpu and math.prod(sizes) <= GPU_PAIRS[gpu.type]):
        return _exact(units, k, device), False
    cells = Cells(units)
    trial = np.random.default_rng(0).choice(len(queries), min(TRIAL_QUERIES, len(queries)), False)
    probes = probes or cells.probes_for(unit_rows(queries[np.sort(trial)]), k, recall)
    if probes <= MOST_READ * len(cells.centres):
        return partial(cells.search, k=k, probes=probes), True
    whole = _exact(cells.units, k, device)

    def in_first_order(asked: FloatArray) -> tuple[FloatArray, IntArray]:
        products, places = whole(asked)
        return products, cells.rows[places]

    return in_first_order, False


def closeness(crowd: FloatArray, queries: FloatArray, k: int) -> FloatArray:
    """Return each query's k largest cosine similarities to a small crowd, largest first."""
    units, k = unit_rows(crowd), min(k, len(crowd))

    def largest(part: slice) -> FloatArray:
        products = np.partition(unit_rows(queries[part]) @ units.T, -k, axis=1)
        return np.sort(products[:, -k:], axis=1)[:, ::-1]

    return by_threads(largest, len(queries), 512)


def closest(reference: FloatArray, queries: FloatArray, device: str = "cpu") -> IntArray:
    """Return each query's nearest reference row by Euclidean distance: (queries,)."""
    known, asked = as_inner_products(reference, queries)
    return _exact(known, 1, device)(asked)[1][:, 0]


def _exact(reference: FloatArray, k: int, device: str) -> Search:
    if gpu := accelerator(device):
        return partial(search_with_torch, to_device(reference, gpu), k=k)
    return partial(exact_search, reference, k=k)


def search_with_torch(
    known: "torch.Tensor", queries: FloatArray, k: int
) -> tuple[FloatArray, IntArray]:
    def search(part: FloatArray) -> Arrays:
        products, rows = (to_device(part, known.device) @ known.T).topk(k)
        return {"products": products.cpu().numpy(), "rows": rows.cpu().numpy()}

    best = Shrinking(max(1, GPU_CELLS // len(known))).joined(search, queries)
    return best["products"], best["rows"]
