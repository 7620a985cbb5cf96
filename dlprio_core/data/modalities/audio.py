"""The audio modality. Every clip is mixed down to one channel."""

import io
from functools import cache

import numpy as np
from PIL import Image

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.core.files import digest
from dlprio_core.data.limits import most_bytes
from dlprio_core.data.modalities.base import Encoded, Facts

SKETCH_RATE, SKETCH_SIDE, WINDOW = 16_000, 24, 512
SKETCHED_SECONDS = 60
DECIBELS = 60
WAVEFORM_SIZES = {"tile": (192, 128), "large": (768, 256)}
WAVEFORM_COLOUR = (109, 102, 245)
SIGNATURES = {
    b"RIFF": ".wav",
    b"RF64": ".wav",
    b"riff": ".w64",
    b"fLaC": ".flac",
    b"OggS": ".ogg",
    b"FORM": ".aiff",
    b"caff": ".caf",
}


def is_audio(content: bytes) -> bool:
    """Return whether a file starts as a clip does. An MP3 starts with a tag or with a frame."""
    is_mp3 = content.startswith((b"ID3", b"\xff\xfb", b"\xff\xf3", b"\xff\xf2", b"\xff\xe3"))
    return is_mp3 or (content[:4] in SIGNATURES and content[8:12] != b"WEBP")


def decode(content: bytes) -> tuple[FloatArray, int]:
    """Return the samples, from -1 to 1, and their rate."""
    import soundfile

    samples, rate = soundfile.read(io.BytesIO(content), dtype="float32", always_2d=True)
    return samples.mean(axis=1), rate


def resampled(samples: FloatArray, rate: int, wanted: int) -> FloatArray:
    from scipy.signal import resample_poly

    return samples if rate == wanted else resample_poly(samples, wanted, rate).astype(np.float32)


@cache
def _mel_filters() -> FloatArray:
    """Return (frequencies, bands) triangles of equal width on the mel scale."""
    mels = np.log1p(np.fft.rfftfreq(WINDOW, 1 / SKETCH_RATE) / 700)
    centres, step = np.linspace(0, mels[-1], SKETCH_SIDE + 2, retstep=True)
    return np.maximum(0, 1 - np.abs(mels[:, None] - centres[1:-1]) / step)


def coarse_spectrogram(samples: FloatArray) -> FloatArray:
    """Return the loudness from 0 to 1, in SKETCH_SIDE parts of the clip by as many mel bands."""
    padded = np.pad(samples, WINDOW // 2)
    count = max(SKETCH_SIDE, 2 * len(samples) // WINDOW)
    starts = np.linspace(0, len(samples), count).astype(int)
    frames = padded[starts[:, None] + np.arange(WINDOW)] * np.hanning(WINDOW)
    bands = np.abs(np.fft.rfft(frames)) ** 2 @ _mel_filters()
    power = np.stack([part.mean(axis=0) for part in np.array_split(bands, SKETCH_SIDE)]) + 1e-20
    return np.maximum(0, 1 + 10 * np.log10(power / power.max()) / DECIBELS)


def waveform(samples: FloatArray, width: int, height: int) -> Image.Image:
    """Draw the peak of each column, scaled to the loudest, on a clear ground."""
    starts = np.linspace(0, len(samples), width, endpoint=False).astype(int)
    peaks = np.maximum.reduceat(np.abs(samples), starts)
    reach = np.maximum(1, 0.46 * height * peaks / max(peaks.max(), 1e-9))
    inside = np.abs(np.arange(height) - height / 2)[:, None] <= reach
    picture = Image.new("RGB", (width, height), WAVEFORM_COLOUR)
    picture.putalpha(Image.fromarray(inside.astype(np.uint8) * 255))
    return picture


class Clips(Encoded):
    modality = "audio"
    default_embedder = "hf:openai/whisper-tiny"
    suffixes = frozenset({".mp3", ".oga", ".opus", ".aif", ".aifc", *SIGNATURES.values()})

    def samples(self, row: int, rate: int, seconds: float | None = None) -> FloatArray:
        """Return a clip at `rate`, cut to at most `seconds`."""
        samples, own = self.decoded(row, decode)
        return resampled(samples[: round(seconds * own) if seconds else None], own, rate)

    def suffix_of(self, content: bytes) -> str:
        return SIGNATURES.get(content[:4], ".mp3")

    def examine_content(self, content: bytes) -> Facts:
        import soundfile

        try:
            header, limit = soundfile.info(io.BytesIO(content)), most_bytes(len(content))
            if 4 * header.frames * header.channels > limit:
                return Facts(problem=f"it would unpack to more than {limit / 1e9:,.1f} GB")
            samples, rate = decode(content)
        except (RuntimeError, ValueError):
            return Facts(problem="it is damaged, or is not audio in a known format")
        if not len(samples) or not np.isfinite(samples).all():
            return Facts(problem="it holds no samples, or some that are not numbers")
        return Facts(digest(content), len(samples), channels=1, rate=rate)

    def sketch(self, rows: IntArray, channels: int) -> FloatArray:
        clips = (self.samples(row, SKETCH_RATE, SKETCHED_SECONDS) for row in rows.tolist())
        return np.stack([coarse_spectrogram(clip).ravel() for clip in clips])

    def levels(self, sketches: FloatArray) -> FloatArray:
        """Return each clip's power in bels. A sketch is relative to its own loudest part."""
        clips = (self.decoded(row, decode)[0] for row in range(len(sketches)))
        return np.log10([np.square(clip).mean() + 1e-10 for clip in clips], dtype=np.float32)

    def render(self, row: int, form: str) -> tuple[bytes, str]:
        """Return a waveform; or in full, 16-bit WAV, which every browser plays."""
        import soundfile

        (samples, rate), buffer = self.decoded(row, decode), io.BytesIO()
        if form in WAVEFORM_SIZES:
            waveform(samples, *WAVEFORM_SIZES[form]).save(buffer, "png", compress_level=1)
            return buffer.getvalue(), "image/png"
        soundfile.write(buffer, samples.clip(-1, 1), rate, "PCM_16", format="WAV")
        return buffer.getvalue(), "audio/wav"
