"""Metamorphic relations made from the built-in manipulations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.data.modalities import pairs
from dlprio_core.monitors import landmarks
from dlprio_core.monitors.manipulations import manipulation_named
from dlprio_core.monitors.policing import Relation, equal


def as_array(values: Any) -> FloatArray:
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values, np.float64)


def as_samples(given: Any) -> FloatArray:
    samples = as_array(given).astype(np.float32)
    if not samples.size or np.abs(samples).max() > 2:
        raise DlprioError("A clip must have samples, and they must be floats from -1 to 1.")
    return samples


def root_mean_square(values: FloatArray) -> float:
    return float(np.sqrt(np.square(values, dtype=np.float64).mean()))


def _is_within(tolerance: float, first: Any, second: Any) -> bool:
    return root_mean_square(as_array(first).ravel() - as_array(second).ravel()) <= tolerance


@dataclass(frozen=True)
class BuiltIn:
    """A manipulation at one strength, for an input in any form. The result has the same form."""

    name: str
    strength: float
    seed: int = 0

    def __call__(self, given: Any) -> Any:
        made = manipulation_named(self.name)
        if isinstance(given, list | tuple) and not any(isinstance(x, Real) for x in given[:1]):
            return list(map(self, given))
        if made.modality == "image":
            from dlprio_core.monitors import pictures

            return pictures.like(made(pictures.to_tensor(given), self.strength, self.seed), given)
        if made.modality == "text":
            if not isinstance(given, str):
                raise DlprioError(f"{self.name} takes a text, not {type(given).__name__}.")
            return made(given, self.strength, self.seed)
        clips = as_samples(given)
        changed = np.apply_along_axis(made, -1, clips, self.strength, self.seed)
        return given.new_tensor(changed) if hasattr(given, "new_tensor") else changed


def _size(image: Any) -> tuple[int, int]:
    from dlprio_core.monitors.pictures import to_tensor

    height, width = to_tensor(image).shape[2:]
    return width, height


def relation(
    name: str,
    strength: float | None = None,
    *,
    title: str = "",
    tolerance: float | None = None,
    landmarks_in: str | Sequence[float] | None = None,
) -> Relation:
    """Make a built-in relation: the output stays the same, or within a `tolerance`.

    With `landmarks_in`, the output is x, y, x, y, ... and must move with the image. They are in
    "pixels", in "fractions", or in the pixels of an image of this (width, height).
    """
    change = BuiltIn(name, manipulation_named(name).checked(strength))
    if landmarks_in is not None and tolerance is None:
        raise DlprioError("Landmarks never move exactly. Give a tolerance, in their own unit.")
    if isinstance(landmarks_in, str) and landmarks_in not in ("pixels", "fractions"):
        raise DlprioError(f'landmarks_in is "{landmarks_in}". Use "pixels" or "fractions".')

    def moves(image: Any, output: Any) -> FloatArray:
        size, values = _size(image), as_array(output)
        units: dict[Any, Any] = {"pixels": size, "fractions": 1}
        unit = np.array(units[landmarks_in] if isinstance(landmarks_in, str) else landmarks_in)
        points = landmarks.moved(values.reshape(-1, 2) / unit, name, change.strength, *size)
        return (points * unit).reshape(values.shape)

    holds = equal if tolerance is None else partial(_is_within, tolerance)
    return Relation(title or name, change, holds, None if landmarks_in is None else moves)


def follow_ups(change: Callable[..., Any], inputs: Sequence[Any], modality: str) -> list[Any]:
    """Change uint8 HWC images, texts or clips, giving None where the relation does not apply.

    A user's own relation gets each image as a PIL image.
    """
    if modality == "text":
        return [pairs.like(given, change(given)) for given in inputs]
    if modality != "image":
        return [change(given.copy()) for given in inputs]
    from dlprio_core.monitors.pictures import to_picture, to_pixels, to_tensor

    if isinstance(change, BuiltIn):
        alike = len({image.shape for image in inputs}) == 1
        return list(change(np.stack(list(inputs))) if alike else map(change, inputs))
    changed = (change(to_picture(image)) for image in inputs)
    return [None if image is None else to_pixels(to_tensor(image))[0] for image in changed]
