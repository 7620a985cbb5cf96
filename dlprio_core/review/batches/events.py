"""Storing what the grid's outbox sends. An event may arrive many times, and counts once."""

from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import ValidationError

from dlprio_core.review import fitting_classes
from dlprio_core.review.batches import adjudication, in_place
from dlprio_core.review.batches.event_forms import Event
from dlprio_core.review.changes import class_log
from dlprio_core.review.storage.store import RULING, STANDING, Action, Batch, State, Store, Verdict

STATES: dict[str, State] = {"finish": "finished", "reopen": "open"}
"""The kinds of event that move their batch to another state."""


class NotYours(Exception):
    """An event is from somebody else's batch. It is neither stored nor refused, but must wait."""


def _not_ruled_in(store: Store, batch: Batch, verdicts: list[Verdict]) -> list[Verdict]:
    """Leave out the items already ruled on here, where a later opinion would change the ruling."""
    standing = store.verdicts(batch.split, batch.uid)
    ruled = set(standing["item_id"][standing["ruling"]])
    return [verdict for verdict in verdicts if verdict.item_id not in ruled]


def _answered_meanwhile(store: Store, batch: Batch) -> set[tuple[str, str]]:
    """Return the items that the batch's owner has answered since it opened, in it or elsewhere."""
    query = (
        "SELECT item_id, input_hash FROM actions JOIN verdicts ON action = seq WHERE split = ? "
        f"AND (batch = ? OR annotator = ? AND at >= ?) AND {STANDING}"
    )
    return set(store.rows(query, batch.split, batch.uid, batch.annotator, batch.opened_at))


def apply_events(
    store: Store, events: list[Any], annotator: str, may_rule: bool = True
) -> list[str | None]:
    """Store the events in order, in one transaction. Returns why each was refused, or None.

    The item comes from the served batch, which must be the annotator's. No verdict may be lost, so
    a renamed class or a lapsed lease refuses nothing. A ruling is kept as an opinion if its author
    no longer `may_rule`, or had not seen the opinions that stand by now.
    """
    batch_named = cache(store.batch)

    @cache
    def served(uid: str) -> list[tuple[str, str]]:
        items = store.served(uid)
        return list(zip(items["item_id"], items["input_hash"], strict=True))

    def apply(event: Event) -> str | None:
        if event.drawn is not None and (meant := class_log.as_meant(store, event.drawn)):
            for entry in event.entries:
                entry.value = meant.get(entry.value, entry.value)
        if split := in_place.split_of(event.batch):
            return in_place.apply(store, event, split, annotator, may_rule)
        batch = batch_named(event.batch)
        if batch is None:
            return "its batch is not in this project"
        if batch.annotator != annotator:
            raise NotYours(f"These answers are {batch.annotator}'s, but {annotator} is signed in.")
        items = served(batch.uid)
        if max([event.position, *(entry.position for entry in event.entries)]) >= len(items):
            return "its item is not in the batch"
        entries = event.entries if event.kind == "answer" else []
        if event.only_unanswered:
            answered = _answered_meanwhile(store, batch)
            entries = [entry for entry in entries if items[entry.position] not in answered]
        undoes = event.undoes if event.kind == "undo" else None
        if event.kind == "undo" and undoes not in store.action_uids(batch.uid):
            return "it undoes nothing in its batch"
        verdicts = [Verdict(batch.split, *items[e.position], e.kind, e.value) for e in entries]
        notes = fitting_classes.as_notes(zip(verdicts, (e.fits for e in entries), strict=True))
        if event.kind in ("note", "proposal"):
            notes = [(batch.split, *items[event.position], event.text)]
        rules = may_rule and event.kind == "answer" and batch.queue == adjudication.QUEUE
        late = adjudication.outdated(store, batch, verdicts, event.seen) if rules else []
        timely = [verdict for verdict in verdicts if verdict not in late]
        opinions = _not_ruled_in(store, batch, late) if late else []
        if late and not timely:
            rules, timely, opinions = False, opinions, []
        kind = RULING if rules else event.kind
        action = Action(event.uid, kind, annotator, batch=batch.uid, undoes=undoes)
        if store.append(action, timely, notes):
            # The late part of a ruling is an action of its own, and is undone with the rest.
            rest = replace(action, uid=event.uid + adjudication.LATE, kind=event.kind)
            if opinions:
                store.append(rest, opinions)
            elif undoes and undoes + adjudication.LATE in store.action_uids(batch.uid):
                store.append(replace(rest, undoes=undoes + adjudication.LATE))
            store.touch_batch(batch.uid, STATES.get(event.kind))
        return None

    refusals: list[str | None] = []
    with store.transaction():
        for raw in events:
            try:
                refusals.append(apply(Event.model_validate(raw)))
            except ValidationError as error:
                refusals.append(f"it is not a valid event ({error.errors()[0]['msg']})")
    return refusals


def are_overtaken(store: Store, events: list[Any]) -> bool:
    """Return whether answers among these stored events met a closed batch, or ruled too late."""
    answers = [event for event in events if event["kind"] == "answer"]
    sent = {event["uid"] for event in answers}
    for batch in filter(None, map(store.batch, {event["batch"] for event in answers})):
        disputes = batch.queue == adjudication.QUEUE
        late = adjudication.outdated_rulings(store, batch) if disputes else {}
        if batch.state == "closed" or sent.intersection(late):
            return True
    return False


def undo_last(store: Store, batch: Batch) -> None:
    """Take back a finished batch's latest answer, and open the batch again."""
    with store.transaction():
        now = store.batch(batch.uid)
        if now is None or now.state != "finished":
            return
        for uid in store.verdicts(batch.split, batch.uid)["uid"].tail(1):
            store.undo(uid, batch.annotator, batch.uid)
        store.touch_batch(batch.uid, "open")
