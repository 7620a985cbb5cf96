"""Which relations the model breaks on each item."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.arrays import (
    Arrays,
    BoolArray,
    FloatArray,
    IntArray,
    Pixels,
    log_softmax,
    pick,
)
from dlprio_core.core.errors import ClusterError, DlprioError
from dlprio_core.data.dataset import Dataset
from dlprio_core.monitors.encoding import encoded
from dlprio_core.monitors.policing import Relation
from dlprio_core.monitors.running import raw_inputs, running_split
from dlprio_core.monitors.signals import calibration, relation_trials
from dlprio_core.monitors.signals.calibration import CALIBRATION
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.rowwise import RowWise, Work
from dlprio_core.signals.store import Needs, SignalStore, SkipSignal, Stage

EXAMPLES, SHOWN_SIDE = 24, 256


def policed_split(dataset: Dataset) -> str:
    return dataset.split_names[-1]


def relations_in_force(signals: SignalStore) -> list[Relation]:
    calibrated = calibration.get(signals)
    every = relation_trials.candidates(signals, calibrated.tolerance)
    return [every[name] for name in calibrated.in_force]


class Violations(NamedTuple):
    names: NDArray[Any]
    broken: BoolArray
    """(items, relations)."""
    example_places: IntArray
    """The relation and row of a few violations that are kept whole, as a page runs no model."""
    example_outputs: FloatArray
    example_ends: IntArray
    example_bytes: Pixels
    kept: FloatArray | None = None
    """For class logits: each follow-up's probability of the original prediction."""
    mean: FloatArray | None = None
    """For class logits: the follow-ups' mean log-probabilities, (items, classes)."""


class ViolationsSignal(RowWise[Violations]):
    name = "violations"
    title = "metamorphic violations"
    step = "Policing {}"
    value = Violations
    stage = Stage.LATER
    costly = True

    def is_wanted(self, signals: SignalStore) -> bool:
        return calibration.are_configured(signals)

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        if not signals.dataset.runs_model(split):
            return "no model runs on it"
        if split != policed_split(signals.dataset):
            return "the pool is policed in its place"
        if (calibrated := calibration.lookup(signals)) is None:
            return signals.obstacle(CALIBRATION, str(running_split(signals)))
        try:
            return None if calibrated.in_force else "no relation holds for this model"
        except DlprioError as error:
            return str(error).rstrip(".")

    def model_passes(self, signals: SignalStore, split: str) -> float:
        return 0 if self.obstacle(signals, split) else calibration.MOST_IN_FORCE

    def inputs(self, signals: SignalStore, split: str) -> Needs:
        return [(CALIBRATION, str(running_split(signals)))]

    def recipe(self, signals: SignalStore, split: str) -> object:
        calibrated = calibration.lookup(signals)
        chosen = calibrated and calibrated.in_force
        return signals.key(CALIBRATION, str(running_split(signals))), chosen

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        try:
            super().compute(signals, split, entry)
            self._keep_examples(signals, split, entry)
        except ClusterError:
            raise
        except DlprioError as error:  # the model may fail on a follow-up, and the queues go on
            raise SkipSignal(str(error).rstrip(".")) from error

    def work(self, signals: SignalStore, split: str) -> Work:
        relations = relations_in_force(signals)
        data, outputs = signals.dataset.split(split), signals.get(OUTPUTS, split).scores

        def police(rows: IntArray, _: None) -> Arrays:
            raw = raw_inputs(signals, split, rows)  # too large to be read ahead
            trials = [relation_trials.trial(signals, r, raw, outputs[rows]) for r in relations]
            arrays: Arrays = {"broken": np.column_stack([trial.broken for trial in trials])}
            if signals.dataset.task.gives_class_logits:
                after = [log_softmax(trial.outputs) for trial in trials]
                kept = [np.exp(pick(each, outputs[rows].argmax(axis=1))) for each in after]
                arrays |= {"kept": np.column_stack(kept), "mean": np.mean(after, axis=0)}
            return arrays

        return Work(police, signals.model.network().batch_size(data))

    def _keep_examples(self, signals: SignalStore, split: str, entry: Entry) -> None:
        relations = relations_in_force(signals)
        outputs = signals.get(OUTPUTS, split).scores
        data, rate = signals.dataset.split(split), signals.model.network().rate
        places, after, contents = [], [], []
        for index, relation in enumerate(relations):
            for row in np.flatnonzero(entry.get("broken")[:, index])[:EXAMPLES, None]:
                raw = raw_inputs(signals, split, row)
                trial = relation_trials.trial(signals, relation, raw, outputs[row])
                if trial.broken[0]:  # a random manipulation may not break it twice
                    places.append((index, row[0]))
                    after.append(trial.outputs[0])
                    contents.append(encoded(trial.follow_ups[0], data.modality, rate, SHOWN_SIDE))
        entry.put(
            names=np.array([relation.name for relation in relations]),
            example_places=np.array(places, np.int64).reshape(-1, 2),
            example_outputs=np.array(after, np.float32).reshape(-1, outputs.shape[1]),
            example_ends=np.cumsum([0, *map(len, contents)]),
            example_bytes=np.frombuffer(b"".join(contents) + b"\0", np.uint8),
        )


VIOLATIONS = ViolationsSignal()
