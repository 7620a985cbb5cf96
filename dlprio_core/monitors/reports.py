"""How the monitors do on a project's items: their false alarms, and what they catch."""

from dataclasses import dataclass

import pandas as pd

from dlprio_core.insights.rates import Rates
from dlprio_core.monitors.boxes import ACCEPTED, REJECTED
from dlprio_core.monitors.manipulations import MANIPULATIONS
from dlprio_core.monitors.running import running_split
from dlprio_core.monitors.signals import calibration
from dlprio_core.monitors.signals.boxes import BOX_TRIALS, ENLARGEMENTS, TAUS
from dlprio_core.monitors.signals.violations import VIOLATIONS, policed_split
from dlprio_core.review.audits.estimator import Interval, wilson
from dlprio_core.signals.store import SignalStore


def relation_table(signals: SignalStore) -> pd.DataFrame:
    """Return a row per relation. `violated` is the share of the policed split, if that is known."""
    calibrated = calibration.get(signals)
    chosen, violated, rows = calibrated.in_force, {}, []
    if violations := signals.lookup(VIOLATIONS, policed_split(signals.dataset)):
        violated = dict(zip(violations.names, violations.broken.mean(axis=0), strict=True))
    for index, (name, strength) in enumerate(calibrated.strengths.items()):
        problem = calibrated.problems[index]
        alarms = [] if problem else calibrated.alarms[calibrated.applied[:, index], index].tolist()
        rate = wilson(sum(alarms), len(alarms)) if alarms else None
        row = {
            "relation": name,
            "strength": strength,
            "meaning": "your own" if strength is None else MANIPULATIONS[name].meaning,
            **Interval.columns(rate, "false_alarms"),
            "tried": len(alarms),
            "in_force": name in chosen,
            "violated": round(float(violated[name]), 6) if name in violated else None,
            "problem": problem,
        }
        rows.append(row)
    return pd.DataFrame(rows)


def calibrated_on(signals: SignalStore) -> str:
    """Describe the items on which the false alarms were counted."""
    calibrated = calibration.get(signals)
    items = f"{len(calibrated.alarms):,} {running_split(signals)} items"
    if calibrated.tolerance is not None:
        return items
    return f"{items} that the model {'gets right' if calibrated.known else 'is surest of'}"


def joint_false_alarms(signals: SignalStore) -> float:
    return float(calibration.get(signals).alarms_in_force.any(axis=1).mean())


def trade_offs(rates: Rates, with_uncertain: bool) -> pd.DataFrame:
    """Return the shares of failures `caught` and of `false_alarms`, by tau and enlargement."""
    verdicts = rates.queue.signals.get(BOX_TRIALS, "pool")
    wrong, right = rates.expected, rates.counted - rates.expected
    rows = []
    for tau, by_tau in zip(TAUS, verdicts, strict=True):
        for enlargement, each in zip(ENLARGEMENTS, by_tau, strict=True):
            flagged = each != ACCEPTED if with_uncertain else each == REJECTED
            shares = [part[flagged].sum() / max(part.sum(), 1e-9) for part in (wrong, right)]
            rows.append((tau, enlargement, *shares))
    return pd.DataFrame(rows, columns=["tau", "enlargement", "caught", "false_alarms"])


@dataclass(frozen=True)
class Shown:
    """An input as a file's content, and what the model makes of it."""

    title: str
    content: bytes
    prediction: str
    broken: bool = False


def examples(signals: SignalStore, name: str) -> list[tuple[int, Shown]]:
    """Return rows on which the relation is broken, each with its follow-up."""
    kept = signals.get(VIOLATIONS, policed_split(signals.dataset))
    ends, said = kept.example_ends, signals.dataset.predicted_texts(kept.example_outputs)
    return [
        (row, Shown(name, kept.example_bytes[ends[k] : ends[k + 1]].tobytes(), said[k], True))
        for k, (index, row) in enumerate(kept.example_places.tolist())
        if kept.names[index] == name
    ]
