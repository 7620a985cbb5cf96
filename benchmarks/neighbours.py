"""Approximate neighbours on real embeddings: their time, their recall, and their cost in ATRC.

python -m benchmarks.neighbours DATA
"""

import argparse
import shutil
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.embeddings import embed
from benchmarks.failures import open_subject, orders
from benchmarks.measuring import seconds
from benchmarks.subjects import SUBJECTS
from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.core.settings import DEFAULT_EMBEDDER
from dlprio_core.numerics import neighbours
from dlprio_core.numerics.probe import Projection
from dlprio_core.ranking.blending.survey import NEIGHBOUR_WIDTH, NEIGHBOURS
from dlprio_core.simulation.metrics import atrc
from dlprio_core.tasks.classification.signals.second_guesses import SECOND_GUESSES

SIZES = (5000, 10_000, 15_000, 20_000, 40_000, 60_000)
WAYS = {"exact": 10**12, "approximate": 0}


def _search(vectors: FloatArray, found: list[IntArray]) -> None:
    own = np.arange(len(vectors))
    found.append(neighbours.nearest(vectors, vectors, NEIGHBOURS, own_rows=own)[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    raw = embed(datasets.cifar10(data).images, np.arange(SIZES[-1]), DEFAULT_EMBEDDER, 96)
    space = Projection.fit(raw, NEIGHBOUR_WIDTH).apply(raw)
    for size in SIZES:
        found: list[IntArray] = []
        taken = []
        for neighbours.EXACT_UP_TO in WAYS.values():
            taken.append(seconds(partial(_search, space[:size], found)))
        recall = (found[0][:, :, None] == found[1][:, None]).any(axis=2).mean()
        print(f"{size:,}: {taken[0] / taken[1]:.2f}x as fast, recall {recall:.3f}", flush=True)
    for name in ("cifar-even", "cifar-skewed"):
        subject = SUBJECTS[name](data)
        for way, neighbours.EXACT_UP_TO in WAYS.items():
            session = open_subject(subject, DEFAULT_EMBEDDER, 96, 0)
            stale = session.dataset.cache / "signals" / SECOND_GUESSES.name
            shutil.rmtree(stale, ignore_errors=True)
            for case, (_, finds) in orders(session, subject, ["fused first", "fused live"]):
                print(f"{name}, {way}, {case}: ATRC {100 * atrc(finds):.2f}", flush=True)


if __name__ == "__main__":
    main()
