"""Between a file's coordinates and the pixels of the upright image."""

from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.data.modalities.decoding import opened, orientation
from dlprio_core.data.source import Source
from dlprio_core.tasks.detection.sources.document import Annotations

MIRRORED_X, MIRRORED_Y = (6, 7), (7, 8)
"""The EXIF orientations that, once x and y are swapped, also run the other way."""


class Frames(NamedTuple):
    sizes: FloatArray
    """Each upright image's width and height; zeros if they are not known."""
    turns: IntArray
    """The EXIF orientation, where the boxes were drawn on the image as it is stored; else 0."""

    @classmethod
    def of(cls, source: Source, found: Annotations, measured: FloatArray) -> "Frames":
        """Find each image's frame. A swapped width and height show an ignored EXIF rotation."""
        declared = np.array(found.declared, float).reshape(-1, 2)
        swapped = (declared == measured[:, ::-1]).all(axis=1) & (measured[:, 0] != measured[:, 1])
        turns = np.zeros(len(declared), np.int64)
        for place in np.flatnonzero(swapped).tolist():
            assert source.inputs is not None
            turn = orientation(opened(source.inputs.original(place)[0]))
            turns[place] = turn if turn >= 5 else 0
        return cls(np.where(measured > 0, measured, declared), turns)

    def _mirrored(self, corners: FloatArray, images: IntArray) -> FloatArray:
        for axis, turns in enumerate((MIRRORED_X, MIRRORED_Y)):
            rows = np.flatnonzero(np.isin(self.turns[images], turns))
            side = self.sizes[images[rows], axis, None]
            corners[rows, axis::2] = side - corners[rows, axis::2][:, ::-1]
        return corners

    def _swapped(self, corners: FloatArray, images: IntArray) -> FloatArray:
        return np.where(self.turns[images, None] > 0, corners[:, [1, 0, 3, 2]], corners)

    def upright(self, corners: FloatArray, images: IntArray, in_fractions: bool) -> FloatArray:
        if in_fractions:
            return np.asarray(corners * np.tile(self.sizes[images], 2))
        if not self.turns.any():
            return corners
        return self._mirrored(self._swapped(corners, images), images)

    def as_written(self, corners: FloatArray, images: IntArray, in_fractions: bool) -> FloatArray:
        if in_fractions:
            return np.asarray(corners / np.tile(self.sizes[images], 2))
        return self._swapped(self._mirrored(corners.copy(), images), images)
