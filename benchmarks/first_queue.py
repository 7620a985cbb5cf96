"""From embeddings and probabilities to a first fault queue, beside cleanlab's Datalab.

python -m benchmarks.first_queue [--items N ...] [--sources NAME.npz ...]

Both look for wrong labels, outliers and near-duplicates. Neither's imports are timed. A source
holds `embeddings`, `labels`, and `probs` or `logits`, and has NAME-truth.npy beside it.
"""

import argparse
import importlib
import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import synthetic
from benchmarks.measuring import apart
from dlprio_core.core.arrays import IntArray, softmax
from dlprio_core.signals.copies import COPIES

WIDTH, CLASSES = 512, 10
IMPORTED_LATE = (
    "dlprio_core.project",
    "dlprio_core.tasks.classification.rankers",
    "faiss",
    "scipy.optimize",
    "scipy.sparse.csgraph",
)


def ours(source: Path) -> tuple[float, IntArray]:
    import dlprio_core as dp

    for name in IMPORTED_LATE:
        importlib.import_module(name)
    with tempfile.TemporaryDirectory() as scratch:
        started = time.perf_counter()
        project = dp.Project.create(Path(scratch) / "project", train=source)
        project._session.signals.get(COPIES, "train")
        (queue := project.queue("faults")).next_batch("simulation")
        return time.perf_counter() - started, queue.ranking()["id"].to_numpy().astype(int)


def cleanlabs(source: Path) -> tuple[float, IntArray]:
    from cleanlab import Datalab

    multiprocessing.set_start_method("fork", force=True)  # its label check counts on that
    started, given = time.perf_counter(), np.load(source)
    lab = Datalab({"given": given["labels"]}, label_name="given", verbosity=0)
    kinds: dict[str, object] = {"label": {}, "outlier": {}, "near_duplicate": {}}
    probs = given["probs"] if "probs" in given else softmax(given["logits"])
    lab.find_issues(pred_probs=probs, features=given["embeddings"], issue_types=kinds)
    return time.perf_counter() - started, np.argsort(
        lab.get_issues("label")["label_score"].to_numpy()
    )


def compare(title: str, source: Path, truth: Path) -> None:
    wrong, found = np.load(source)["labels"] != np.load(truth), []
    for tool in (ours, cleanlabs):
        (taken, order), peak = apart(tool, source)
        found.append((taken, peak))
        precision = wrong[order[: wrong.sum()]].mean()
        print(f"{title} {tool.__name__}: {taken:.1f} s, {peak:.2f} GB, P@K {precision:.3f}")
    faster, smaller = np.divide(found[1], found[0])
    print(f"{title}: {faster:.2f}x as fast, in {1 / smaller:.2f} of the memory", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", nargs="*", type=int, default=[20_000, 200_000])
    parser.add_argument("--sources", nargs="+", type=Path, default=[])
    arguments = parser.parse_args()
    for count in arguments.items:
        compare(f"{count:,}", *synthetic.source("train", count, WIDTH, CLASSES))
    for source in arguments.sources:
        compare(source.stem, source, source.with_name(f"{source.stem}-truth.npy"))


if __name__ == "__main__":
    main()
