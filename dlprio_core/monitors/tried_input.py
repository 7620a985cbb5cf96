"""Running one input that a user brings past every monitor."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from dlprio_core.core.arrays import FloatArray, softmax
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import file_key, key_of, write_atomically
from dlprio_core.data.modalities import MODALITIES
from dlprio_core.data.modalities.contents import Files
from dlprio_core.data.modalities.images import EncodedImages
from dlprio_core.monitors.boxes import MONITOR_VERDICTS
from dlprio_core.monitors.encoding import encoded
from dlprio_core.monitors.reports import Shown
from dlprio_core.monitors.running import form_of, refitted
from dlprio_core.monitors.signals import calibration, relation_trials
from dlprio_core.monitors.signals.boxes import BOX_VERDICTS
from dlprio_core.monitors.signals.violations import SHOWN_SIDE, policed_split
from dlprio_core.signals.store import SignalStore


@dataclass(frozen=True)
class BoxOutcome:
    verdict: str
    reason: str
    predicted: int
    vector: list[float]


class TriedInput(
    BaseModel, ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants"
):
    original: Shown
    follow_ups: list[Shown] = []
    in_force: list[str] = []
    boxes: BoxOutcome | None = None


def _path(signals: SignalStore, file: Path) -> Path:
    splits = [split.key for split in signals.dataset.splits]
    state = signals.settings.bearing_on_results(), signals.model.key, splits
    return signals.dataset.cache / "tries" / f"{key_of(file_key(file), state)}.json"


def try_input(signals: SignalStore, file: Path) -> None:
    """Run one input past every monitor and relation, and keep what they say for `read_tried`."""
    dataset = signals.dataset
    inputs = MODALITIES[dataset.modality](Files([str(file)]))
    if problem := inputs.examine(0).problem:
        raise DlprioError(f"{file.name} cannot be used: {problem}.")
    if isinstance(inputs, EncodedImages):
        inputs.ranges = partial(dataset.pixel_ranges, dataset.split_names[-1])
    network = signals.model.network()
    (raw,) = network.read_raw(inputs, np.zeros(1, np.int64))
    if dataset.modality == "image":
        raw = refitted(signals, raw)
    arrays = network.predict(network.prepared([raw]))
    scores = form_of(signals).scores(arrays["outputs"])
    if not np.isfinite(scores).all():
        raise DlprioError(f"The model's outputs for {file.name} hold NaN or infinity.")

    def shown(title: str, given: Any, outputs: FloatArray, broken: bool = False) -> Shown:
        content = encoded(given, dataset.modality, network.rate, SHOWN_SIDE)
        sure = f" ({softmax(outputs).max():.0%})" if dataset.task.gives_class_logits else ""
        return Shown(title, content, dataset.predicted_texts(outputs)[0] + sure, broken)

    tried = TriedInput(original=shown("Your input", raw, scores))
    if built := signals.lookup(BOX_VERDICTS, policed_split(dataset), compute=True):
        layer, predicted = signals.settings.boxes.layer, int(scores.argmax())
        vectors = scores if layer == "logits" else arrays[layer]
        code = int(built.boxes.verdicts(vectors, np.array([predicted]))[0])
        reason = built.boxes.reason(vectors[0], predicted, code, layer)
        tried.boxes = BoxOutcome(MONITOR_VERDICTS[code], reason, predicted, vectors[0].tolist())
    if calibrated := calibration.lookup(signals, compute=True):
        tried.in_force = calibrated.in_force
        for name, relation in relation_trials.candidates(signals, calibrated.tolerance).items():
            with suppress(DlprioError):  # the Relations view says why one cannot run
                trial = relation_trials.trial(signals, relation, [raw], scores)
                broken = bool(trial.broken[0])
                tried.follow_ups.append(shown(name, trial.follow_ups[0], trial.outputs, broken))
    write_atomically(_path(signals, file), tried.model_dump_json().encode())


def read_tried(signals: SignalStore, file: Path) -> TriedInput | None:
    """Return what `try_input` kept; None if the input has not been tried, or that is damaged."""
    with suppress(FileNotFoundError, ValueError):
        return TriedInput.model_validate_json(_path(signals, file).read_bytes())
    return None
