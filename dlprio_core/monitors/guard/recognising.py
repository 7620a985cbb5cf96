"""Refusing any model but the one that a guard was calibrated on."""

import logging
from pathlib import Path

import numpy as np
import torch

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.data.outputs import output_kind
from dlprio_core.monitors.guard import challenges, weights
from dlprio_core.monitors.guard.feeding import Feeder
from dlprio_core.monitors.guard.inputs import Inputs
from dlprio_core.monitors.guard.saved import Saved

log = logging.getLogger("dlprio")
FULL_PRECISION = torch.float32, torch.float64
Replies = list[tuple[FloatArray, FloatArray | None]]
"""The outputs and features of each made-up input."""


class Recogniser:
    """Checks a model's weights and its answers at once, and its last layer as it runs."""

    def __init__(self, file: Path, saved: Saved, feeder: Feeder, inputs: Inputs) -> None:
        self._file, self._saved = file, saved
        with weights.modules_behind(feeder.model) as self._model:
            replies = self._ask(feeder, inputs)
        self._revision = weights.revision(self._model)
        same_weights = self._check_weights()
        self.knows_features = same_weights or not saved.feeding
        """Whether the features that the model gives are those that the boxes were built on."""
        if saved.answers and replies:
            full = all(weight.dtype in FULL_PRECISION for weight in self._model.parameters())
            least = 0 if same_weights and full else challenges.WHEN_ROUNDED
            self._check_answers(saved.answers, replies, feeder, max(saved.answers.tolerance, least))

    def _ask(self, feeder: Feeder, inputs: Inputs) -> Replies:
        """Run the made-up inputs, unless the model cannot, as with a fixed size of batch."""
        if (answers := self._saved.answers) is None:
            return []
        made = challenges.made_up(self._saved.modality, answers.shape, self._saved.classes)
        batches = [inputs.groups(made[index])[0][0][1] for index in answers.asked]
        try:
            return list(map(feeder.run, batches))
        except DlprioError:
            raise
        except Exception as error:
            log.warning("The guard could not try the model on its own inputs: %s", describe(error))
            return []

    def _refusal(self, evidence: str) -> DlprioError:
        return DlprioError(
            f"{self._file} guards another model: {evidence}. Give it the model that it was "
            "exported with, or scan the project with this one and export the guard again."
        )

    def _check_weights(self) -> bool:
        """Return whether the weights could be compared."""
        same = weights.has_weights(self._model, self._saved.weights)
        if same is False:
            raise self._refusal("this one has other weights")
        return bool(same)

    def _check_answers(
        self, answers: challenges.Responses, replies: Replies, feeder: Feeder, tolerance: float
    ) -> None:
        outputs = np.vstack([outputs for outputs, _ in replies])
        feeder.kind = output_kind(outputs)
        apart = challenges.score_difference(
            answers.scores, feeder.scores(outputs), answers.spread, bool(self._saved.classes)
        )
        if apart > tolerance:
            cause = ", or `prepare` is not the project's" if feeder.prepare else ""
            raise self._refusal(f"this one gives other outputs for the same inputs{cause}")
        given = [features for _, features in replies if features is not None]
        self.knows_features = len(given) == len(replies) and (
            challenges.difference(answers.features, np.vstack(given)) <= tolerance
        )

    def check_call(self, scores: FloatArray, features: FloatArray | None) -> None:
        """Refuse a model that has changed since, or whose outputs show that it is another."""
        if self._saved.weights and (now := weights.revision(self._model)) != self._revision:
            self._check_weights()
            self._revision = now
        head = self._saved.head
        if head and features is not None and head.contradicted(features, scores):
            raise self._refusal("this one's last layer makes other outputs of its features")
