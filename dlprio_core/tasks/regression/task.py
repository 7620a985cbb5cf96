"""The task, and how its models' outputs are read."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.answers import Special
from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.labels import Labels
from dlprio_core.core.task import OutputForm, Task
from dlprio_core.data.numbers import parse
from dlprio_core.tasks.regression.labels import Values

if TYPE_CHECKING:
    from torch import Tensor

PREDICTED_DIGITS = 5


class PlainValues(OutputForm):
    """The outputs are the values themselves, judged by the mean squared error."""

    def scores(self, outputs: FloatArray) -> FloatArray:
        return np.asarray(outputs, dtype=np.float32)

    def losses(self, outputs: FloatArray, targets: NDArray[Any]) -> FloatArray:
        return np.asarray(np.square(np.nan_to_num(outputs) - targets).mean(axis=1))

    def training_loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn.functional import mse_loss

        return mse_loss(outputs, targets)


class Regression(Task):
    name = "regression"
    title = "a regression"
    plugin = __package__
    answer_kind = "values"
    outputs_name = "predictions"
    specials = tuple(Special)
    judged_by = "loss"
    mark = True
    flattens_outputs = True

    def output_form(self, outputs: FloatArray | None = None) -> OutputForm:
        return PlainValues()

    def predictions(self, scores: FloatArray, classes: Sequence[str]) -> Labels:
        return Values(scores, np.ones(len(scores), bool), digits=PREDICTED_DIGITS)

    def decode(self, text: str) -> object:
        values = parse(text) or []
        return values[0] if len(values) == 1 else values

    def label_problem(self, text: str) -> str | None:
        return None if parse(text) else "its values are not numbers"
