"""How guided testing changes a test: by the relations' manipulations, within a lineage's limits."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

import numpy as np

from dlprio_core.monitors.relations import BuiltIn, follow_ups

Ranges = dict[str, tuple[float, float]]
ONCE: dict[str, Ranges] = {
    "image": {
        "shift": (-0.12, 0.12),
        "rotation": (-25, 25),
        "zoom": (-0.25, 0.2),
        "shear": (-25, 25),
        "contrast": (-0.5, 0.5),
        "blur": (0.4, 1.2),
    },
    "text": {"lowercase": (0.3, 1), "punctuation": (0.3, 1)},
    "audio": {
        "delay": (-0.05, 0.15),
        "speed": (-0.15, 0.15),
        "muffling": (0.05, 0.4),
        "gain": (-12, 6),
    },
}
"""A lineage takes at most one of these, at a strength in its range."""
REPEATED: dict[str, Ranges] = {
    "image": {
        "noise": (0.01, 0.15),
        "speckles": (0.001, 0.01),
        "brightness": (-0.3, 0.3),
        "sharpen": (0.5, 3),
        "erosion": (0.1, 0.5),
        "dilation": (0.1, 0.5),
    },
    "text": {"typos": (0.01, 0.06), "repetition": (0.01, 0.06), "reordering": (0.01, 0.06)},
    "audio": {"hiss": (0.005, 0.08)},
}
FEW_PIXELS, SMALL_CHANGE = 0.02, 76
"""An image stays near while under this share of pixels differs, or none by 0.3 of 255."""
PCM = 2**15
"""A clip is rounded as its file will be, so that the file is the test that ran."""
MOST_EDITS, LOUDEST = 4, 0.1
"""For a text; and the level of what is added to a clip, over the clip's own."""


@dataclass(frozen=True, eq=False)
class Test:
    given: Any
    anchor: Any
    """Its seed after the lineage's one larger change: what the small ones must stay near."""
    seed: int
    steps: tuple[str, ...] = ()
    changed: bool = False
    """The lineage has had its one larger change."""


def _near(given: Any, anchor: Any, modality: str) -> Any:
    """Draw back a test that has strayed, so that no call of the model is wasted on it."""
    if modality == "image":
        gap = given.astype(np.int16) - anchor
        if np.count_nonzero(gap.any(axis=2)) < FEW_PIXELS * gap[..., 0].size:
            return given
        return (anchor + gap.clip(-SMALL_CHANGE, SMALL_CHANGE)).astype(np.uint8)
    if modality == "audio":
        level = np.linalg.norm(given - anchor) / max(float(np.linalg.norm(anchor)), 1e-12)
        near = anchor + (given - anchor) * LOUDEST / max(level, LOUDEST)
        return np.float32(np.rint(near * PCM).clip(-PCM, PCM - 1) / PCM)
    return given


def mutate(parents: Sequence[Test], modality: str, generator: np.random.Generator) -> list[Test]:
    """Apply one manipulation at one strength, to those of the parents whose lineage allows it."""
    fresh = [parent for parent in parents if not parent.changed]
    once = generator.random() < 0.5 * len(fresh) / len(parents)
    ranges = (ONCE if once else REPEATED)[modality]
    name = list(ranges)[generator.integers(len(ranges))]
    change = BuiltIn(name, float(generator.uniform(*ranges[name])), int(generator.integers(2**31)))
    able = fresh if once else list(parents)
    if modality == "text":
        able = [parent for parent in able if len(parent.steps) < MOST_EDITS]
    if not able:
        return []
    anchors = [parent.anchor for parent in able]
    if once:
        anchors = follow_ups(change, anchors, modality)
    inputs = follow_ups(change, [parent.given for parent in able], modality)
    return [
        Test(_near(given, anchor, modality), anchor, p.seed, (*p.steps, name), p.changed or once)
        for p, given, anchor in zip(able, inputs, anchors, strict=True)
    ]


def distance(given: Any, seed: Any, modality: str) -> float:
    if modality == "text":
        return 1 - SequenceMatcher(None, given.split(), seed.split(), autojunk=False).ratio()
    return float(np.square(np.asarray(given, np.float32) - seed).mean())
