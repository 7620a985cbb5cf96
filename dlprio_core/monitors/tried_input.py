"""Running one input that a user brings past every monitor."""

import base64
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from dlprio_core.core.arrays import softmax
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import file_key, key_of, write_atomically
from dlprio_core.data import modalities
from dlprio_core.data.modalities.contents import Files
from dlprio_core.monitors.boxes import MONITOR_VERDICTS
from dlprio_core.monitors.encoding import encoded
from dlprio_core.monitors.reports import Shown
from dlprio_core.monitors.signals import calibration, relation_trials
from dlprio_core.monitors.signals.boxes import BOX_VERDICTS
from dlprio_core.monitors.signals.calibration import CALIBRATION
from dlprio_core.monitors.signals.violations import SHOWN_SIDE, policed_split
from dlprio_core.signals.store import SignalStore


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
    network, form = signals.model.network(), relation_trials.form_of(signals)
    raw = list(network.read_raw(inputs, np.zeros(1, np.int64)))
    raw = (
        [relation_trials.refitted(signals, raw[0])] if signals.dataset.modality == "image" else raw
    )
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
        for name, relation in relation_trials.candidates(signals, calibrated.tolerance).items():
            with suppress(DlprioError):  # the Relations view says why one cannot run
                trial = relation_trials.trial(signals, relation, raw, scores, form)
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
