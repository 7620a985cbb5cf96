"""The model that a project traces, and its chain as the API gives it."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from dlprio_core.core.errors import DlprioError
from dlprio_core.signals.opening import with_settings
from dlprio_core.signals.store import SignalStore
from dlprio_core.traces.chain import Chain
from dlprio_core.traces.dtmc import Dtmc
from dlprio_core.traces.sequences import Sequences
from dlprio_core.traces.signals.points import AXES
from dlprio_core.traces.signals.state_chain import CHAIN, TRACE_SCORES


def traced_signals(signals: SignalStore) -> SignalStore:
    """Return the signals of the traced model: the project's own, unless `traces.model` is set."""
    other = signals.settings.traces
    if not other.model:
        return signals
    if "traced" not in signals.companions:
        model = {"spec": other.model, "weights": other.weights, "feature_layer": ""}
        model |= {"weights_key": "", "output": ""}
        changes = {"model": model, "traces": {"model": "", "weights": ""}}
        signals.companions["traced"] = with_settings(signals, changes)
    return signals.companions["traced"]


def traced_splits(signals: SignalStore) -> list[str]:
    names = signals.dataset.split_names
    return [name for name in names if not signals.obstacle(TRACE_SCORES, name)]


def check_traceable(signals: SignalStore) -> None:
    if reason := signals.obstacle(CHAIN, "train"):
        raise DlprioError(f"This project can have no traces: {reason}.")


def dtmc(signals: SignalStore) -> Dtmc:
    check_traceable(signals)
    return signals.get(CHAIN, "train").dtmc


def _raw(signals: SignalStore, inputs: Any) -> list[Any]:
    """Read a caller's images, texts or clips as the project reads its own."""
    from dlprio_core.data.modalities.images import ArrayImages
    from dlprio_core.data.modalities.texts import Texts
    from dlprio_core.monitors.pictures import to_pixels, to_tensor
    from dlprio_core.monitors.relations import as_array

    if isinstance(inputs, str) or not hasattr(inputs, "__len__") or not len(inputs):
        raise DlprioError("Give a list or a batch of inputs, with at least one.")
    network, first = signals.model.network(), np.zeros(1, np.int64)
    if signals.dataset.modality == "image":
        images = (ArrayImages(to_pixels(to_tensor(image))) for image in inputs)
        return [network.read_raw(image, first)[0] for image in images]
    if signals.dataset.modality == "text":
        return list(network.read_raw(Texts.of(inputs), np.arange(len(inputs))))
    if any(isinstance(clip, str | Path) or not np.ndim(clip) for clip in inputs):
        raise DlprioError("Give a list of clips, each an array of samples.")
    clips, length = [np.float32(as_array(clip)).ravel() for clip in inputs], network.length
    return [np.pad(clip, (0, length))[:length] for clip in clips] if length else clips


def public_chain(signals: SignalStore) -> Chain:
    @cache
    def tracer() -> Any:
        from dlprio_core.traces.signals.tracer import Tracer

        return Tracer(signals)

    def points(inputs: Any) -> Sequences:
        return axes.points(tracer().run(_raw(signals, inputs))[1])

    chain, axes = dtmc(signals), signals.get(AXES, "train")
    return Chain(chain, points)
