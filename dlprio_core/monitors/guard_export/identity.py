"""Taking from a project what lets a guard tell its model from any other."""

from contextlib import suppress
from typing import Any

import numpy as np

from dlprio_core.core.arrays import Arrays, FloatArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.monitors.guard import challenges
from dlprio_core.monitors.guard.head import MOST_ITEMS, Head
from dlprio_core.monitors.running import form_of, raw_inputs
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore


def _run(signals: SignalStore, inputs: list[Any]) -> dict[int, Arrays]:
    """Return the scores and features of each input that the model can take, by its position."""
    network, form, taken = signals.model.network(), form_of(signals), {}
    for position, given in enumerate(inputs):
        with suppress(DlprioError):  # a tokenizer may know none but its own words
            arrays = network.predict(network.prepared([given]))
            if all(np.isfinite(array).all() for array in arrays.values()):
                taken[position] = arrays | {"scores": form.scores(arrays["outputs"])}
    return taken


def _stacked(taken: dict[int, Arrays], name: str) -> FloatArray:
    return np.vstack([arrays[name] for arrays in taken.values()])


def answers(signals: SignalStore, split: str) -> challenges.Responses | None:
    """Return the model's answers to made-up inputs of the split's shape, if it takes any."""
    dataset = signals.dataset
    (first,) = raw_inputs(signals, split, np.zeros(1, np.int64))
    shape = [] if dataset.modality == "text" else list(first.shape)
    inputs = challenges.made_up(dataset.modality, shape, dataset.classes)
    taken, again = _run(signals, inputs), _run(signals, inputs)
    if not taken or taken.keys() != again.keys():
        return None
    outputs = signals.get(OUTPUTS, split).scores
    spread = float(np.sqrt(outputs[:: 1 + len(outputs) // 1000].var(axis=0).mean()))
    scores = _stacked(taken, "scores")
    repeated, classes = _stacked(again, "scores"), dataset.task.gives_class_logits
    noise = challenges.score_difference(scores, repeated, spread, classes)
    tolerance = max(challenges.TOLERANCE, 3 * noise)
    features = _stacked(taken, "features")
    return challenges.Responses(shape, list(taken), spread, tolerance, scores, features)


def identity(signals: SignalStore, split: str | None, watches_features: bool) -> dict[str, Any]:
    """Return those fields of a guard's file. `split` is one that the model runs on, if any is."""
    if split:
        from dlprio_core.monitors.guard.weights import digests_of

        digests = digests_of(signals.model.network().module)
        return {"weights": digests, "answers": answers(signals, split)}
    if not watches_features:
        return {}
    scanned = (signals.lookup(OUTPUTS, name) for name in signals.dataset.split_names)
    each = [outputs for outputs in scanned if outputs and outputs.features is not None]
    features = np.vstack([outputs.layer("features")[:MOST_ITEMS] for outputs in each])
    logits = np.vstack([outputs.own_scores[:MOST_ITEMS] for outputs in each])
    return {"head": Head.fit(features, logits)}
