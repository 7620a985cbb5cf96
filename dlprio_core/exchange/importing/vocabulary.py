"""From the words in a file to an answer as it is stored."""

from functools import cache

from dlprio_core.core.answers import CODES, Special, encode, encode_values
from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.data.labels import is_index, positions, spelling
from dlprio_core.data.targets import parse
from dlprio_core.exchange.importing.statement import QUOTED_CHARACTERS, Statement, quoted, refusal
from dlprio_core.review.changes.renaming import codes_today
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.workspace import Workspace

Stored = tuple[str, str]
"""A verdict's kind and value."""


class Vocabulary:
    """The answers that a project takes, however a file spells them."""

    def __init__(self, workspace: Workspace, store: Store) -> None:
        self.regression = workspace.regression
        self._workspace, self._store, self._classes = workspace, store, workspace.classes
        self._spellings = {*map(spelling, self._classes), *CODES}
        self.as_exported, self._class_of = cache(self._as_exported), cache(self._find_class)

    def is_answer(self, text: str) -> bool:
        return spelling(text) in self._spellings or (self.regression and bool(parse(text)))

    def _as_exported(self, text: str) -> str:
        """Undo what a spreadsheet does to a class's name: TRUE for true, or 7 for 007."""
        if text in self._classes:
            return text
        alike = [name for name in self._classes if spelling(name) == spelling(text)]
        if not alike and (number := parse(text)):
            alike = [name for name in self._classes if parse(name) == number]
        return alike[0] if len(alike) == 1 else text

    def _find_class(self, text: str) -> str | None:
        first = self._workspace.settings.first_label
        if first and is_index(text) and text not in self._classes:
            text = str(int(text) - first)
        found = positions([spelling(text)], self._classes)
        found |= positions([text], self._classes)
        if not found and (renamed := codes_today(self._store, [text], 0, self._classes)[0]) >= 0:
            found[text] = int(renamed)
        index = found.get(text, found.get(spelling(text)))
        return None if index is None else self._classes[index]

    def find(self, text: str, special: bool, split: str) -> Stored | None:
        """Return the answer that the text means, if it means any."""
        if not special and not self.regression and (name := self._class_of(text)):
            return "class", name
        answer = Special(spelling(text)) if spelling(text) in CODES else text
        try:
            if self.regression:
                targets = self._workspace.split(split).given.get("targets")
                return encode_values(answer, 0 if targets is None else targets.shape[1], "")
            return encode(answer, [], "") if isinstance(answer, Special) else None
        except DlprioError:
            return None

    def stored(self, statement: Statement, split: str) -> Stored:
        """Return a statement's answer. Several choices mean that the item is ambiguous."""
        if len(set(statement.choices)) > 1:
            return Special.AMBIGUOUS.value, ""
        text, classes = statement.choices[0], self._classes
        if found := self.find(text, statement.special, split):
            return found
        wanted = f"one of the {len(classes)} classes" if classes else "the right number of values"
        hint = did_you_mean(text[:QUOTED_CHARACTERS], classes)
        raise refusal(statement.where, f"{quoted(text)} is not {wanted}.{hint}")
