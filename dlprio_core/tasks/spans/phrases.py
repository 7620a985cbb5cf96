"""How each phrase is labelled wherever it occurs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from dlprio_core.core.arrays import BoolArray
from dlprio_core.core.labels import Labels
from dlprio_core.tasks.spans.labels import Marks
from dlprio_core.tasks.spans.words import Sentences

UNMARKED, PARTLY = -1, -2
"""A place's state, if it is not the class of a span that lies exactly there."""
Place = tuple[int, int]


def state_at(marks: Marks, start: int, end: int) -> int:
    touching = [mark for mark in marks if mark[0] < end and start < mark[1]]
    exact = (index for a, b, index in touching if (a, b) == (start, end))
    return next(exact, PARTLY if touching else UNMARKED)


def occurrences(sentences: Sentences, marked: Iterable[tuple[int, int, int]]) -> list[list[Place]]:
    """Return for each text where it has any of the phrases that lie at these rows and offsets."""
    phrases, lengths = set(), defaultdict(set)
    for row, start, end in marked:
        text, words = sentences.texts[row], sentences.words[row]
        if words.fit(start, end):
            phrases.add(text[start:end])
            lengths[text[start : words.ends[words.starts.index(start)]]].add(end - start)
    return [
        [
            (start, start + length)
            for start, end in zip(*words, strict=True)
            for length in lengths.get(text[start:end], ())
            if text[start : start + length] in phrases and start + length in words.ends
        ]
        for text, words in zip(sentences.texts, sentences.words, strict=True)
    ]


class Tally:
    """Counts the states of each phrase in some of the texts."""

    def __init__(
        self, texts: list[str], places: list[list[Place]], labels: Labels, counted: BoolArray
    ) -> None:
        self._texts, self._places, self._labels = texts, places, labels
        self._counted = counted & labels.present
        self._counts: dict[str, Counter[int]] = defaultdict(Counter)
        for row in self._counted.nonzero()[0].tolist():
            for start, end in places[row]:
                self._counts[texts[row][start:end]][state_at(labels.values[row], start, end)] += 1

    def elsewhere(self, row: int, start: int, end: int) -> Counter[int]:
        """Return the counts of the phrase at this place, in the other texts."""
        text = self._texts[row]
        counts = Counter(self._counts.get(phrase := text[start:end], ()))
        for a, b in self._places[row] if counts and self._counted[row] else ():
            if text[a:b] == phrase:
                counts[state_at(self._labels.values[row], a, b)] -= 1
        return +counts


class Habits:
    """Counts how often each word lies inside a span, and how often outside."""

    def __init__(self, sentences: Sentences, labels: Labels) -> None:
        self._inside, self._total = Counter[str](), Counter[str]()
        for row in labels.present.nonzero()[0].tolist():
            text, words = sentences.texts[row], sentences.words[row]
            spelt = [text[start:end] for start, end in zip(*words, strict=True)]
            self._total.update(spelt)
            self._inside.update(
                spelt[i] for mark in labels.values[row] for i in words.touched(*mark[:2])
            )

    def against(self, word: str, is_inside: bool) -> float:
        """Return the log-odds, by its other occurrences, that a word should change sides."""
        inside, outside = self._inside[word], self._total[word] - self._inside[word]
        same, other = (inside, outside) if is_inside else (outside, inside)
        return math.log((max(other, 0) + 0.5) / (max(same - 1, 0) + 0.5))
