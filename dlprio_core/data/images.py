"""The image modality: decoding, and the three ways in which a split holds its images."""

import io
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from dlprio_core.arrays import IntArray, Pixels
from dlprio_core.errors import DlprioError
from dlprio_core.files import digest

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".webp", ".avif", ".tif", ".tiff"}
    | {".ppm", ".pgm"}
)
# Named, so that a file is never handed to a decoder that runs another program (EPS).
DECODERS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "AVIF", "TIFF", "PPM")
GREY_MODES = frozenset({"1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F"})


class Facts(NamedTuple):
    """What reading an image once tells us. `problem` is empty if it decodes."""

    hash: str = ""
    side: int = 0
    channels: int = 0
    problem: str = ""


def _open(content: bytes) -> Image.Image:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        return Image.open(io.BytesIO(content), formats=DECODERS)


def decode(content: bytes) -> Image.Image:
    """An upright 8-bit image in mode L or RGB, with transparency shown on white."""
    image = ImageOps.exif_transpose(_open(content))
    if image.mode.startswith("I") or image.mode == "F":
        values = np.asarray(image, dtype=np.float32)
        white = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
        return Image.fromarray((values * (255 / white)).clip(0, 255).round().astype(np.uint8))
    mode = "L" if image.mode in GREY_MODES else "RGB"
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return image.convert(mode)


def examine(content: bytes) -> Facts:
    if not content:
        return Facts(problem="the file is empty")
    try:
        image = _open(content)
        facts = Facts(digest(content), max(image.size), 1 if image.mode in GREY_MODES else 3)
        image.draft(None, (1, 1))  # JPEG then decodes at an eighth of the size, truncation and all
        image.load()
    except Image.DecompressionBombError:
        return Facts(problem=f"it has more than {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels")
    except Image.UnidentifiedImageError:
        return Facts(problem="it is not an image in a known format")
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        return Facts(problem=f"it is damaged ({error})")
    return facts


class Images(ABC):
    """A sequence of images."""

    @abstractmethod
    def open(self, row: int) -> Image.Image: ...

    @abstractmethod
    def examine(self, row: int) -> Facts: ...

    @abstractmethod
    def save(self, folder: Path, rows: IntArray) -> None:
        """Write what `load_images` needs to give these rows back."""

    def still_holds(self, row: int, expected: str) -> bool:
        """Whether the image is the one that was indexed."""
        return True

    def pixels(
        self, rows: IntArray, channels: int, size: tuple[int, int] | None = None
    ) -> Sequence[Pixels] | Pixels:
        """One HWC array per row, resized to `size` (height, width) if that is given."""
        arrays = []
        for row in rows:
            image = self.open(int(row)).convert("L" if channels == 1 else "RGB")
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
        return Facts(digest(self.array[row].tobytes()), max(height, width), channels)

    def save(self, folder: Path, rows: IntArray) -> None:
        whole = len(rows) == len(self.array)
        np.save(folder / "images.npy", self.array if whole else self.array[rows])

    def pixels(
        self, rows: IntArray, channels: int, size: tuple[int, int] | None = None
    ) -> Sequence[Pixels] | Pixels:
        if channels == self.array.shape[3] and size in (None, self.array.shape[1:3]):
            return np.asarray(self.array[rows])
        return super().pixels(rows, channels, size)


class FileImages(Images):
    """One file per image. They stay where the user keeps them."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = paths

    def open(self, row: int) -> Image.Image:
        try:
            return decode(Path(self.paths[row]).read_bytes())
        except (OSError, ValueError, SyntaxError) as error:
            raise DlprioError(
                f"{self.paths[row]} has changed or gone since it was read. Scan again."
            ) from error

    def examine(self, row: int) -> Facts:
        try:
            return examine(Path(self.paths[row]).read_bytes())
        except FileNotFoundError:
            return Facts(problem="the file is missing")
        except (OSError, ValueError) as error:
            return Facts(problem=f"it cannot be read ({getattr(error, 'strerror', error)})")

    def still_holds(self, row: int, expected: str) -> bool:
        path = Path(self.paths[row])
        return path.is_file() and digest(path.read_bytes()) == expected

    def save(self, folder: Path, rows: IntArray) -> None:
        text = "\0".join(self.paths[row] for row in rows)
        (folder / "images.paths").write_bytes(text.encode(errors="surrogateescape"))


class PackedImages(Images):
    """Encoded images end to end in one buffer; `ends` holds where each one stops."""

    def __init__(self, buffer: Pixels, ends: IntArray) -> None:
        self.buffer, self.ends = buffer, ends

    def _content(self, row: int) -> bytes:
        return self.buffer[self.ends[row - 1] if row else 0 : self.ends[row]].tobytes()

    def open(self, row: int) -> Image.Image:
        return decode(self._content(row))

    def examine(self, row: int) -> Facts:
        return examine(self._content(row))

    def save(self, folder: Path, rows: IntArray) -> None:
        with (folder / "images.packed").open("wb") as file:
            lengths = [file.write(self._content(int(row))) for row in rows]
        np.save(folder / "images.ends.npy", np.cumsum(lengths))


def load_images(folder: Path) -> Images | None:
    if (folder / "images.npy").exists():
        return ArrayImages(np.load(folder / "images.npy", mmap_mode="r"))
    if (folder / "images.paths").exists():
        text = (folder / "images.paths").read_bytes().decode(errors="surrogateescape")
        return FileImages(text.split("\0"))
    if (folder / "images.packed").exists():
        buffer = np.memmap(folder / "images.packed", dtype=np.uint8, mode="r")
        return PackedImages(buffer, np.load(folder / "images.ends.npy"))
    return None
