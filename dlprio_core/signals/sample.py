"""The model on a few items: a preview, its number of outputs, and what training would cost."""

import time
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import IntArray, chunks
from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.data.outputs import as_logits
from dlprio_core.numerics import device
from dlprio_core.signals.base import Signal
from dlprio_core.signals.cache import Entry

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace

VERSION = 3
SIZE, CHECKED, SHOWN = 32, 300, 12
CHECK_SECONDS = 20
"""A slow model is checked on fewer items, but on no fewer than SIZE."""


def sample_rows(count: int) -> IntArray:
    return np.random.default_rng(0).choice(count, min(SIZE, count), replace=False)


def _checked_rows(count: int) -> IntArray:
    more = np.random.default_rng(1).choice(count, min(CHECKED, count), replace=False)
    return pd.unique(np.r_[sample_rows(count), more])[:CHECKED]


class Sample(Signal):
    """`logits` or `predictions` at `rows`; `seconds` and `train_seconds` (NaN if not) per item.

    Also the model's `dropout_layers`, `feature_width` (0 if it hides its layers), `namings` of its
    classes, whether it is `recurrent`, any `notice`, why it is `untrainable`, and whatever shows
    how it sees its inputs.
    """

    name = "sample"
    title = "preview"

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        return None if workspace.runs_model(split) else "no model runs on it"

    def recipe(self, workspace: "Workspace", split: str) -> object:
        # What failed on the GPU, or how long it took there, says nothing once it is switched off.
        off = ["cpu"] * (workspace.device == "cpu" and device.has_driver())
        return workspace.model_key, workspace.settings.mutants.last_layers, VERSION, *off

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        from dlprio_core.models.training.finetune import Lesson, seconds_per_item
        from dlprio_core.models.training.objective import Objective
        from dlprio_core.traces.recording import is_recurrent

        network, data = workspace.network(), workspace.split(split)
        workspace.progress(f"Trying the model on {split}", 0, 0)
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
        kind = workspace.output_kind(outputs)
        wanted = np.zeros((len(data), outputs.shape[1]) if kind == "values" else len(data), np.int8)
        lesson = Lesson(data, parts[0], wanted, Objective(kind))
        untrainable = ""
        try:
            seconds = seconds_per_item(network, lesson, workspace.settings.mutants.last_layers)
        except Exception as error:  # a model that cannot be trained still serves other signals
            seconds, cause = np.nan, describe(error.__cause__ or error).rstrip(".")
            untrainable = f"the model cannot be trained on {network.device} ({cause})"
        entry.put(
            **{workspace.scores: as_logits(outputs, kind)},
            train_seconds=np.array([seconds]),
            untrainable=np.array([untrainable]),
            dropout_layers=np.array([len(network.dropout_layers)]),
            recurrent=np.array([is_recurrent(network.module)]),
            namings=np.array(network.loaded.namings, dtype=str),
            notice=np.array([network.notice]),
            rows=rows,
            seconds=np.array([np.median(np.diff(times)) / len(parts[0])]),
            feature_width=np.array([0 if network.sealed else found[0]["features"].shape[1]]),
            **network.seen(network.read(data, rows[:SHOWN])),
        )
