"""Images with boxes and a detector's predictions, as COCO files in the cache."""

import json
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import CACHE, box_nets
from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.session import Session
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.tasks.detection import stored
from dlprio_core.tasks.detection.changes import Kind
from dlprio_core.tasks.detection.geometry import Flat, sides
from dlprio_core.tasks.detection.labels import as_boxes
from dlprio_core.tasks.detection.task import detections_in

HOME = CACHE / "boxes"
FAULTY, MOVED_BY = 0.25, 0.3
KINDS = [kind for kind in Kind if kind]


@dataclass(frozen=True)
class Case:
    paths: Sequence[str]
    sizes: FloatArray
    classes: list[str]
    given: Flat
    found: Flat

    def write(self, folder: Path) -> dict[str, str]:
        """Write the labels and the predictions, and return the settings of a split."""

        def entries(boxes: Flat) -> Iterable[dict[str, object]]:
            places = np.hstack([boxes.corners[:, :2], sides(boxes.corners)]).round(2).tolist()
            for image, index, place in zip(
                boxes.images.tolist(), boxes.classes.tolist(), places, strict=True
            ):
                yield {"image_id": image, "category_id": index, "bbox": place}

        sized = zip(self.paths, self.sizes.astype(int).tolist(), strict=True)
        labels = {
            "images": [
                {"id": i, "file_name": path, "width": w, "height": h}
                for i, (path, (w, h)) in enumerate(sized)
            ],
            "categories": [{"id": i, "name": name} for i, name in enumerate(self.classes)],
            "annotations": [{"id": i, **each} for i, each in enumerate(entries(self.given), 1)],
        }
        sure = self.found.confidences.round(4).tolist()
        results = [each | {"score": s} for each, s in zip(entries(self.found), sure, strict=True)]
        (folder / "labels.json").write_text(json.dumps(labels))
        (folder / "results.json").write_text(json.dumps(results))
        return {"source": str(folder / "labels.json"), "predictions": str(folder / "results.json")}


def _opened(name: str, archive: Path, inside: str, **settings: object) -> Session:
    if (HOME / name).exists():
        return Session(HOME / name)
    with zipfile.ZipFile(archive) as opened:
        opened.extractall(HOME / "data")
    return Session.create(
        HOME / name, {"pool": {"source": str(HOME / "data" / inside)}, **settings}
    )


def _case(session: Session, found: Flat) -> Case:
    split, given = session.dataset.split("pool"), as_boxes(session.dataset.labels("pool")).flat
    return Case(list(split.paths), stored.sizes_of(split), session.dataset.classes, given, found)


def coco(data: Path) -> Case:
    """The half of coco256 that DETR has not learnt."""
    model = {"spec": "hf:facebook/detr-resnet-50", "size": [480]}
    session = _opened("detr", data / "coco256/coco256.zip", "coco256", model=model)
    return _case(session, detections_in(session.signals.get(OUTPUTS, "pool").scores))


def blood_cells(data: Path) -> tuple[Case, Flat]:
    """Return BCCD with out-of-fold predictions, and the boxes of its re-annotation."""
    session = _opened("bccd", data / "blood-cells/bccd.zip", "BCCD")
    case = _case(session, as_boxes(session.dataset.labels("pool")).flat)
    if not (saved := HOME / "bccd-found.npz").exists():
        np.savez(saved, *box_nets.out_of_fold(case.paths, case.given, len(case.classes)))
    table = pd.read_csv(data / "blood-cells/reannotated.csv")
    images = session.dataset.split("pool").ids.get_indexer(table["image"])
    classes = pd.Index(case.classes).get_indexer(table["label"])
    assert (images >= 0).all() and (classes >= 0).all()
    truth = Flat(
        images, table[["x1", "y1", "x2", "y2"]].to_numpy(), np.full(len(table), np.nan), classes
    )
    found = Flat(*np.load(saved).values())
    return replace(case, found=found), truth.take(np.argsort(images, kind="stable"))


def planted(case: Case, seed: int) -> tuple[Case, IntArray]:
    """Give a quarter of the images one error each. Returns each image's kind too."""
    generator, given = np.random.default_rng(seed), Flat._make(map(np.copy, case.given))
    kinds, kept = np.zeros(len(case.paths), np.int64), np.ones(len(given.images), bool)
    chosen = generator.permutation(np.unique(given.images))[: round(FAULTY * len(kinds))]
    kinds[chosen], added = np.resize(KINDS, len(chosen)), given.take(~kept)
    for image in chosen:
        box, frame = generator.choice(np.flatnonzero(given.images == image)), case.sizes[image]
        if kinds[image] == Kind.MISSING:
            kept[box] = False
        elif kinds[image] == Kind.WRONG_CLASS:
            given.classes[box] += generator.integers(1, len(case.classes))
            given.classes[box] %= len(case.classes)
        elif kinds[image] == Kind.MISPLACED:
            step = MOVED_BY * sides(given.corners[[box]])[0] * generator.choice([-1, 1], 2)
            given.corners[box] = np.clip(
                given.corners[box] + np.tile(step, 2), 0, np.tile(frame, 2)
            )
        else:  # the class and size of any box of the data set, anywhere
            like = case.given.take(generator.integers(len(kept), size=1))
            size = np.minimum(sides(like.corners), frame)
            start = generator.random(2) * (frame - size)
            added = added.then(
                like._replace(images=np.array([image]), corners=np.hstack([start, start + size]))
            )
    boxes = given.take(kept).then(added)
    return replace(case, given=boxes.take(np.argsort(boxes.images, kind="stable"))), kinds


def repeated(case: Case, count: int) -> Case:
    """Repeat the images, without their files, until there are this many."""
    times, generator = -(-count // len(case.paths)), np.random.default_rng(0)

    def spread(boxes: Flat) -> Flat:
        turns = np.repeat(np.arange(times), len(boxes.images))
        many = boxes.take(np.tile(np.arange(len(boxes.images)), times))
        corners = many.corners + np.tile(generator.random((len(turns), 2)), 2)
        many = many._replace(images=many.images + turns * len(case.paths), corners=corners)
        return many.take(many.images < count)

    names, sizes = [f"{i}.jpg" for i in range(count)], np.resize(case.sizes, (count, 2))
    return Case(names, sizes, case.classes, spread(case.given), spread(case.found))
