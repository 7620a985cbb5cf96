"""Leasing a ranked queue's batches to annotators."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import BoolArray, IntArray
from dlprio_core.review.audits import draws, exposure
from dlprio_core.review.batches.composing import audit_share, compose, compose_in_order
from dlprio_core.review.batches.leases import Leases, new_batch
from dlprio_core.review.batches.source import BatchSource, Manner
from dlprio_core.review.queues.badges import badges_of
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.review.queues.tables import claim_texts, ranking_table
from dlprio_core.review.storage.store import Batch, Store
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.signals.outputs import Outputs

CARRIED_OVER = "carried over"
"""The store's fact: the batches that go on under a model which an engineer has just adopted."""


def carry_over(store: Store) -> None:
    with store.transaction():
        store.set_fact(CARRIED_OVER, [batch.uid for batch in store.open_batches()])


@dataclass(frozen=True)
class Selection:
    """Items to which an engineer keeps a queue's batches, such as a region."""

    title: str
    members: BoolArray


class RankedBatches(BatchSource):
    def __init__(self, queue: ReviewQueue) -> None:
        super().__init__(queue.signals, queue.store, queue.split)
        self.queue, self.name, self.page, kind = queue, queue.name, queue.name, queue.kind
        self.manner = Manner(
            kind.find, kind.dropped_are_finds, kind.claim == "label", in_rows=not kind.find
        )

    def verdicts(self) -> SplitVerdicts:
        return self.queue.verdicts()

    def outputs(self) -> Outputs:
        return self.queue.outputs()

    def extras(self, rows: list[int], batch: Batch) -> list[dict[str, Any]]:
        badges = [] if batch.blind else badges_of(self.queue)
        return [
            {"badges": [{"title": b.title, **b.marks[marks[row]]._asdict()} for b, marks in badges]}
            for row in rows
        ]

    def unanswered(self, batch: Batch) -> pd.DataFrame:
        items = self.items(batch)
        rows = items["row"].to_numpy()
        return items[self.verdicts().awaits(batch.annotator, rows) & self.queue.eligible()[rows]]

    def held_batch(self, annotator: str) -> Batch | None:
        """Return the annotator's batch, unless the model or the classes have changed under it."""
        batches = self.store.batches(self.name, self.split)
        held = [b for b in batches if b.annotator == annotator and b.state != "closed"]
        return held[-1] if held and self._still_holds(held[-1]) else None

    def _still_holds(self, batch: Batch) -> bool:
        queue, items = self.queue, self.items(batch)
        if items.empty:
            return False
        if queue.claims_move or batch.uid in self.store.fact(CARRIED_OVER, []):
            return True
        if not queue.is_whole or batch.model_version != queue.model_version():
            # A stand-in's early predictions move as the scan goes on, which must not end a batch.
            return batch.model_version == queue.early_version()
        claims = claim_texts(queue.outputs(), self.split, items["row"].to_numpy())
        return all((items[name].to_numpy() == now).all() for name, now in claims.items())

    def open_batch(
        self,
        annotator: str,
        replacing: Batch | None,
        only: Selection | None = None,
        share: float | None = None,
    ) -> Batch | None:
        """Lease the next batch in place of the one that the annotator holds; None if none waits.

        If another tab has replaced that batch meanwhile, its batch is the answer. `share` is that
        of audit items, if it is not to be the usual one.
        """
        queue, store = self.queue, self.store
        rows, fit = queue.ranked()
        if only:
            rows = rows[only.members[rows]]
        chances = queue.chances(fit.ranking)
        if share is None:
            share = audit_share(queue) if queue.is_whole and not only else 0
        to_audit = queue.audit_order()
        if self.split == "pool":
            exposure.meet_own(self.signals, store)
        with store.transaction():
            held = self.held_batch(annotator)
            if held and (replacing is None or held.uid != replacing.uid):
                return held
            earlier = store.batches(self.name, self.split)
            leases = Leases(store, self.verdicts(), earlier, annotator, queue.team.lease_minutes)
            begun, fresh = self._free(rows, annotator, leases.leased)
            if to_audit is not None:
                to_audit = self._free(to_audit, annotator, leases.leased)[1]
                is_done = not len(fresh) and share < 1  # audits alone are only served on request
                made = compose_in_order(queue, begun, fresh, to_audit, 0 if is_done else share)
            elif len(begun) + len(fresh):
                made = compose(queue, begun, fresh, chances, share, len(earlier))
            else:
                return None
            if not len(made.rows):
                return None
            leases.take(made.rows)
            batch = replace(
                new_batch(self.name, self.split, annotator, queue.ranker.name),
                ranked_by=fit.ranking.method,
                fitted_on=fit.verdicts,
                model_version=queue.model_version(),
                note=fit.ranking.note,
                selection=only.title if only else "",
                blind=queue.team.blind,
            )
            split = self.dataset.split(self.split)
            items = ranking_table(queue, made.rows, fit.ranking).assign(
                input_hash=split.keys.to_numpy()[made.rows],
                draw_probability=made.probabilities,
                audit=made.audit,
                chance=chances[made.rows],
            )
            store.add_batch(batch, items.rename(columns={"id": "item_id"}))
            if made.audited:
                draws.save(store, batch.uid, split, made.drawable, made.frame)
            return batch

    def _free(
        self, ranked: IntArray, annotator: str, leased: IntArray
    ) -> tuple[IntArray, IntArray]:
        """Return the ranked rows that this annotator may have: the begun, and the untouched.

        The begun come oldest first, so that an audit item gets its further opinions too.
        """
        verdicts = self.verdicts()
        free = np.zeros(len(verdicts.split), bool)
        free[ranked] = True
        free &= verdicts.wanted() > np.bincount(leased, minlength=len(free))
        begun = pd.unique(np.r_[verdicts.current["row"].to_numpy(), leased])
        begun = begun[free[begun]]
        free[begun] = False
        return begun[verdicts.awaits(annotator, begun)], ranked[free[ranked]]
