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
from dlprio_core.data.outputs import as_logits
from dlprio_core.insights.rates import Rates
from dlprio_core.monitors.boxes import ACCEPTED, MONITOR_VERDICTS, REJECTED, Boxes
from dlprio_core.monitors.encoding import encoded
from dlprio_core.monitors.manipulations import MANIPULATIONS
from dlprio_core.monitors.signals import calibration, policing
from dlprio_core.monitors.signals.boxes import ENLARGEMENTS, TAUS
from dlprio_core.monitors.signals.violations import SHOWN_SIDE, policed_split
from dlprio_core.review.audits.estimator import Interval, wilson
from dlprio_core.review.claims import output_names
from dlprio_core.signals.workspace import Workspace


def relation_table(workspace: Workspace) -> pd.DataFrame:
    """A row per relation. `violated` is the share of the policed split, if that is known."""
    basis = calibration.basis(workspace)
    if basis is None:
        raise DlprioError("Relations need a model that runs on inputs, not outputs alone.")
    calibrated = workspace.signal("calibration", basis)
    chosen, rows = calibration.in_force(workspace, calibrated), []
    found = workspace.find("violations", policed_split(workspace))
    violated = dict(zip(found["names"], found["broken"].mean(axis=0), strict=True)) if found else {}
    for index, name in enumerate(calibrated["names"].tolist()):
        strength, problem = calibrated["strengths"][index], str(calibrated["problems"][index])
        alarms = calibrated["alarms"][calibrated["applied"][:, index] & (not problem), index]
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


def calibrated_on(workspace: Workspace) -> str:
    split = str(calibration.basis(workspace))
    calibrated = workspace.signal("calibration", split)
    kind = "gets right" if calibrated["known"][0] else "is surest of"
    items = f"{len(calibrated['alarms']):,} {split} items"
    return items if workspace.regression else f"{items} that the model {kind}"


def joint_false_alarms(workspace: Workspace) -> float:
    calibrated = workspace.signal("calibration", str(calibration.basis(workspace)))
    chosen = np.isin(calibrated["names"], calibration.in_force(workspace, calibrated))
    return float(calibrated["alarms"][:, chosen].any(axis=1).mean())


def trade_offs(rates: Rates, with_uncertain: bool) -> pd.DataFrame:
    """For each tau and enlargement, the shares of failures `caught` and of `false_alarms`."""
    verdicts = rates.desk.workspace.signal("box-trials", "pool")["verdicts"]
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


def examples(workspace: Workspace, name: str) -> list[tuple[int, Shown]]:
    """Rows on which the relation is broken, each with its follow-up."""
    found = workspace.signal("violations", policed_split(workspace))
    ends, said = found["example_ends"], output_names(workspace, found["example_outputs"])
    return [
        (row, Shown(name, found["example_bytes"][ends[k] : ends[k + 1]].tobytes(), said[k], True))
        for k, (index, row) in enumerate(found["example_places"].tolist())
        if found["names"][index] == name
    ]


def _try_path(workspace: Workspace, file: Path) -> Path:
    settings = workspace.settings.bearing_on_results()
    state = settings, workspace.model_key, [workspace.split(n).key for n in workspace.split_names]
    return workspace.cache / "tries" / f"{key_of(file_key(file), state)}.json"


def try_input(workspace: Workspace, file: Path) -> None:
    """Run one input past every monitor and every relation, and keep what they say for `tried`."""
    inputs = modalities.MODALITIES[workspace.modality](Files([str(file)]))
    if problem := inputs.examine(0).problem:
        raise DlprioError(f"{file.name} cannot be used: {problem}.")
    network, kind = workspace.network(), policing.kind_of(workspace)
    raw = list(network.read_raw(inputs, np.zeros(1, np.int64)))
    raw = [policing.refitted(workspace, raw[0])] if workspace.modality == "image" else raw
    arrays, rate = network.predict(network.prepared(raw)), network.facts().get("rate", 0)
    arrays["logits"] = scores = as_logits(arrays["outputs"], kind)
    if not np.isfinite(scores).all():
        raise DlprioError(f"The model's outputs for {file.name} hold NaN or infinity.")

    def shown(title: str, given: Any, outputs: Any, broken: bool = False) -> list[Any]:
        content = base64.b64encode(encoded(given, workspace.modality, rate, SHOWN_SIDE)).decode()
        sure = f" ({softmax(outputs).max():.0%})" * (not workspace.regression)
        return [title, content, output_names(workspace, outputs)[0] + sure, broken]

    result: dict[str, Any] = {"inputs": [shown("Your input", raw[0], scores)], "box": None}
    if (bounds := workspace.find("boxes", policed_split(workspace), compute=True)) is not None:
        boxes, layer, predicted = Boxes.of(bounds), workspace.settings.boxes.layer, scores.argmax(1)
        code = int(boxes.verdicts(arrays[layer], predicted)[0])
        reason = boxes.reason(arrays[layer][0], predicted[0], code, layer)
        result["box"] = [
            MONITOR_VERDICTS[code],
            reason,
            int(predicted[0]),
            arrays[layer][0].tolist(),
        ]
    calibrated = workspace.find("calibration", str(calibration.basis(workspace)), compute=True)
    if calibrated is not None:
        tolerance = float(calibrated["tolerance"][0]) if workspace.regression else None
        result["in_force"] = calibration.in_force(workspace, calibrated)
        for name, relation in policing.candidates(workspace, tolerance).items():
            with suppress(DlprioError):  # the Relations view says why one cannot run
                trial = policing.trial(workspace, relation, raw, scores, kind)
                broken = bool(trial.broken[0])
                result["inputs"].append(shown(name, trial.follow_ups[0], trial.outputs, broken))
    write_atomically(_try_path(workspace, file), json.dumps(result).encode())


def tried(workspace: Workspace, file: Path) -> dict[str, Any] | None:
    """`inputs`, the original first; `in_force`; and `box`: verdict, reason, class and vector."""
    path = _try_path(workspace, file)
    try:
        result: dict[str, Any] = {"in_force": [], **json.loads(path.read_bytes())}
    except (FileNotFoundError, ValueError):  # not tried yet, or damaged
        return None
    listed = [
        Shown(title, base64.b64decode(text), *rest) for title, text, *rest in result["inputs"]
    ]
    return result | {"inputs": listed}
