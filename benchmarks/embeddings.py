"""Embeddings by the product's own embedders, cached so that subjects can share them."""

import numpy as np
from numpy.typing import NDArray

from benchmarks import CACHE
from dlprio_core.core.arrays import FloatArray, chunks
from dlprio_core.core.files import array_key, key_of
from dlprio_core.data.modalities.images import ArrayImages
from dlprio_core.models.embedders import load_embedder
from dlprio_core.numerics.device import choose

BLOCK = 5000


def embed(images: NDArray[np.uint8], rows: NDArray[np.int64], name: str, size: int) -> FloatArray:
    """The embeddings of `images[rows]`."""
    blocks = {}
    for block in np.unique(rows // BLOCK).tolist():
        part = images[block * BLOCK : (block + 1) * BLOCK]
        path = CACHE / "embeddings" / f"{key_of(array_key(part), name, size)}.npy"
        if not path.exists():
            embedder, source = load_embedder(name, size, choose("auto")), ArrayImages(part)
            vectors = [embedder.embed(source, some) for some in chunks(np.arange(len(part)), 32)]
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, np.concatenate(vectors))
        blocks[block] = np.load(path)
    return np.stack([blocks[row // BLOCK][row % BLOCK] for row in rows.tolist()])
