"""Signs that a project is set up wrongly, to be shown before anyone reviews."""

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.core.settings import RelationSettings
from dlprio_core.data.labels import is_index
from dlprio_core.signals.outputs import uses_probe
from dlprio_core.signals.workspace import Workspace

FEWEST_LABELS = 20


def outputs_so_far(workspace: Workspace, split: str) -> tuple[IntArray, FloatArray]:
    """Rows and their outputs: all after a scan, a sample before it, or none."""
    if (outputs := workspace.find("outputs", split)) is not None:
        rows = np.arange(len(workspace.split(split)))
        if not np.any(outputs.get("broken", False)):
            return rows, outputs[workspace.scores]
        rows = rows[~outputs["broken"]]
        return rows, outputs[workspace.scores][rows]
    if (sample := workspace.find("sample", split)) is not None:
        return sample["rows"], sample[workspace.scores]
    return np.zeros(0, np.int64), np.zeros((0, 1))


def labelled_predictions(workspace: Workspace, split: str) -> tuple[IntArray, IntArray]:
    """Given classes, and the predictions for the same items."""
    rows, outputs = outputs_so_far(workspace, split)
    labels = workspace.labels(split)[rows]
    known = (labels >= 0) & (not workspace.regression)
    whole = not workspace.regression and outputs is (workspace.find("outputs", split) or {}).get(
        "logits"
    )
    return labels[known], (workspace.predicted(split) if whole else outputs.argmax(axis=1))[known]


def explained_share(workspace: Workspace, split: str) -> float | None:
    """R squared of a regression's predictions."""
    rows, outputs = outputs_so_far(workspace, split)
    known = workspace.labels(split)[rows] >= 0
    if not workspace.regression or known.sum() < FEWEST_LABELS:
        return None
    targets = workspace.wanted(split)[rows[known]]
    error = np.nanmean(np.square(outputs[known] - targets))
    return float(1 - error / max(targets.var(axis=0).mean(), 1e-30))


def mismatch(
    labels: IntArray, predicted: IntArray, classes: list[str], settable: bool
) -> str | None:
    """A warning if the predictions fit the labels in another class order, or hardly at all."""
    count = len(classes)
    accuracy = float((labels == predicted).mean()) if len(labels) >= FEWEST_LABELS else 1.0
    if accuracy > 0.8:
        return None
    from scipy.optimize import linear_sum_assignment

    confusion = np.bincount(predicted * count + labels, minlength=count**2).reshape(count, count)
    # A tie keeps the present order.
    outputs, order = linear_sum_assignment(confusion + np.eye(count) / (2 * count), maximize=True)
    best = confusion[outputs, order].sum() / len(labels)
    commonest = np.bincount(labels).max() / len(labels)
    if len(labels) >= 3 * count and best > max(0.6, accuracy + 0.15, commonest + 0.1):
        names = ", ".join(f'"{classes[index]}"' for index in order[:30])
        listed = f"[{names}{', ...' * (count > 30)}]"
        mend = f"The outputs seem to be for {listed}: correct the source's labels or class names."
        return (
            f"predictions agree with {accuracy:.0%} of the labels, but with {best:.0%} in another "
            "class order. "
            + (f"If that is the model's, set classes = {listed}." if settable else mend)
        )
    if accuracy < min(0.6, 2 / count):
        return (
            f"predictions agree with only {accuracy:.0%} of the labels, which is near chance. "
            "Check the weights, the class order and the preprocessing: model.size, model.mean and "
            "model.std; the tokenizer; or model.sample_rate."
        )
    return None


def set_aside(workspace: Workspace, split: str) -> list[tuple[str, str]]:
    """The items that no queue serves, each with the cause."""
    data = workspace.split(split)
    broken = np.flatnonzero((workspace.find("outputs", split) or {}).get("broken", []))
    return data.set_aside + [(data.ids[row], "its outputs hold NaN or infinity") for row in broken]


def device_notice(workspace: Workspace) -> str:
    """Why the model was kept off the GPU when it was first tried; mostly nothing."""
    samples = (workspace.find("sample", split) or {} for split in workspace.split_names)
    return next((str(sample["notice"][0]) for sample in samples if "notice" in sample), "")


def warnings_for(workspace: Workspace) -> list[str]:
    found = []
    for split in workspace.split_names:
        if aside := set_aside(workspace, split):
            named = "; ".join(f'"{item_id}" ({cause})' for item_id, cause in aside[:5])
            more = f"; and {len(aside) - 5:,} more" if len(aside) > 5 else ""
            found.append(f"{split}: {len(aside):,} set aside: {named}{more}.")
        if reason := workspace.obstacle("outputs", split):
            found.append(f"{split} cannot be ranked: {reason}.")
        if workspace.regression:
            if not uses_probe(workspace, split) and (explained_share(workspace, split) or 0) < 0:
                found.append(
                    f"{split}: the predictions are further from the targets than their mean is. "
                    "Check the weights, and that both have the same units and order."
                )
        elif not uses_probe(workspace, split):
            data, classes = workspace.split(split), workspace.classes
            # The setting cannot mend an order that the source ties to its labels or its outputs.
            tied = data.label_kind == "indices" and not all(map(is_index, classes))
            tied |= bool(data.classes) and not workspace.runs_model(split)
            warning = mismatch(*labelled_predictions(workspace, split), classes, not tied)
            found += [f"{split}: {warning}"] if warning else []
    last = workspace.split_names[-1] if workspace.split_names else ""
    set_by_user = workspace.settings.relations != RelationSettings()
    if (
        set_by_user
        and last
        and workspace.runs_model(last)
        and workspace.settings.relations.use != []
    ):
        reason = workspace.obstacle("violations", last)
        found += [f"No relation is policed: {reason}."] if reason else []
    return found
