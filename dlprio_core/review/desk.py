"""One queue at work: which items wait, in what order, and who holds which batch."""

import time
from collections.abc import Mapping

import numpy as np
import pandas as pd

from dlprio_core.arrays import BoolArray, IntArray
from dlprio_core.files import key_of
from dlprio_core.models.variety import varied
from dlprio_core.rankers.base import NO_ANSWER, Ranker, Ranking
from dlprio_core.review.claims import Names, class_names, given_names, predicted_names
from dlprio_core.review.findings import is_failure, is_fault
from dlprio_core.review.fitting import Fit, Fitter
from dlprio_core.review.ledger import Ledger
from dlprio_core.review.recording import record
from dlprio_core.review.store import Batch, Origin, Store, new_uid
from dlprio_core.signals import space as spaces
from dlprio_core.signals.workspace import Workspace

DEFAULT_SPLITS = {"failures": "pool", "faults": "train"}
LEASE_SECONDS = 8 * 3600
"""After this long untouched, a batch no longer keeps its items from other annotators."""


class Desk:
    def __init__(
        self, workspace: Workspace, store: Store, queue: str, split: str, ranker: Ranker
    ) -> None:
        self.workspace, self.store, self.ranker = workspace, store, ranker
        self.queue, self.split = queue, split
        self.fitter = Fitter(workspace, queue, split, ranker, self.labels, workspace.rankings)
        self._ledger: tuple[object, Ledger] | None = None

    def ledger(self) -> Ledger:
        split, classes = self.workspace.split(self.split), self.workspace.classes
        state = (self.store.revision(), split.key, classes)
        if self._ledger is None or self._ledger[0] != state:
            self._ledger = (state, Ledger.read(self.store, split, classes))
        return self._ledger[1]

    def labels(self) -> IntArray:
        return self.workspace.labels(self.split)

    def predicted(self) -> IntArray:
        return self.workspace.signal("outputs", self.split)["logits"].argmax(axis=1)

    def eligible(self) -> BoolArray:
        """Failures are sought among unlabelled items, and faults among labelled ones."""
        labelled = self.labels() >= 0
        broken = self.workspace.signal("outputs", self.split).get("broken", False)
        return (labelled if self.queue == "faults" else ~labelled) & np.logical_not(broken)

    def is_find(self, rows: IntArray, answers: IntArray) -> BoolArray:
        if self.queue == "faults":
            return is_fault(answers, self.labels()[rows])
        return is_failure(answers, self.predicted()[rows]) if len(rows) else np.zeros(0, bool)

    def history(self) -> pd.DataFrame:
        """The reviewed items in the order of their verdicts, with whether each was a `find`."""
        decided = self.ledger().decided
        return decided.assign(
            find=self.is_find(decided["row"].to_numpy(), decided["code"].to_numpy())
        )

    def ranked(self) -> tuple[IntArray, Fit]:
        """The rows that wait for a verdict, most suspicious first."""
        answers = self.ledger().answers
        fit = self.fitter.fit(answers)
        rows = np.flatnonzero(self.eligible() & (answers == NO_ANSWER))
        return rows[np.argsort(-fit.ranking.scores[rows], kind="stable")], fit

    def _label_names(self, rows: IntArray) -> Names:
        if self.workspace.regression:
            return given_names(self.workspace, self.split, rows)
        return class_names(self.workspace, self.labels()[rows])

    def table(self, rows: IntArray, ranking: Ranking) -> pd.DataFrame:
        workspace = self.workspace
        predicted = predicted_names(workspace, self.split, rows)
        labels = self._label_names(rows)
        suggested = predicted
        if not workspace.regression:
            suggested = class_names(workspace, ranking.suggested[rows])
        reasons = [
            ranking.reasons.words(row, predicted=p, label=label, suggested=s)
            for row, p, label, s in zip(rows.tolist(), predicted, labels, suggested, strict=True)
        ]
        texts = {"predicted": predicted, "label": labels, "suggested": suggested, "reason": reasons}
        table = pd.DataFrame(
            {"id": self.ledger().split.ids.to_numpy()[rows], **texts}, dtype=object
        )
        table.insert(1, "score", ranking.scores[rows].astype(np.float64))
        return table

    def model_version(self) -> str:
        workspace = self.workspace
        if workspace.runs_model(self.split) and workspace.model:
            return workspace.model.key()
        return key_of(workspace.signal_key("outputs", self.split))

    def items(self, batch: Batch) -> pd.DataFrame:
        """A batch as it was served, with each item's `row`. Items that have gone are left out."""
        served = self.store.served(batch.uid)
        rows = self.workspace.split(self.split).locate(served["item_id"], served["input_hash"])
        return served.assign(row=rows)[rows >= 0]

    def unanswered(self, batch: Batch) -> pd.DataFrame:
        items = self.items(batch)
        rows = items["row"].to_numpy()
        return items[(self.ledger().answers[rows] == NO_ANSWER) & self.eligible()[rows]]

    def held_batch(self, annotator: str) -> Batch | None:
        """The annotator's batch, unless the model or the classes have changed under it."""
        batches = self.store.batches(self.queue, self.split)
        held = [b for b in batches if b.annotator == annotator and b.state != "closed"]
        if not held or held[-1].model_version != self.model_version():
            return None
        items = self.items(held[-1])
        rows = items["row"].to_numpy()
        predicted = predicted_names(self.workspace, self.split, rows)
        claims = {"predicted": predicted, "label": self._label_names(rows)}
        same = all((items[name].to_numpy() == now).all() for name, now in claims.items())
        return held[-1] if len(items) and same else None

    def open_batch(
        self, annotator: str, replacing: Batch | None, only: int | None = None
    ) -> Batch | None:
        """Lease the next batch in place of the one that the annotator holds. None if none waits.

        If another tab has replaced that batch meanwhile, its batch is the answer. `only` keeps
        to the items with that monitor verdict.
        """
        rows, fit = self.ranked()
        if only is not None and (monitor := self.monitor_verdicts()) is not None:
            rows = rows[monitor[rows] == only]
        with self.store.transaction():
            held = self.held_batch(annotator)
            if held and (replacing is None or held.uid != replacing.uid):
                return held
            free = self.ledger().answers == NO_ANSWER
            now = time.time()
            for other in self.store.batches(self.queue, self.split):
                if other.state != "closed" and other.annotator == annotator:
                    self.store.touch_batch(other.uid, "closed")
                elif other.state == "open" and now - other.touched_at < LEASE_SECONDS:
                    free[self.items(other)["row"].to_numpy()] = False
            rows = self._first(rows[free[rows]], self.workspace.settings.review.batch_size)
            if not len(rows):
                return None
            batch = Batch(
                uid=new_uid(),
                queue=self.queue,
                split=self.split,
                annotator=annotator,
                method=self.ranker.name,
                ranked_by=fit.ranking.method,
                fitted_on=fit.verdicts,
                model_version=self.model_version(),
                note=fit.ranking.note,
                opened_at=now,
                touched_at=now,
                state="open",
            )
            items = self.table(rows, fit.ranking).rename(columns={"id": "item_id"})
            hashes = self.ledger().split.hashes.to_numpy()[rows]
            self.store.add_batch(batch, items.assign(input_hash=hashes, draw_probability=1.0))
            return batch

    def _first(self, ranked: IntArray, size: int) -> IntArray:
        """A batch from the top of the ranking."""
        workspace, wanted = self.workspace, self.ranker.varied and len(ranked) > size
        # Unlike items can have like logits, so those cannot show what is a copy.
        if not wanted or spaces.origin(workspace, self.split)[1] == workspace.scores:
            return ranked[:size]
        space = workspace.find("space", self.split)
        if space is None:
            return ranked[:size]
        return varied(ranked, size, space["vectors"], float(space["copy_radius"][0]))

    def monitor_verdicts(self) -> IntArray | None:
        boxes = self.workspace.find("boxes", self.split) if self.queue == "failures" else None
        return None if boxes is None else boxes["verdicts"]

    def record(
        self,
        answers: Mapping[str, object],
        annotator: str,
        origin: Origin = "person",
        batch: str | None = None,
    ) -> None:
        record(self.workspace, self.store, self.split, answers, annotator, origin, batch)
