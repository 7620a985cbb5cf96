"""Exact nearest neighbours by cosine similarity: faiss on a CPU, torch on a GPU."""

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
    """Similarities and reference rows, both (queries, k), nearest first.

    `own_rows` gives each query's own row in the reference, or -1; a query is never its own
    neighbour. k shrinks to what the reference holds.
    """
    spare = int(own_rows is not None)
    k = max(0, min(k, len(reference) - spare))
    if k == 0 or len(queries) == 0:
        return np.zeros((len(queries), k), np.float32), np.zeros((len(queries), k), np.int64)
    reference, queries = unit_rows(reference), unit_rows(queries)
    if gpu := accelerator(device):
        similarities, rows = search_with_torch(reference, queries, k + spare, gpu)
    else:
        import faiss

        similarities, rows = faiss.knn(queries, reference, k + spare, faiss.METRIC_INNER_PRODUCT)
    if own_rows is None:
        return similarities, rows
    dropped = rows == own_rows[:, None]
    dropped[~dropped.any(axis=1), -1] = True
    return similarities[~dropped].reshape(-1, k), rows[~dropped].reshape(-1, k)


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
