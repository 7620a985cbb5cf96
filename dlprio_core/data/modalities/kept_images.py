"""Decoded images, kept in memory between the passes of a scan."""

import threading

import psutil
from PIL import Image

MOST_BYTES, MOST_SHARE = 2**30, 0.1
"""For one split, and as a share of the memory that is free."""


class KeptImages:
    """Keeps the first images that fit. Dropping older ones would make every pass miss them all."""

    def __init__(self) -> None:
        self._room = min(MOST_BYTES, MOST_SHARE * psutil.virtual_memory().available)
        self._images: dict[int, Image.Image] = {}
        self._lock = threading.Lock()

    def get(self, row: int) -> Image.Image | None:
        """Return a copy, which a user's transform is free to change."""
        image = self._images.get(row)
        return None if image is None else image.copy()

    def add(self, row: int, image: Image.Image) -> None:
        size = 1000 + 4 * image.width * image.height
        with self._lock:
            if size <= self._room and row not in self._images:
                self._room -= size
                self._images[row] = image.copy()
