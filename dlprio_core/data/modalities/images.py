"""The image modality: decoding, and the two ways in which a split holds its images."""

import io
import warnings
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from dlprio_core.core.arrays import FloatArray, IntArray, Pixels
from dlprio_core.core.files import digest, save_array
from dlprio_core.core.settings import DEFAULT_EMBEDDER
from dlprio_core.data.modalities.base import Encoded, Facts, Inputs

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".webp", ".avif", ".tif", ".tiff"}
    | {".ppm", ".pgm"}
)
# Named, so that a file is never handed to a decoder that runs another program (EPS).
DECODERS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "AVIF", "TIFF", "PPM")
GREY_MODES = frozenset({"1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F"})
SHOWN_SIDES = {"tile": 256, "large": 768}
SKETCH_SIDES = {1: 24, 3: 16}
"""By the number of channels."""
# Once for all, since threads decode. Pillow still refuses an image of twice its limit.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def _open(content: bytes) -> Image.Image:
    return Image.open(io.BytesIO(content), formats=DECODERS)


def decode(content: bytes) -> Image.Image:
    return plain(_open(content))


def plain(image: Image.Image) -> Image.Image:
    """Convert to an upright 8-bit image in mode L or RGB, with transparency shown on white."""
    image.load()
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":
        values = np.asarray(image, dtype=np.float32)
        float_white = 1 if values.max() <= 1 else 255
        white = float_white if image.mode == "F" else 65535
        return Image.fromarray((values * (255 / white)).clip(0, 255).round().astype(np.uint8))
    mode = "L" if image.mode in GREY_MODES else "RGB"
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return _in_mode(image, mode)


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


class Images(Inputs):
    modality = "image"
    default_embedder = DEFAULT_EMBEDDER

    @abstractmethod
    def open(self, row: int) -> Image.Image: ...

    def sketch(self, rows: IntArray, channels: int) -> FloatArray:
        side = SKETCH_SIDES[channels]
        pixels = np.stack(list(self.pixels(rows, channels, (side, side))))
        return pixels.reshape(len(rows), -1) / 255

    def render(self, row: int, form: str) -> tuple[bytes, str]:
        picture, buffer = self.open(row), io.BytesIO()
        if side := SHOWN_SIDES.get(form):
            picture.thumbnail((side, side))
        kind = "jpeg" if side and max(picture.size) > 128 else "png"
        picture.save(buffer, kind, quality=90, compress_level=1)
        return buffer.getvalue(), f"image/{kind}"

    def pixels(
        self, rows: IntArray, channels: int, size: tuple[int, int] | None = None
    ) -> Sequence[Pixels] | Pixels:
        """Return one HWC array per row, resized to `size` (height, width) if that is given."""
        arrays = []
        for row in rows:
            image = _in_mode(self.open(int(row)), "L" if channels == 1 else "RGB")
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
        self, rows: IntArray, channels: int, size: tuple[int, int] | None = None
    ) -> Sequence[Pixels] | Pixels:
        if channels == self.array.shape[3] and size in (None, self.array.shape[1:3]):
            return np.asarray(self.array[rows])
        return super().pixels(rows, channels, size)


class EncodedImages(Encoded, Images):
    suffixes = SUFFIXES

    def open(self, row: int) -> Image.Image:
        return self.decoded(row, decode)

    def suffix_of(self, content: bytes) -> str:
        kind = str(_open(content).format).lower()
        return ".jpg" if kind in ("jpeg", "mpo") else f".{kind}"

    def examine_content(self, content: bytes) -> Facts:
        try:
            image = _open(content)
            (width, height), channels = image.size, 1 if image.mode in GREY_MODES else 3
            image.draft(None, (1, 1))  # JPEG then decodes at an eighth of the size, damage and all
            image.load()
            if image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
                width, height = height, width
        except Image.DecompressionBombError:
            return Facts(problem=f"it has more than {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels")
        except Image.UnidentifiedImageError:
            return Facts(problem="it is not an image in a known format")
        except (OSError, ValueError, SyntaxError, EOFError) as error:
            return Facts(problem=f"it is damaged ({error})")
        return Facts(digest(content), width, height, channels)
