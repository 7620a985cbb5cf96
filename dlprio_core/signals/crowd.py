"""Each item's nearest neighbours in a sample of its split, which the head blends it with."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, places_of_rows
from dlprio_core.numerics.head import Crowd
from dlprio_core.numerics.probe import PROBE_WIDTH, SAMPLE, Projection
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.space import SPACE, origin, vectors_in
from dlprio_core.signals.store import Needs, Signal, SignalStore, Stage
from dlprio_core.signals.training_set import logits_obstacle


class Neighbourhoods(NamedTuple):
    centre: FloatArray
    axes: FloatArray
    variances: FloatArray
    members: FloatArray
    near: IntArray
    """(items, neighbours): places in `members`."""

    @property
    def crowd(self) -> Crowd:
        return Crowd(Projection(self.centre, self.axes, self.variances, 0), self.members)


class CrowdSignal(Signal[Neighbourhoods]):
    name = "crowd"
    title = "neighbours for labelling"
    value = Neighbourhoods
    stage = Stage.LATER
    splits = ("pool",)

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        return logits_obstacle(signals.dataset) or signals.obstacle(SPACE, split)

    def inputs(self, signals: SignalStore, split: str) -> Needs:
        return [(SPACE, split)]

    def recipe(self, signals: SignalStore, split: str) -> object:
        return signals.key(SPACE, split)

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        signals.progress(f"Finding neighbours in {split}", 0, 0)
        vectors = vectors_in(signals, origin(signals, split), split)
        assert vectors is not None
        rows = np.sort(np.random.default_rng(0).permutation(len(vectors))[:SAMPLE])
        projection = replace(Projection.fit(vectors, PROBE_WIDTH), whitening=0)
        crowd = Crowd(projection, projection.apply(vectors[rows]))
        near = crowd.neighbours(vectors, signals.device, places_of_rows(rows, len(vectors)))
        entry.put(centre=projection.centre, axes=projection.axes, variances=projection.variances)
        entry.put(members=crowd.members, near=near)


CROWD = CrowdSignal()
