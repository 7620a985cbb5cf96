"""Calibrating a guard on a project: its limits, and the relations that its budget has room for."""

from dataclasses import dataclass

import numpy as np

from dlprio_core.core.arrays import BoolArray
from dlprio_core.monitors.guard import budget
from dlprio_core.monitors.guard.limits import Limits, sureness
from dlprio_core.monitors.guard.saved import Basis
from dlprio_core.monitors.guard_export.items import GuardItems, guard_items
from dlprio_core.monitors.signals import calibration
from dlprio_core.monitors.signals.calibration import Calibration
from dlprio_core.monitors.signals.violations import VIOLATIONS, policed_split
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore
from dlprio_core.signals.training_set import feature_obstacle, logits_obstacle


@dataclass(frozen=True)
class Calibrated:
    limits: dict[str, Limits]
    """By layer; none for a model that gives no class logits."""
    relations: dict[str, float | None]
    """Each one's strength, or None for a user's own."""
    false_alarms: dict[str, float]
    tolerance: float | None
    basis: Basis


@dataclass(frozen=True)
class _Relations:
    """The relations in force, and `broken` (items, relations) on the items that set the limits."""

    names: list[str]
    strengths: list[float | None]
    broken: BoolArray
    insisted: list[int]
    """Those that the user named or wrote, which stay whatever they cost."""
    measured: bool = False
    """Whether they ran on these very items."""

    def alarms(self, columns: list[int]) -> BoolArray:
        """Mark the items that break any of these."""
        return np.asarray(self.broken[:, columns].any(axis=1))


def _relations(
    signals: SignalStore, calibrated: Calibration | None, items: GuardItems
) -> _Relations:
    split, rows = items.split, items.rows[items.split]
    if calibrated is None or not (names := calibrated.in_force):
        return _Relations([], [], np.zeros((len(rows), 0), bool), [])
    strengths = [calibrated.strengths[name] for name in names]
    named = signals.settings.relations.use != "auto"
    insisted = [k for k, strength in enumerate(strengths) if named or strength is None]
    violations = signals.lookup(VIOLATIONS, policed_split(signals.dataset), compute=True)
    if violations is not None and split == policed_split(signals.dataset):
        return _Relations(names, strengths, violations.broken[rows], insisted, measured=True)
    # They did not run on these items, so the alarms of their own trial stand in, spread evenly.
    alarms = calibrated.alarms_in_force
    spread = np.arange(len(rows)) * len(alarms) // len(rows)
    return _Relations(names, strengths, alarms[spread], insisted)


def _layers(signals: SignalStore) -> list[str]:
    """Return what the guard can watch, the best first. Features tell foreign inputs best."""
    if feature_obstacle(signals):
        return ["logits"]
    return ["features"] if signals.settings.boxes.layer == "features" else ["features", "logits"]


def _samples(signals: SignalStore, items: GuardItems, layer: str) -> list[budget.Sample]:
    samples = []
    for split, rows in items.rows.items():
        outputs = signals.get(OUTPUTS, split)
        logits, vectors = outputs.scores[rows], outputs.layer(layer)[rows]
        failures = sureness(outputs.scores[items.failures[split]])
        samples.append(budget.Sample(logits, layer, vectors, items.is_fresh(split), failures))
    return samples


def _with_boxes(
    signals: SignalStore, items: GuardItems, relations: _Relations
) -> tuple[dict[str, Limits], list[int], BoolArray, BoolArray]:
    """Return the limits, the relations kept, and the items rejected and those not accepted."""
    samples = {layer: _samples(signals, items, layer) for layer in _layers(signals)}
    enlargement = signals.settings.boxes.enlargement
    fitted = {layer: budget.fit_boxes(each, enlargement) for layer, each in samples.items()}
    best, kept = next(iter(samples)), relations.insisted
    last, rejected = samples[best][-1], fitted[best][2]
    odds = sureness(last.logits)
    # What a relation costs does not show on items that were learnt.
    if relations.measured and budget.is_enough(last):
        spent = rejected | relations.alarms(kept)
        kept = sorted({*kept, *budget.affordable(relations.broken, spent, odds)})
    broken = relations.alarms(kept)
    limits = {
        layer: Limits(boxes, reach, budget.fit_sureness(samples[layer], outside | broken))
        for layer, (boxes, reach, outside) in fitted.items()
    }
    least = limits[best].sureness
    return limits, kept, rejected, rejected | broken | (least is not None and odds < least)


def _relations_alone(items: GuardItems, relations: _Relations) -> tuple[list[int], BoolArray]:
    """Return the relations kept, and the items not accepted."""
    spent = relations.alarms(relations.insisted)
    more = budget.affordable_alone(relations.broken, spent, items.is_fresh(items.split))
    kept = sorted({*relations.insisted, *more})
    return kept, relations.alarms(kept)


def calibrate(signals: SignalStore, store: Store) -> Calibrated:
    calibrated = calibration.lookup(signals, compute=True)
    tolerance = calibrated.tolerance if calibrated else None
    items = guard_items(signals, store, tolerance)
    relations = _relations(signals, calibrated, items)
    if logits_obstacle(signals.dataset):
        kept, flagged = _relations_alone(items, relations)
        limits, rejected = dict[str, Limits](), np.zeros_like(flagged)
    else:
        limits, kept, rejected, flagged = _with_boxes(signals, items, relations)
    names = relations.names
    basis = Basis(
        split=items.split,
        items=len(flagged),
        shortfall=items.shortfall,
        rejected=float(rejected.mean()),
        not_accepted=float(flagged.mean()),
        left_out=[name for k, name in enumerate(names) if k not in kept],
    )
    strengths = {names[k]: relations.strengths[k] for k in kept}
    alarms = {names[k]: float(relations.broken[:, k].mean()) for k in kept}
    return Calibrated(limits, strengths, alarms, tolerance, basis)
