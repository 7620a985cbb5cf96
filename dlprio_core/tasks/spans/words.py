"""A text's words, and a scheme's tags for them."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Sequence
from functools import cache, cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import Arrays
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.shapes import Span
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.split import Split

TAG = re.compile(r"O|[BIESLUM][-_].+|[BIES]")
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
"""In these scripts each letter counts as a word."""
TABLE, NAMELESS = "words", "entity"
"""The table of a source's own tokens; and the class of tags that are only B or I."""


class Words(NamedTuple):
    starts: list[int]
    ends: list[int]

    @classmethod
    def of(cls, places: Iterable[tuple[int, int]]) -> "Words":
        pairs = list(places)
        return cls([start for start, _ in pairs], [end for _, end in pairs])

    @classmethod
    def joined(cls, tokens: Sequence[str]) -> "Words":
        """Place tokens that have one space between them."""
        ends = [total - 1 for total in accumulate(len(token) + 1 for token in tokens)]
        return cls([end - len(token) for end, token in zip(ends, tokens, strict=True)], ends)

    def touched(self, start: int, end: int) -> list[int]:
        return [i for i, (a, b) in enumerate(zip(*self, strict=True)) if a < end and start < b]

    def fit(self, start: int, end: int) -> bool:
        return start < end and start in self.starts and end in self.ends


@cache
def _word() -> re.Pattern[str]:
    """Combining marks, and the parts of an emoji, stay with what they follow."""
    marks = "".join(c for c in map(chr, range(0x300, 0x10000)) if unicodedata.category(c)[0] == "M")
    tail = f"[{marks}\U0001f3fb-\U0001f3ff\u200c]"
    letter, flag = rf"[^\W{UNSPACED}]", "[\U0001f1e6-\U0001f1ff]{2}"
    return re.compile(rf"{letter}(?:{letter}|{tail})*|{flag}|\S(?:{tail}|\u200d\S?)*")


def words_in(text: str) -> Words:
    return Words.of(found.span() for found in _word().finditer(text))


def table_of(every: Sequence[Words]) -> Arrays:
    """Return a source's own tokens as its split stores them."""
    rows = [(place, *word) for place, own in enumerate(every) for word in zip(*own, strict=True)]
    return {TABLE: np.array(rows, np.int32).reshape(-1, 3)}


def words_of(split: Split, row: int, text: str) -> Words:
    """Return the source's own tokens, if it has any."""
    if (table := split.tables.get(TABLE)) is None:
        return words_in(text)
    place = split.items["place"].iat[row]
    first, last = bisect_left(table[:, 0], place), bisect_right(table[:, 0], place)
    return Words(table[first:last, 1].tolist(), table[first:last, 2].tolist())


class Sentences:
    """A split's texts and words, which are read when they are first asked for."""

    def __init__(self, split: Split) -> None:
        self._split = split

    @cached_property
    def texts(self) -> list[str]:
        inputs, count = self._split.inputs, len(self._split)
        return inputs.texts(np.arange(count)) if isinstance(inputs, Texts) else [""] * count

    @cached_property
    def words(self) -> list[Words]:
        return [words_of(self._split, row, text) for row, text in enumerate(self.texts)]


def spans_of(tags: Sequence[str], words: Words) -> list[Span]:
    """Read IOB1, IOB2, BIOES or BILOU as conlleval does. A tag without a prefix is an I."""
    spans, is_open = list[Span](), False
    for tag, start, end in zip(tags, *words, strict=True):
        prefix, label = parts_of(tag)
        if is_open and prefix in "IEL" and label == spans[-1].label:
            spans[-1] = spans[-1]._replace(end=end)
        elif label:
            spans.append(Span(label, start, end))
        is_open = prefix in "BI"
    return spans


def parts_of(tag: str) -> tuple[str, str]:
    if tag in ("O", ""):
        return "O", ""
    return (tag[0].replace("M", "I"), tag[2:] or NAMELESS) if TAG.fullmatch(tag) else ("I", tag)


def scheme_of(sentences: Iterable[Sequence[str]]) -> str:
    """Return the prefixes of a span's first, inner and last word, and of its only one."""
    prefixes, starts = set[str](), {"B": 0, "I": 0}
    for tags in sentences:
        for before, tag in zip(["O", *tags], tags, strict=False):
            prefixes.add(prefix := parts_of(tag)[0])
            if before == "O" and prefix in starts:
                starts[prefix] += 1
    if prefixes & {*"ESLU"}:
        return "BIES" if prefixes & {*"ES"} else "BILU"
    return "IIII" if starts["I"] > starts["B"] else "BIIB"


def tags_of(spans: Iterable[Span], words: Words, scheme: str) -> list[str]:
    tags = ["O"] * len(words.starts)
    for label, start, end in sorted(spans, key=lambda span: span.start):
        own = words.touched(start, end)
        if not own or any(tags[index] != "O" for index in own):
            raise DlprioError(f"its span from {start} to {end} overlaps another, or has no token")
        first, inner, last, single = tuple(scheme)
        prefixes = single if len(own) == 1 else first + inner * (len(own) - 2) + last
        if first == "I" and own[0] and parts_of(tags[own[0] - 1])[1] == label:
            prefixes = f"B{prefixes[1:]}"  # as IOB1 parts two that touch
        for index, prefix in zip(own, prefixes, strict=True):
            tags[index] = f"{prefix}-{label}"
    return tags


def spelt_like(tags: Sequence[str], seen: Collection[str]) -> list[str]:
    """Spell tags as a file does: as B_PER, M-PER, B, or PER."""
    prefixed = [tag for tag in seen if tag != "O" and TAG.fullmatch(tag)]
    if not prefixed:
        return [tag[2:] or tag for tag in tags] if set(seen) - {"O"} else list(tags)
    joint, inner = prefixed[0][1:2], "M" if any(tag[0] == "M" for tag in prefixed) else "I"
    return [
        tag[0].replace("I", inner) + (joint + tag[2:] if joint and tag[2:] else "") for tag in tags
    ]
