"""A source's boxes as its split's tables hold them."""

from collections.abc import Sequence

import numpy as np

from dlprio_core.core.arrays import Arrays, FloatArray, IntArray, places_of_rows
from dlprio_core.data.classes import positions
from dlprio_core.data.split import Split
from dlprio_core.tasks.detection.geometry import Flat
from dlprio_core.tasks.detection.sources.frames import Frames


def tables(boxes: Flat, crowds: list[int], frames: Frames) -> Arrays:
    is_crowd = np.isin(np.arange(len(boxes.images)), crowds)
    return {"boxes": boxes.table, "images": boxes.images, "crowds": is_crowd, **frames._asdict()}


def frames_of(split: Split) -> Frames:
    """Return the frames by each image's place in the source."""
    return Frames(split.tables["sizes"], split.tables["turns"])


def sizes_of(split: Split) -> FloatArray:
    return np.asarray(split.tables["sizes"][split.items["place"].to_numpy()])


def given_boxes(
    split: Split, classes: Sequence[str], crowds: bool = False
) -> tuple[Flat, IntArray]:
    """Return the objects, or else the crowds, by row; and the place of each in the source."""
    rows = np.r_[places_of_rows(split.items["place"].to_numpy(), len(split.tables["sizes"])), -1]
    boxes = Flat.of(rows[split.tables["images"]], np.asarray(split.tables["boxes"]))
    known = positions(split.classes, classes)
    boxes = boxes._replace(
        classes=np.array([known[name] for name in split.classes], np.int64)[boxes.classes]
    )
    kept = np.flatnonzero(
        (boxes.images >= 0) & (split.tables["crowds"] == crowds) & split.has_labels
    )
    kept = kept[np.argsort(boxes.images[kept], kind="stable")]
    return boxes.take(kept), kept
