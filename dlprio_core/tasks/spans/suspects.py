"""Every way in which a text's spans may be wrong, with the clues to each."""

import math
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray
from dlprio_core.core.labels import Labels
from dlprio_core.tasks.spans.candidates import LEAST, slots_in
from dlprio_core.tasks.spans.labels import Marks
from dlprio_core.tasks.spans.phrases import PARTLY, UNMARKED, Habits, Tally, occurrences, state_at
from dlprio_core.tasks.spans.words import Sentences, Words

WORTH_A_LOOK, BLIND, RARE = 0.03, 0.02, 30
"""A candidate's least chance; a blind model's floor; and how much rarer a phrase's label can be."""
Mark = tuple[int, int, int]
Chances = dict[Mark, float]


class Kind(IntEnum):
    MISSING = 0
    SPURIOUS = 1
    MISTYPED = 2
    MISPLACED = 3
    MALFORMED = 4


class Suspect(NamedTuple):
    """A text may need this span in place of all that touch it; or, if `new` is UNMARKED, none."""

    row: int
    kind: Kind
    start: int
    end: int
    new: int
    old: int
    clues: tuple[float, ...] = (0, 0, 0, 0)
    """Log-odds: by the model, by the phrase's labels, by its verdicts, and by single words."""
    alike: int = 0
    """How often the phrase is labelled so elsewhere."""
    replaces: Marks | None = None
    """The only spans that it takes away, if not all that it touches."""

    def applied(self, marks: Marks) -> Marks:
        gone = self.replaces or [m for m in marks if m[0] < self.end and self.start < m[1]]
        added = [] if self.new == UNMARKED else [(self.start, self.end, self.new)]
        return (*(mark for mark in marks if mark not in gone), *added)


def candidates_in(scores: FloatArray) -> list[Chances]:
    each = (own[own[:, 3] > LEAST / 2].tolist() for own in slots_in(scores))
    return [{(round(s), round(e), round(c)): p for s, e, c, p, _ in own} for own in each]


def _unmarked(chances: Chances, start: int, end: int) -> float:
    """Return the model's probability that no span touches a place."""
    touching = [p for (a, b, _), p in chances.items() if a < end and start < b]
    return max(1 - sum(touching), (1 - max(touching, default=0)) / 10, LEAST)


def _malformed(row: int, marks: Marks, words: Words) -> Iterator[Suspect]:
    """Suggest widening a span to whole words; or, of two that overlap, dropping the shorter."""
    for mark in marks:
        (start, end, index), touched = mark, words.touched(*mark[:2])
        longer = (m for m in marks if (m[1] - m[0], m) > (end - start, mark))
        if any(m[0] < end and start < m[1] for m in longer) or (words.starts and not touched):
            yield Suspect(row, Kind.MALFORMED, start, end, UNMARKED, index, replaces=(mark,))
        elif touched and not words.fit(start, end):
            whole = words.starts[touched[0]], words.ends[touched[-1]]
            yield Suspect(row, Kind.MALFORMED, *whole, index, index, replaces=(mark,))


def _trimmed(marks: Marks, words: Words) -> Iterator[Mark]:
    """Yield each span without its first word, and without its last."""
    for start, end, index in marks:
        if len(own := words.touched(start, end)) > 1:
            yield from ((words.starts[own[1]], end, index), (start, words.ends[own[-2]], index))


class Search:
    """Holds some `claims` against a model's candidates, and against all that is `known`."""

    def __init__(
        self,
        sentences: Sentences,
        chances: list[Chances],
        claims: Labels,
        known: Labels,
        reviewed: BoolArray,
    ) -> None:
        self._sentences, self._chances, self._claims = sentences, chances, claims
        marked = [
            (row, mark[0], mark[1])
            for own in (claims, known)
            for row in np.flatnonzero(own.present).tolist()
            for mark in own.values[row]
        ]
        seen = [
            own.get(m, 0) for own, marks in zip(chances, claims.values, strict=True) for m in marks
        ]
        self.blindness = sum(chance < WORTH_A_LOOK for chance in seen) / max(len(seen), 1)
        """The share of the claimed spans that the model does not see."""
        marked += [
            (row, *mark[:2])
            for row, own in enumerate(chances)
            for mark, p in own.items()
            if p >= WORTH_A_LOOK
        ]
        self._places, self._habits = occurrences(sentences, marked), Habits(sentences, known)
        self._usual, self._proved = (
            Tally(sentences.texts, self._places, known, counted)
            for counted in (known.present, reviewed)
        )

    def suspects(self) -> list[Suspect]:
        found: list[Suspect] = []
        for row in np.flatnonzero(self._claims.present).tolist():
            marks = self._claims.values[row]
            found += _malformed(row, marks, self._sentences.words[row])
            others = (m for m in sorted(self._offered(row)) if m[2] != state_at(marks, *m[:2]))
            found += (self._suspect(row, *mark) for mark in others)
        return found

    def _offered(self, row: int) -> set[Mark]:
        marks = self._claims.values[row]
        offered = {mark for mark, chance in self._chances[row].items() if chance >= WORTH_A_LOOK}
        offered |= {(start, end, UNMARKED) for start, end, _ in marks if start < end}
        for place in self._places[row]:
            usual, proved = self._usual.elsewhere(row, *place), self._proved.elsewhere(row, *place)
            common = (c for c, count in usual.items() if proved[c] or RARE * count >= usual.total())
            offered |= {(*place, index) for index in common if index >= 0}
        return offered | set(_trimmed(marks, self._sentences.words[row]))

    def _suspect(self, row: int, start: int, end: int, new: int) -> Suspect:
        marks, chances = self._claims.values[row], self._chances[row]
        old = state_at(marks, start, end)
        touched = [mark for mark in marks if mark[0] < end and start < mark[1]]
        kind = Kind.SPURIOUS if new == UNMARKED else Kind.MISTYPED
        kind = {UNMARKED: Kind.MISSING, PARTLY: Kind.MISPLACED}.get(old, kind)
        unmarked = _unmarked(chances, start, end)
        after = chances.get((start, end, new), LEAST) if new >= 0 else unmarked
        before = min((chances.get(m, LEAST) + BLIND * self.blindness for m in touched), default=0)
        by_model = math.log(after / (before or unmarked))
        usual, proved = (each.elsewhere(row, start, end) for each in (self._usual, self._proved))
        clues = (
            by_model,
            math.log((usual[new] + 0.5) / (usual[old] + 0.5)),
            math.log((proved[new] + 0.15) / (proved[old] + 0.15)),
            self._by_words(row, touched, (start, end) if new >= 0 else (0, 0)),
        )
        return Suspect(row, kind, start, end, new, old, clues, usual[new])

    def _by_words(self, row: int, gone: list[Mark], place: tuple[int, int]) -> float:
        """Go by the word that is least likely to leave or to enter a span."""
        text, words = self._sentences.texts[row], self._sentences.words[row]
        inside, odds = {i for mark in gone for i in words.touched(*mark[:2])}, []
        for word in inside ^ set(words.touched(*place)):
            start, end = words.starts[word], words.ends[word]
            outside = min(_unmarked(self._chances[row], start, end), 1 - LEAST)
            by_model = math.log(outside / (1 - outside)) * (1 if word in inside else -1)
            odds.append((by_model + self._habits.against(text[start:end], word in inside)) / 2)
        return min(odds, default=0)
