"""The task, and how its models' outputs are read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlprio_core.core.arrays import FloatArray, by_blocks, log_softmax, pick
from dlprio_core.core.class_map import BELOW_ALL, ClassMap
from dlprio_core.core.labels import Labels
from dlprio_core.core.task import OutputForm, Task
from dlprio_core.data.outputs import FLOOR, OutputKind, as_logits, output_kind
from dlprio_core.tasks.classification.labels import ClassLabels

if TYPE_CHECKING:
    from torch import Tensor

LONGEST_NAME = 2000


@dataclass(frozen=True)
class ClassScores(OutputForm):
    """Logits or probabilities, judged by cross-entropy."""

    kind: OutputKind
    classes: ClassMap | None = None
    """None where the project has the model's own classes."""

    def regrouped(self, classes: ClassMap) -> OutputForm:
        return replace(self, classes=classes if classes.regroups else None)

    def scores(self, outputs: FloatArray) -> FloatArray:
        logits = as_logits(outputs, self.kind)
        return self.classes.logits(logits) if self.classes else logits

    def losses(self, outputs: FloatArray, targets: NDArray[Any]) -> FloatArray:
        def cross_entropy(part: slice) -> FloatArray:
            logits = self.scores(np.nan_to_num(outputs[part])).astype(np.float64)
            return -pick(log_softmax(logits), targets[part])

        return by_blocks(cross_entropy, *outputs.shape)

    def differentiable_scores(self, outputs: "Tensor") -> "Tensor":
        import torch

        own = self._own_logits(outputs)
        if not self.classes:
            return own
        below = own.detach().amin(dim=1) - BELOW_ALL
        each = [
            own[:, group].logsumexp(dim=1) if group else below for group in self.classes.members
        ]
        return torch.stack(each, dim=1)

    def own_targets(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        """Stand for a merged class by the member that the model finds likeliest."""
        if not self.classes:
            return targets
        is_member = targets.new_tensor(self.classes.places) == targets[:, None]
        return self._own_logits(outputs).masked_fill(~is_member, -np.inf).argmax(dim=1)

    def _own_logits(self, outputs: "Tensor") -> "Tensor":
        import torch

        if self.kind == "one logit":
            outputs = torch.cat([torch.zeros_like(outputs), outputs], dim=1)
        elif self.kind == "one prob":
            outputs = torch.cat([1 - outputs, outputs], dim=1)
        if self.kind in ("probs", "one prob"):
            outputs = outputs.clamp_min(FLOOR).log()
        return outputs

    def training_loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn.functional import cross_entropy

        return cross_entropy(self.differentiable_scores(outputs), targets)


class Classification(Task):
    name = "classification"
    title = "a classification"
    plugin = __package__
    answer_kind = "class"
    outputs_name = "logits"
    mark = False
    gives_class_logits = True

    def output_form(self, outputs: FloatArray | None = None) -> OutputForm:
        return ClassScores("logits" if outputs is None else output_kind(outputs))

    def predictions(self, scores: FloatArray, classes: Sequence[str]) -> Labels:
        return ClassLabels.of(scores.argmax(axis=1), classes)

    def label_problem(self, text: str) -> str | None:
        too_long = len(text) > LONGEST_NAME
        return f"a class name may have at most {LONGEST_NAME:,} characters" if too_long else None

    def chances_wrong(self, scores: FloatArray, claims: Labels) -> FloatArray:
        return 1 - np.exp(pick(log_softmax(scores), claims.class_indices), dtype=np.float64)

    def alternative(self, claim: str, answers: Labels, scores: FloatArray) -> str:
        named = pd.Series(answers.texts()).value_counts().index
        likeliest = [answers.classes[index] for index in np.argsort(-scores)[:2]]
        return next((name for name in (*named, *likeliest) if name != claim), claim)
