"""The spans of many texts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from dlprio_core.core.arrays import BoolArray
from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.core.labels import Labels, LabelTexts
from dlprio_core.core.literals import compact, literal
from dlprio_core.core.shapes import Span
from dlprio_core.data.classes import positions

Marks = tuple[tuple[int, int, int], ...]
"""A text's spans in their order, each as its start, its end and its class's number."""
KEYS = (
    ("label", "labels", "type", "entity_group", "entity_type", "entity", "tag"),
    ("start", "start_offset", "start_char", "begin"),
    ("end", "end_offset", "end_char"),
)


def keys_of(entry: dict[str, Any]) -> list[str]:
    """Return what an object calls its class, start and end."""
    return [next((key for key in names if key in entry), names[0]) for names in KEYS]


def span_in(entry: object) -> Span | None:
    """Read a span as an object, or as three values with the class first or last."""
    if isinstance(entry, dict):
        entry = [entry.get(key) for key in keys_of(entry)]
        entry[0] = entry[0][0] if isinstance(entry[0], list) and entry[0] else entry[0]
    if not isinstance(entry, list | tuple) or len(entry) != 3:
        return None
    label, start, end = entry if isinstance(entry[0], str) else (entry[2], entry[0], entry[1])
    if isinstance(label, str) and isinstance(start, Integral) and isinstance(end, Integral):
        return Span(str(label), int(start), int(end))
    return None


def spans_in(text: str | None) -> list[Span] | None:
    value = literal(text) if isinstance(text, str) and text[:1] in "[{" else None
    entries = [value] if isinstance(value, dict) else value
    spans = list(map(span_in, entries)) if isinstance(entries, list) else [None]
    return None if None in spans else [span for span in spans if span]


def text_of(spans: Iterable[Span]) -> str:
    return compact(sorted(set(spans), key=lambda span: (span.start, span.end, span.label)))


@dataclass(frozen=True)
class Spans(Labels):
    """`values` holds each item's Marks."""

    @classmethod
    def of(
        cls, marks: Sequence[Iterable[tuple[int, int, int]] | None], classes: Sequence[str]
    ) -> Self:
        values = np.fromiter((tuple(sorted(set(own or ()))) for own in marks), object, len(marks))
        return cls(values, np.array([own is not None for own in marks], bool), classes)

    def texts(self) -> LabelTexts:
        texts = np.full(len(self), None, object)
        for row in np.flatnonzero(self.present).tolist():
            texts[row] = text_of(Span(self.classes[c], s, e) for s, e, c in self.values[row])
        return texts

    def parse(self, texts: Sequence[str | None]) -> Self:
        def marks(text: str | None) -> list[tuple[int, int, int]] | None:
            spans = spans_in(text)
            known = positions({span.label for span in spans or ()}, self.classes)
            if spans is None or any(span.label not in known for span in spans):
                return None
            return [(start, end, known[label]) for label, start, end in spans]

        return self.of(list(map(marks, texts)), self.classes)

    def encode(self, answer: object) -> str:
        entries = literal(answer) if isinstance(answer, str) else answer
        spans = list(map(span_in, entries)) if isinstance(entries, list | tuple | set) else [None]
        for span in spans:
            if span is None:
                raise DlprioError(f"{answer!r} is not a list of dp.Span. For none, give [].")
            if span.label not in self.classes:
                hint = did_you_mean(span.label, self.classes)
                raise DlprioError(f'"{span.label}" is not one of the classes.{hint}')
        return text_of(filter(None, spans))

    def differs(self, other: Labels) -> BoolArray:
        return np.asarray(self.present & other.present & (self.values != other.values))

    def mentions(self, indices: Sequence[int]) -> BoolArray:
        holds = [any(mark[2] in indices for mark in marks) for marks in self.values]
        return self.present & np.array(holds, bool)
