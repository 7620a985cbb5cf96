"""CIFAR-10N's three crowd labels, replayed as simulated opinions through the live queue.

python -m benchmarks.overlap DATA

The pool is all 50,000 images. The model is a linear probe, fitted on CIFAR-10's test set.
"""

import argparse
import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.embeddings import embed
from benchmarks.projects import project
from benchmarks.reviewing import answer_rows
from dlprio_core.core.arrays import Arrays, IntArray
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.core.settings import DEFAULT_EMBEDDER
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import SplitVerdicts

BATCH = 2000
RULES: dict[str, dict[str, object]] = {
    "Majority of three": {},
    "Adaptive, without the ranker": {"adaptive": True, "doubt": 0},
    "Adaptive": {"adaptive": True},
}


def replay(live: ReviewQueue, opinions: IntArray) -> SplitVerdicts:
    """Three annotators take turns. Whoever gives an item's nth opinion says its nth label."""
    with tempfile.TemporaryDirectory() as scratch:
        queue = ReviewQueue(live.signals, Store(Path(scratch)), live.split, live.ranker)
        source, given = RankedBatches(queue), np.zeros(len(opinions), int)
        for annotator in cycle("abc"):
            if not queue.waiting().any():
                break
            if batch := source.open_batch(annotator, source.held_batch(annotator)):
                rows = source.items(batch)["row"].to_numpy()
                answer_rows(queue, rows, opinions[rows, given[rows]], annotator)
                given[rows] += 1
        return queue.verdicts()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    cifar, crowd = datasets.cifar10(data), pd.read_csv(data / "cifar10" / "crowd-labels.csv.gz")
    code = pd.Index(cifar.classes).get_indexer
    opinions = np.stack([code(crowd[f"label{n}"]) for n in (1, 2, 3)], axis=1)
    vectors, truth = embed(cifar.images, np.arange(60_000), DEFAULT_EMBEDDER, 96), cifar.labels
    train: Arrays = {"embeddings": vectors[50_000:], "labels": truth[50_000:]}
    splits = {"train": train, "pool": {"embeddings": vectors[:50_000]}}
    truth = truth[:50_000]
    print(f"One opinion: {(opinions[:, 0] == truth).mean():.2%}")
    for name, rules in RULES.items():
        team = {"overlap": 3, "ties": "first", **rules}
        session = project("overlap", splits, review={"batch_size": BATCH}, team=team)
        session.scan()
        queue = session.queue(FAILURES)
        verdicts = replay(queue, opinions)
        right = verdicts.answers.labels.class_indices == truth
        print(
            f"{name}: {right.mean():.2%} right, with "
            f"{len(verdicts.current) / len(truth):.3f} opinions per item; the model alone "
            f"{(queue.outputs().predicted == truth).mean():.2%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
