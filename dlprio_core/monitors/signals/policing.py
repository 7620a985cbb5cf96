"""Running metamorphic relations through a project's own model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray, Pixels
from dlprio_core.core.errors import DlprioError, describe, did_you_mean
from dlprio_core.data.modalities.images import ArrayImages
from dlprio_core.data.outputs import as_logits
from dlprio_core.data.targets import landmark_unit
from dlprio_core.models.loading import spec
from dlprio_core.monitors.manipulations import MANIPULATIONS
from dlprio_core.monitors.policing import Relation, checked
from dlprio_core.monitors.relations import BuiltIn, follow_ups, relation

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace


def own_code(workspace: "Workspace") -> spec.Code | None:
    settings = workspace.settings
    return spec.find_code("relations", settings.model, workspace.folder, settings.relations.own)


def landmarks_in(workspace: "Workspace") -> str | list[int] | None:
    """As `relation` takes it. A model that gets resized images still answers in the originals'."""
    for split in map(workspace.split, workspace.split_names):
        if split.modality == "image" and "targets" in split.given:
            sample = np.s_[:: 1 + len(split) // 2000]
            sizes = split.items[["width", "height"]].to_numpy()[sample]
            unit = landmark_unit(
                split.given["targets"][sample], sizes, workspace.settings.landmarks
            )
            if unit == "pixels" and workspace.settings.model.size:
                return list(map(int, np.median(sizes, axis=0)))
            return None if unit == "none" else unit
    return None


def built_in(workspace: "Workspace") -> dict[str, float]:
    """The strength of each that suits the task."""
    given, points = workspace.settings.relations.strengths, landmarks_in(workspace)
    suited = {n: m for n, m in MANIPULATIONS.items() if m.modality == workspace.modality}
    for name in given.keys() - suited.keys():
        raise DlprioError(
            f'relations.strengths: "{name}" is not one of {", ".join(suited)}.'
            + did_you_mean(name, suited)
        )
    # Nothing says what moving an input does to values that are not points on it.
    unknown = workspace.regression and points is None and workspace.modality == "image"
    return {n: m.checked(given.get(n)) for n, m in suited.items() if not (unknown and m.geometric)}


def own_relations(workspace: "Workspace") -> dict[str, Relation]:
    from dlprio_core.models.loading.code import load_object

    code = own_code(workspace)
    return {each.name: each for each in checked(load_object(code) if code else [])}


def candidates(workspace: "Workspace", tolerance: float | None) -> dict[str, Relation]:
    """The built-in relations and the user's own, which replace any of the same name."""
    points = landmarks_in(workspace)
    return {
        name: relation(name, strength, tolerance=tolerance, landmarks_in=points)
        for name, strength in built_in(workspace).items()
    } | own_relations(workspace)


@dataclass(frozen=True)
class Trial:
    """One relation on a batch. Where it does not apply, the follow-up is the input itself."""

    follow_ups: list[Any]
    outputs: FloatArray
    broken: BoolArray
    applied: BoolArray
    """The manipulation changed the input."""


def scores(workspace: "Workspace", raw: Sequence[Any], kind: Any) -> FloatArray:
    """Logits, or a regression's values."""
    import torch

    network = workspace.network()
    with torch.no_grad():
        return as_logits(network.outputs(network.prepared(raw)).float().cpu().numpy(), kind)


def kind_of(workspace: "Workspace") -> Any:
    split = next(filter(workspace.runs_model, workspace.split_names))
    return workspace.output_kind(workspace.signal("outputs", split)["outputs"])


def refitted(workspace: "Workspace", pixels: Pixels) -> Any:
    """An image from elsewhere, in the size and channels that the model gets in this project."""
    facts = workspace.network().facts()
    size = facts["size"] or (None if facts["needs"] else workspace.common_size)
    return ArrayImages(pixels[None]).pixels(np.zeros(1, np.int64), facts["channels"], size)[0]


def trial(
    workspace: "Workspace", chosen: Relation, raw: Sequence[Any], outputs: FloatArray, kind: Any
) -> Trial:
    """A relation's output is the predicted class's name, or a regression's values."""
    classes = workspace.classes

    def said(row: FloatArray) -> Any:
        return classes[row.argmax()] if classes else row

    try:
        made = follow_ups(chosen, raw, workspace.modality)
        if workspace.modality == "image" and not isinstance(chosen.manipulate, BuiltIn):
            made = [None if new is None else refitted(workspace, new) for new in made]
        inputs = [given if new is None else new for given, new in zip(raw, made, strict=True)]
        after = scores(workspace, inputs, kind)
        broken = [
            new is not None and not chosen.kept(given, said(first), said(second))
            for given, new, first, second in zip(raw, made, outputs, after, strict=True)
        ]
    except Exception as error:
        cause = error if isinstance(error, DlprioError) else describe(error)
        raise DlprioError(f'The relation "{chosen.name}" failed: {cause}') from error
    applied = [not np.array_equal(*pair) for pair in zip(raw, inputs, strict=True)]
    return Trial(inputs, np.nan_to_num(after), np.array(broken), np.array(applied) | broken)


def raw_inputs(workspace: "Workspace", split: str, rows: IntArray) -> list[Any]:
    return list(workspace.network().read_raw(workspace.split(split).inputs, rows))
