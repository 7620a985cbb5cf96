"""How often each relation raises a false alarm, and so which are in force."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dlprio_core.core.arrays import Arrays, BoolArray, chunks
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import RelationSettings
from dlprio_core.monitors.manipulations import MANIPULATIONS
from dlprio_core.monitors.matching import matching_of
from dlprio_core.monitors.running import raw_inputs, running_split
from dlprio_core.monitors.signals import relation_trials
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import Signal, SignalStore, SkipSignal, Stage
from dlprio_core.signals.training_set import training_obstacle

log = logging.getLogger("dlprio")
VERSION = 2
MOST_ITEMS, MOST_IN_FORCE = 1000, 4


@dataclass(frozen=True)
class Calibration:
    settings: RelationSettings
    strengths: dict[str, float | None]
    """By relation, in the order of the fields below; None for a user's own."""
    problems: list[str]
    alarms: BoolArray
    """(items tried, relations), as is `applied`."""
    applied: BoolArray
    tolerance: float | None
    known: bool
    """The items are known to be predicted rightly."""

    @cached_property
    def in_force(self) -> list[str]:
        """The relations named in the settings; or the user's and the most telling that hold."""
        names, settings = list(self.strengths), self.settings
        if settings.use != "auto":
            relation_trials.check_known("relations.use", settings.use, names)
            working = [name for name, why in zip(names, self.problems, strict=True) if not why]
            return [name for name in working if name in settings.use]
        applied = self.applied.sum(axis=0)
        rates = self.alarms.sum(axis=0) / np.maximum(applied, 1)
        mild = [name not in MANIPULATIONS or not MANIPULATIONS[name].geometric for name in names]
        usable = (applied > 0) & (np.array(self.problems) == "") & (rates <= settings.false_alarms)
        holding = [names[k] for k in np.lexsort((mild, -rates)) if usable[k]]
        built_in = [name for name in holding if self.strengths[name] is not None]
        return [name for name in names if name in holding and name not in built_in[MOST_IN_FORCE:]]

    @property
    def alarms_in_force(self) -> BoolArray:
        """The alarms of those relations alone: (items tried, relations in force)."""
        return self.alarms[:, [name in self.in_force for name in self.strengths]]


def lookup(signals: SignalStore, compute: bool = False) -> Calibration | None:
    """Return the project's calibration, as `SignalStore.lookup` would."""
    split = running_split(signals)
    return signals.lookup(CALIBRATION, split, compute) if split else None


def get(signals: SignalStore) -> Calibration:
    if (split := running_split(signals)) is None:
        raise DlprioError("Relations need a model that runs on inputs, not outputs alone.")
    return signals.get(CALIBRATION, split)


def are_configured(signals: SignalStore) -> bool:
    """Return whether the settings ask for relations. Otherwise a scan leaves them out."""
    settings = signals.settings.relations
    return settings != RelationSettings() and settings.use != []


def is_labelled(signals: SignalStore) -> bool:
    return running_split(signals) == "train" and not training_obstacle(signals.dataset)


class CalibrationSignal(Signal[Calibration]):
    """Tries each relation on items of the running split, and is kept under that split."""

    name = "calibration"
    title = "calibrated relations"
    stage = Stage.LATER
    costly = True

    def is_wanted(self, signals: SignalStore) -> bool:
        return are_configured(signals)

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        if split != running_split(signals):
            return "train serves" if signals.dataset.runs_model(split) else "no model runs on it"
        if signals.settings.relations.use == []:
            return "relations.use is empty"
        if reason := matching_of(signals.dataset).obstacle(signals):
            return reason
        try:
            self.recipe(signals, split)
        except DlprioError as error:  # a mistake in these settings must not stop the queues
            return str(error).rstrip(".")
        return None

    def recipe(self, signals: SignalStore, split: str) -> object:
        dataset, settings = signals.dataset, signals.settings
        code, strengths = relation_trials.own_code(dataset), relation_trials.built_in(dataset)
        relations = strengths, code and code.key(), settings.relations.tolerance
        labels = dataset.split(split).labels_key if split == "train" else None
        task = labels, dataset.class_map.key, settings.landmarks
        return VERSION, signals.model.key, relations, task

    def model_passes(self, signals: SignalStore, split: str) -> float:
        if self.obstacle(signals, split):
            return 0
        share = min(1, MOST_ITEMS / len(signals.dataset.split(split)))
        return share * len(relation_trials.built_in(signals.dataset))

    def load(self, signals: SignalStore, arrays: Arrays) -> Calibration:
        named = zip(arrays["names"].tolist(), arrays["strengths"].tolist(), strict=True)
        return Calibration(
            signals.settings.relations,
            {name: None if np.isnan(strength) else strength for name, strength in named},
            arrays["problems"].tolist(),
            arrays["alarms"],
            arrays["applied"],
            float(arrays["tolerance"][0]) or None,
            bool(arrays["known"][0]),
        )

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        matching = matching_of(signals.dataset)
        tolerance = matching.tolerance(signals)
        labelled = is_labelled(signals)
        right = matching.right_rows(signals, tolerance) if labelled else np.zeros(0, int)
        rows = right if len(right) else matching.surest_rows(signals, split)
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:MOST_ITEMS])
        try:
            relations = relation_trials.candidates(signals, tolerance)
        except DlprioError as error:
            raise SkipSignal(str(error).rstrip(".")) from error
        outputs, problems = signals.get(OUTPUTS, split).scores, dict[str, str]()
        alarms, applied = np.zeros((2, len(rows), len(relations)), bool)
        size = signals.model.network().batch_size(signals.dataset.split(split))
        for part in chunks(np.arange(len(rows)), size):
            signals.progress("Calibrating the relations", int(part[0]), len(rows))
            raw = raw_inputs(signals, split, rows[part])
            for index, (name, relation) in enumerate(relations.items()):
                try:
                    if name not in problems:
                        trial = relation_trials.trial(signals, relation, raw, outputs[rows[part]])
                        alarms[part, index], applied[part, index] = trial.broken, trial.applied
                except DlprioError as error:
                    log.warning("%s It is left out.", f"{str(error).rstrip('.')}.")
                    problems[name] = str(error)
        own = relation_trials.own_relations(signals.dataset)
        suited = relation_trials.built_in(signals.dataset)
        entry.put(
            alarms=alarms,
            applied=applied,
            names=np.array(list(relations)),
            strengths=np.array([np.nan if n in own else suited[n] for n in relations], float),
            problems=np.array([problems.get(name, "") for name in relations]),
            tolerance=np.array([tolerance or 0.0]),
            known=np.array([len(right) > 0]),
        )


CALIBRATION = CalibrationSignal()
