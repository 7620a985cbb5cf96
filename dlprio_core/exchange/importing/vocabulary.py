"""From the words in a file to an answer as it is stored."""

from functools import cache

from dlprio_core.core.answers import SPECIAL_KINDS, Special
from dlprio_core.core.errors import did_you_mean
from dlprio_core.data.classes import is_index, positions, spelling
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.label_format import label_format
from dlprio_core.data.numbers import parse
from dlprio_core.exchange.importing.statement import QUOTED_CHARACTERS, Statement, quoted, refusal
from dlprio_core.review.changes.renaming import labels_today
from dlprio_core.review.storage.store import Store

Stored = tuple[str, str]
"""A verdict's kind and value."""


class Vocabulary:
    """The answers that a project takes, however a file spells them."""

    def __init__(self, dataset: Dataset, store: Store) -> None:
        self.format = label_format(dataset.task)
        self._dataset, self._store, self._classes = dataset, store, dataset.classes
        self._spellings = {*map(spelling, self._classes), *SPECIAL_KINDS}
        self.as_exported, self._label_of = cache(self._as_exported), cache(self._read_label)

    def is_answer(self, text: str) -> bool:
        task = self._dataset.task
        is_free_label = not task.gives_class_logits and not task.label_problem(text)
        return is_free_label or spelling(text) in self._spellings

    def _as_exported(self, text: str) -> str:
        """Undo what a spreadsheet does to a class's name: TRUE for true, or 7 for 007."""
        if text in self._classes:
            return text
        alike = [name for name in self._classes if spelling(name) == spelling(text)]
        if not alike and (number := parse(text)):
            alike = [name for name in self._classes if parse(name) == number]
        return alike[0] if len(alike) == 1 else text

    def _read_label(self, text: str, split: str) -> str | None:
        """Return the stored text of a label. A class may go by its number, or an earlier name."""
        like, first = self._dataset.labels(split), self._dataset.settings.first_label
        if first and self._classes and is_index(text) and text not in self._classes:
            text = str(int(text) - first)
        if is_index(text) and text not in self._classes:  # numbers go by the model's outputs
            text = str(self._dataset.present_names([text])[0])
        found = positions([text, spelling(text)], self._classes)
        if (index := found.get(text, found.get(spelling(text)))) is not None:
            text = self._classes[index]
        label: str | None = like.parse([text]).texts()[0]
        return label or labels_today(self._store, [text], 0, like).texts()[0]

    def meaning(self, text: str, special: bool, split: str) -> Stored | None:
        """Return the answer that the text means, if it means any."""
        task = self._dataset.task
        if not special and (label := self._label_of(text, split)) is not None:
            return task.answer_kind, label
        return (spelling(text), "") if spelling(text) in {s.value for s in task.specials} else None

    def stored(self, statement: Statement, split: str) -> Stored:
        """Return a statement's answer. Several choices make one label, or else mean ambiguous."""
        text, classes = statement.choices[0], self._classes
        if len(set(statement.choices)) > 1:
            if (whole := self.format.from_parts(statement.choices)) is None:
                return Special.AMBIGUOUS.value, ""
            text = whole
        if found := self.meaning(text, statement.special, split):
            return found
        wanted = f"one of the {len(classes)} classes" if classes else "a label"
        if self.format.numeric:
            wanted = "the right number of values"
        hint = did_you_mean(text[:QUOTED_CHARACTERS], classes)
        raise refusal(statement.where, f"{quoted(text)} is not {wanted}.{hint}")
