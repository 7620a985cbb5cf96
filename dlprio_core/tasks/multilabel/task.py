"""The task, and its scores: a logit for each tag."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.answers import UNSURE, UNUSABLE
from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.labels import Labels
from dlprio_core.core.task import OutputForm, Task
from dlprio_core.numerics.odds import logit, sigmoid
from dlprio_core.tasks.multilabel.labels import Tags, listed, text_of

if TYPE_CHECKING:
    from torch import Tensor


class Sigmoids(OutputForm):
    def __init__(self, are_chances: bool = False) -> None:
        self.are_chances = are_chances

    def scores(self, outputs: FloatArray) -> FloatArray:
        values = np.where(np.isinf(outputs), np.nan, outputs).astype(np.float32)
        return logit(values, 1e-6) if self.are_chances else values

    def losses(self, outputs: FloatArray, targets: NDArray[Any]) -> FloatArray:
        return np.asarray(np.logaddexp(0, self.scores(outputs) * (1 - 2 * targets)).mean(axis=1))

    def training_loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn.functional import binary_cross_entropy_with_logits

        logits = outputs.logit(1e-6) if self.are_chances else outputs
        return binary_cross_entropy_with_logits(logits, targets.float())


class MultiLabel(Task):
    name = "multilabel"
    title = "multi-label classification"
    plugin = __package__
    answer_kind = "tags"
    outputs_name = "tag_logits"
    specials = (UNUSABLE, UNSURE)
    has_loss = False

    def output_form(self, outputs: FloatArray | None = None) -> OutputForm:
        finite = np.array([-1.0]) if outputs is None else outputs[np.isfinite(outputs)]
        return Sigmoids(bool(((finite >= 0) & (finite <= 1.001)).all()))

    def predictions(self, scores: FloatArray, classes: Sequence[str]) -> Labels:
        return Tags(np.asarray(scores > 0), np.ones(len(scores), bool), classes)

    def summary(self, scores: FloatArray) -> FloatArray:
        return np.sqrt(sigmoid(scores))

    def decode(self, text: str) -> object:
        return listed(text) or []

    def label_problem(self, text: str) -> str | None:
        return "it is no list of tags" if listed(text) is None else None

    def caption(self, text: str) -> str:
        return text if (tags := listed(text)) is None else ", ".join(tags) or "no tags"

    def alternative(self, claim: str, answers: Labels, scores: FloatArray) -> str:
        """Merge the answers: make every change that half of them make."""
        claimed, said = answers.parse([claim]).values[0], answers.values[answers.present]
        changed = 2 * (said != claimed).sum(axis=0) >= max(1, len(said))
        if not changed.any():
            by_anyone = (said != claimed).any(axis=0)
            changed = by_anyone if by_anyone.any() else (scores > 0) != claimed
        return text_of(np.array(answers.classes, object)[claimed != changed])
