"""The head: a linear classifier on the pool's embeddings, which learns every label so far."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    class_members,
    log_softmax,
    pick,
    unit_rows,
)
from dlprio_core.core.labels import Labels
from dlprio_core.data.dataset import Dataset
from dlprio_core.numerics.head import LinearHead, fit_heads
from dlprio_core.numerics.probe import FOLDS
from dlprio_core.signals.class_names import name_vectors
from dlprio_core.signals.crowd import CROWD
from dlprio_core.signals.meanings import MEANINGS, shares_embeddings
from dlprio_core.signals.outputs import OUTPUTS, Outputs, uses_stand_in
from dlprio_core.signals.space import SPACE, origin, vectors_in
from dlprio_core.signals.store import SignalStore

MOST_EXAMPLES = 10_000
"""Of each split. More would slow every refit, and teach a linear head little."""
FEWEST_TO_WEIGH = 30
MODEL_SHARES = (0.5, 0.25, 0.75, 0.0, 1.0)
NAME_SHARPNESS = 100.0
"""Turns an image's similarities to captions into logits, as CLIP does."""


class Examples(NamedTuple):
    """Some rows of a split, with their classes."""

    rows: IntArray
    classes: IntArray

    @classmethod
    def of(cls, labels: Labels, rows: IntArray | None = None) -> "Examples":
        rows = np.arange(len(labels)) if rows is None else rows
        rows = rows[labels.present[rows]]
        return cls(rows, labels.class_indices[rows])

    def first(self, count: int) -> "Examples":
        return Examples(self.rows[:count], self.classes[:count])

    def thinned(self) -> "Examples":
        """Keep at most MOST_EXAMPLES. Rare classes keep all of theirs."""
        if len(self.rows) <= MOST_EXAMPLES:
            return self
        place = np.random.default_rng(0).random(len(self.rows))
        for members in class_members(self.classes):
            place[members] *= len(members)
        kept = np.argsort(place)[:MOST_EXAMPLES]
        return Examples(self.rows[kept], self.classes[kept])


@dataclass(frozen=True, eq=False)
class HeadOutputs(Outputs):
    """The head's log-probabilities, which are for the project's classes from the start."""

    @classmethod
    def blank(cls, dataset: Dataset, split: str) -> "HeadOutputs":
        """Return outputs that predict nothing."""
        scores = np.zeros((len(dataset.split(split)), len(dataset.classes)), np.float32)
        return cls(dataset, scores, np.zeros(len(scores), bool))

    @cached_property
    def scores(self) -> FloatArray:
        return self.own_scores

    @cached_property
    def predictions(self) -> Labels:
        return self.dataset.task.predictions(self.scores, self.dataset.classes).only(self.sound)


class HeadSpace:
    """All that the head has before any label: vectors, class names, and a model's opinion."""

    def __init__(self, signals: SignalStore, split: str = "pool") -> None:
        """Read the vectors of the pool; or of train, in a project without one."""
        neighbourhoods = signals.get(CROWD, split)
        self.crowd, self._near = neighbourhoods.crowd, neighbourhoods.near
        self.signals, self.classes = signals, len(signals.dataset.classes)
        space, names = origin(signals, split), name_vectors(signals)
        pool, train = vectors_in(signals, space, split), None
        assert pool is not None
        if len(signals.dataset.split_names) > 1 and origin(signals, "train") == space:
            signals.get(SPACE, "train")
            train = vectors_in(signals, space, "train")
        self.pool = pool
        self._train = train if train is not None and train.shape[1] == pool.shape[1] else None
        self._names = names if shares_embeddings(signals, split) else {}
        self._near_train = np.full((0 if train is None else len(train), self._near.shape[1]), -1)
        self._opinion: FloatArray | None = None
        if not uses_stand_in(signals.dataset, split):
            self._opinion = log_softmax(signals.get(OUTPUTS, split).scores)
        elif len(names) == self.classes and not self._names:
            self._opinion = self._by_captions(np.stack(list(names.values())))

    def _by_captions(self, captions: FloatArray) -> FloatArray:
        similarities = unit_rows(self.signals.get(MEANINGS, "pool")) @ captions.T
        return log_softmax(NAME_SHARPNESS * (similarities - similarities.mean(axis=0)))

    def vectors(self, rows: IntArray) -> FloatArray:
        return self.crowd.blended(self.pool[rows], self._near[rows])

    def _of_train(self, rows: IntArray) -> list[FloatArray]:
        """Return the vectors of these rows, if train is in the same space."""
        if self._train is None:
            return []
        if len(new := rows[(self._near_train[rows] < 0).any(axis=1)]):
            self._near_train[new] = self.crowd.neighbours(self._train[new])
        return [self.crowd.blended(self._train[rows], self._near_train[rows])]

    @cached_property
    def _of_names(self) -> list[FloatArray]:
        names = [np.stack(list(self._names.values()))] if self._names else []
        return [self.crowd.blended(each, self.crowd.neighbours(each)) for each in names]

    def fit(self, train: Examples, pool: Examples, unlearnt: BoolArray) -> "Head":
        """Learn these examples. `unlearnt` marks the pool's items that the model has not learnt."""
        pool = pool.thinned()
        train = train.first(0) if self._train is None else train.thinned()
        vectors = np.vstack([self.vectors(pool.rows), *self._of_train(train.rows), *self._of_names])
        labels = np.r_[pool.classes, train.classes, list(self._names)].astype(np.int64)
        fair = np.flatnonzero(unlearnt[pool.rows])
        weighs = self._opinion is not None and len(fair) >= FEWEST_TO_WEIGH
        teaching = np.ones((len(labels), 1 + (FOLDS if weighs else 0)), bool)
        if weighs:
            teaching[fair, 1 + np.arange(len(fair)) % FOLDS] = False
        device = self.signals.device
        whole, *folds = fit_heads(self.crowd, vectors, labels, teaching, self.classes, device)
        # A model that has learnt the labels would only repeat them, and bring in later ones.
        is_apart = self._opinion is not None and (~unlearnt).sum() < FEWEST_TO_WEIGH
        share = (0.5 if len(labels) else 1.0) if is_apart else 0.0
        if weighs:
            share = self._best_share(folds, Examples(pool.rows[fair], pool.classes[fair]))
        real = len(pool.rows) + len(train.rows)
        counts = np.bincount(labels[:real], minlength=self.classes)
        return Head(self, whole, share, vectors[:real], counts)

    def _best_share(self, folds: list[LinearHead], judged: Examples) -> float:
        """Return the model's weight that best predicts the examples, held out in turn."""
        totals = np.zeros(len(MODEL_SHARES))
        for fold, head in enumerate(folds):
            rows, classes = judged.rows[fold::FOLDS], judged.classes[fold::FOLDS]
            for index, share in enumerate(MODEL_SHARES):
                totals[index] += pick(self.log_probs(head, share, rows), classes).sum()
        return MODEL_SHARES[int(totals.argmax())]

    def log_probs(self, head: LinearHead, share: float, rows: IntArray | slice) -> FloatArray:
        own = head.log_probs(self.pool[rows], self._near[rows])
        if self._opinion is None or not share:
            return own
        return log_softmax((1 - share) * own + share * self._opinion[rows])


@dataclass(frozen=True, eq=False)
class Head:
    space: HeadSpace
    linear: LinearHead
    model_share: float
    examples: FloatArray
    """The labelled items that it has learnt, projected."""
    counts: IntArray
    """How many of them each class has."""

    def log_probs(self, rows: IntArray) -> FloatArray:
        return self.space.log_probs(self.linear, self.model_share, rows)

    def of_others(self, vectors: FloatArray) -> FloatArray:
        """Score items from outside the pool, by their vectors alone."""
        return self.linear.log_probs(vectors, self.space.crowd.neighbours(vectors))

    @cached_property
    def outputs(self) -> HeadOutputs:
        """For the whole pool. They are `sound` only where it prefers some class."""
        scores = self.space.log_probs(self.linear, self.model_share, slice(None))
        return HeadOutputs(self.space.signals.dataset, scores, np.ptp(scores, axis=1) > 0)
