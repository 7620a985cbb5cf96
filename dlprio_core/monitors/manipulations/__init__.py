"""The built-in changes to an input that should leave its class alone.

Each is a function `(input, strength, seed)` of the same name in its modality's file, which is
imported only when it runs. The metamorphic relations and guided testing share them.
"""

import importlib
from dataclasses import dataclass
from numbers import Real
from typing import Any

from dlprio_core.core.errors import DlprioError, did_you_mean


@dataclass(frozen=True)
class Manipulation:
    name: str
    modality: str
    strength: float
    """The default."""
    lowest: float
    highest: float
    meaning: str
    """Of the strength."""
    geometric: bool = False

    def __call__(self, given: Any, strength: float, seed: int = 0) -> Any:
        """Change images, as a float tensor NCHW in 0..1; or one text or clip."""
        module = importlib.import_module(f"{__name__}.{self.modality}")
        return getattr(module, self.name)(given, strength, seed)

    def checked(self, strength: float | None) -> float:
        if strength is None:
            return self.strength
        if not isinstance(strength, Real) or not self.lowest <= float(strength) <= self.highest:
            raise DlprioError(
                f"The strength of {self.name} is {strength!r}, but must be from {self.lowest:g} to "
                f"{self.highest:g}: {self.meaning}."
            )
        return float(strength)


MANIPULATIONS = {
    made.name: made
    for made in (
        Manipulation("sharpen", "image", 1, 0, 10, "the sharpness added"),
        Manipulation("brightness", "image", 0.15, -1, 5, "the share added"),
        Manipulation("contrast", "image", 0.15, -1, 5, "the share added"),
        Manipulation("blur", "image", 0.5, 0.1, 20, "sigma, in pixels"),
        Manipulation("shift", "image", 0.04, -0.5, 0.5, "a share of the side", True),
        Manipulation("rotation", "image", 5, -180, 180, "degrees", True),
        Manipulation("zoom", "image", 0.05, -0.5, 1, "the share added", True),
        Manipulation("shear", "image", 5, -45, 45, "degrees", True),
        Manipulation("mirror", "image", 1, 1, 1, "it takes no strength", True),
        Manipulation("erosion", "image", 0.25, 0, 10, "pixels"),
        Manipulation("dilation", "image", 0.25, 0, 10, "pixels"),
        Manipulation("jpeg", "image", 10, 0, 99, "100 less the quality"),
        Manipulation("noise", "image", 0.02, 0, 1, "its deviation, with white as 1"),
        Manipulation("speckles", "image", 0.003, 0, 1, "the share of pixels set at random"),
        Manipulation("lowercase", "text", 1, 0, 1, "the share of words"),
        Manipulation("punctuation", "text", 1, 0, 1, "the share of marks dropped"),
        Manipulation("spacing", "text", 0.3, 0, 1, "the share of spaces doubled"),
        Manipulation("typos", "text", 0.05, 0, 1, "the share of words with two letters swapped"),
        Manipulation("repetition", "text", 0.05, 0, 1, "the share of words said twice"),
        Manipulation("reordering", "text", 0.05, 0, 1, "the share of words swapped with the next"),
        Manipulation("gain", "audio", -3, -40, 40, "decibels"),
        Manipulation("hiss", "audio", 0.02, 0, 2, "its level, over the clip's own"),
        Manipulation("delay", "audio", 0.02, -0.5, 0.5, "a share of the clip", True),
        Manipulation("speed", "audio", 0.03, -0.5, 1, "the share added", True),
        Manipulation("muffling", "audio", 0.15, 0, 0.95, "the share of the band cut off"),
        Manipulation("polarity", "audio", 1, 1, 1, "it takes no strength"),
    )
}


def manipulation_named(name: str) -> Manipulation:
    if name not in MANIPULATIONS:
        raise DlprioError(
            f'"{name}" is not a built-in relation. They are {", ".join(MANIPULATIONS)}.'
            + did_you_mean(str(name), MANIPULATIONS)
        )
    return MANIPULATIONS[name]
