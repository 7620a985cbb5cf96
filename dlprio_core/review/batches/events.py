"""Storing what the grid's outbox sends. An event may arrive many times, and counts once."""

from dataclasses import replace
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from dlprio_core.core.answers import SPECIAL_KINDS, WRONG
from dlprio_core.core.task import tasks
from dlprio_core.review.batches import adjudication
from dlprio_core.review.storage.store import RULING, Action, Batch, Store, Verdict, new_uid

Uid = Annotated[str, Field(min_length=8, max_length=64)]
LONGEST_NOTE, LONGEST_LABEL = 2000, 100_000
"""In characters."""
MOST_ENTRIES = 2000
"""The largest batch."""


class Entry(BaseModel):
    position: Annotated[int, Field(ge=0)]
    kind: str
    value: Annotated[str, Field(max_length=LONGEST_LABEL)] = ""

    @model_validator(mode="after")
    def _could_be_an_answer(self) -> Self:
        """Refuse what could be no answer under any task or classes. Those may have changed."""
        if self.kind in SPECIAL_KINDS:
            self.value = self.value if self.kind == WRONG.value else ""
            return self
        owners = [task for task in tasks().values() if task.answer_kind == self.kind]
        if problem := owners[0].label_problem(self.value) if owners else "its kind is unknown":
            raise ValueError(problem)
        return self


class Event(BaseModel):
    uid: Uid
    batch: Uid
    kind: Literal["answer", "undo", "note", "finish"]
    entries: Annotated[list[Entry], Field(max_length=MOST_ENTRIES, fail_fast=True)] = []
    only_unanswered: bool = False
    """Set by "Confirm the rest", which must not overwrite what another tab has answered."""
    seen: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    """The log's revision up to which the grid showed the opinions that a ruling outranks."""
    undoes: Uid | None = None
    position: Annotated[int, Field(ge=0)] = 0
    text: Annotated[str, Field(max_length=LONGEST_NOTE)] = ""


class NotYours(Exception):
    """An event is from somebody else's batch. It is neither stored nor refused, but must wait."""


def _not_ruled_in(store: Store, batch: Batch, verdicts: list[Verdict]) -> list[Verdict]:
    """Leave out the items already ruled on here, where a later opinion would change the ruling."""
    standing = store.verdicts(batch.split, batch.uid)
    ruled = set(standing["item_id"][standing["ruling"]])
    return [verdict for verdict in verdicts if verdict.item_id not in ruled]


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
            standing = store.verdicts(batch.split, batch.uid)
            answered = set(zip(standing["item_id"], standing["input_hash"], strict=True))
            entries = [entry for entry in entries if items[entry.position] not in answered]
        undoes = event.undoes if event.kind == "undo" else None
        if event.kind == "undo" and undoes not in store.action_uids(batch.uid):
            return "it undoes nothing in its batch"
        verdicts = [Verdict(batch.split, *items[e.position], e.kind, e.value) for e in entries]
        notes = [(batch.split, *items[event.position], event.text)] if event.kind == "note" else []
        rules = may_rule and event.kind == "answer" and batch.queue == adjudication.QUEUE
        late = adjudication.outdated(store, batch, verdicts, event.seen) if rules else []
        timely = [verdict for verdict in verdicts if verdict not in late]
        opinions = _not_ruled_in(store, batch, late) if late else []
        if late and not timely:
            rules, timely, opinions = False, opinions, []
        action = Action(
            event.uid, RULING if rules else event.kind, annotator, "person", batch.uid, undoes
        )
        if store.append(action, timely, notes):
            # The late part of a ruling is an action of its own, and is undone with the rest.
            rest = replace(action, uid=event.uid + adjudication.LATE, kind=event.kind)
            if opinions:
                store.append(rest, opinions)
            elif undoes and undoes + adjudication.LATE in store.action_uids(batch.uid):
                store.append(replace(rest, undoes=undoes + adjudication.LATE))
            store.touch_batch(batch.uid, "finished" if event.kind == "finish" else None)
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
        if batch.state == "closed" or (
            disputes and sent.intersection(adjudication.outdated_rulings(store, batch))
        ):
            return True
    return False


def undo_last(store: Store, batch: Batch) -> None:
    """Take back a finished batch's latest answer, and open the batch again."""
    with store.transaction():
        now = store.batch(batch.uid)
        if now is None or now.state != "finished":
            return
        for uid in store.verdicts(batch.split, batch.uid)["uid"].tail(1):
            store.append(Action(new_uid(), "undo", batch.annotator, "person", batch.uid, uid))
        store.touch_batch(batch.uid, "open")
