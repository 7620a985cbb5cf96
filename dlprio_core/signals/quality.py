"""Inputs that are poor in themselves, whatever their label: blurry, dark, cut off or silent."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from dlprio_core.core.arrays import Arrays, BoolArray, FloatArray, IntArray
from dlprio_core.data.modalities.audio import Clips
from dlprio_core.data.modalities.images import Images
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.split import Split
from dlprio_core.signals.rowwise import RowWise, Work
from dlprio_core.signals.store import SignalStore

VERSION = 1
SIDE = 256
"""Images are measured at no more than this size, so that a flaw must show in a thumbnail."""
PLACEHOLDER = re.compile(r"[\W_]*(|n/?a|nan|null|none|undefined|deleted|removed)[\W_]*", re.I)
Flags = dict[str, BoolArray]


def _measure_image(inputs: Images, row: int) -> tuple[float, ...]:
    picture = inputs.open_for(row, (SIDE, SIDE)).copy()
    picture.thumbnail((SIDE, SIDE), Image.Resampling.LANCZOS)
    pixels = np.asarray(picture, np.float32).reshape(picture.height, picture.width, -1) / 255
    grey = pixels.mean(axis=2)
    # Blur takes more from curvature than from slope, while contrast scales the two alike.
    slope, curve = (
        sum(float(np.square(np.diff(grey, order, axis)).sum()) for axis in (0, 1))
        for order in (1, 2)
    )
    brightness = float(np.percentile(pixels.max(axis=2), 99))
    return brightness, float(pixels.std(axis=(0, 1)).max()), curve / (slope + 1e-9)


def _image_flags(measures: Arrays, split: Split) -> Flags:
    brightness, sharpness = measures["brightness"], measures["sharpness"]
    width, height = (np.log(split.items[side].to_numpy(float)) for side in ("width", "height"))
    size, shape = (width + height) / 2, width - height
    blank = measures["contrast"] < min(0.01, 0.25 * np.median(measures["contrast"]) + 1e-6)
    return {
        "blurry": (sharpness < 0.4 * np.median(sharpness)) & ~blank,
        "dark": brightness < min(0.3, 0.5 * np.median(brightness)),
        "blank": blank,
        "tiny": size < np.median(size) - np.log(3),
        "oddly shaped": np.abs(shape - np.median(shape)) > np.log(3),
    }


def _measure_text(inputs: Texts, row: int) -> tuple[float, ...]:
    text = inputs.text(row).strip()
    is_empty = len(text) < 100 and PLACEHOLDER.fullmatch(text) is not None
    ending = 2 if text.endswith(("...", "…", "[...]", "[…]")) else int(text[-1:] not in '.!?。"”)')
    return is_empty, ending


def _text_flags(measures: Arrays, split: Split) -> Flags:
    """Flag flawed texts. A cut-off one trails away, or stops short where many others do."""
    lengths, empty = split.items["width"].to_numpy(), measures["_empty"] > 0
    unfinished, counts = measures["_ending"] > 0, pd.Series(lengths).value_counts()
    at_limit = np.zeros(len(lengths), bool)
    for limit, count in counts[counts >= 5].head(1000).items():
        nearby = counts.reindex([limit + step for step in (-4, -3, -2, 1, 2, 3)], fill_value=0)
        if limit >= 30 and len(counts) > 10 and count > 4 * (nearby.mean() + 1):
            at_limit |= lengths == limit
    return {
        "empty": empty,
        "cut off": ((measures["_ending"] == 2) | at_limit & unfinished) & ~empty,
    }


def _measure_clip(inputs: Clips, row: int) -> tuple[float, ...]:
    samples = inputs.samples(row, 16_000, 60)
    return (float(np.quantile(np.abs(samples - samples.mean()), 0.999)),)


def _clip_flags(measures: Arrays, split: Split) -> Flags:
    loudness = measures["loudness"]
    return {"silent": loudness <= min(0.005, 0.05 * np.median(loudness)) + 1e-4}


class _Checks(NamedTuple):
    measures: tuple[str, ...]
    """One that starts with an underscore means nothing to a person."""
    measure: Callable[[Any, int], tuple[float, ...]]
    flags: Callable[[Arrays, Split], Flags]
    about: str


CHECKS = {
    "image": _Checks(
        ("brightness", "contrast", "sharpness"),
        _measure_image,
        _image_flags,
        "blurry, dark, blank, tiny or oddly shaped images",
    ),
    "text": _Checks(("_empty", "_ending"), _measure_text, _text_flags, "empty or cut-off texts"),
    "audio": _Checks(("loudness",), _measure_clip, _clip_flags, "silent clips"),
}


class QualitySignal(RowWise[FloatArray]):
    """(items, measures). It reads every input once more, and so waits to be asked for."""

    name = "quality"
    title = "quality checks"
    step = "Checking the quality of {}"
    value = "measures"
    costly = True

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        return None if signals.dataset.split(split).inputs else "it has outputs alone"

    def recipe(self, signals: SignalStore, split: str) -> object:
        return VERSION, *signals.dataset.pixel_scales

    def work(self, signals: SignalStore, split: str) -> Work:
        data = signals.dataset.split(split)
        measure = partial(CHECKS[data.modality].measure, data.inputs)

        def read(rows: IntArray) -> FloatArray:
            return np.array(list(map(measure, rows.tolist())), np.float32)

        return Work(lambda _, measures: {"measures": measures}, 256, read)


QUALITY = QualitySignal()


def measures_of(signals: SignalStore, split: str) -> Arrays:
    """Return each measure of the split's items by name; none until they have been checked."""
    if (table := signals.lookup(QUALITY, split)) is None:
        return {}
    return dict(zip(CHECKS[signals.dataset.modality].measures, table.T, strict=True))


def flags_of(signals: SignalStore, split: str) -> Flags:
    """Mark the items with each flaw. What is usual in the split is no flaw."""
    data, measures = signals.dataset.split(split), measures_of(signals, split)
    return CHECKS[data.modality].flags(measures, data) if measures else {}
