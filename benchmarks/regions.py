"""Whether a planted weakness comes out as a region, and whether regions' intervals hold.

python -m benchmarks.regions DATA
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.embeddings import embed
from benchmarks.failures import sources
from benchmarks.projects import project
from benchmarks.reviewing import fresh_queue, review
from benchmarks.subjects import SUBJECTS
from dlprio_core.core.arrays import BoolArray, IntArray, Pixels
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.core.settings import DEFAULT_EMBEDDER
from dlprio_core.insights.rates import Rates
from dlprio_core.insights.regions import regions
from dlprio_core.monitors.signals.boxes import BOX_VERDICTS
from dlprio_core.session import Session

SHARE, BATCHES, TOP = 0.02, 5, 3
CASES = {
    "cifar-even": ("truck", "frog", "automobile", "airplane", "horse", "bird"),
    "fashion": ("Dress", "Coat", "T-shirt", "Sneaker"),
}
"""Each subject's classes, which are planted in one at a time."""


def darkened(images: Pixels) -> Pixels:
    return images // 4


def occluded(images: Pixels) -> Pixels:
    """A grey square in the middle, over half of the image."""
    margin, covered = round(0.15 * images.shape[1]), images.copy()
    covered[:, margin:-margin, margin:-margin] = 128
    return covered


CHANGES = {"darkened": darkened, "occluded": occluded}


@dataclass(frozen=True)
class Planted:
    session: Session
    answers: IntArray
    members: BoolArray


def plant(data: Path, subject_name: str, class_name: str, change: str) -> Planted:
    subject = SUBJECTS[subject_name](data)
    splits = sources(subject, DEFAULT_EMBEDDER, 96)
    pool, answers = splits["pool"], subject.dataset.labels[subject.pool_rows]
    own = np.flatnonzero(answers == subject.dataset.classes.index(class_name))
    rows = np.random.default_rng(0).choice(own, round(SHARE * len(answers)), replace=False)
    changed = CHANGES[change](pool["images"][rows])
    pool["images"][rows] = changed
    pool["embeddings"][rows] = embed(changed, np.arange(len(rows)), DEFAULT_EMBEDDER, 96)
    model = {"spec": subject.model, "weights": str(subject.weights())}
    session = project(subject.name, splits, model=model)
    return Planted(session, answers, np.isin(np.arange(len(answers)), rows))


def measure(planted: Planted) -> dict[str, float]:
    planted.session.signals.get(BOX_VERDICTS, "pool")
    with fresh_queue(planted.session.queue(FAILURES), 0) as queue:
        list(review(queue, planted.answers, BATCHES))
        found, fails = regions(Rates.of(queue)), planted.answers != queue.outputs().predicted
    precisions = [planted.members[region.rows].mean() for region in found[:TOP]]
    best = next((k for k, share in enumerate(precisions) if share >= 0.8), np.argmax(precisions))
    return {
        "fails_planted": fails[planted.members].mean(),
        "fails_elsewhere": fails[~planted.members].mean(),
        "place": float(best + 1),
        "precision": precisions[best],
        "recall": planted.members[found[best].rows].sum() / planted.members.sum(),
        "regions": len(found),
        "held": sum(r.rate.low <= fails[r.rows].mean() <= r.rate.high for r in found),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, rows = parser.parse_args().data, {}
    for subject, classes in CASES.items():
        for case in ((subject, name, change) for name in classes for change in CHANGES):
            rows[case] = measure(plant(data, *case))
            print(case, rows[case], file=sys.stderr, flush=True)
    table = pd.DataFrame(rows).T
    print(table.round(2).to_string())
    print(f"Intervals held in {table['held'].sum():.0f} of {table['regions'].sum():.0f} regions.")


if __name__ == "__main__":
    main()
