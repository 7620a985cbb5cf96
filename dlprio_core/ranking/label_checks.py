"""Every reason to doubt each labelled item that needs neither a verdict nor a mutant."""

from abc import abstractmethod
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeVar

import numpy as np

from dlprio_core.core.arrays import Arrays, FloatArray, IntArray, stacked
from dlprio_core.data.dataset import Dataset
from dlprio_core.numerics.neighbours import nearest
from dlprio_core.ranking.blending.scouts import choose_scouts
from dlprio_core.ranking.blending.survey import FEWEST_ITEMS, KERNEL_WIDTH, NEIGHBOUR_WIDTH, Survey
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.losses import LOSSES
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.sketch import SKETCH
from dlprio_core.signals.space import SpaceName, vectors_in
from dlprio_core.signals.store import Needs, Signal, SignalStore, Stage

VERSION = 8
SPACES: tuple[SpaceName, ...] = ("embeddings", "sketch", "features")
"""Most telling first. All but the last are independent of the model."""
PROBE_WIDTH, KEPT_AXES = 1024, 48


@dataclass(frozen=True)
class LabelChecks:
    """Where each item lies among the others. A task adds what that says of its label."""

    remoteness: FloatArray
    """(items, 3 for each space)."""
    vectors: FloatArray
    peers: IntArray
    scouts: IntArray
    clusters: IntArray


Checks = TypeVar("Checks", bound=LabelChecks)


def teachers(dataset: Dataset, split: str) -> list[str]:
    """Return the splits whose labels judge this one's: a labelled test set has train's help."""
    helped = split != "train" and "train" in dataset.split_names
    return [split, "train"] if helped and dataset.split("train").has_labels else [split]


def _surveys(signals: SignalStore, split: str) -> dict[SpaceName, Survey]:
    dataset, surveys = signals.dataset, dict[SpaceName, Survey]()
    seed, count = signals.settings.seed, len(dataset.split(split))
    for done, space in enumerate(SPACES):
        signals.progress(f"Comparing each {split} item with the others", done, len(SPACES))
        found = {name: vectors_in(signals, space, name) for name in teachers(dataset, split)}
        if (own := found[split]) is None:
            continue
        alike = {n: v for n, v in found.items() if v is not None and v.shape[1] == own.shape[1]}
        strata = np.concatenate([dataset.labels(name).strata for name in alike])
        if (strata >= 0).sum() >= FEWEST_ITEMS:
            raw = stacked(list(alike.values()))
            width = KERNEL_WIDTH if surveys else PROBE_WIDTH  # only the first has a probe
            surveys[space] = Survey.of(raw, strata, count, width, seed, signals.device)
    return surveys


class LabelChecksSignal(Signal[Checks]):
    title = "checks of the labels"
    stage = Stage.OTHER_QUEUES
    sources: tuple[Signal[Any], ...] = (OUTPUTS, EMBEDDINGS, SKETCH)

    @abstractmethod
    def guesses(self, signals: SignalStore, split: str, surveys: dict[SpaceName, Survey]) -> Arrays:
        """Return the task's own fields: what the model and the other items say of each label."""

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        return signals.obstacle(LOSSES, split)

    def inputs(self, signals: SignalStore, split: str) -> Needs:
        return list(product(self.sources, teachers(signals.dataset, split)))

    def recipe(self, signals: SignalStore, split: str) -> object:
        dataset = signals.dataset
        labels = [dataset.split(name).labels_key for name in teachers(dataset, split)]
        return (
            VERSION,
            self.input_keys(signals, split),
            labels,
            dataset.class_map.key,
            signals.settings.seed,
        )

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        surveys, strata = _surveys(signals, split), signals.dataset.labels(split).strata
        seed, count = signals.settings.seed, len(strata)
        entry.put(**self.guesses(signals, split, surveys))
        none: FloatArray = np.zeros((count, 0), np.float32)
        remote = [survey.remoteness for survey in surveys.values()]
        axes = [survey.vectors[:count, :KEPT_AXES] for survey in list(surveys.values())[:2]]
        peers: IntArray = np.zeros((count, 0), np.int64)
        scouts, clusters = strata[:0], np.full_like(strata, -1)
        if surveys:
            first = next(iter(surveys.values()))
            peers, near = first.neighbours, first.vectors[:count, :NEIGHBOUR_WIDTH]
            if len(first.labels) > count:  # verdicts on another split teach this one nothing
                peers = nearest(near, near, peers.shape[1], signals.device, np.arange(count))[1]
            scouts, clusters = choose_scouts(axes[0], strata, np.hstack(remote).mean(axis=1), seed)
        entry.put(remoteness=np.hstack([none, *remote]), vectors=np.hstack([none, *axes]))
        entry.put(peers=peers, scouts=scouts, clusters=clusters)
