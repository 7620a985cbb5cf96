"""Changes to one clip of samples from -1 to 1. Its length stays."""

import numpy as np

from dlprio_core.core.arrays import FloatArray


def gain(clip: FloatArray, strength: float, seed: int) -> FloatArray:
    return np.clip(clip * 10 ** (strength / 20), -1, 1)


def hiss(clip: FloatArray, strength: float, seed: int) -> FloatArray:
    noise = np.random.default_rng(seed).standard_normal(len(clip), np.float32)
    return np.clip(clip + strength * float(np.sqrt(np.square(clip).mean())) * noise, -1, 1)


def _read_at(clip: FloatArray, times: FloatArray) -> FloatArray:
    return np.interp(times, np.arange(len(clip)), clip, left=0, right=0).astype(np.float32)


def delay(clip: FloatArray, strength: float, seed: int) -> FloatArray:
    return _read_at(clip, np.arange(len(clip), dtype=float) - round(strength * len(clip)))


def speed(clip: FloatArray, strength: float, seed: int) -> FloatArray:
    return _read_at(clip, np.arange(len(clip)) * (1 + strength))


def muffling(clip: FloatArray, strength: float, seed: int) -> FloatArray:
    spectrum = np.fft.rfft(clip)
    spectrum[round(len(spectrum) * (1 - strength)) :] = 0
    return np.fft.irfft(spectrum, len(clip)).clip(-1, 1).astype(np.float32)


def polarity(clip: FloatArray, strength: float, seed: int) -> FloatArray:
    return -clip
