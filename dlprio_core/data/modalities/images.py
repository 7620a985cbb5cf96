"""The image modality: the two ways in which a split holds its images."""

import io
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image

from dlprio_core.core.arrays import FloatArray, IntArray, Pixels
from dlprio_core.core.files import digest, save_array
from dlprio_core.core.settings import DEFAULT_EMBEDDER, Loader
from dlprio_core.data.modalities import depth
from dlprio_core.data.modalities.base import Encoded, Facts, Inputs
from dlprio_core.data.modalities.decoding import (
    GREY_MODES,
    deep_values,
    in_mode,
    is_plain,
    is_transparent,
    loaded,
    on_backdrop,
    opened,
    orientation,
    shown,
)

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".webp", ".avif", ".tif", ".tiff"}
    | {".ppm", ".pgm"}
)
SHOWN_SIDES = {"tile": 256, "large": 768}
SKETCH_SIDES = {1: 24, 3: 16}
"""By the number of channels."""
QUICK_SIDE = 448
"""For sketches and embedders, a large JPEG is decoded at a fraction of its size, down to this."""
KEPT_BYTES, KEPT_SHARE = 2**30, 0.1
"""The most that one split's decoded images may take, and the same as a share of free memory."""


class Images(Inputs):
    modality = "image"
    default_embedder = DEFAULT_EMBEDDER

    @abstractmethod
    def open(self, row: int) -> Image.Image:
        """Return the image as a person sees it, in mode L or RGB."""

    def open_for(self, row: int, size: tuple[int, int] | None) -> Image.Image:
        """Return the same, but perhaps smaller if it is to be resized to `size` anyway."""
        return self.open(row)

    def load(self, row: int, loader: Loader) -> Image.Image:
        """Return the image as a model's loader gives it, in mode L, RGB or RGBA."""
        return self.open(row)

    def untouched(self, row: int) -> Image.Image:
        """Return the image as Pillow opens it, in any mode."""
        return self.open(row)

    def sketch(self, rows: IntArray, channels: int) -> FloatArray:
        side = SKETCH_SIDES[channels]
        pixels = np.stack(list(self.pixels(rows, channels, (side, side))))
        return pixels.reshape(len(rows), -1) / 255

    def levels(self, sketches: FloatArray) -> FloatArray:
        return np.asarray(sketches.mean(axis=1, dtype=np.float32))

    def render(self, row: int, form: str) -> tuple[bytes, str]:
        picture, buffer = self.open(row), io.BytesIO()
        if side := SHOWN_SIDES.get(form):
            picture.thumbnail((side, side))
        kind = "jpeg" if side and max(picture.size) > 128 else "png"
        picture.save(buffer, kind, quality=90, compress_level=1)
        return buffer.getvalue(), f"image/{kind}"

    def pixels(
        self,
        rows: IntArray,
        channels: int,
        size: tuple[int, int] | None = None,
        loader: Loader | None = None,
        backdrop: int | None = None,
    ) -> Sequence[Pixels] | Pixels:
        """Return one HWC array per row, resized to `size` (height, width) if that is given.

        They are as a model's `loader` gives them, or else as a person sees them. Transparency is
        laid on the grey `backdrop`; without one, alpha is dropped.
        """
        arrays = []
        for row in rows:
            image = self.load(int(row), loader) if loader else self.open_for(int(row), size)
            image = in_mode(on_backdrop(image, backdrop), "L" if channels == 1 else "RGB")
            if size and image.size != size[::-1]:
                image = image.resize(size[::-1], Image.Resampling.BILINEAR)
            arrays.append(np.asarray(image).reshape(image.height, image.width, channels))
        return arrays


class ArrayImages(Images):
    """Images of one size in a uint8 array, NHW or NHWC."""

    def __init__(self, array: Pixels) -> None:
        self.array = array if array.ndim == 4 else array[..., None]

    def open(self, row: int) -> Image.Image:
        pixels = np.asarray(self.array[row])
        return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)

    def examine(self, row: int) -> Facts:
        height, width, channels = self.array.shape[1:]
        return Facts(digest(self.array[row].tobytes()), width, height, channels)

    def original(self, row: int) -> tuple[bytes, str]:
        return self.render(row, "full")[0], ".png"

    def save(self, folder: Path, rows: IntArray) -> None:
        whole = len(rows) == len(self.array)
        save_array(folder / "images.npy", self.array if whole else self.array[rows])

    def pixels(
        self,
        rows: IntArray,
        channels: int,
        size: tuple[int, int] | None = None,
        loader: Loader | None = None,
        backdrop: int | None = None,
    ) -> Sequence[Pixels] | Pixels:
        if channels == self.array.shape[3] and size in (None, self.array.shape[1:3]):
            return np.asarray(self.array[rows])
        return super().pixels(rows, channels, size, loader)


class KeptImages:
    """Decoded images, kept in memory between the passes of a scan.

    It keeps the first that fit. Dropping older ones would make every pass miss them all.
    """

    def __init__(self) -> None:
        self._room = min(KEPT_BYTES, KEPT_SHARE * psutil.virtual_memory().available)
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


class EncodedImages(Encoded, Images):
    suffixes = SUFFIXES
    ranges: Callable[[], depth.Ranges] = dict
    """Gives black and white for its images of more than 8 bits."""

    _kept: KeptImages | None = None

    @contextmanager
    def read_repeatedly(self) -> Iterator[None]:
        self._kept = KeptImages()
        try:
            yield
        finally:
            self._kept = None

    def _converted(
        self, row: int, convert: Callable[..., Image.Image], least: int = 0
    ) -> Image.Image:
        """Decode and convert an image. A JPEG may come smaller, down to a `least` side."""
        kept, ranges = self._kept, self.ranges()
        if kept and (image := kept.get(row)) and not (least and min(image.size) >= 2 * least):
            return convert(image, ranges=ranges)

        def decoded(content: bytes) -> Image.Image:
            image = opened(content)
            whole = image.size
            if least:
                image.draft(None, (least, least))
            converted = convert(image, ranges=ranges, content=content)
            if kept and image.size == whole and is_plain(image, content):
                kept.add(row, image)
            return converted

        return self.decoded(row, decoded)

    def open(self, row: int) -> Image.Image:
        return self._converted(row, shown)

    def open_for(self, row: int, size: tuple[int, int] | None) -> Image.Image:
        return self._converted(row, shown, max(QUICK_SIDE, *size) if size else 0)

    def load(self, row: int, loader: Loader) -> Image.Image:
        return self._converted(row, partial(loaded, loader=loader))

    def untouched(self, row: int) -> Image.Image:
        return self.decoded(row, lambda content: opened(content).copy())

    def suffix_of(self, content: bytes) -> str:
        kind = str(opened(content).format).lower()
        return ".jpg" if kind in ("jpeg", "mpo") else f".{kind}"

    def examine_content(self, content: bytes) -> Facts:
        try:
            image = opened(content)
            width, height = image.size
            channels = 1 if image.mode in GREY_MODES else 3
            image.draft(None, (1, 1))  # JPEG then decodes at an eighth of the size, damage and all
            traits: dict[str, Any] = {}
            if (turn := orientation(image)) != 1:
                traits["rotated"] = True
            if turn in (5, 6, 7, 8):
                width, height = height, width
            if (values := deep_values(image, content)) is not None:
                traits[depth.kind_of(values)] = depth.extremes(values)
            elif is_transparent(image):
                traits["transparent"] = True
        except Image.DecompressionBombError:
            return Facts(problem=f"it has more than {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels")
        except Image.UnidentifiedImageError:
            return Facts(problem="it is not an image in a known format")
        except (OSError, ValueError, SyntaxError, EOFError) as error:
            return Facts(problem=f"it is damaged ({error})")
        return Facts(digest(content), width, height, channels, traits=traits or None)

    def survey(self, facts: Sequence[Facts]) -> dict[str, Any]:
        """Count the `rotated` and the `transparent` images, and find the deep ones' `extremes`."""
        traits = [fact.traits for fact in facts if fact.traits]
        deep = {k: [each[k] for each in traits if k in each] for k in (depth.WHOLE, depth.FLOAT)}
        return {
            "rotated": sum("rotated" in each for each in traits),
            "transparent": sum("transparent" in each for each in traits),
            "extremes": {kind: depth.spanning(found) for kind, found in deep.items() if found},
        }
