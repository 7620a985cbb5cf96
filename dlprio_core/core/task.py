"""What dlprio must know of a kind of label, and the registry of those that it has."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.answers import AMBIGUOUS, SPECIAL_KINDS, UNSURE, UNUSABLE, WRONG, Special
from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.class_map import ClassMap
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.labels import Labels

if TYPE_CHECKING:
    from torch import Tensor

TASKS_PACKAGE = "dlprio_core.tasks"
DEFAULT_TASK = "classification"
"""The task of a project whose settings and sources do not say."""


class OutputForm(ABC):
    """How to read what a model returns: as logits, say, or as probabilities."""

    @abstractmethod
    def scores(self, outputs: FloatArray) -> FloatArray:
        """Convert (items, width) outputs to the float32 scores that the task works with."""

    def differentiable_scores(self, outputs: "Tensor") -> "Tensor":
        """Do the same with gradients."""
        return outputs

    @abstractmethod
    def losses(self, outputs: FloatArray, targets: NDArray[Any]) -> FloatArray:
        """Return the task's usual loss on each item, without torch."""

    @abstractmethod
    def training_loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        """Return the mean of the same loss, with gradients."""

    def regrouped(self, classes: ClassMap) -> "OutputForm":
        """Return the form that gives scores for the project's classes, and not the model's."""
        return self

    def own_targets(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        """Return the targets in terms of the model's own outputs, as a user's loss expects them."""
        return targets


class Slots(OutputForm):
    """Outputs that list what a model has found, such as boxes. They have no loss."""

    def scores(self, outputs: FloatArray) -> FloatArray:
        return np.asarray(outputs, np.float32)

    def losses(self, outputs: FloatArray, targets: NDArray[Any]) -> FloatArray:
        raise DlprioError("This model's outputs have no loss.")

    def training_loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        raise DlprioError("This model's outputs have no loss.")


class Task(ABC):
    """A kind of label. Its other parts are found in its plug-in, through slots."""

    name: str
    title: str
    """As in "This task is a regression"."""
    plugin: str
    """The package or module that holds its parts."""
    answer_kind: str
    """The kind of those verdicts in the log that hold one of its labels."""
    outputs_name: str
    """What the array of a model's scores is called in a source, and in the cache."""
    specials: tuple[Special, ...] = (UNUSABLE, AMBIGUOUS, UNSURE)
    judged_by: Literal["accuracy", "loss"] = "accuracy"
    """What a model is measured by: the share of labels that it predicts, or its loss."""
    gives_class_logits = False
    """Its scores are a logit for each class, of which one is right. Some methods need that."""
    flattens_outputs = False
    """A model may return an array of any shape for each item, which is read as one row."""
    points_into_inputs = False
    """An answer means something else once its input has changed at all."""
    has_loss = True
    """Its outputs can be trained on and compared as they are, and are as wide for every source."""

    @property
    def mark(self) -> object:
        """What stands for the task in a model's key, which projects store. It must not change."""
        return self.name

    @abstractmethod
    def output_form(self, outputs: FloatArray | None = None) -> OutputForm:
        """Recognise the form of a model's outputs. Without any, return that of the scores."""

    @abstractmethod
    def predictions(self, scores: FloatArray, classes: Sequence[str]) -> Labels:
        """Return the labels that these scores predict."""

    def decode(self, text: str) -> object:
        """Return a stored label as the Python API gives it."""
        return text

    def caption(self, text: str) -> str:
        """Return a label in the few words that a page shows. Any other text stays as it is."""
        return text

    def summary(self, scores: FloatArray) -> FloatArray:
        """Return vectors that are near where the scores are alike."""
        return scores

    def without_model(self, count: int) -> FloatArray | None:
        """Return scores that predict nothing, if labels can be ranked with no model or stand-in."""
        return None

    def label_problem(self, text: str) -> str | None:
        """Return why a text could not be a label, whatever the project's classes are."""
        return None

    def chances_wrong(self, scores: FloatArray, claims: Labels) -> FloatArray:
        """Return the model's own probability that each claim is wrong; 0 if it gives none."""
        return np.zeros(len(claims))

    def alternative(self, claim: str, answers: Labels, scores: FloatArray) -> str:
        """Return the label to offer beside a disputed item's claim, given annotators' answers."""
        return str(self.predictions(scores[None], answers.classes).texts()[0])


@cache
def tasks() -> dict[str, Task]:
    """Return the `TASK` of each package in `tasks/`, by name."""
    found = pkgutil.iter_modules(import_module(TASKS_PACKAGE).__path__, f"{TASKS_PACKAGE}.")
    every: list[Task] = [import_module(package.name).TASK for package in found]
    return {task.name: task for task in every}


def encode_answer(answer: object, task: Task, like: Labels) -> tuple[str, str]:
    """Check an answer against its split's labels, and return its kind and value for the log."""
    if isinstance(answer, str) and answer == WRONG.value and WRONG in task.specials:
        answer = WRONG
    if not isinstance(answer, Special):
        return task.answer_kind, like.encode(answer)
    if answer not in task.specials:
        raise DlprioError(f"{answer} is no answer in {task.title}. Give the right label.")
    return answer.value, ""


def decode_answer(kind: str, value: str) -> object:
    """Return a stored answer as the Python API gives it, whichever task it was given under."""
    if kind in SPECIAL_KINDS:
        return Special(kind)
    return next(
        (task.decode(value) for task in tasks().values() if task.answer_kind == kind), value
    )


def task_of_log(kinds: set[str]) -> Task:
    """Return a task under which verdicts of all these kinds can be given, without any source."""
    for task in tasks().values():
        if kinds <= {task.answer_kind, *(special.value for special in task.specials)}:
            return task
    return tasks()[DEFAULT_TASK]
