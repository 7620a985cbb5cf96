"""The model's loss on each labelled item."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.arrays import Arrays, FloatArray, by_spans, log_softmax, pick
from dlprio_core.core.errors import DlprioError
from dlprio_core.data.outputs import OutputKind, as_logits
from dlprio_core.signals.base import Signal
from dlprio_core.signals.cache import Entry

if TYPE_CHECKING:
    from dlprio_core.models.training.objective import Objective
    from dlprio_core.signals.workspace import Workspace


def raw_outputs(workspace: "Workspace", arrays: Arrays) -> tuple[FloatArray, OutputKind]:
    """What the model itself returned, which is what the user's loss expects; and its kind."""
    if "outputs" in arrays:
        return arrays["outputs"], workspace.output_kind(arrays["outputs"])
    return arrays[workspace.scores], "values" if workspace.regression else "logits"


def objective(workspace: "Workspace", kind: OutputKind) -> "Objective":
    from dlprio_core.models.loading.code import load_function
    from dlprio_core.models.training.objective import Objective

    return Objective(kind, load_function(workspace.loss) if workspace.loss else None)


def item_losses(
    workspace: "Workspace", outputs: FloatArray, kind: OutputKind, wanted: NDArray[Any]
) -> FloatArray:
    """(items,): the user's own loss, else cross-entropy or the mean squared error."""
    if workspace.loss:
        losses = objective(workspace, kind).each(np.nan_to_num(outputs), wanted)
        if not np.isfinite(losses).all():
            raise DlprioError(f"The loss {workspace.loss} is NaN or infinite for some items.")
        return losses
    if kind == "values":
        return np.square(np.nan_to_num(outputs) - wanted).mean(axis=1)

    def entropy(part: slice) -> FloatArray:
        logits = as_logits(np.nan_to_num(outputs[part]), kind).astype(np.float64)
        return -pick(log_softmax(logits), wanted[part])

    return by_spans(entropy, *outputs.shape)


class Losses(Signal):
    """`loss` (items,). It means nothing where there is no label."""

    name = "losses"
    title = "losses"

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        if not workspace.split(split).has_labels:
            return "it has no labels"
        return workspace.obstacle("outputs", split)

    def _of(self, workspace: "Workspace", split: str, outputs: Arrays) -> FloatArray:
        return item_losses(workspace, *raw_outputs(workspace, outputs), workspace.wanted(split))

    def direct(self, workspace: "Workspace", split: str, compute: bool) -> Arrays | None:
        """The usual losses are quick, and need no torch."""
        outputs = None if workspace.loss else workspace.find("outputs", split, compute)
        return outputs and {"loss": self._of(workspace, split, outputs)}

    def recipe(self, workspace: "Workspace", split: str) -> object:
        outputs, own = workspace.signal_key("outputs", split), workspace.loss
        wanted = workspace.split(split).labels_key, workspace.classes
        return outputs, wanted, own and own.key()

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        entry.put(loss=self._of(workspace, split, workspace.signal("outputs", split)))
