"""All that has ever been said of one item."""

from typing import NamedTuple

from dlprio_core.core.task import Task
from dlprio_core.data.split import Split
from dlprio_core.review.audits.exposure import NOT_A_COPY
from dlprio_core.review.batches.adjudication import WORDS
from dlprio_core.review.class_notes import PROPOSAL
from dlprio_core.review.storage.store import RULING, STANDING, Store

NOTES = {"note": 'noted "{}"', PROPOSAL: 'proposed the class "{}"', NOT_A_COPY: "said: not a copy"}


class Entry(NamedTuple):
    at: float
    who: str
    what: str
    """In the words of its time, whatever a class is called by now."""
    stands: bool
    """It has been neither undone nor withdrawn."""


def of_item(store: Store, split: Split, row: int, task: Task) -> list[Entry]:
    """Return the item's verdicts and notes, the latest first."""
    said = """SELECT action, split, item_id, input_hash, kind AS answer, value FROM verdicts
        UNION ALL SELECT action, split, item_id, input_hash, '', text FROM notes"""
    log = store.query(
        f"SELECT *, {STANDING} AS stands FROM ({said}) JOIN actions ON action = seq "
        "WHERE split = ? AND (item_id = ? OR input_hash = ?) ORDER BY seq DESC",
        split.name,
        split.ids[row],
        split.keys[row],
    )
    entries = []
    for one in log[split.locate(log["item_id"], log["input_hash"]) == row].itertuples():
        if one.answer:
            verb = "ruled" if one.kind == RULING else "said"
            origin = "" if one.origin == "person" else f" ({one.origin})"
            what = f"{verb}: {WORDS.get(one.answer) or task.caption(one.value)}{origin}"
        elif one.kind in NOTES:
            what = NOTES[one.kind].format(one.value)
        else:
            continue
        entries.append(Entry(one.at, one.annotator, what, bool(one.stands)))
    return entries
