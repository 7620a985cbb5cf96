"""Input outliers by pyod's variational auto-encoder."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from pyod.models.vae import VAE

from dlprio_core.core.arrays import FloatArray

EPOCHS = 10
BATCH = 256


@contextmanager
def _own_generators() -> Iterator[None]:
    """Restore the global generators, which belong to the caller and which pyod reseeds."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([]):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def reconstruction_error(inputs: FloatArray, seed: int, device: torch.device) -> FloatArray:
    """Score how badly each item is reconstructed: (items, pixels) in 0..1 -> (items,)."""
    with _own_generators():
        detector = VAE(
            preprocessing=False,  # standardising would let an almost constant pixel dominate
            epoch_num=EPOCHS,
            batch_size=int(np.clip(len(inputs) // 8, 1, BATCH)),
            device=device,
            random_state=seed,
            verbose=0,
        )
        detector.fit(inputs)
        return np.asarray(detector.decision_scores_, dtype=np.float32)
