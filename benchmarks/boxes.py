"""Finding wrong boxes, beside cleanlab's ObjectLab at its defaults on the same predictions.

python -m benchmarks.boxes DATA [--part planted|real|speed]
"""

import argparse
import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks import box_cases
from benchmarks.box_cases import KINDS, Case
from benchmarks.measuring import apart
from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.session import Session
from dlprio_core.tasks.detection.changes import Kind
from dlprio_core.tasks.detection.geometry import Flat, Pairs, match
from dlprio_core.tasks.detection.labels import FOUND
from dlprio_core.tasks.detection.rankers.faults import weighed
from dlprio_core.tasks.detection.signals import CROP_GUESSES, SUSPECTS

PLANTINGS, MANY, LOOKED_AT = 10, 100_000, (50, 100, 200, 400)


def _for_objectlab(given: Flat, found: Flat, count: int, classes: int) -> tuple[Any, Any]:
    def parts(boxes: Flat) -> Iterator[Flat]:
        ends = np.searchsorted(boxes.images, np.arange(count + 1))
        return (boxes.take(np.arange(*ends[i : i + 2])) for i in range(count))

    labels = [{"bboxes": own.corners, "labels": own.classes} for own in parts(given)]
    nothing, predictions = np.zeros((0, 5)), []
    for own in parts(found):
        predictions.append(each := np.empty(classes, object))
        each.fill(nothing)
        for index in np.unique(own.classes):
            each[index] = own.table[own.classes == index, :5]
    return labels, predictions


def objectlab(case: Case) -> tuple[FloatArray, float]:
    """Return each image's score, the likeliest error highest, and the seconds of that call."""
    from cleanlab.object_detection.rank import get_label_quality_scores

    inputs = _for_objectlab(case.given, case.found, len(case.paths), len(case.classes))
    started = time.perf_counter()
    return -get_label_quality_scores(*inputs, verbose=False), time.perf_counter() - started


@contextmanager
def queue_of(case: Case) -> Iterator[ReviewQueue]:
    with tempfile.TemporaryDirectory() as scratch:
        session = Session.create(Path(scratch, "p"), {"train": case.write(Path(scratch))})
        session.signals.get(CROP_GUESSES, "train")
        yield session.queue(FAULTS)


def planted(data: Path) -> None:
    """Print average precision per image. A kind's leaves out the images with another kind."""
    clean, rows = box_cases.coco(data), []
    for seed in range(PLANTINGS):
        case, kinds = box_cases.planted(clean, seed)
        with queue_of(case) as queue:
            methods = {"dlprio": queue.fit().ranking.scores, "ObjectLab": objectlab(case)[0]}
        for method, scores in methods.items():
            row = {"method": method, "Any": average_precision_score(kinds > 0, scores)}
            for kind in KINDS:
                among = np.isin(kinds, (Kind.NOTHING, kind))
                row[kind.title] = average_precision_score(kinds[among] > 0, scores[among])
            rows.append(row)
    print(
        pd.DataFrame(rows).groupby("method").agg(["mean", "sem"]).round(3).T.unstack().to_string()
    )


def _partners(a: Flat, b: Flat) -> Any:
    def worth(pairs: Pairs) -> FloatArray:
        shared = pairs.overlap()
        return np.where((shared >= FOUND) & pairs.same_class(), shared, 0)

    return match(a, b, worth)[0]


def real(data: Path) -> None:
    """Print how many of the re-annotation's new boxes are among each method's first proposals."""
    from cleanlab.object_detection.rank import compute_overlooked_box_scores

    case, truth = box_cases.blood_cells(data)
    missing = truth.take(_partners(truth, case.given) < 0)
    with queue_of(case) as queue:
        queue.signals.get(SUSPECTS, "train")
        suspects, chances = weighed(queue.fitter.evidence(queue.verdicts().answers)[0])
    gaps = suspects.kinds == Kind.MISSING
    ours = Flat(suspects.images, suspects.corners, chances, suspects.classes).take(gaps)
    labels, predictions = _for_objectlab(case.given, case.found, len(case.paths), len(case.classes))
    theirs = case.found.take(np.lexsort((case.found.classes, case.found.images)))
    methods = {"dlprio": ours}
    for title, least in (
        ("ObjectLab", None),
        ("ObjectLab, told to trust from 0.5", 0.5),
        ("ObjectLab, from 0.2", 0.2),
    ):
        quality = compute_overlooked_box_scores(
            labels=labels, predictions=predictions, high_probability_threshold=least
        )
        scored = theirs._replace(confidences=1 - np.concatenate(quality))
        methods[title] = scored.take(np.isfinite(scored.confidences))
    print(f"{len(missing.images)} boxes are missing from {len(set(truth.images))} images.")
    for title, boxes in methods.items():
        boxes = boxes.take(np.isin(boxes.images, truth.images))
        order = np.argsort(-boxes.confidences, kind="stable")
        hits = [(_partners(boxes.take(np.sort(order[:n])), missing) >= 0).sum() for n in LOOKED_AT]
        print(f"{title}: {len(order)} proposals; found in the first {LOOKED_AT}: {np.array(hits)}")


def _ours(folder: Path, source: dict[str, str]) -> tuple[float, float]:
    started = time.perf_counter()
    session = Session.create(folder / "p", {"train": source})
    session.ready()
    read = time.perf_counter()
    assert len(session.queue(FAULTS).ranked()[0]) == MANY
    return read - started, time.perf_counter() - read


def _parsing(source: dict[str, str]) -> float:
    started = time.perf_counter()
    for path in source.values():
        json.loads(Path(path).read_bytes())
    return time.perf_counter() - started


def speed(data: Path) -> None:
    case = box_cases.repeated(box_cases.coco(data), MANY)
    print(f"{len(case.given.images):,} boxes and {len(case.found.images):,} predictions")
    with tempfile.TemporaryDirectory() as scratch:
        source = case.write(Path(scratch))
        (reading, ranking), memory = apart(_ours, Path(scratch), source)
        print(
            f"dlprio: reading {reading:.1f} s, ranking {ranking:.1f} s, {memory:.2f} GB", flush=True
        )
        parsing = apart(_parsing, source)[0]
    (_, theirs), memory = apart(objectlab, case)
    print(f"ObjectLab: parsing {parsing:.1f} s, ranking {theirs:.1f} s, {memory:.2f} GB")


def main() -> None:
    parts = {"planted": planted, "real": real, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=parts, default="planted")
    arguments = parser.parse_args()
    parts[arguments.part](arguments.data)


if __name__ == "__main__":
    main()
