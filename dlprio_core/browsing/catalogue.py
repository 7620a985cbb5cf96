"""All that is known of a split's items, by row, for filtering and sorting them."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from dlprio_core.browsing.words import WordIndex
from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.core.labels import Labels
from dlprio_core.core.queue_kinds import QUEUE_KINDS, QueueKind
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.numbers import is_numeric, plain_numbers
from dlprio_core.ranking.contract import Ranker
from dlprio_core.ranking.registry import DEFAULT_METHOD, pending_signals, ready_rankers
from dlprio_core.review.labelling.accepted import model_labels
from dlprio_core.review.queues.availability import queue_obstacle
from dlprio_core.review.queues.badges import badges_of
from dlprio_core.review.statuses import corrected, statuses
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.session import Session
from dlprio_core.signals.quality import flags_of, measures_of

SEARCHED_CHARACTERS = 20_000
SIZES = {"text": "Length", "audio": "Length", "image": "Width"}


class Score(NamedTuple):
    title: str
    values: Callable[[], FloatArray]
    """NaN where an item has none."""
    form: str = "{:.4g}"
    """How a tile shows a value."""


def _first_values(labels: Labels) -> FloatArray:
    """Return each label's first number, where labels are numbers."""
    return np.where(labels.present, labels.targets().reshape(len(labels), -1)[:, 0], np.nan)


class Catalogue:
    """It is as of the moment when it is first asked. In an active session it runs the model."""

    def __init__(self, session: Session, split: str) -> None:
        self.session, self.signals, self.name = session, session.settled(), split
        self.dataset = self.signals.dataset
        self.split = self.dataset.split(split)
        self.outputs = session.outputs(split)
        self.given = self.dataset.labels(split)

    @cached_property
    def verdicts(self) -> SplitVerdicts:
        return SplitVerdicts.read(self.dataset, self.session.store, self.name)

    @cached_property
    def labels(self) -> Labels:
        return corrected(self.verdicts).or_else(self._model_labels)

    @cached_property
    def _model_labels(self) -> Labels:
        return model_labels(self.session.store, self.verdicts)

    @cached_property
    def statuses(self) -> pd.Categorical:
        return statuses(self.verdicts, self._model_labels)

    @cached_property
    def predicted(self) -> Labels:
        if not self.outputs:
            return self.given.only(np.zeros(len(self.split), bool))
        return self.outputs.predictions.only(self.outputs.sound)

    @cached_property
    def queues(self) -> list[QueueKind]:
        """The queues that would serve some of the split's items."""
        if not self.outputs:
            return []
        return [
            kind
            for kind in QUEUE_KINDS.values()
            if not queue_obstacle(self.dataset, kind, self.name)
            and (self.given.present == kind.serves_labelled).any()
        ]

    @cached_property
    def marks(self) -> dict[str, BoolArray]:
        """The items that have each of the features' marks, and each flaw."""
        marks: dict[str, BoolArray] = {}
        for kind in self.queues:
            for badge, own in badges_of(self.session.queue(kind, self.name, DEFAULT_METHOD)):
                marks |= {f"{badge.title}: {m.name}": own == i for i, m in enumerate(badge.marks)}
        return marks | self.flags

    @cached_property
    def flags(self) -> dict[str, BoolArray]:
        if not measures_of(self.signals, self.name):
            return {}
        flags = partial(flags_of, self.signals, self.name)
        return self.session.memo.get(("flags", self.name), self.split, flags)

    def _ranked(self, kind: QueueKind, ranker: Ranker) -> FloatArray:
        queue = self.session.queue(kind, self.name, ranker.name)
        return np.where(queue.eligible(), queue.fit().ranking.scores, np.nan)

    def _doubt(self, claims: Labels) -> FloatArray:
        assert self.outputs is not None
        wrong = self.dataset.task.chances_wrong(self.outputs.scores, claims)
        return np.where(claims.present & self.outputs.sound, wrong, np.nan)

    def _numbers(self, column: str) -> FloatArray:
        cells = pd.Series(plain_numbers(self.split.metadata[column].tolist()))
        return np.asarray(pd.to_numeric(cells, "coerce"), float)

    @cached_property
    def scores(self) -> dict[str, Score]:
        """By name, all that the items can be sorted by."""
        scores = {}
        for kind in (kind for kind in self.queues if kind.find):
            for ranker in ready_rankers(self.signals, kind, self.name):
                ranked = partial(self._ranked, kind, ranker)
                if ranker.name == DEFAULT_METHOD:
                    scores[kind.name] = Score(f"Likely {kind.name}", ranked, "risk {:.0%}")
                elif ranker.name != "random" and not pending_signals(
                    self.signals, self.name, ranker
                ):
                    title = f"{kind.title} by {ranker.title}"
                    scores[f"{kind.name}-{ranker.name}"] = Score(title, ranked)
        if self.outputs and self.dataset.task.gives_class_logits:
            scores["confidence"] = Score(
                "Confidence", lambda: 1 - self._doubt(self.predicted), "{:.0%} sure"
            )
        for name, labels in (("label", self.labels), ("prediction", self.predicted)):
            if not self.dataset.classes and labels.present.any():
                scores[name] = Score(name.capitalize(), partial(_first_values, labels))
        for name, values in measures_of(self.signals, self.name).items():
            if not name.startswith("_"):
                scores[name] = Score(name.capitalize(), partial(np.asarray, values))
        if size := SIZES.get(self.split.modality):
            scores[size.lower()] = Score(size, partial(self.split.items["width"].to_numpy, float))
        for column, cells in self.split.metadata.items():
            if is_numeric(cells.head(1000).tolist()):
                scores.setdefault(str(column), Score(str(column), partial(self._numbers, column)))
        return scores

    @property
    def words(self) -> WordIndex:
        """The texts; or, where the inputs are none, each item's id, given label and metadata."""

        def index() -> WordIndex:
            if isinstance(inputs := self.split.inputs, Texts):
                return WordIndex(
                    inputs.text(r)[:SEARCHED_CHARACTERS] for r in range(len(self.split))
                )
            labels = np.where(self.given.present, self.given.texts(), "")
            columns = (cells.tolist() for _, cells in self.split.metadata.items())
            return WordIndex(map(" ".join, zip(self.split.ids, labels, *columns, strict=True)))

        return self.session.memo.get(("words", self.name), self.split, index)

    def table(self, rows: IntArray) -> pd.DataFrame:
        """Return these rows as `Project.items` does."""
        columns = {
            "id": self.split.ids.to_numpy()[rows],
            "input": self.split.inputs_as_cells(rows),
            "label": self.labels.take(rows).texts(),
            "given_label": self.given.take(rows).texts(),
            "predicted": self.predicted.take(rows).texts(),
            "status": np.asarray(self.statuses[rows], object),
        }
        for name, cells in self.split.metadata.items():
            columns[f"{name} (source)" if name in columns else str(name)] = cells.to_numpy()[rows]
        return pd.DataFrame(columns, dtype=object)
