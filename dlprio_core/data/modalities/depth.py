"""Images of more than 8 bits: which of their values are black and white."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.arrays import Pixels

WHOLE, FLOAT = "whole", "float"
Ranges = dict[str, Sequence[float]]
"""A low and a high value, for images of WHOLE numbers and of FLOAT ones."""
STANDARD: Ranges = {WHOLE: (0, 65535), FLOAT: (0, 1)}
USUAL_WHITES = (1, *(2**bits - 1 for bits in (8, 10, 12, 14, 16, 20, 24, 31)))
OVERSHOOT = 0.2
"""How far resampling may leave a float beyond black or white, as a share of white."""
NO_DATA, HUGE = (-9999, -32767, -32768, -(2**31)), 1e30
"""What rasters use for a pixel without data: one of these, or a float near its type's limit."""
ALIKE = 8
"""Values whose largest differ by more than this factor were not recorded on one scale."""


def kind_of(values: NDArray[Any]) -> str:
    return FLOAT if values.dtype.kind == "f" else WHOLE


def extremes(values: NDArray[Any]) -> tuple[float, float]:
    """Return the least and the largest value, apart from those that mark missing data."""
    data = values[~np.isin(values, NO_DATA)].astype(np.float64)
    data = data[np.abs(data) < HUGE]
    return (float(data.min()), float(data.max())) if data.size else (0.0, 0.0)


def spanning(ranges: Iterable[Sequence[float]]) -> tuple[float, float]:
    lows, highs = zip(*ranges, strict=True)
    return min(lows), max(highs)


def are_alike(first: Sequence[float], second: Sequence[float]) -> bool:
    smaller, larger = sorted(max(map(abs, values)) for values in (first, second))
    return larger <= ALIKE * smaller or smaller == 0


def black_and_white(kind: str, least: float, most: float) -> tuple[float, float]:
    """Return 0 and the usual white that suits these extremes; or, if none does, the extremes."""
    slack = OVERSHOOT if kind == FLOAT else 0
    for white in USUAL_WHITES:
        if -slack * white <= least and white / ALIKE < most <= white * (1 + slack):
            return 0, white
    return (min(least, 0), most) if most > min(least, 0) else (least, least + 1)


def are_standard(ranges: Ranges, found: Ranges) -> bool:
    """Return whether these are the ranges of 16 bits and of 0..1, and hold the values found."""
    return all(
        ranges[kind] == STANDARD[kind] and found[kind][1] <= ranges[kind][1] for kind in found
    )


def in_own_range(pixels: Pixels, ranges: Ranges) -> NDArray[Any]:
    """Undo `in_eight_bits`, but for its rounding."""
    kind, (black, white) = next(iter(ranges.items()))
    values = black + pixels * ((white - black) / 255)
    if kind == FLOAT:
        return values.astype(np.float32)
    return values.round().astype(np.uint16 if black >= 0 and white <= 65535 else np.int32)


def in_eight_bits(values: NDArray[Any], ranges: Ranges) -> Pixels:
    """Scale to 0..255, with NaN as black. An image that no range covers is scaled alone."""
    kind = kind_of(values)
    is_bright = kind == FLOAT and extremes(values)[1] > 1 + OVERSHOOT
    black, white = ranges.get(kind, (0, 255) if is_bright else STANDARD[kind])
    scaled = (values.astype(np.float64) - black) * (255 / (white - black))
    return np.asarray(np.nan_to_num(scaled).clip(0, 255).round(), np.uint8)
