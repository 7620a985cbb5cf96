"""What a project's chain says: its size, its coverage, its detector, and of one trace."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.signals.opening import with_settings
from dlprio_core.signals.store import SignalStore
from dlprio_core.traces.chain import Chain
from dlprio_core.traces.dtmc import Coverage, Dtmc
from dlprio_core.traces.sequences import Sequences, similarities
from dlprio_core.traces.signals.chain import CHAIN, TRACE_SCORES, references_of
from dlprio_core.traces.signals.detection import COLUMNS, DETECTION
from dlprio_core.traces.signals.points import AXES, POINTS


def traced_signals(signals: SignalStore) -> SignalStore:
    """Return the signals of the traced model: the project's own, unless `traces.model` is set."""
    other = signals.settings.traces
    if not other.model:
        return signals
    if "traced" not in signals.companions:
        model = {"spec": other.model, "weights": other.weights, "feature_layer": ""}
        changes = {"model": model, "traces": {"model": "", "weights": ""}}
        signals.companions["traced"] = with_settings(signals, changes)
    return signals.companions["traced"]


def check_traceable(signals: SignalStore) -> None:
    if reason := signals.obstacle(CHAIN, "train"):
        raise DlprioError(f"This project can have no traces: {reason}.")


def dtmc(signals: SignalStore) -> Dtmc:
    check_traceable(signals)
    return signals.get(CHAIN, "train").dtmc


def build(signals: SignalStore) -> None:
    check_traceable(signals)
    for split in signals.dataset.split_names:
        signals.lookup(TRACE_SCORES, split, compute=True)


def summary(signals: SignalStore) -> dict[str, Any]:
    chain = dtmc(signals)
    return {
        "k": chain.grid.k,
        "m": chain.grid.m,
        "items": int(chain.departures[0]),
        "states": len(chain.codes) - 1,
        "transitions": len(chain.counts),
        "explained_variance": round(
            float(signals.get(AXES, "train").explained[: chain.grid.k].sum()), 4
        ),
    }


def coverage(signals: SignalStore, split: str, boundary: int = 1) -> dict[str, float]:
    covered = Coverage(chain := dtmc(signals))
    signals.dataset.split(split)
    points = signals.get(POINTS, split)
    for _, part in points.parts(np.arange(len(points))):
        covered.add(chain.grid.traces(part))
    return covered.shares() | {"boundary": covered.boundary(boundary)}


def detection_table(signals: SignalStore) -> pd.DataFrame:
    check_traceable(signals)
    found = signals.get(DETECTION, "train")
    table = pd.DataFrame(found.results, columns=COLUMNS)
    table.insert(0, "attack", found.attacks)
    return table.astype(dict.fromkeys(("tried", "succeeded", "k", "m"), "Int64"))


def _raw(signals: SignalStore, inputs: Any) -> list[Any]:
    """A caller's images, texts or clips, as the project reads its own."""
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
    clips, length = (
        [np.float32(as_array(clip)).ravel() for clip in inputs],
        network.facts()["length"],
    )
    return [np.pad(clip, (0, length))[:length] for clip in clips] if length else clips


def public_chain(signals: SignalStore) -> Chain:
    @cache
    def tracer() -> Any:
        from dlprio_core.traces.signals.tracer import Tracer

        return Tracer(signals)

    def points(inputs: Any) -> Sequences:
        hidden: Sequences = tracer().run(_raw(signals, inputs))[1]
        return hidden.with_values(axes.project(hidden.values))

    chain, axes = dtmc(signals), signals.get(AXES, "train")
    return Chain(chain, points)


@dataclass(frozen=True)
class Walk:
    """One item's trace, against the references of a class."""

    points: FloatArray
    states: IntArray
    probabilities: FloatArray
    """Of each step's transition; 0 for one that was never profiled."""
    references: Sequences
    company: FloatArray
    """For each step, the share of the references that ever visit its state."""
    similarity: tuple[float, float]

    @classmethod
    def of(cls, signals: SignalStore, split: str, row: int, label: int) -> "Walk":
        chain, own = dtmc(signals), signals.get(POINTS, split).take(np.array([row]))
        known, classes = references_of(signals)
        itself = signals.get(CHAIN, "train").references == (row if split == "train" else -1)
        known, trace = (
            known.take(np.flatnonzero((classes == label) & ~itself)),
            chain.grid.traces(own),
        )
        theirs, (states, moves) = chain.grid.traces(known), chain.walk(trace)
        company = sum((np.isin(trace.values, theirs[k]) for k in range(len(theirs))), 0 * states)
        by_state, by_move = similarities(trace, theirs)[0].sum(axis=0) / max(len(theirs), 1)
        chances = np.where(moves >= 0, chain.probabilities[moves], 0)
        return cls(
            own.values, states, chances, known, company / max(len(theirs), 1), (by_state, by_move)
        )

    @property
    def parting(self) -> int | None:
        """The first step, from 0, into a state that no reference visits."""
        return next(iter(np.flatnonzero(self.company == 0).tolist()), None)
