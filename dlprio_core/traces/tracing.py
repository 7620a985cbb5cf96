"""What a project's chain says: its size, its coverage, its detector, and of one trace."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.signals.workspace import Workspace
from dlprio_core.traces.chain import Chain
from dlprio_core.traces.dtmc import Coverage, Dtmc
from dlprio_core.traces.sequences import Sequences, similarities
from dlprio_core.traces.signals.base import axes_of, points_of
from dlprio_core.traces.signals.chain import references_of
from dlprio_core.traces.signals.detection import COLUMNS


def check_traceable(workspace: Workspace) -> None:
    if reason := workspace.obstacle("chain", "train"):
        raise DlprioError(f"This project can have no traces: {reason}.")


def dtmc(workspace: Workspace) -> Dtmc:
    check_traceable(workspace)
    return Dtmc.of(workspace.signal("chain", "train"))


def build(workspace: Workspace) -> None:
    check_traceable(workspace)
    for split in workspace.split_names:
        workspace.find("traces", split, compute=True)


def summary(workspace: Workspace) -> dict[str, Any]:
    chain = dtmc(workspace)
    return {
        "k": chain.grid.k,
        "m": chain.grid.m,
        "items": int(chain.departures[0]),
        "states": len(chain.codes) - 1,
        "transitions": len(chain.counts),
        "explained_variance": round(float(axes_of(workspace).explained[: chain.grid.k].sum()), 4),
    }


def coverage(workspace: Workspace, split: str, boundary: int = 1) -> dict[str, float]:
    covered = Coverage(chain := dtmc(workspace))
    workspace.split(split)
    points = points_of(workspace, split)
    for _, part in points.parts(np.arange(len(points))):
        covered.add(chain.grid.traces(part))
    return covered.shares() | {"boundary": covered.boundary(boundary)}


def detection_table(workspace: Workspace) -> pd.DataFrame:
    check_traceable(workspace)
    found = workspace.signal("detection", "train")
    table = pd.DataFrame(found["results"], columns=COLUMNS)
    table.insert(0, "attack", found["attacks"])
    return table.astype(dict.fromkeys(("tried", "succeeded", "k", "m"), "Int64"))


def _raw(workspace: Workspace, inputs: Any) -> list[Any]:
    """A caller's images, texts or clips, as the project reads its own."""
    from dlprio_core.data.modalities.images import ArrayImages
    from dlprio_core.data.modalities.texts import Texts
    from dlprio_core.monitors.pictures import to_pixels, to_tensor
    from dlprio_core.monitors.relations import as_array

    if isinstance(inputs, str) or not hasattr(inputs, "__len__") or not len(inputs):
        raise DlprioError("Give a list or a batch of inputs, with at least one.")
    network, first = workspace.network(), np.zeros(1, np.int64)
    if workspace.modality == "image":
        images = (ArrayImages(to_pixels(to_tensor(image))) for image in inputs)
        return [network.read_raw(image, first)[0] for image in images]
    if workspace.modality == "text":
        return list(network.read_raw(Texts.of(inputs), np.arange(len(inputs))))
    if any(isinstance(clip, str | Path) or not np.ndim(clip) for clip in inputs):
        raise DlprioError("Give a list of clips, each an array of samples.")
    clips, length = (
        [np.float32(as_array(clip)).ravel() for clip in inputs],
        network.facts()["length"],
    )
    return [np.pad(clip, (0, length))[:length] for clip in clips] if length else clips


def public_chain(workspace: Workspace) -> Chain:
    @cache
    def tracer() -> Any:
        from dlprio_core.traces.signals.tracer import Tracer

        return Tracer(workspace)

    def points(inputs: Any) -> Sequences:
        hidden: Sequences = tracer().run(_raw(workspace, inputs))[1]
        return hidden.with_values(axes.project(hidden.values))

    chain, axes = dtmc(workspace), axes_of(workspace)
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
    def of(cls, workspace: Workspace, split: str, row: int, label: int) -> "Walk":
        chain, own = dtmc(workspace), points_of(workspace, split).take(np.array([row]))
        known, classes = references_of(workspace)
        itself = workspace.signal("chain", "train")["references"] == (
            row if split == "train" else -1
        )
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
