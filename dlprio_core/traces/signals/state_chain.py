"""The chain of a project's model, and what it says of each item's trace."""

from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import Arrays, FloatArray, IntArray, class_members
from dlprio_core.core.errors import DlprioError
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore, Value
from dlprio_core.traces.abstraction import Grid, check_grid
from dlprio_core.traces.dtmc import Dtmc
from dlprio_core.traces.sequences import Sequences, class_similarities
from dlprio_core.traces.signals.base import OfTraces, profiled_rows
from dlprio_core.traces.signals.points import POINTS


def references_of(signals: SignalStore) -> tuple[Sequences, IntArray]:
    """Return the points of the reference traces, and their classes."""
    rows = signals.get(CHAIN, "train").references
    classes = signals.dataset.labels("train").class_indices
    return signals.get(POINTS, "train").take(rows), classes[rows]


class OfChain(OfTraces[Value]):
    def recipe(self, signals: SignalStore, split: str) -> object:
        settings = signals.settings
        own = settings.traces.model_dump(include={"k", "m", "references"})
        return super().recipe(signals, split), own, settings.seed


class StateChain(NamedTuple):
    dtmc: Dtmc
    centres: FloatArray
    """Each state's mean point."""
    steps: FloatArray
    """Each state's mean step."""
    references: IntArray
    """Rows of train."""
    least: FloatArray
    """Of every axis, as is `most`."""
    most: FloatArray


class StateChainSignal(OfChain[StateChain]):
    name = "chain"
    title = "Markov chain"
    splits = ("train",)

    def load(self, signals: SignalStore, arrays: Arrays) -> StateChain:
        return StateChain(Dtmc.of(arrays), *(arrays[name] for name in StateChain._fields[1:]))

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        settings = signals.settings.traces
        check_grid(settings.k, settings.m)
        points, rows = signals.get(POINTS, "train"), profiled_rows(signals)
        if (width := points.values.shape[1]) < settings.k:
            raise DlprioError(f"k is {settings.k}, but the states are only {width} wide.")
        signals.progress("Building the chain", 0, 0)
        whole = Grid.over((part.values for _, part in points.parts(rows)), width, settings.m)
        grid = Grid(whole.low[: settings.k], whole.high[: settings.k], settings.m)
        chain = Dtmc.build(grid, (grid.traces(part) for _, part in points.parts(rows)))
        sums = np.zeros((len(chain.codes), width + 1))
        for _, part in points.parts(rows):
            states, steps = chain.states_of(grid.traces(part)).values, np.arange(len(part.values))
            for axis, values in enumerate([*part.values.T, 1 + steps - part.starts[part.owners]]):
                sums[:, axis] += np.bincount(states, values, len(sums))
        means = sums / np.maximum(chain.visits, 1)[:, None]
        generator = np.random.default_rng(signals.settings.seed)
        members = class_members(signals.dataset.labels("train").class_indices[rows])
        chosen = [generator.permutation(rows[own])[: settings.references] for own in members]
        entry.put(**chain.arrays(), centres=means[:, :-1], steps=means[:, -1])
        entry.put(references=np.sort(np.concatenate(chosen)), least=whole.low, most=whole.high)


class TraceScores(NamedTuple):
    rarity: FloatArray
    to_predicted: FloatArray
    """SBTSim and TBTSim to the references of the predicted class, (items, 2)."""
    to_label: FloatArray


class TraceScoresSignal(OfChain[TraceScores]):
    name = "traces"
    title = "traces"
    value = TraceScores

    def recipe(self, signals: SignalStore, split: str) -> object:
        return super().recipe(signals, split), signals.dataset.split(split).labels_key

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        built, points = signals.get(CHAIN, "train"), signals.get(POINTS, split)
        chain = built.dtmc
        known, classes = references_of(signals)
        references, every = chain.grid.traces(known), np.arange(len(points))
        profiled = np.isin(every, profiled_rows(signals) if split == "train" else [])
        claims = {"to_predicted": signals.get(OUTPUTS, split).predicted}
        claims["to_label"] = signals.dataset.labels(split).class_indices
        rarity = np.zeros(len(points))
        alike = {name: np.zeros((len(points), 2)) for name in claims}
        for rows, part in points.parts(every):
            signals.progress(f"Comparing the traces of {split}", int(rows[0]), len(points))
            traces = chain.grid.traces(part)
            rarity[rows] = chain.rarity(traces, profiled[rows].astype(int))
            for name, claimed in claims.items():
                alike[name][rows] = class_similarities(traces, claimed[rows], references, classes)
        if split == "train":  # a reference is no evidence for itself
            count = np.bincount(classes)[classes, None]
            for means in alike.values():
                own = means[built.references]
                means[built.references] = (count * own - 1) / np.maximum(count - 1, 1)
        entry.put(rarity=rarity, **alike)


CHAIN = StateChainSignal()
TRACE_SCORES = TraceScoresSignal()
