"""Exact nearest neighbours: faiss on a CPU, torch on a GPU."""

from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.arrays import FloatArray, IntArray, chunks, unit_rows
from dlprio_core.models.device import accelerator

if TYPE_CHECKING:
    import torch

GPU_CELLS = 2**27


def nearest(
    reference: FloatArray,
    queries: FloatArray,
    k: int,
    device: str = "cpu",
    own_rows: IntArray | None = None,
) -> tuple[FloatArray, IntArray]:
    """Cosine similarities and reference rows, both (queries, k), nearest first.

    `own_rows` gives each query's own row in the reference, or -1; a query is never its own
    neighbour. k shrinks to what the reference holds.
    """
    spare = int(own_rows is not None)
    k = max(0, min(k, len(reference) - spare))
    if k == 0 or len(queries) == 0:
        return np.zeros((len(queries), k), np.float32), np.zeros((len(queries), k), np.int64)
    similarities, rows = _search(unit_rows(reference), unit_rows(queries), k + spare, device)
    if own_rows is None:
        return similarities, rows
    dropped = rows == own_rows[:, None]
    dropped[~dropped.any(axis=1), -1] = True
    return similarities[~dropped].reshape(-1, k), rows[~dropped].reshape(-1, k)


def closest(reference: FloatArray, queries: FloatArray, device: str = "cpu") -> IntArray:
    """Each query's nearest reference row by Euclidean distance: (queries,)."""
    # The nearest r maximises q.r - |r|^2 / 2, which is one inner product with a column added.
    centre = reference.mean(axis=0)
    known, asked = reference - centre, queries - centre
    known = np.column_stack([known, -np.square(known).sum(axis=1) / 2]).astype(np.float32)
    asked = np.column_stack([asked, np.ones(len(asked))]).astype(np.float32)
    return _search(known, asked, 1, device)[1][:, 0]


def _search(
    reference: FloatArray, queries: FloatArray, k: int, device: str
) -> tuple[FloatArray, IntArray]:
    """The k largest inner products of each query, and their rows."""
    if gpu := accelerator(device):
        return search_with_torch(reference, queries, k, gpu)
    import faiss

    products, rows = faiss.knn(queries, reference, k, faiss.METRIC_INNER_PRODUCT)
    return products, rows


def search_with_torch(
    reference: FloatArray, queries: FloatArray, k: int, device: "torch.device"
) -> tuple[FloatArray, IntArray]:
    import torch

    known = torch.tensor(reference, device=device)
    parts = [
        (torch.tensor(queries[rows], device=device) @ known.T).topk(k)
        for rows in chunks(np.arange(len(queries)), max(1, GPU_CELLS // len(reference)))
    ]
    similarities = torch.cat([part.values for part in parts])
    return similarities.cpu().numpy(), torch.cat([part.indices for part in parts]).cpu().numpy()
