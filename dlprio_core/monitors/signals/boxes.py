"""What box monitors built on train say about each item of the pool."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import Arrays, IntArray
from dlprio_core.monitors.boxes import MonitorBoxes, default_tau
from dlprio_core.numerics.device import accelerator
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore, Value
from dlprio_core.signals.training_set import (
    AgainstTraining,
    feature_obstacle,
    logits_obstacle,
    training_rows,
)

TAUS, ENLARGEMENTS = (0.02, 0.05, 0.1, 0.2, 0.4), (0, 0.05, 0.1, 0.25, 0.5)


class BoxVerdicts(NamedTuple):
    verdicts: IntArray
    """Each item's position in MONITOR_VERDICTS."""
    boxes: MonitorBoxes
    tau: float


class _OfBoxes(AgainstTraining[Value]):
    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        reason = logits_obstacle(signals.dataset) or super().obstacle(signals, split)
        if not reason and signals.settings.boxes.layer == "features":
            return feature_obstacle(signals)
        return reason

    def build(
        self, signals: SignalStore, taus: Sequence[float]
    ) -> list[tuple[MonitorBoxes, float]]:
        """Build boxes on train for each tau. A tau of 0 stands for the default."""
        train, rows = signals.get(OUTPUTS, "train"), training_rows(signals)
        predicted = train.predicted[rows]
        labels = signals.dataset.labels("train").class_indices[rows]
        taus = [tau or default_tau(float((predicted == labels).mean())) for tau in taus]
        watched = train.layer(signals.settings.boxes.layer)[rows]
        built = MonitorBoxes.for_each(taus, watched, predicted, labels, signals.settings.seed)
        return list(zip(built, taus, strict=True))

    def judge(self, signals: SignalStore, split: str, boxes: MonitorBoxes) -> IntArray:
        own = signals.get(OUTPUTS, split)
        watched, gpu = own.layer(signals.settings.boxes.layer), accelerator(signals.device)
        return boxes.verdicts(watched, own.predicted, gpu).astype(np.int8)


class BoxVerdictsSignal(_OfBoxes[BoxVerdicts]):
    name = "boxes"
    title = "box monitors"

    def recipe(self, signals: SignalStore, split: str) -> object:
        settings = signals.settings.boxes.model_dump(include={"layer", "tau", "enlargement"})
        return super().recipe(signals, split), settings, "with bounds"

    def load(self, signals: SignalStore, arrays: Arrays) -> BoxVerdicts:
        return BoxVerdicts(arrays["verdicts"], MonitorBoxes.of(arrays), float(arrays["tau"][0]))

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        signals.get(OUTPUTS, split)
        signals.progress("Building box monitors", 0, 0)
        ((boxes, tau),) = self.build(signals, [signals.settings.boxes.tau])
        boxes = boxes.enlarged(signals.settings.boxes.enlargement)
        entry.put(verdicts=self.judge(signals, split, boxes), tau=np.array([tau]), **vars(boxes))


class BoxTrialsSignal(_OfBoxes[IntArray]):
    """The monitor verdicts under other settings: (TAUS, ENLARGEMENTS, items)."""

    name = "box-trials"
    title = "trials of other box monitors"
    value = "verdicts"
    costly = True

    def recipe(self, signals: SignalStore, split: str) -> object:
        trials = signals.settings.boxes.layer, TAUS, ENLARGEMENTS
        return super().recipe(signals, split), trials

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        verdicts = []
        signals.progress("Building other boxes", 0, 0)
        for done, (boxes, _) in enumerate(self.build(signals, TAUS)):
            signals.progress("Trying other boxes", done, len(TAUS))
            verdicts.append([self.judge(signals, split, boxes.enlarged(e)) for e in ENLARGEMENTS])
        entry.put(verdicts=np.array(verdicts))


BOX_VERDICTS, BOX_TRIALS = BoxVerdictsSignal(), BoxTrialsSignal()
