"""Every reason to doubt each labelled item that does not need a verdict or a mutant."""

from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import Arrays, FloatArray, IntArray, stacked
from dlprio_core.numerics.neighbours import nearest
from dlprio_core.ranking.blending.scouts import find_scouts
from dlprio_core.ranking.blending.survey import KERNEL_WIDTH, Survey
from dlprio_core.signals.base import Signal
from dlprio_core.signals.cache import Entry
from dlprio_core.tasks.classification.guesses import sources, trust
from dlprio_core.tasks.classification.guesses.labels import gather

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace

VERSION = 5
INPUTS = ("outputs", "embeddings", "sketch", "stability")
SPACES = {
    "embeddings": ("embeddings", "vectors"),
    "sketch": ("sketch", "vectors"),
    "features": ("outputs", "features"),
}
"""Most telling first. All but the last are independent of the model."""
PROBE_WIDTH, KEPT_AXES = 1024, 48


def _teachers(workspace: "Workspace", split: str) -> list[str]:
    """A labelled test set is judged with train's help."""
    helped = split != "train" and "train" in workspace.split_names
    return [split, "train"] if helped and workspace.split("train").has_labels else [split]


def _surveys(workspace: "Workspace", split: str) -> dict[str, Survey]:
    surveys: dict[str, Survey] = {}
    seed, count = workspace.settings.seed, len(workspace.split(split))
    for done, (space, (signal, array)) in enumerate(SPACES.items()):
        workspace.progress(f"Comparing each {split} item with the others", done, len(SPACES))
        found = {
            n: (workspace.find(signal, n) or {}).get(array) for n in _teachers(workspace, split)
        }
        if (own := found[split]) is None:
            continue
        alike = {n: v for n, v in found.items() if v is not None and v.shape[1] == own.shape[1]}
        labels = np.concatenate([workspace.labels(name) for name in alike])
        if (labels >= 0).sum() >= trust.FEWEST_ITEMS:
            raw = stacked(list(alike.values()))
            width = KERNEL_WIDTH if surveys else PROBE_WIDTH  # only the first has a probe
            surveys[space] = Survey.of(raw, labels, count, width, seed, workspace.device)
    return surveys


def _class_opinions(workspace: "Workspace", split: str, surveys: dict[str, Survey]) -> Arrays:
    labels, seed = workspace.labels(split), workspace.settings.seed
    view = workspace.signal("outputs", split) | (workspace.find("stability", split) or {})
    model = sources.own_opinions(view, slice(None)).by_name
    workspace.progress(f"Weighing opinions of the {split} labels", 0, 0)
    names, table, weights = gather(model, surveys, labels, seed, workspace.device)
    arrays: Arrays = {"names": np.array(names), "weights": weights}
    arrays |= {"candidates": table.candidates, "values": table.values}
    # The neighbours to quote are those whose votes are best at telling the labels.
    votes = [survey.labels.astype(np.int32)[survey.neighbours] for survey in surveys.values()]
    best = max(votes, key=lambda near: (near == labels[:, None]).sum(), default=None)
    return arrays | {"neighbour_classes": np.zeros((len(labels), 0)) if best is None else best}


def _value_opinions(workspace: "Workspace", split: str, surveys: dict[str, Survey]) -> Arrays:
    targets = np.vstack([workspace.wanted(name) for name in _teachers(workspace, split)])
    guesses = [survey.values(targets) for survey in surveys.values()]
    return {"guesses": np.stack([workspace.signal("outputs", split)["predictions"], *guesses])}


class Doubts(Signal):
    """For classes, a Table (`candidates`, `values`, `names`), its `weights`, `neighbour_classes`.

    For a regression, `guesses` (opinions, items, width), the model's first. For both, `remoteness`
    (items, 3 per space in `spaces`), a few `vectors`, `peers`, `scouts` and their `clusters`.
    """

    name = "doubts"
    title = "second opinions on the labels"

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        return workspace.obstacle("losses", split)

    def _inputs(self, workspace: "Workspace", split: str) -> list[tuple[str, str]]:
        return [(name, teacher) for name in INPUTS for teacher in _teachers(workspace, split)]

    def prepare(self, workspace: "Workspace", split: str) -> None:
        for pair in self._inputs(workspace, split):
            workspace.find(*pair, compute=True)

    def recipe(self, workspace: "Workspace", split: str) -> object:
        usable = [pair for pair in self._inputs(workspace, split) if not workspace.obstacle(*pair)]
        keys = [workspace.signal_key(*pair) for pair in usable]
        labels = [workspace.split(name).labels_key for name in _teachers(workspace, split)]
        return VERSION, keys, labels, workspace.classes, workspace.settings.seed

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        surveys, labels = _surveys(workspace, split), workspace.labels(split)
        seed, count = workspace.settings.seed, len(labels)
        opinions = _value_opinions if workspace.regression else _class_opinions
        entry.put(**opinions(workspace, split, surveys), spaces=np.array(list(surveys), dtype=str))
        none: FloatArray = np.zeros((count, 0), np.float32)
        remote = [survey.remoteness for survey in surveys.values()]
        axes = [survey.vectors[:count, :KEPT_AXES] for survey in list(surveys.values())[:2]]
        peers: IntArray = np.zeros((count, 0), np.int64)
        scouts, clusters = labels[:0], np.full_like(labels, -1)
        if surveys:
            first = next(iter(surveys.values()))
            peers, near = first.neighbours, first.vectors[:count, : sources.NEIGHBOUR_WIDTH]
            if len(first.labels) > count:  # verdicts on another split teach this one nothing
                peers = nearest(near, near, peers.shape[1], workspace.device, np.arange(count))[1]
            scouts, clusters = find_scouts(axes[0], labels, np.hstack(remote).mean(axis=1), seed)
        entry.put(remoteness=np.hstack([none, *remote]), vectors=np.hstack([none, *axes]))
        entry.put(peers=peers, scouts=scouts, clusters=clusters)
