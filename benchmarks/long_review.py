"""What the server does for an annotator, early in a review and after very many verdicts.

python -m benchmarks.long_review [--batches N ...]
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks import synthetic
from dlprio_core.core.arrays import IntArray
from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.insights.outlook import outlook
from dlprio_core.review.batches import tiles
from dlprio_core.review.batches.events import apply_events
from dlprio_core.review.batches.neighbours import neighbour_groups
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.review.storage.store import Batch, new_uid
from dlprio_core.session import Session
from dlprio_core.signals.scanning import scan

WHO, REPEATS = "simulation", 3


def answer(queue: ReviewQueue, batch: Batch, truth: IntArray, positions: slice) -> None:
    """An event per item, as the grid sends them."""
    rows = RankedBatches(queue).items(batch)["row"].iloc[positions]
    entries = [{"position": p, "kind": "class", "value": str(truth[r])} for p, r in rows.items()]
    shared = {"batch": batch.uid, "kind": "answer"}
    apply_events(queue.store, [{"uid": new_uid(), **shared, "entries": [e]} for e in entries], WHO)


def next_batch(queue: ReviewQueue) -> Batch:
    source = RankedBatches(queue)
    batch = source.open_batch(WHO, source.held_batch(WHO))
    assert batch is not None
    return batch


def one_batch(queue: ReviewQueue, truth: IntArray) -> dict[str, float]:
    """The seconds of each step."""
    source = RankedBatches(queue)
    marks = [time.perf_counter()]
    batch = next_batch(queue)
    tiles.batch_view(source, batch)
    marks.append(time.perf_counter())
    for position, row in source.items(batch)["row"].iloc[:10].items():
        answer(queue, batch, truth, slice(position, position + 1))
        neighbour_groups(source.signals, source.store, source.split, row, ["0", "1"])
    marks.append(time.perf_counter())
    answer(queue, batch, truth, slice(10, None))
    marks.append(time.perf_counter())
    outlook(queue)
    steps = pd.Series([*marks, time.perf_counter()]).diff()
    return {"next batch": steps[1], "a key and neighbours": steps[2] / 10, "summary": steps[4]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", nargs="+", type=int, default=[5, 250])
    counts = parser.parse_args().batches
    scanned, truth = synthetic.queue("faults", 100_000, 128, 10)
    scan(scanned.signals)
    with tempfile.TemporaryDirectory() as scratch:
        folder, unreviewed = Path(scratch) / "p", shutil.ignore_patterns("review.*")
        session = Session(shutil.copytree(scanned.dataset.folder, folder, ignore=unreviewed))
        quick, queue = session.queue(FAULTS, None, "loss"), session.queue(FAULTS)
        for count in counts:
            while len(session.store.batches("faults", "train")) < count:
                answer(quick, next_batch(quick), truth, slice(None))
            times = pd.DataFrame([one_batch(queue, truth) for _ in range(1 + REPEATS)])[1:].median()
            print(f"After {count} batches:", ", ".join(f"{k} {v:.3f} s" for k, v in times.items()))


if __name__ == "__main__":
    main()
