"""Pretrained embedders side by side: their speed, and what they are worth to `fused`.

python -m benchmarks.embedders DATA
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.failures import open_subject, orders
from benchmarks.fault_cases import STRONGER
from benchmarks.subjects import cifar_even
from dlprio_core.core.arrays import chunks
from dlprio_core.core.settings import DEFAULT_EMBEDDER
from dlprio_core.data.modalities.images import ArrayImages
from dlprio_core.models.embedders import load_embedder
from dlprio_core.numerics.device import choose
from dlprio_core.simulation.metrics import atrc

CASES = ((DEFAULT_EMBEDDER, 96), (STRONGER[0], 98), STRONGER)
POOL = 5000
TIMED = 256


def seconds(name: str, size: int, images: ArrayImages) -> float:
    embedder = load_embedder(name, size, choose("auto"))
    embedder.embed(images, np.arange(32))
    started = time.process_time()
    for rows in chunks(np.arange(TIMED), 32):
        embedder.embed(images, rows)
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    subject = cifar_even(parser.parse_args().data)
    subject = replace(subject, pool_rows=subject.pool_rows[:POOL])
    times = [seconds(*case, ArrayImages(subject.dataset.images)) for case in CASES]
    print("embedder|size|time|first|live")
    for (name, size), took in zip(CASES, times, strict=True):
        session = open_subject(subject, name, size, seed=0)
        found = orders(session, subject, ["fused first", "fused live"])
        scores = [f"{100 * atrc(order[1]):.1f}" for _, order in found]
        print(name, size, f"{took / times[0]:.1f}x", *scores, sep="|", flush=True)


if __name__ == "__main__":
    main()
