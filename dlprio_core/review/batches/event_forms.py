"""What the grid's outbox sends."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from dlprio_core.core.answers import SPECIAL_KINDS, WRONG
from dlprio_core.core.task import tasks

Uid = Annotated[str, Field(min_length=8, max_length=64)]
LONGEST_NOTE, LONGEST_LABEL = 2000, 100_000
"""In characters."""
MOST_ENTRIES = 2000
"""The largest batch."""
MOST_FITS = 50
Name = Annotated[str, Field(max_length=LONGEST_LABEL)]


class Entry(BaseModel):
    position: Annotated[int, Field(ge=0)]
    id: Name = ""
    key: Name = ""
    """With the id, it names an item outside a batch."""
    fits: Annotated[list[Name], Field(max_length=MOST_FITS)] = []
    """Which classes do, where several fit."""
    kind: str
    value: Name = ""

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
    """A batch's uid; or "items:" and a split, for items that an engineer picked."""
    kind: Literal["answer", "undo", "note", "proposal", "finish", "reopen"]
    entries: Annotated[list[Entry], Field(max_length=MOST_ENTRIES, fail_fast=True)] = []
    only_unanswered: bool = False
    """Set by "Confirm the rest", which must not overwrite what another tab has answered."""
    seen: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    """The log's revision up to which the grid showed the opinions that a ruling outranks."""
    drawn: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    """The log's revision whose classes the grid offered."""
    undoes: Uid | None = None
    position: Annotated[int, Field(ge=0)] = 0
    id: Name = ""
    key: Name = ""
    text: Annotated[str, Field(max_length=LONGEST_NOTE)] = ""
    """A note, or the name of a proposed class."""
