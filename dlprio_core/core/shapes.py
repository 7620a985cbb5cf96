"""The parts of an answer that users write themselves."""

from typing import NamedTuple


class Box(NamedTuple):
    """An object in an image: its class, and its corners in pixels of the upright image."""

    label: str
    x1: float
    y1: float
    x2: float
    y2: float


class Span(NamedTuple):
    """A part of a text: its class, and its offsets in code points. The end is not in it."""

    label: str
    start: int
    end: int
