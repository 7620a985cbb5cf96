"""The training items, for TestRank to start its labelled set from."""

from typing import NamedTuple

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.space import SPACE, anchor
from dlprio_core.signals.store import Needs, SignalStore, Stage
from dlprio_core.signals.training_set import AgainstTraining, training_rows


class Seeds(NamedTuple):
    vectors: FloatArray
    logits: FloatArray
    labels: IntArray


class SeedsSignal(AgainstTraining[Seeds]):
    """It exists only if the settings ask for it."""

    name = "seeds"
    title = "labelled training items"
    value = Seeds
    stage = Stage.LATER

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        if not signals.settings.testrank.seed_from_train:
            return "testrank.seed_from_train is off"
        reason = super().obstacle(signals, split)
        if not reason and anchor(signals, split) != "train":
            return "train and the pool have no embeddings or features in common"
        return reason

    def inputs(self, signals: SignalStore, split: str) -> Needs:
        return [(SPACE, "train")]

    def recipe(self, signals: SignalStore, split: str) -> object:
        return super().recipe(signals, split), signals.key(SPACE, "train")

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        logits, rows = signals.get(OUTPUTS, "train").scores, training_rows(signals)
        entry.put(
            vectors=signals.get(SPACE, "train").vectors[rows],
            logits=logits[rows],
            labels=signals.dataset.labels("train").class_indices[rows],
        )


SEEDS = SeedsSignal()
