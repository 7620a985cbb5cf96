"""An input that exists only in memory, as a file's content."""

import io
from typing import Any

import numpy as np
from PIL import Image

SUFFIXES = {"image": ".png", "text": ".txt", "audio": ".wav"}


def encoded(raw: Any, modality: str, rate: int = 0, side: int = 0) -> bytes:
    """Encode uint8 HWC pixels, a text, or samples at `rate`. An image may be shrunk to `side`."""
    if modality == "text":
        return str(raw).encode(errors="replace")
    buffer = io.BytesIO()
    if modality == "audio":
        import soundfile

        whole = np.rint(np.asarray(raw) * 2**15).clip(-(2**15), 2**15 - 1).astype(np.int16)
        soundfile.write(buffer, whole, rate, "PCM_16", format="WAV")
    else:
        picture = Image.fromarray(raw[..., 0] if raw.shape[2] == 1 else raw)
        picture.thumbnail((side, side) if side else picture.size)
        picture.save(buffer, "png", compress_level=1)
    return buffer.getvalue()
