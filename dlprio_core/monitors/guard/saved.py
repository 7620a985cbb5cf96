"""A guard's file: safetensors for the arrays, with everything else as JSON in its header."""

import json
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from dlprio_core.core.arrays import Arrays
from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.monitors.boxes import MonitorBoxes
from dlprio_core.monitors.guard.challenges import Responses
from dlprio_core.monitors.guard.head import Head
from dlprio_core.monitors.guard.limits import ClassBoxes, Limits

FORMAT, KEY = 2, "dlprio-guard"
Shortfall = Literal["", "no pool", "small pool", "learnt pool"]


@dataclass(frozen=True)
class Basis:
    """The items that a guard was calibrated on, and what it makes of them."""

    split: str
    items: int
    shortfall: Shortfall
    """Why they cannot show that the budget holds on new data; empty if they can."""
    rejected: float
    not_accepted: float
    left_out: list[str]
    """Relations in force in the project, for which the budget had no room."""


@dataclass(frozen=True)
class Saved:
    modality: str
    classes: list[str]
    """Empty for a regression."""
    normalised: bool
    """The project's outputs were probabilities or their logarithms, and not logits."""
    width: int
    feeding: dict[str, Any] | None
    """How inputs reach the model. None if it ran elsewhere: they are then passed on untouched."""
    layer: str = "logits"
    """What the model must give. With "logits", its features are watched if they can be."""
    feature_layer: str = ""
    relations: dict[str, float | None] = field(default_factory=dict)
    """Each one's strength, or None for a user's own."""
    false_alarms: dict[str, float] = field(default_factory=dict)
    matching: dict[str, Any] = field(default_factory=dict)
    """For a regression, the keywords of `relation`."""
    rate: int = 0
    boxes: MonitorBoxes | None = None
    """The three-verdict boxes of a file of format 1, which has none of the fields below."""
    limits: dict[str, Limits] = field(default_factory=dict)
    """By the layer that is watched."""
    basis: Basis | None = None
    weights: Any = ()
    """Their digests."""
    answers: Responses | None = None
    head: Head | None = None
    members: list[list[int]] = field(default_factory=list)
    """If classes were merged or added: for each of `classes`, the model's outputs that it holds."""

    @property
    def feature_width(self) -> int:
        """The width of the features that the boxes watch; 0 if none do."""
        boxes: MonitorBoxes | ClassBoxes | None = self.boxes if self.layer == "features" else None
        boxes = self.limits["features"].boxes if "features" in self.limits else boxes
        return boxes.low.shape[1] if boxes else 0

    def content(self) -> bytes:
        from safetensors.numpy import save

        arrays: Arrays = {}
        facts = {"format": FORMAT, **_flattened(self, "", arrays)}
        return save(arrays, {KEY: json.dumps(facts)})

    @classmethod
    def load(cls, path: Path) -> "Saved":
        from safetensors import SafetensorError, safe_open

        if not path.is_file():
            raise DlprioError(f"{path} is not a file. Write it with `dlprio monitor export`.")
        try:
            with safe_open(str(path), "numpy") as file:
                facts = json.loads((file.metadata() or {})[KEY])
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if (written := facts.pop("format")) > FORMAT:
                raise DlprioError(f"{path} was written by a newer dlprio. Upgrade dlprio.")
            if written == 1:
                return cls(**facts, boxes=MonitorBoxes.of(arrays) if arrays else None)
            return _assembled(facts, arrays)
        except (SafetensorError, LookupError, ValueError, TypeError, AttributeError) as error:
            raise DlprioError(f"{path} is not a guard's file ({describe(error)}).") from None


def _flattened(value: Any, place: str, arrays: Arrays) -> Any:
    """Return the value for JSON. Its arrays go into `arrays` instead, named for their place."""
    if is_dataclass(value):
        value = vars(value)
    if not isinstance(value, dict):
        return value
    plain = {}
    for name, part in value.items():
        if isinstance(part, np.ndarray):
            arrays[place + name] = np.ascontiguousarray(part, np.float32)
        else:
            plain[name] = _flattened(part, f"{place}{name}.", arrays)
    return plain


def _assembled(facts: dict[str, Any], arrays: Arrays) -> Saved:
    """Undo `_flattened`."""
    for place, array in arrays.items():
        *path, name = place.split(".")
        holder = facts
        for step in path:
            holder = holder[step]
        holder[name] = array
    for name, kind in (("basis", Basis), ("answers", Responses), ("head", Head)):
        facts[name] = None if facts[name] is None else kind(**facts[name])
    for layer, limits in facts["limits"].items():
        boxes = None if limits["boxes"] is None else ClassBoxes(**limits["boxes"])
        facts["limits"][layer] = Limits(**limits | {"boxes": boxes})
    return Saved(**facts)
