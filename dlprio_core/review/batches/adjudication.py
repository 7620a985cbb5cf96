"""The engineers' queue of items on which annotators disagreed, or were unsure."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import IntArray
from dlprio_core.core.task import Task
from dlprio_core.review.batches.leases import Leases, new_batch, open_batch_of, serve_unranked
from dlprio_core.review.batches.source import BatchSource, Manner
from dlprio_core.review.queues.tables import claim_texts
from dlprio_core.review.storage.store import Batch, Store, Verdict
from dlprio_core.review.verdicts import SplitVerdicts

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


def _who_said_what(said: pd.DataFrame, task: Task) -> str:
    words = [
        f"{one.annotator}{' ruled' if one.ruling else ''}: "
        f"{WORDS.get(one.kind) or task.caption(one.value)}"
        for one in said.itertuples()
    ]
    return f"{'; '.join(words)}." if words else "No opinion stands."


class Adjudication(BatchSource):
    """Serves the disputed and unsure items to engineers, whose answers are rulings."""

    name, page = QUEUE, "team"
    manner = Manner(None, shows_opinions=True)

    def waiting(self) -> IntArray:
        return self.verdicts().rows_in("disputed", "unsure")

    def held_batch(self, annotator: str) -> Batch | None:
        return open_batch_of(self.store, self.dataset.split(self.split), QUEUE, annotator)

    def as_they_stand(self, batch: Batch, verdicts: SplitVerdicts) -> pd.DataFrame:
        """Return the batch's items with today's opinions, and whether each is `settled` by now."""
        items = self.items(batch)
        rows, said = items["row"].to_numpy(), verdicts.opinions
        now = self._table(verdicts, rows, batch.annotator).set_axis(items.index)
        ruled = said["row"][said["ruling"] & (said["annotator"] == batch.annotator)]
        settled = ~np.isin(rows, np.r_[verdicts.rows_in("disputed", "unsure"), ruled])
        return items.assign(reason=now["reason"], suggested=now["suggested"], settled=settled)

    def own_answers(self, own: pd.DataFrame, batch: Batch, revisit: bool) -> pd.DataFrame:
        return own[own["ruling"] | (revisit & (own["batch"] == batch.uid))]

    def notes(self, latest: pd.DataFrame, batch: Batch) -> dict[int, str]:
        """Return everybody's notes, signed."""
        latest = latest[latest["text"] != ""]
        signed = latest["annotator"] + ": " + latest["text"]
        return dict(signed.groupby(latest["row"]).agg("; ".join))

    def news(self, batch: Batch) -> dict[str, Any]:
        """Return who says what of each item by now, and which answers were late or undone."""
        revision = self.store.revision()  # first, so that it covers nothing that is not shown
        items = self.as_they_stand(batch, self.verdicts())[["reason", "suggested", "settled"]]
        undone = (
            "SELECT undoes FROM actions WHERE undoes IN (SELECT uid FROM actions WHERE batch = ?)"
        )
        return {
            "revision": revision,
            "items": items.rename_axis("position").reset_index().to_dict("records"),
            "outdated": outdated_rulings(self.store, batch),
            "undone": [uid for (uid,) in self.store.rows(undone, batch.uid)],
        }

    def kept_as_opinions(self, engineer: str) -> int:
        """Count the answers in the engineer's last batch that came too late to be rulings."""
        own = [b.uid for b in self.store.batches(QUEUE, self.split) if b.annotator == engineer]
        current = self.verdicts().current
        return int((current["batch"].isin(own[-1:]) & ~current["ruling"]).sum())

    def _table(self, verdicts: SplitVerdicts, rows: IntArray, engineer: str) -> pd.DataFrame:
        """List the items, each with the opinions on it and the likeliest answer but its claim."""
        split, texts = verdicts.split, claim_texts(self.outputs(), self.split, rows)
        scores = self.outputs().scores
        heard = verdicts.opinions[verdicts.opinions["row"].isin(rows)]
        heard = heard[~(heard["ruling"] & (heard["annotator"] == engineer))]
        opinions, suggested, reasons = dict(list(heard.groupby("row"))), [], []
        for row, predicted, label in zip(rows.tolist(), *texts.values(), strict=True):
            said = opinions.get(row, heard[:0])
            answers = verdicts.answers_in(said).labels
            reasons.append(_who_said_what(said, self.dataset.task))
            suggested.append(
                self.dataset.task.alternative(label or predicted, answers, scores[row])
            )
        named = {"item_id": split.ids[rows], "input_hash": split.keys[rows], "reason": reasons}
        return pd.DataFrame({**named, **texts, "suggested": suggested}, dtype=object)

    def open_batch(self, engineer: str) -> Batch | None:
        settings = self.signals.settings
        with self.store.transaction():
            verdicts, earlier = self.verdicts(), self.store.batches(QUEUE, self.split)
            ruled = replace(verdicts, log=verdicts.log[verdicts.log["ruling"]])
            leases = Leases(self.store, ruled, earlier, engineer, settings.team.lease_minutes)
            rows = np.setdiff1d(verdicts.rows_in("disputed", "unsure"), leases.leased)
            leases.take(rows := rows[: settings.review.batch_size])
            if not len(rows):
                return None
            items = self._table(verdicts, rows, engineer)
            return serve_unranked(self.store, new_batch(QUEUE, self.split, engineer, QUEUE), items)
