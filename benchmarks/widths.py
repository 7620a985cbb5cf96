"""How time and memory grow with the width of the embeddings, and with the number of classes.

python -m benchmarks.widths [--items N]

Each case is a whole scan of train and a pool, then two batches of each queue with their refits and
estimates, and a report. Memory is the peak above that of a process that has only imported dlprio.
"""

import argparse
import importlib
import tempfile
import time
from pathlib import Path

import numpy as np

import dlprio_core as dp
from benchmarks import synthetic
from benchmarks.measuring import apart, peak_gigabytes

SERIES = {
    "width": [(410, 10), (4096, 10), (16_384, 10)],
    "classes": [(128, 100), (128, 1000), (128, 10_000)],
}
"""Widths and numbers of classes."""
BATCHES = 2


def scan_and_review(count: int, width: int, classes: int) -> tuple[float, float]:
    """Return the seconds, and the gigabytes that were in use before."""
    for name in ("dlprio_core.project", "faiss", "scipy.optimize", "sklearn.cluster", "openTSNE"):
        importlib.import_module(name)
    train, pool = (synthetic.source(split, count, width, classes) for split in ("train", "pool"))
    with tempfile.TemporaryDirectory() as scratch:
        before, started = peak_gigabytes(), time.perf_counter()
        project = dp.Project.create(Path(scratch) / "project", train[0], pool[0])
        project.scan()
        for name, (_, truth) in (("faults", train), ("failures", pool)):
            queue, answers = project.queue(name), np.load(truth).astype(str).tolist()
            for _ in range(BATCHES):
                ids = queue.next_batch("ana")["id"]
                queue.record({item: answers[int(item)] for item in ids}, "ana")
                queue.estimate()
        project.report()
        return time.perf_counter() - started, before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=2000)
    count = parser.parse_args().items
    for shapes in SERIES.values():
        last = None
        for width, classes in shapes:
            paths = [synthetic.source(name, count, width, classes)[0] for name in ("train", "pool")]
            (taken, before), peak = apart(scan_and_review, count, width, classes)
            now = np.array([sum(path.stat().st_size for path in paths) / 1e9, taken, peak - before])
            line = "{:.2f} GB of input, {:.1f} s, {:.2f} GB".format(*now)
            if last is not None:
                line += "; {:.1f}x the input, {:.1f}x the time, {:.1f}x the memory".format(
                    *now / last
                )
            print(f"{count:,} x {width:,}, {classes:,} classes: {line}", flush=True)
            last = now


if __name__ == "__main__":
    main()
