"""The model's logits and features: given by the source, computed, or from a stand-in probe."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.arrays import Arrays
from dlprio_core.data.labels import column_order
from dlprio_core.data.outputs import as_logits, output_kind
from dlprio_core.errors import DlprioError
from dlprio_core.models.probe import (
    PROBE_WIDTH,
    Projection,
    out_of_fold_log_probs,
    probe_log_probs,
    stratified_folds,
)
from dlprio_core.signals.base import Signal
from dlprio_core.signals.cache import Entry

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace


def uses_probe(workspace: "Workspace", split: str) -> bool:
    return "logits" not in workspace.split(split).given and not workspace.runs_model(split)


def _teacher(workspace: "Workspace") -> str | None:
    """The split whose labels train the stand-in probe."""
    return next((n for n in workspace.split_names if workspace.split(n).label_names), None)


def teacher_of(workspace: "Workspace", split: str) -> str | None:
    """The split whose labels stand behind this one's outputs, if a probe gives them."""
    return _teacher(workspace) if uses_probe(workspace, split) else None


class Outputs(Signal):
    """`logits` (items, classes); `features` if there are any; `broken` where they were NaN."""

    name = "outputs"
    title = "model outputs"

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        if not uses_probe(workspace, split):
            return None
        teacher = _teacher(workspace)
        if teacher is None:
            return "there is no model, and there are no labels to train a stand-in on"
        reason = workspace.obstacle("embeddings", split) or workspace.obstacle(
            "embeddings", teacher
        )
        return reason and f"there is no model, and a stand-in needs embeddings, but {reason}"

    def direct(self, workspace: "Workspace", split: str, compute: bool) -> Arrays | None:
        data = workspace.split(split)
        if "logits" not in data.given or workspace.runs_model(split):
            return None
        arrays = {name: array for name, array in data.given.items() if name != "embeddings"}
        if data.classes and data.classes != workspace.classes:
            arrays["logits"] = arrays["logits"][:, column_order(data, workspace.classes)]
        return arrays

    def recipe(self, workspace: "Workspace", split: str) -> object:
        if workspace.runs_model(split):
            return workspace.model and workspace.model.key(), workspace.channels
        teacher = _teacher(workspace)
        if not uses_probe(workspace, split) or teacher is None:
            return workspace.split(split).key, workspace.classes
        embeddings = [workspace.signal_key("embeddings", name) for name in (split, teacher)]
        return embeddings, workspace.split(teacher).key, workspace.classes, workspace.settings.seed

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        if uses_probe(workspace, split):
            self._probe(workspace, split, entry)
        else:
            self._run_model(workspace, split, entry)

    def _run_model(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        from dlprio_core.models.network import batch_size

        network, data = workspace.network(), workspace.split(split)
        images = data.images
        assert images is not None
        entry.fill(
            data.hashes,
            lambda rows: network.predict(network.read(images, rows)),
            batch_size(max(network.size or [data.side])),
            partial(workspace.progress, f"Running the model on {split}"),
        )
        outputs, features = entry.get("outputs"), entry.get("features")
        logits = as_logits(outputs, output_kind(outputs))
        broken = ~np.isfinite(logits).all(axis=1) | ~np.isfinite(features).all(axis=1)
        if broken.any():
            entry.put(features=np.where(broken[:, None], np.float32(0), features))
        entry.put(logits=np.where(broken[:, None], np.float32(0), logits), broken=broken)

    def _probe(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        teacher = str(_teacher(workspace))
        known = workspace.signal("embeddings", teacher)["vectors"]
        queries = workspace.signal("embeddings", split)["vectors"]
        labels, classes = workspace.labels(teacher), len(workspace.classes)
        if classes < 2:
            raise DlprioError(
                f"{teacher} has only one class, so no label can be told from another."
            )
        workspace.progress(f"Fitting a stand-in model for {split}", 0, 0)
        projection = Projection.fit(known, PROBE_WIDTH)
        known, queries = projection.apply(known), projection.apply(queries)
        if split == teacher:
            folds, rows = stratified_folds(labels, workspace.settings.seed), np.arange(len(labels))
            entry.put(logits=out_of_fold_log_probs(known, labels, classes, folds, rows))
        else:
            taught = labels >= 0
            entry.put(logits=probe_log_probs(known[taught], labels[taught], queries, classes))
