"""The model on a few items: a preview, its number of outputs, and what training would cost."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import Arrays, FloatArray, IntArray, Pixels, chunks
from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.numerics import device
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.store import Signal, SignalStore

VERSION = 5
SIZE, CHECKED, SHOWN = 32, 300, 12
CHECK_SECONDS = 20
"""A slow model is checked on fewer items, but on no fewer than SIZE."""


def sample_rows(count: int) -> IntArray:
    return np.random.default_rng(0).choice(count, min(SIZE, count), replace=False)


def _checked_rows(count: int) -> IntArray:
    more = np.random.default_rng(1).choice(count, min(CHECKED, count), replace=False)
    return pd.unique(np.r_[sample_rows(count), more])[:CHECKED]


class Preview(NamedTuple):
    rows: IntArray
    scores: FloatArray
    """Of those rows."""
    seconds: float
    """Per item."""
    train_seconds: float
    untrainable: str
    """Why the model cannot be trained; empty if it can."""
    dropout_layers: int
    recurrent: bool
    feature_width: int
    """0 if the model hides its layers."""
    namings: list[list[str]]
    notice: str
    """Why the model was kept off the GPU, if it was."""
    notes: Sequence[str] = ()
    """What was found out about how to call the model."""
    warnings: Sequence[str] = ()
    seen: Pixels | None = None
    """For images, a few as the model gets them."""
    seen_as: tuple[float, ...] = ()
    """Their channels, height and width, and their least and greatest value."""


class PreviewSignal(Signal[Preview]):
    name = "sample"
    title = "preview"
    value = Preview

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        return None if signals.dataset.runs_model(split) else "no model runs on it"

    def recipe(self, signals: SignalStore, split: str) -> object:
        # What failed on the GPU, or how long it took there, says nothing once it is switched off.
        gpu_is_off = signals.device == "cpu" and device.has_driver()
        return signals.model.key, signals.settings.mutants.last_layers, VERSION, gpu_is_off

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        from dlprio_core.models.networks.heads import check_task
        from dlprio_core.models.training.finetune import TrainingSet, seconds_per_item
        from dlprio_core.models.training.objective import Objective

        network, data = signals.model.network(), signals.dataset.split(split)
        signals.progress(f"Trying the model on {split}", 0, 0)
        parts = list(chunks(_checked_rows(len(data)), min(SIZE, network.batch_size(data))))
        found, times = [], [time.perf_counter()]
        for part in parts:
            found.append(network.predict_rows(data, part))
            times.append(time.perf_counter())
            if len(found) * len(part) >= SIZE and times[-1] - times[0] > CHECK_SECONDS:
                break
        rows = np.concatenate(parts[: len(found)])
        outputs = np.vstack([f["outputs"] for f in found])
        if not np.isfinite(outputs).all(axis=1).any():
            raise DlprioError(
                f"The model's outputs hold NaN or infinity for all {len(outputs)} items tried. "
                "Check its weights, and model.mean and model.std."
            )
        check_task(signals.dataset, network, outputs, partial(network.read, data, rows[:2]))
        task = signals.dataset.task
        form = task.output_form(outputs)
        scores = form.scores(outputs)
        any_targets = task.predictions(scores, ()).take(np.zeros(len(data), np.int64)).targets()
        trial, untrainable = TrainingSet(data, parts[0], any_targets, Objective(form)), ""
        try:
            if not task.has_loss:
                raise DlprioError(f"dlprio trains no model for {task.title}")
            seconds = seconds_per_item(network, trial, signals.settings.mutants.last_layers)
        except Exception as error:  # a model that cannot be trained still serves other signals
            seconds, cause = np.nan, describe(error.__cause__ or error).rstrip(".")
            untrainable = f"the model cannot be trained on {network.device} ({cause})"
        entry.put(rows=rows, scores=scores, **network.seen(network.read(data, rows[:SHOWN])))
        entry.put(
            seconds=np.median(np.diff(times)) / len(parts[0]),
            train_seconds=seconds,
            untrainable=untrainable,
            dropout_layers=len(network.dropout_layers),
            recurrent=network.is_recurrent,
            feature_width=0 if network.sealed else found[0]["features"].shape[1],
            namings=np.array(network.loaded.namings, dtype=str),
            notice=network.notice,
            notes=np.array(network.notes, dtype=str),
            warnings=np.array(network.warnings, dtype=str),
        )

    def load(self, signals: SignalStore, arrays: Arrays) -> Preview:
        whole = ("rows", "scores", "seen")
        fields: dict[str, Any] = {k: v if k in whole else v.tolist() for k, v in arrays.items()}
        return Preview(**fields)


PREVIEW = PreviewSignal()
