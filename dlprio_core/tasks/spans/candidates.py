"""The task's scores: each text's likeliest spans, side by side in one row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.tasks.spans.words import Words, parts_of, spans_of

WIDTH = 5
"""Of a slot: the start, the end, the class, the chance, and whether it is predicted."""
LEAST, MOST_WORDS, MOST_SLOTS = 1e-4, 60, 400


class Scheme(NamedTuple):
    """A tagger's outputs, and the classes that they are for."""

    tags: Sequence[str]
    classes: list[str]

    @classmethod
    def of(cls, tags: Sequence[str]) -> "Scheme":
        return cls(tags, list(dict.fromkeys(filter(None, (parts_of(tag)[1] for tag in tags)))))

    def summing(self, prefixes: str) -> FloatArray:
        """Return (tags, classes), with a 1 where a tag has one of these prefixes."""
        rows = [
            [p in prefixes and own == name for name in self.classes]
            for p, own in map(parts_of, self.tags)
        ]
        return np.array(rows, float).reshape(len(self.tags), -1)


class Slots:
    """Turns a text's probabilities, words by tags, into its candidates."""

    def __init__(self, scheme: Scheme) -> None:
        self.scheme = scheme
        self._begins, self._continues = scheme.summing("BSU"), scheme.summing("IEL")
        self._stays_open = scheme.summing("BI")

    def of(self, chances: FloatArray, words: Words) -> FloatArray:
        """Return (slots, WIDTH), the predicted first. The words' tags are taken as independent."""
        edge, count = np.zeros((1, len(self.scheme.classes))), len(chances)
        inner = np.vstack([chances @ self._continues, edge])
        is_open = np.vstack([edge, chances @ self._stays_open])
        running, found = chances @ self._begins + inner[:-1] * (1 - is_open[:-1]), []
        starts, ends = np.array(words.starts), np.array(words.ends)
        for more in range(min(count, MOST_WORDS)):
            whole = running * (1 - inner[more + 1 :])
            first, index = np.nonzero(whole >= LEAST)
            found.append(
                np.column_stack([starts[first], ends[first + more], index, whole[first, index]])
            )
            if (running := running[:-1] * inner[more + 1 : -1]).max(initial=0) < LEAST:
                break
        listed = {(int(s), int(e), int(c)): p for part in found for s, e, c, p in part.tolist()}
        best = [self.scheme.tags[index] for index in chances.argmax(axis=1)]
        predicted = {
            (s, e, self.scheme.classes.index(name)) for name, s, e in spans_of(best, words)
        }
        rows = [
            (*span, listed.get(span, LEAST), span in predicted) for span in predicted | {*listed}
        ]
        rows.sort(key=lambda row: (-row[4], -row[3], row[:3]))
        return np.array(rows, np.float32).reshape(-1, WIDTH)


def as_scores(every: Sequence[FloatArray], slots: int = 0) -> FloatArray:
    """Lay out each text's candidates. Unless `slots` is given, every prediction is kept."""
    most = int(np.clip(8_000_000 // max(len(every), 1), 32, MOST_SLOTS))
    needed = (max(min(len(own), most), int(own[:, 4].sum())) for own in every)
    table = np.zeros((len(every), slots or max([1, *needed]), WIDTH), np.float32)
    for row, own in enumerate(every):
        table[row, : len(own)] = own[: table.shape[1]]
    return table.reshape(len(every), -1)


def slots_in(scores: FloatArray) -> FloatArray:
    return np.asarray(scores).reshape(len(scores), scores.shape[1] // WIDTH, WIDTH)
