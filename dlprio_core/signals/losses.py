"""The model's loss on each labelled item."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.task import OutputForm
from dlprio_core.models.runner import ModelRunner
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.outputs import OUTPUTS, Outputs
from dlprio_core.signals.store import Signal, SignalStore

if TYPE_CHECKING:
    from dlprio_core.models.training.objective import Objective


def objective(model: ModelRunner, form: OutputForm) -> "Objective":
    from dlprio_core.models.loading.code import load_function
    from dlprio_core.models.training.objective import Objective

    return Objective(form, load_function(model.loss) if model.loss else None)


def item_losses(
    model: ModelRunner, outputs: FloatArray, form: OutputForm, targets: NDArray[Any]
) -> FloatArray:
    """Return the user's own loss on each item, or else the task's usual one."""
    if not model.loss:
        return form.losses(outputs, targets)
    losses = objective(model, form).each(np.nan_to_num(outputs), targets)
    if not np.isfinite(losses).all():
        raise DlprioError(f"The loss {model.loss} is NaN or infinite for some items.")
    return losses


class LossesSignal(Signal[FloatArray]):
    """(items,). It means nothing where there is no label."""

    name = "losses"
    title = "losses"
    value = "loss"

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        if not signals.dataset.split(split).has_labels:
            return "it has no labels"
        if not signals.dataset.task.has_loss:
            return f"the task is {signals.dataset.task.title}"
        return signals.obstacle(OUTPUTS, split)

    def _of(self, signals: SignalStore, split: str, outputs: Outputs) -> FloatArray:
        targets = signals.dataset.labels(split).targets()
        return item_losses(signals.model, outputs.as_returned, outputs.form, targets)

    def direct(self, signals: SignalStore, split: str, compute: bool) -> FloatArray | None:
        """Compute the usual losses, which are quick and need no torch."""
        outputs = None if signals.model.loss else signals.lookup(OUTPUTS, split, compute)
        return self._of(signals, split, outputs) if outputs else None

    def recipe(self, signals: SignalStore, split: str) -> object:
        outputs, own = signals.key(OUTPUTS, split), signals.model.loss
        labels = signals.dataset.split(split).labels_key, signals.dataset.class_map.key
        return outputs, labels, own and own.key()

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        entry.put(loss=self._of(signals, split, signals.get(OUTPUTS, split)))


LOSSES = LossesSignal()
