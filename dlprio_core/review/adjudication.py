"""The engineers' queue of items on which annotators disagreed, or were unsure."""

import numpy as np
import pandas as pd

from dlprio_core.arrays import IntArray
from dlprio_core.review.claims import given_names, predicted_names
from dlprio_core.review.leases import Leases, open_batch_of, serve_unranked, served_items
from dlprio_core.review.ledger import Ledger
from dlprio_core.review.store import Batch, Store
from dlprio_core.signals.workspace import Workspace

QUEUE = "adjudication"
WORDS = {"unusable": "unusable", "ambiguous": "several fit", "unsure": "unsure", "wrong": "wrong"}


class Adjudication:
    """Answers in its batches are rulings."""

    def __init__(self, workspace: Workspace, store: Store, split: str) -> None:
        self.workspace, self.store, self.split = workspace, store, split

    def ledger(self) -> Ledger:
        return Ledger.read(self.workspace, self.store, self.split)

    def waiting(self) -> IntArray:
        return self.ledger().rows_in("disputed", "unsure")

    def items(self, batch: Batch) -> pd.DataFrame:
        return served_items(self.store, self.workspace.split(self.split), batch)

    def held_batch(self, engineer: str) -> Batch | None:
        return open_batch_of(self.store, self.workspace.split(self.split), QUEUE, engineer)

    def _table(self, ledger: Ledger, rows: IntArray) -> pd.DataFrame:
        """Each item's claim is its label, else the prediction. The other class is the favourite."""
        workspace, split = self.workspace, ledger.split
        labels, predicted = (f(workspace, self.split, rows) for f in (given_names, predicted_names))
        opinions = dict(list(ledger.current[ledger.current["row"].isin(rows)].groupby("row")))
        suggested, reasons = predicted.copy(), []
        for index, row in enumerate(rows.tolist()):
            said, claim = opinions[row], labels[index] or predicted[index]
            words = [f"{v.annotator}: {WORDS.get(v.kind, v.value)}" for v in said.itertuples()]
            reasons.append("; ".join(words) + ".")
            if not workspace.regression:
                named = said["code"][said["code"] >= 0].value_counts().index
                likely = np.argsort(-workspace.signal("outputs", self.split)["logits"][row])[:2]
                others = (workspace.classes[code] for code in [*named, *likely])
                suggested[index] = next((name for name in others if name != claim), claim)
        texts = {"item_id": split.ids[rows], "input_hash": split.keys[rows], "reason": reasons}
        texts |= {"label": labels, "predicted": predicted, "suggested": suggested}
        return pd.DataFrame(texts, dtype=object)

    def open_batch(self, engineer: str) -> Batch | None:
        settings = self.workspace.settings
        with self.store.transaction():
            ledger, earlier = self.ledger(), self.store.batches(QUEUE, self.split)
            ruled = Ledger(ledger.split, ledger.log[ledger.log["ruling"]], ledger.team)
            leases = Leases(self.store, ruled, earlier, engineer, settings.team.lease_minutes)
            rows = np.setdiff1d(ledger.rows_in("disputed", "unsure"), leases.leased)
            leases.take(rows := rows[: settings.review.batch_size])
            if not len(rows):
                return None
            items = self._table(ledger, rows)
            return serve_unranked(self.store, self.split, QUEUE, engineer, items, QUEUE)
