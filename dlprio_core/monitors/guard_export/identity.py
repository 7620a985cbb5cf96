"""Taking from a project what lets a guard tell its model from any other."""

from contextlib import suppress
from typing import Any

import numpy as np

from dlprio_core.core.arrays import Arrays, FloatArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.data.outputs import as_logits
from dlprio_core.monitors.guard import challenges
from dlprio_core.monitors.guard.head import MOST_ITEMS, Head
from dlprio_core.monitors.signals import policing
from dlprio_core.signals.workspace import Workspace


def _run(workspace: Workspace, inputs: list[Any]) -> dict[int, Arrays]:
    """Return the scores and features of each input that the model can take, by its position."""
    network, kind, found = workspace.network(), policing.kind_of(workspace), {}
    for position, given in enumerate(inputs):
        with suppress(DlprioError):  # a tokenizer may know none but its own words
            arrays = network.predict(network.prepared([given]))
            if all(np.isfinite(array).all() for array in arrays.values()):
                found[position] = arrays | {"scores": as_logits(arrays["outputs"], kind)}
    return found


def _stacked(found: dict[int, Arrays], name: str) -> FloatArray:
    return np.vstack([arrays[name] for arrays in found.values()])


def answers(workspace: Workspace, split: str) -> challenges.Answers | None:
    """Return the model's answers to made-up inputs of the split's shape, if it takes any."""
    (first,) = policing.raw_inputs(workspace, split, np.zeros(1, np.int64))
    shape = [] if workspace.modality == "text" else list(first.shape)
    inputs = challenges.made_up(workspace.modality, shape, workspace.classes)
    found, again = _run(workspace, inputs), _run(workspace, inputs)
    if not found or found.keys() != again.keys():
        return None
    outputs = workspace.signal("outputs", split)[workspace.scores]
    spread = float(np.sqrt(outputs[:: 1 + len(outputs) // 1000].var(axis=0).mean()))
    scores = _stacked(found, "scores")
    noise = challenges.score_difference(
        scores, _stacked(again, "scores"), spread, not workspace.regression
    )
    tolerance = max(challenges.TOLERANCE, 3 * noise)
    features = _stacked(found, "features")
    return challenges.Answers(shape, list(found), spread, tolerance, scores, features)


def identity(workspace: Workspace, split: str | None, watches_features: bool) -> dict[str, Any]:
    """Return those fields of a guard's file. `split` is one that the model runs on, if any is."""
    if split:
        from dlprio_core.monitors.guard.weights import digests_of

        digests = digests_of(workspace.network().module)
        return {"weights": digests, "answers": answers(workspace, split)}
    if not watches_features:
        return {}
    each = [workspace.find("outputs", name) or {} for name in workspace.split_names]
    features, logits = (
        np.vstack([arrays[name][:MOST_ITEMS] for arrays in each if "features" in arrays])
        for name in ("features", "logits")
    )
    return {"head": Head.fit(features, logits)}
