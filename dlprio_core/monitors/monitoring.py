"""What the monitors say: of a split's items, and of one input that a user brings."""

import base64
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import softmax
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import file_key, key_of, write_atomically
from dlprio_core.data import modalities
from dlprio_core.data.modalities.contents import Files
from dlprio_core.insights.rates import Rates
from dlprio_core.monitors.boxes import ACCEPTED, MONITOR_VERDICTS, REJECTED
from dlprio_core.monitors.encoding import encoded
from dlprio_core.monitors.manipulations import MANIPULATIONS
from dlprio_core.monitors.signals import calibration, policing
from dlprio_core.monitors.signals.boxes import BOX_TRIALS, BOX_VERDICTS, ENLARGEMENTS, TAUS
from dlprio_core.monitors.signals.calibration import CALIBRATION
from dlprio_core.monitors.signals.violations import SHOWN_SIDE, VIOLATIONS, policed_split
from dlprio_core.review.audits.estimator import Interval, wilson
from dlprio_core.signals.store import SignalStore


def relation_table(signals: SignalStore) -> pd.DataFrame:
    """A row per relation. `violated` is the share of the policed split, if that is known."""
    basis = calibration.basis(signals)
    if basis is None:
        raise DlprioError("Relations need a model that runs on inputs, not outputs alone.")
    calibrated = signals.get(CALIBRATION, basis)
    chosen, rows = calibration.in_force(signals.dataset, calibrated), []
    found = signals.lookup(VIOLATIONS, policed_split(signals.dataset))
    violated = dict(zip(found.names, found.broken.mean(axis=0), strict=True)) if found else {}
    for index, name in enumerate(calibrated.names):
        strength, problem = calibrated.strengths[index], calibrated.problems[index]
        alarms = calibrated.alarms[calibrated.applied[:, index] & (not problem), index]
        rate, own = (
            wilson(int(alarms.sum()), len(alarms)) if len(alarms) else None,
            np.isnan(strength),
        )
        rows.append(
            {
                "relation": name,
                "strength": None if own else float(strength),
                "meaning": "your own" if own else MANIPULATIONS[name].meaning,
                **Interval.columns(rate, "false_alarms"),
                "tried": len(alarms),
                "in_force": name in chosen,
                "violated": round(float(violated[name]), 6) if name in violated else None,
                "problem": problem,
            }
        )
    return pd.DataFrame(rows)


def calibrated_on(signals: SignalStore) -> str:
    split = str(calibration.basis(signals))
    calibrated = signals.get(CALIBRATION, split)
    items = f"{len(calibrated.alarms):,} {split} items"
    if calibrated.tolerance is not None:
        return items
    return f"{items} that the model {'gets right' if calibrated.known else 'is surest of'}"


def joint_false_alarms(signals: SignalStore) -> float:
    calibrated = signals.get(CALIBRATION, str(calibration.basis(signals)))
    chosen = np.isin(calibrated.names, calibration.in_force(signals.dataset, calibrated))
    return float(calibrated.alarms[:, chosen].any(axis=1).mean())


def trade_offs(rates: Rates, with_uncertain: bool) -> pd.DataFrame:
    """For each tau and enlargement, the shares of failures `caught` and of `false_alarms`."""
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
    """Rows on which the relation is broken, each with its follow-up."""
    found = signals.get(VIOLATIONS, policed_split(signals.dataset))
    ends, said = found.example_ends, signals.dataset.predicted_texts(found.example_outputs)
    return [
        (row, Shown(name, found.example_bytes[ends[k] : ends[k + 1]].tobytes(), said[k], True))
        for k, (index, row) in enumerate(found.example_places.tolist())
        if found.names[index] == name
    ]


def _try_path(signals: SignalStore, file: Path) -> Path:
    settings = signals.settings.bearing_on_results()
    state = (
        settings,
        signals.model.key,
        [signals.dataset.split(n).key for n in signals.dataset.split_names],
    )
    return signals.dataset.cache / "tries" / f"{key_of(file_key(file), state)}.json"


def try_input(signals: SignalStore, file: Path) -> None:
    """Run one input past every monitor and every relation, and keep what they say for `tried`."""
    inputs = modalities.MODALITIES[signals.dataset.modality](Files([str(file)]))
    if problem := inputs.examine(0).problem:
        raise DlprioError(f"{file.name} cannot be used: {problem}.")
    network, form = signals.model.network(), policing.form_of(signals)
    raw = list(network.read_raw(inputs, np.zeros(1, np.int64)))
    raw = [policing.refitted(signals, raw[0])] if signals.dataset.modality == "image" else raw
    arrays, rate = network.predict(network.prepared(raw)), network.facts().get("rate", 0)
    arrays["logits"] = scores = form.scores(arrays["outputs"])
    if not np.isfinite(scores).all():
        raise DlprioError(f"The model's outputs for {file.name} hold NaN or infinity.")

    def shown(title: str, given: Any, outputs: Any, broken: bool = False) -> list[Any]:
        content = base64.b64encode(
            encoded(given, signals.dataset.modality, rate, SHOWN_SIDE)
        ).decode()
        sure = f" ({softmax(outputs).max():.0%})" if signals.dataset.task.gives_class_logits else ""
        return [title, content, signals.dataset.predicted_texts(outputs)[0] + sure, broken]

    result: dict[str, Any] = {"inputs": [shown("Your input", raw[0], scores)], "box": None}
    if (
        bounds := signals.lookup(BOX_VERDICTS, policed_split(signals.dataset), compute=True)
    ) is not None:
        boxes, layer, predicted = bounds.boxes, signals.settings.boxes.layer, scores.argmax(1)
        code = int(boxes.verdicts(arrays[layer], predicted)[0])
        reason = boxes.reason(arrays[layer][0], predicted[0], code, layer)
        result["box"] = [
            MONITOR_VERDICTS[code],
            reason,
            int(predicted[0]),
            arrays[layer][0].tolist(),
        ]
    calibrated = signals.lookup(CALIBRATION, str(calibration.basis(signals)), compute=True)
    if calibrated is not None:
        result["in_force"] = calibration.in_force(signals.dataset, calibrated)
        for name, relation in policing.candidates(signals, calibrated.tolerance).items():
            with suppress(DlprioError):  # the Relations view says why one cannot run
                trial = policing.trial(signals, relation, raw, scores, form)
                broken = bool(trial.broken[0])
                result["inputs"].append(shown(name, trial.follow_ups[0], trial.outputs, broken))
    write_atomically(_try_path(signals, file), json.dumps(result).encode())


def tried(signals: SignalStore, file: Path) -> dict[str, Any] | None:
    """`inputs`, the original first; `in_force`; and `box`: verdict, reason, class and vector."""
    path = _try_path(signals, file)
    try:
        result: dict[str, Any] = {"in_force": [], **json.loads(path.read_bytes())}
    except (FileNotFoundError, ValueError):  # not tried yet, or damaged
        return None
    listed = [
        Shown(title, base64.b64decode(text), *rest) for title, text, *rest in result["inputs"]
    ]
    return result | {"inputs": listed}
