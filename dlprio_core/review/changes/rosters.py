"""Keeping each split's roster in the database, in step with its source."""

from contextlib import suppress
from typing import Literal
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import BoolArray, places_of_rows
from dlprio_core.core.errors import DlprioError, UndecidedError
from dlprio_core.core.task import tasks
from dlprio_core.data.identity import evidence, order
from dlprio_core.data.identity.roster import Roster
from dlprio_core.data.split import Split
from dlprio_core.review.storage.store import Store

Decision = Literal["keep", "detach"]
FEWEST_SERVED = 50


def _named_in_log(store: Store, name: str) -> pd.DataFrame:
    return store.query(
        "SELECT item_id, input_hash FROM verdicts WHERE split = ?1 "
        "UNION SELECT item_id, input_hash FROM notes WHERE split = ?1 "
        "UNION SELECT item_id, input_hash FROM served JOIN batches ON uid = batch WHERE split = ?1",
        name,
    )


def _marked(roster: Roster, records: pd.DataFrame) -> BoolArray:
    entries = roster.entries_of(records["item_id"], records["input_hash"])
    return places_of_rows(entries, len(roster.entries)) >= 0


def _following(store: Store, split: Split, roster: Roster) -> tuple[Roster, bool]:
    latest = store.verdicts(split.name).drop_duplicates(["item_id", "input_hash"], keep="last")
    dropped = _marked(roster, latest[latest["kind"].isin(["unusable", "ambiguous", "wrong"])])
    return roster.following(split.rows, _marked(roster, _named_in_log(store, split.name)), dropped)


def _can_keep(store: Store, split: Split) -> bool:
    kinds = set(store.verdicts(split.name)["kind"])
    return not any(
        task.points_into_inputs and task.answer_kind in kinds for task in tasks().values()
    )


def question_about(store: Store, split: Split, roster: Roster) -> UndecidedError | None:
    """Return the question to put to the engineer, if verdicts hang on items that are in doubt."""
    if not roster.doubted.any():
        return None
    log = store.verdicts(split.name)
    log["entry"] = roster.entries_of(log["item_id"], log["input_hash"])
    log = log[np.r_[roster.doubted, False][log["entry"]]].drop_duplicates(["entry", "annotator"])
    if log.empty:
        return None
    can_keep = _can_keep(store, split)
    keepable = int((roster.successors[log["entry"]] >= 0).sum()) if can_keep else 0
    cause = "their inputs have changed" if split.inputs else "their rows cannot be recognised"
    if not (keepable or split.numbered) and can_keep:
        cause = "their ids have gone"
    text = (
        f"The change to {split.source} detaches {len(log):,} verdict(s) on {split.name}, such as "
        f'that on "{log["item_id"].iloc[0]}": {cause}. '
    )
    if keepable:
        by = "row number, if no row has moved" if split.numbered else "id"
        if roster.have_same_words(log["entry"].to_numpy()):
            by = "their words, which have changed only in case, spacing or punctuation"
        text += f"{keepable:,} of them can be kept by {by}."
    elif split.numbered:
        text += "They come back with the earlier file: give its rows ids, and scan it first."
    else:
        text += "They come back with the earlier items."
    return UndecidedError(text, len(log), keepable)


def _served_in_place(store: Store, split: Split) -> bool:
    """Return whether the rows that database 3 served by number still have like predictions."""
    served = store.query(
        "SELECT item_id, predicted FROM served JOIN batches ON uid = batch "
        "WHERE split = ? AND input_hash = '' ORDER BY served.rowid",
        split.name,
    ).drop_duplicates("item_id", keep="last")
    served = served.assign(row=split.ids.get_indexer(served["item_id"])).sort_values("row")
    fewest = max(FEWEST_SERVED, order.ROWS_PER_VALUE * served["predicted"].nunique())
    if len(served) < fewest or "logits" not in split.given:
        return True
    now = split.rows.evidence[evidence.PREDICTED].to_numpy()[served["row"]]
    return order.rows_kept([(evidence.of_texts(served["predicted"]), now)]) > 0


def _kept_in_place(store: Store, split: Split) -> bool:
    """Return whether the pool still goes with the predictions that database 3 kept last."""
    files = list((store.path.parent / "versions").glob("[0-9a-f]*.npz"))
    if split.name != "pool" or not files or "logits" not in split.given:
        return True
    with suppress(OSError, EOFError, ValueError, KeyError, BadZipFile):
        with np.load(max(files, key=lambda path: path.stat().st_mtime)) as saved:
            then = evidence.mixed(saved["predicted"])
        now = split.rows.evidence[evidence.PREDICTED].to_numpy()
        return np.array_equal(then, now[: len(then)]) or order.rows_kept([(then, now)]) > 0
    return True


def _first(store: Store, split: Split) -> tuple[Roster, bool]:
    """Make a split's first roster, which also accounts for a log that database 3 wrote."""
    roster, named = Roster.first(split.rows), _named_in_log(store, split.name)
    by_number = split.numbered and not split.inputs and (named["input_hash"] == "").any()
    if by_number and not (_served_in_place(store, split) and _kept_in_place(store, split)):
        return roster.unrecognised(), True
    lost = named[(roster.entries_of(named["item_id"], named["input_hash"]) < 0)]
    lost = lost.assign(row=split.ids.get_indexer(lost["item_id"]))
    lost = lost[(lost["input_hash"] != "") & (lost["row"] >= 0)].drop_duplicates("input_hash")
    if lost.empty or (split.numbered and len(lost) < len(named) / 2):  # deleted rows, most likely
        return roster, False
    return roster.with_replaced(lost["input_hash"].tolist(), lost["row"].to_numpy()), False


def follow(store: Store, split: Split, decision: Decision | None = None) -> Roster:
    """Bring the stored roster up to the split's state, and return it.

    A sweeping change that would detach verdicts takes effect only with a `decision`.
    """
    query = "SELECT state, entries FROM rosters WHERE split = ?"
    while True:
        stored = store.rows(query, split.name)
        state, sweeping = stored[0][0] if stored else None, False
        if state is None:
            roster, sweeping = _first(store, split)
        else:
            roster = Roster.load(stored[0][1])
        if state not in (None, split.folder.name):
            roster, sweeping = _following(store, split, roster)
        if decision == "keep" and roster.doubted.any() and not _can_keep(store, split):
            raise DlprioError("Spans cannot be kept on a text that has changed. Use --detach.")
        if decision and roster.doubted.any():
            roster, state = roster.decided(keep=decision == "keep"), None
        elif sweeping and (question := question_about(store, split, roster)):
            raise question
        if state == split.folder.name:
            return roster
        with store.transaction():  # matching takes too long to keep verdicts waiting for it
            if store.rows(query, split.name) == stored:
                values = split.name, split.folder.name, roster.content()
                store.write("INSERT OR REPLACE INTO rosters VALUES (?, ?, ?)", *values)
                return roster
