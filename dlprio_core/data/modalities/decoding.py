"""An image file's pixels: as a person should see them, and as a model's loader gives them."""

import io
import struct
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, PngImagePlugin

from dlprio_core.core.settings import Loader
from dlprio_core.data.modalities.depth import Ranges, in_eight_bits, in_own_range

# Named, so that a file is never handed to a decoder that runs another program (EPS).
DECODERS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "AVIF", "TIFF", "PPM")
GREY_MODES = frozenset({"1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F"})
WHITE = 255
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""By EXIF orientation. ImageOps.exif_transpose also rewrites the EXIF, and fails on odd tags."""
LOW_BYTES = {"RGB;16B": "RGB;16L", "RGB;16L": "RGB;16B", "RGB;16N": "RGB;16B"}
"""Pillow keeps only the high bytes of 16-bit colour. Read in the other order, it keeps the low."""
# Once for all, since threads decode. Pillow still refuses an image of twice its limit.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# Colour profiles and editors' histories often pass Pillow's 1 MB.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, 2**24)


def opened(content: bytes) -> Image.Image:
    return Image.open(io.BytesIO(content), formats=DECODERS)


def orientation(image: Image.Image) -> int:
    """Return the EXIF orientation that is still to be applied; 1 if it is none, or unreadable."""
    image.load()
    try:
        found = image.getexif().get(ExifTags.Base.Orientation, 1)
    except (OSError, ValueError, SyntaxError, TypeError, struct.error):
        return 1
    return int(found) if found in TURNS else 1


def deep_values(image: Image.Image, content: bytes = b"") -> NDArray[Any] | None:
    """Return the values of an image of more than 8 bits. Colour needs its file's `content`."""
    if image.mode.startswith("I") or image.mode == "F":
        return np.asarray(image)
    if not content or image.mode != "RGB" or image.format not in ("PNG", "TIFF"):
        return None
    low: Any = opened(content)
    for index, tile in enumerate(low.tile):
        raw_mode, *others = [tile.args] if isinstance(tile.args, str) else tile.args
        if raw_mode not in LOW_BYTES:
            return None
        swapped = LOW_BYTES[raw_mode]
        low.tile[index] = tile._replace(args=(swapped, *others) if others else swapped)
    return np.asarray(image, np.uint16) << 8 | np.asarray(low, np.uint16)


def _eight_bits(image: Image.Image, ranges: Ranges, content: bytes) -> Image.Image:
    if (values := deep_values(image, content)) is not None:
        image = Image.fromarray(in_eight_bits(values, ranges))
    opaque = "L" if image.mode in GREY_MODES else "RGB"
    return in_mode(image, "RGBA" if image.has_transparency_data else opaque)


def upright(image: Image.Image, ranges: Ranges, content: bytes = b"") -> Image.Image:
    """Convert to an upright 8-bit image in mode L or RGB; or RGBA, if it can be transparent."""
    turn = TURNS.get(orientation(image))
    image = _eight_bits(image, ranges, content)
    return image if turn is None else image.transpose(turn)


def loaded(image: Image.Image, loader: Loader, ranges: Ranges, content: bytes = b"") -> Image.Image:
    """Convert to 8 bits as a model's loader does. torchvision's neither rotates nor scales."""
    if loader == "torchvision":
        return image.convert("RGB")
    return (upright if loader == "upright" else _eight_bits)(image, ranges, content)


def deepened(image: Image.Image, ranges: Ranges) -> Image.Image:
    """Turn an 8-bit image into grey values in the range of a project's deep ones."""
    return Image.fromarray(in_own_range(np.asarray(in_mode(image, "L")), ranges))


def shown(image: Image.Image, ranges: Ranges, content: bytes = b"") -> Image.Image:
    """Convert to an upright 8-bit image in mode L or RGB, with any transparency on white."""
    on_white = on_backdrop(upright(image, ranges, content), WHITE)
    return in_mode(on_white, "L" if image.mode in GREY_MODES else "RGB")


def on_backdrop(image: Image.Image, grey: int | None) -> Image.Image:
    """Lay an RGBA image on a level of grey. With None, and for other modes, return it as it is."""
    if grey is None or image.mode != "RGBA":
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, (grey, grey, grey)), image)


def is_plain(image: Image.Image, content: bytes) -> bool:
    """Return whether its pixels say all, so that a copy of it converts as the file itself does."""
    opaque = image.mode in ("L", "RGB") and not image.has_transparency_data
    return opaque and orientation(image) == 1 and deep_values(opened(content), content) is None


def is_transparent(image: Image.Image) -> bool:
    if not image.has_transparency_data:
        return False
    return bool(np.asarray(in_mode(image, "RGBA").getchannel("A")).min() < 255)


def in_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)
