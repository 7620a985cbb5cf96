"""The labels queue, whose claims come from a head that is refitted on every verdict."""

from dataclasses import replace

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray, class_members
from dlprio_core.core.files import array_key, key_of
from dlprio_core.core.queue_kinds import LABELS
from dlprio_core.core.settings import FIRST_AUDIT_SHARE
from dlprio_core.ranking.contract import Evidence, HeadView
from dlprio_core.ranking.fitting import Fit
from dlprio_core.ranking.registry import DEFAULT_METHOD, queues_of, ranker_named
from dlprio_core.review.audits import exposure, versions
from dlprio_core.review.labelling import accepted, audit_items
from dlprio_core.review.labelling.head import Examples, Head, HeadSpace
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.review.statuses import corrected
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.signals.class_names import CLASS_NAMES
from dlprio_core.signals.crowd import CROWD
from dlprio_core.signals.outputs import Outputs
from dlprio_core.signals.store import SignalStore


def _chained(vectors: FloatArray) -> list[int]:
    """Order rows so that each is followed by the most similar of those that are left."""
    similarities, order = vectors @ vectors.T, [0]
    while len(order) < len(vectors):
        similarities[:, order[-1]] = -np.inf
        order.append(int(similarities[order[-1]].argmax()))
    return order


class LabellingQueue(ReviewQueue):
    claims_move = True

    def space(self) -> HeadSpace:
        signals = self.signals
        signals.get(CROWD, self.split)
        named = signals.lookup(CLASS_NAMES, self.split) is not None
        state = self.dataset.splits, self.dataset.classes, signals.key(CROWD, self.split), named
        return self._memo.get("space", state, lambda: HeadSpace(signals))

    def examples(self) -> tuple[Examples, Examples]:
        """Return what the head learns of train, and of the pool in the order in which it came."""
        verdicts, none = self.verdicts(), np.zeros(0, np.int64)
        answered = verdicts.decided["row"].to_numpy(np.int64)
        rows = np.r_[np.setdiff1d(np.flatnonzero(verdicts.given.present), answered), answered]
        rows = rows[~audit_items.audit_items(self.store, verdicts.split)[rows]]
        train = Examples(none, none)
        if "train" in self.dataset.split_names:
            train = Examples.of(corrected(SplitVerdicts.read(self.dataset, self.store, "train")))
        return train, Examples.of(corrected(verdicts), rows)

    def fit_head(self, train: Examples, pool: Examples) -> Head:
        learnt = exposure.learnable(self.dataset, self.store, versions.own(self.signals))
        return self.space().fit(train, pool, ~learnt)

    def head(self) -> Head:
        train, pool = self.kept("examples", self.examples, self.dataset.splits)
        state = self.space(), array_key(np.concatenate([*train, [-1], *pool]))
        return self._memo.get("head", state, lambda: self.fit_head(train, pool))

    def outputs(self) -> Outputs:
        return self.head().outputs

    def model_version(self) -> str:
        """Name no model, so that a batch lasts however often the head changes."""
        return key_of("head")

    def eligible(self) -> BoolArray:
        return ~self.given().present

    def waiting(self) -> BoolArray:
        return super().waiting() & ~accepted.model_labels(self.store, self.verdicts()).present

    def turns(self) -> FloatArray:
        """Return each item's turn to be audited; infinity outside the reserved part."""
        turns = audit_items.turns(self.dataset.split(self.split), self.audit_seed)
        return np.where(turns < audit_items.reserved_share(self.settings.review), turns, np.inf)

    def audit_order(self) -> IntArray:
        turns = self.turns()
        rows = np.flatnonzero(super().waiting() & np.isfinite(turns))
        return rows[np.argsort(turns[rows], kind="stable")]

    def audit_share(self) -> float:
        share = self.settings.review.audit_share
        return FIRST_AUDIT_SHARE if share == "auto" else share

    def fit(self) -> Fit:
        head, reserved = self.head(), np.isfinite(self.turns())
        candidates = np.flatnonzero(self.waiting() & ~reserved)

        def ranked() -> Fit:
            wanted = self.settings.review.batch_size - self.settings.review.audits()
            facts = head.space.vectors, head.examples, head.counts, candidates, wanted
            explain = queues_of(self.dataset.task)[self.kind].explain
            evidence = Evidence({}, self.given(), self.verdicts().answers, explain, self.settings)
            view = HeadView(head.outputs.scores, *facts)
            ranking = self.ranker.rank(replace(evidence, head=view))
            # Those that are kept for audits come last, and the next to be audited last of all.
            scores = np.where(reserved, self.turns() - 1, ranking.scores)
            return Fit(replace(ranking, scores=scores), int(head.counts.sum()), "", "")

        return self._memo.get("fit", (head, array_key(candidates)), ranked)

    def arranged(self, rows: IntArray) -> IntArray:
        """Put the items of each suggested class together, and each beside its like."""
        rows = np.sort(rows)  # so that an audit item's place gives nothing away
        vectors, classes = self.space().vectors(rows), self.claims().class_indices[rows]
        groups = class_members(classes + 1)
        return np.concatenate([rows[group[_chained(vectors[group])]] for group in groups])


def head_outputs(signals: SignalStore, store: Store) -> Outputs:
    """Fit the head on the labels so far, and return its outputs for the pool."""
    ranker = ranker_named(signals.dataset.task, LABELS, DEFAULT_METHOD)
    return LabellingQueue(signals, store, "pool", ranker).outputs()
