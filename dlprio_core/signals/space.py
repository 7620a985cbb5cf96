"""The space in which items are neighbours: embeddings, else the model's features or scores."""

from typing import Any, Literal, NamedTuple

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.numerics.probe import Projection
from dlprio_core.numerics.variety import copy_radius
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.outputs import OUTPUTS, uses_stand_in
from dlprio_core.signals.sketch import SKETCH
from dlprio_core.signals.store import Needs, Signal, SignalStore
from dlprio_core.signals.training_set import feature_obstacle

VERSION = 2
WIDTH = 128
SpaceName = Literal["embeddings", "sketch", "features", "scores"]
BY_MERIT: tuple[SpaceName, ...] = ("embeddings", "features", "sketch", "scores")
SOURCES: dict[SpaceName, Signal[Any]] = {"embeddings": EMBEDDINGS, "sketch": SKETCH}
"""The spaces that are independent of the model. The others are part of its outputs."""


def vectors_in(signals: SignalStore, space: SpaceName, split: str) -> FloatArray | None:
    """Return the split's vectors in a space, if they have been computed."""
    if space in SOURCES:
        return signals.lookup(SOURCES[space], split)
    if (outputs := signals.lookup(OUTPUTS, split)) is None:
        return None
    if space == "features":
        return outputs.features
    return signals.dataset.task.summary(outputs.own_scores)


def best_vectors(signals: SignalStore, split: str) -> FloatArray | None:
    """Return the split's vectors in the most telling space that has been computed."""
    found = (vectors_in(signals, space, split) for space in BY_MERIT)
    return next((vectors for vectors in found if vectors is not None), None)


def origin(signals: SignalStore, split: str) -> SpaceName:
    """Return the most telling space that the split can have."""
    dataset = signals.dataset
    if not signals.obstacle(EMBEDDINGS, split):
        return "embeddings"
    if uses_stand_in(dataset, split) and dataset.split(split).inputs:
        return "sketch"
    has_features = dataset.runs_model(split) or "features" in dataset.split(split).given
    return "features" if has_features else "scores"


def anchor(signals: SignalStore, split: str) -> str:
    """Return the split whose principal axes serve: train's for both, if the two are comparable."""
    own = origin(signals, split)
    if "train" not in signals.dataset.split_names or origin(signals, "train") != own:
        return split
    return split if own == "features" and feature_obstacle(signals) else "train"


class Space(NamedTuple):
    vectors: FloatArray
    """On at most WIDTH principal axes, for quick searches."""
    copy_radius: FloatArray
    """Items that lie nearer together than this one number are near-copies."""


class SpaceSignal(Signal[Space]):
    name = "space"
    title = "similarities between items"
    value = Space

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        return signals.obstacle(SOURCES.get(origin(signals, split), OUTPUTS), split)

    def inputs(self, signals: SignalStore, split: str) -> Needs:
        return [(EMBEDDINGS, name) for name in signals.dataset.split_names]

    def recipe(self, signals: SignalStore, split: str) -> object:
        source = SOURCES.get(space := origin(signals, split), OUTPUTS)
        keys = [signals.key(source, name) for name in (split, anchor(signals, split))]
        return VERSION, space, keys

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        space, task = origin(signals, split), signals.dataset.task

        def vectors(name: str) -> FloatArray:
            if space in SOURCES:
                return np.asarray(signals.get(SOURCES[space], name))
            outputs = signals.get(OUTPUTS, name)
            return outputs.layer(space) if space == "features" else task.summary(outputs.own_scores)

        projected = Projection.fit(vectors(anchor(signals, split)), WIDTH).apply(vectors(split))
        entry.put(vectors=projected, copy_radius=[copy_radius(projected)])


SPACE = SpaceSignal()
