"""The model's outputs and features: given by the source, computed, or from a stand-in probe."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import Arrays, by_spans
from dlprio_core.core.errors import DlprioError
from dlprio_core.data.labels import column_order
from dlprio_core.data.outputs import as_logits
from dlprio_core.numerics.kernel import KernelRidge
from dlprio_core.numerics.probe import (
    PROBE_WIDTH,
    Projection,
    out_of_fold_log_probs,
    probe_log_probs,
    stratified_folds,
)
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.rowwise import RowWise, Work

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace


def uses_probe(workspace: "Workspace", split: str) -> bool:
    return workspace.scores not in workspace.split(split).given and not workspace.runs_model(split)


def _teacher(workspace: "Workspace") -> str | None:
    """The split whose labels train the stand-in probe."""
    return next((n for n in workspace.split_names if workspace.split(n).has_labels), None)


def teacher_of(workspace: "Workspace", split: str) -> str | None:
    """The split whose labels stand behind this one's outputs, if a probe gives them."""
    return _teacher(workspace) if uses_probe(workspace, split) else None


def _stand_in_space(workspace: "Workspace") -> str:
    """The signal that the stand-in learns from."""
    splits = {split for split in workspace.split_names if uses_probe(workspace, split)}
    lacking = any(workspace.obstacle("embeddings", s or "") for s in {*splits, _teacher(workspace)})
    return "sketch" if lacking else "embeddings"


class Outputs(RowWise):
    """`logits` (items, classes), or a regression's `predictions`.

    Also `features` if there are any, and `broken` where the model's were NaN.
    """

    name = "outputs"
    title = "model outputs"

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        if not uses_probe(workspace, split):
            return None
        teacher = _teacher(workspace)
        if teacher is None:
            return "there is no model, and there are no labels to train a stand-in on"
        space = _stand_in_space(workspace)
        if workspace.obstacle(space, split) or workspace.obstacle(space, teacher):
            return "there is no model, and a stand-in needs inputs or `embeddings`"
        return None

    def prepare(self, workspace: "Workspace", split: str) -> None:
        if uses_probe(workspace, split):
            workspace.find("embeddings", split, compute=True)

    def direct(self, workspace: "Workspace", split: str, compute: bool) -> Arrays | None:
        data = workspace.split(split)
        if workspace.scores not in data.given or workspace.runs_model(split):
            return None
        arrays = {k: v for k, v in data.given.items() if k in (workspace.scores, "features")}
        if data.classes and data.classes != workspace.classes:
            arrays["logits"] = arrays["logits"][:, column_order(data, workspace.classes)]
        return arrays

    def recipe(self, workspace: "Workspace", split: str) -> object:
        if workspace.runs_model(split):
            return workspace.model_key
        teacher = _teacher(workspace)
        if not uses_probe(workspace, split) or teacher is None:
            return workspace.split(split).key, workspace.classes
        spaces = [workspace.signal_key(_stand_in_space(workspace), n) for n in (split, teacher)]
        return spaces, workspace.split(teacher).key, workspace.classes, workspace.settings.seed

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        if uses_probe(workspace, split):
            self._probe(workspace, split, entry)
        else:
            self._run_model(workspace, split, entry)

    def work(self, workspace: "Workspace", split: str) -> Work:
        network, data = workspace.network(), workspace.split(split)
        run, read = partial(network.predict_rows, data), partial(network.read, data)
        return Work(run, network.batch_size(data), read)

    def _run_model(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        self.fill(workspace, split, entry, f"Running the model on {split}")
        outputs, features = entry.get("outputs"), entry.get("features")
        logits = as_logits(outputs, workspace.output_kind(outputs))
        broken = ~np.isfinite(logits).all(axis=1) | ~by_spans(
            lambda part: np.isfinite(features[part]).all(axis=1), *features.shape
        )
        if broken.any():
            entry.put(features=np.where(broken[:, None], np.float32(0), features))
        sound = np.where(broken[:, None], np.float32(0), logits)
        entry.put(**{workspace.scores: sound}, broken=broken)

    def _probe(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        teacher = str(_teacher(workspace))
        space = _stand_in_space(workspace)
        known, queries = (workspace.signal(space, name)["vectors"] for name in (teacher, split))
        labels, classes = workspace.labels(teacher), len(workspace.classes)
        if classes < 2 and not workspace.regression:
            raise DlprioError(
                f"{teacher} has only one class, so no label can be told from another."
            )
        workspace.progress(f"Fitting a stand-in model for {split}", 0, 0)
        projection = Projection.fit(known, PROBE_WIDTH)
        known, queries = projection.apply(known), projection.apply(queries)
        if workspace.regression:
            targets = workspace.split(teacher).given["targets"]
            both = known if split == teacher else np.vstack([known, queries])
            found = KernelRidge(both, np.flatnonzero(labels >= 0), workspace.settings.seed)
            entry.put(predictions=found.left_out(targets[found.taught])[-len(queries) :])
        elif split == teacher:
            folds, rows = stratified_folds(labels, workspace.settings.seed), np.arange(len(labels))
            entry.put(logits=out_of_fold_log_probs(known, labels, classes, folds, rows))
        else:
            taught = labels >= 0
            entry.put(logits=probe_log_probs(known[taught], labels[taught], queries, classes))
