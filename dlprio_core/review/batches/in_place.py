"""Answers on items that an engineer has picked, outside any batch. They are rulings."""

from typing import Any

from dlprio_core.core.settings import SPLITS
from dlprio_core.review import fitting_classes
from dlprio_core.review.batches.event_forms import Event
from dlprio_core.review.storage.store import IN_PLACE, RULING, STANDING, Action, Store, Verdict

MOST_UNDOABLE = 100


def address(split: str) -> str:
    """Return what these answers' events name in place of a batch."""
    return f"items:{split}"


def split_of(named: object) -> str | None:
    return next((split for split in SPLITS if address(split) == named), None)


def apply(store: Store, event: Event, split: str, annotator: str, may_rule: bool) -> str | None:
    """Store the event, or return why it is refused."""
    if not may_rule:
        return "only an engineer can answer outside a batch"
    uid = IN_PLACE + event.uid
    if event.kind == "answer" and all(entry.id for entry in event.entries):
        verdicts = [Verdict(split, e.id, e.key, e.kind, e.value) for e in event.entries]
        fits = fitting_classes.as_notes(zip(verdicts, (e.fits for e in event.entries), strict=True))
        store.append(Action(uid, RULING, annotator), verdicts, fits)
    elif event.kind == "note" and event.id:
        store.append(Action(uid, "note", annotator), [], [(split, event.id, event.key, event.text)])
    elif event.kind == "undo":
        undoes = f"{IN_PLACE}{event.undoes}"
        query = "SELECT 1 FROM actions WHERE (uid, annotator) = (?, ?)"
        if not store.rows(query, undoes, annotator):
            return "it undoes nothing of yours"
        store.append(Action(uid, "undo", annotator, undoes=undoes))
    else:
        return "it names no item"
    return None


def undoable(store: Store, split: str, annotator: str) -> list[dict[str, Any]]:
    """List the engineer's latest answers and notes that stand, oldest first, with their sizes."""
    answers = "SELECT count(*) FROM verdicts WHERE action = seq AND split = ?1"
    said = (
        "SELECT CASE count(DISTINCT value) WHEN 1 THEN substr(value, 1, 200) END FROM verdicts "
        "WHERE action = seq"
    )
    noted = "kind = 'note' AND seq IN (SELECT action FROM notes WHERE split = ?1)"
    actions = store.query(
        f"SELECT uid, at, ({answers}) AS count, ({said}) AS said FROM actions "
        f"WHERE uid GLOB '{IN_PLACE}*' AND annotator = ?2 AND (count OR {noted}) AND {STANDING} "
        "ORDER BY seq DESC LIMIT ?3",
        split,
        annotator,
        MOST_UNDOABLE,
    )
    actions["uid"] = actions["uid"].str.removeprefix(IN_PLACE)
    return list(actions[::-1].to_dict("records"))
