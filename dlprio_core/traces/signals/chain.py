"""The chain of a project's model, and what it says of each item's trace."""

from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import IntArray, class_members
from dlprio_core.core.errors import DlprioError
from dlprio_core.signals.cache import Entry
from dlprio_core.traces import abstraction as grids
from dlprio_core.traces.abstraction import Grid
from dlprio_core.traces.dtmc import Dtmc
from dlprio_core.traces.sequences import Sequences, class_similarities
from dlprio_core.traces.signals.base import OfTraces, points_of, profiled_rows

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace


def references_of(workspace: "Workspace") -> tuple[Sequences, IntArray]:
    """Their points and their classes."""
    rows = workspace.signal("chain", "train")["references"]
    return points_of(workspace, "train").take(rows), workspace.labels("train")[rows]


class OfChain(OfTraces):
    def recipe(self, workspace: "Workspace", split: str) -> object:
        settings = workspace.settings
        own = settings.traces.model_dump(include={"k", "m", "references"})
        return super().recipe(workspace, split), own, settings.seed


class StateChain(OfChain):
    """A Dtmc; each state's mean point and step, as `centres` and `steps`; the rows of the
    `references`; and the `least` and `most` of every axis."""

    name = "chain"
    title = "Markov chain"
    splits = ("train",)

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        settings = workspace.settings.traces
        grids.check(settings.k, settings.m)
        points, rows = points_of(workspace, "train"), profiled_rows(workspace)
        if (width := points.values.shape[1]) < settings.k:
            raise DlprioError(f"k is {settings.k}, but the states are only {width} wide.")
        workspace.progress("Building the chain", 0, 0)
        whole = Grid.over((part.values for _, part in points.parts(rows)), width, settings.m)
        grid = Grid(whole.low[: settings.k], whole.high[: settings.k], settings.m)
        chain = Dtmc.build(grid, (grid.traces(part) for _, part in points.parts(rows)))
        sums = np.zeros((len(chain.codes), width + 1))
        for _, part in points.parts(rows):
            states, steps = chain.walk(grid.traces(part))[0], np.arange(len(part.values))
            for axis, values in enumerate([*part.values.T, 1 + steps - part.starts[part.owners]]):
                sums[:, axis] += np.bincount(states, values, len(sums))
        means = sums / np.maximum(chain.visits, 1)[:, None]
        generator = np.random.default_rng(workspace.settings.seed)
        members = class_members(workspace.labels("train")[rows])
        chosen = [generator.permutation(rows[own])[: settings.references] for own in members]
        entry.put(**chain.arrays(), centres=means[:, :-1], steps=means[:, -1])
        entry.put(references=np.sort(np.concatenate(chosen)), least=whole.low, most=whole.high)


class TraceScores(OfChain):
    """Each trace's `rarity`; its SBTSim and TBTSim (items, 2), `to_predicted` and `to_label`."""

    name = "traces"
    title = "traces"

    def recipe(self, workspace: "Workspace", split: str) -> object:
        return super().recipe(workspace, split), workspace.split(split).labels_key

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        arrays, points = workspace.signal("chain", "train"), points_of(workspace, split)
        chain, (known, classes) = Dtmc.of(arrays), references_of(workspace)
        references, every = chain.grid.traces(known), np.arange(len(points))
        profiled = np.isin(every, profiled_rows(workspace) if split == "train" else [])
        claims = {"to_predicted": workspace.predicted(split)}
        claims["to_label"] = workspace.labels(split)
        rarity, found = np.zeros(len(points)), {name: np.zeros((len(points), 2)) for name in claims}
        for rows, part in points.parts(every):
            workspace.progress(f"Comparing the traces of {split}", int(rows[0]), len(points))
            traces = chain.grid.traces(part)
            rarity[rows] = chain.rarity(traces, profiled[rows].astype(int))
            for name, claimed in claims.items():
                found[name][rows] = class_similarities(traces, claimed[rows], references, classes)
        if split == "train":  # a reference is no evidence for itself
            count = np.bincount(classes)[classes, None]
            for means in found.values():
                own = means[arrays["references"]]
                means[arrays["references"]] = (count * own - 1) / np.maximum(count - 1, 1)
        entry.put(rarity=rarity, **found)
