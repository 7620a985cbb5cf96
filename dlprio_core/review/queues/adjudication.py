"""The engineers' queue of items on which annotators disagreed, or were unsure."""

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import IntArray
from dlprio_core.review.claims import given_names, predicted_names
from dlprio_core.review.queues.leases import Leases, open_batch_of, serve_unranked, served_items
from dlprio_core.review.storage.store import Batch, Store, Verdict
from dlprio_core.review.verdicts import Ledger
from dlprio_core.signals.workspace import Workspace

QUEUE = "adjudication"
LATE = "-late"
"""Ends the uid of the action that holds the part of a ruling which was kept as an opinion."""
WORDS = {"unusable": "unusable", "ambiguous": "several fit", "unsure": "unsure", "wrong": "wrong"}
_TOUCHED = """WITH later AS (SELECT * FROM actions WHERE seq > ? AND batch IS NOT ?),
    undone AS (SELECT * FROM actions WHERE uid IN (SELECT undoes FROM later))
    SELECT item_id, input_hash FROM verdicts WHERE split = ? AND action IN (
        SELECT seq FROM later UNION SELECT seq FROM undone UNION SELECT seq FROM actions
        WHERE annotator IN (SELECT withdraws FROM later UNION SELECT withdraws FROM undone)
    )"""


def outdated(
    store: Store, batch: Batch, verdicts: list[Verdict], seen: int | None
) -> list[Verdict]:
    """Pick those on whose item an opinion was given, undone, withdrawn or let count again.

    That is, outside the batch, and after the log's revision `seen`; or else after the batch opened.
    """
    if seen is None:
        query = "SELECT coalesce(max(seq), 0) FROM actions WHERE at <= ?"
        ((seen,),) = store.rows(query, batch.opened_at)
    touched = store.rows(_TOUCHED, seen, batch.uid, batch.split)
    ids, hashes = {item for item, _ in touched}, {digest for _, digest in touched if digest}
    return [one for one in verdicts if one.item_id in ids or one.input_hash in hashes]


def outdated_rulings(store: Store, batch: Batch) -> dict[str, list[int]]:
    """Return, by event, the positions of the answers that were kept as opinions, not as rulings.

    An event with none was late on items that its author had ruled on before, and so covers all.
    """
    query = (
        "SELECT uid, position FROM actions LEFT JOIN verdicts ON action = seq JOIN served "
        "ON served.batch = actions.batch AND (action IS NULL OR served.item_id = verdicts.item_id) "
        "WHERE actions.batch = ? AND actions.kind = 'answer'"
    )
    found: dict[str, list[int]] = {}
    for uid, position in store.rows(query, batch.uid):
        found.setdefault(uid.removesuffix(LATE), []).append(position)
    return found


def _who_said_what(said: pd.DataFrame) -> str:
    words = [
        f"{one.annotator}{' ruled' if one.ruling else ''}: {WORDS.get(one.kind, one.value)}"
        for one in said.itertuples()
    ]
    return f"{'; '.join(words)}." if words else "No opinion stands."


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

    def as_they_stand(self, batch: Batch) -> pd.DataFrame:
        """Return the batch's items with today's opinions, and whether each is `settled` by now."""
        ledger, items = self.ledger(), self.items(batch)
        rows, said = items["row"].to_numpy(), ledger.opinions
        now = self._table(ledger, rows, batch.annotator).set_axis(items.index)
        ruled = said["row"][said["ruling"] & (said["annotator"] == batch.annotator)]
        settled = ~np.isin(rows, np.r_[ledger.rows_in("disputed", "unsure"), ruled])
        return items.assign(reason=now["reason"], suggested=now["suggested"], settled=settled)

    def kept_as_opinions(self, engineer: str) -> int:
        """Count the answers in the engineer's last batch that came too late to be rulings."""
        own = [b.uid for b in self.store.batches(QUEUE, self.split) if b.annotator == engineer]
        current = self.ledger().current
        return int((current["batch"].isin(own[-1:]) & ~current["ruling"]).sum())

    def _table(self, ledger: Ledger, rows: IntArray, engineer: str) -> pd.DataFrame:
        """Each item's claim is its label, else the prediction. The other class is the favourite."""
        workspace, split = self.workspace, ledger.split
        labels, predicted = (f(workspace, self.split, rows) for f in (given_names, predicted_names))
        heard = ledger.opinions[ledger.opinions["row"].isin(rows)]
        heard = heard[~(heard["ruling"] & (heard["annotator"] == engineer))]
        opinions = dict(list(heard.groupby("row")))
        suggested, reasons = predicted.copy(), []
        for index, row in enumerate(rows.tolist()):
            said, claim = opinions.get(row, heard[:0]), labels[index] or predicted[index]
            reasons.append(_who_said_what(said))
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
            items = self._table(ledger, rows, engineer)
            return serve_unranked(self.store, self.split, QUEUE, engineer, items, QUEUE)
