"""How each phrase is labelled wherever it occurs."""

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
