"""Telling a cell of several labels from a class name that has a comma, or a decimal number."""

import re
from collections import Counter
from collections.abc import Iterable

from dlprio_core.data.classes import is_index

_SEPARATOR = re.compile(r"\s*[,;|#/\n]\s*")
_THOUSANDS = re.compile(r"\d{1,3}([, ]\d{3})+")
_USUAL_DECIMALS = {"0", "5", "25", "75"}


def _of_indices(counts: Counter[str]) -> list[str]:
    """Return the lists of class indices. 3,17 is one only where it is hardly a decimal number."""
    parts = {label: re.split(r"[\s,;|#]+", label) for label in counts}
    several = [label for label in counts if len(parts[label]) > 1]
    if len({len(some) for some in parts.values()}) == 1 or all(map(_THOUSANDS.fullmatch, several)):
        return []
    if not all(re.fullmatch(r"\d+,\d+", label) for label in several):
        return several
    decimals = {parts[label][1] for label in several}
    are_few = 2 * sum(counts[label] for label in several) < counts.total()
    known = [label for label in several if all(part in counts for part in parts[label])]
    is_plain = all(map(is_index, decimals)) and not decimals <= _USUAL_DECIMALS
    return known if are_few and is_plain and 2 * len(known) > len(several) else []


def _of_names(labels: list[str]) -> list[str]:
    """Return those whose every part also stands alone, or both first and later in others."""
    parts = {label: list(dict.fromkeys(filter(None, _SEPARATOR.split(label)))) for label in labels}
    first = {some[0] for some in parts.values() if some}
    later = {part for some in parts.values() for part in some[1:]}
    free = {*labels} | (first & later)
    return [label for label, some in parts.items() if len(some) > 1 and free.issuperset(some)]


def _of_words(labels: list[str]) -> list[str]:
    """Return those of several words, if a few words make up far more labels of varied length."""
    words = [label.split() for label in labels]
    vocabulary, lengths = {word for some in words for word in some}, set(map(len, words))
    stand_alone = 2 * len(vocabulary & {*labels}) > len(vocabulary)
    if len(lengths) < (3 if stand_alone else 5) or len(labels) <= 2 * len(vocabulary):
        return []
    return [label for label in labels if " " in label]


def first_with_several(cells: Iterable[str]) -> str | None:
    """Return the first of a column's cells that lists several labels, if any does."""
    counts = Counter(filter(None, cells))
    if all(re.fullmatch(r"[\d\s,;|#]+", label) for label in counts):
        found = _of_indices(counts)
    elif any(letter.isalpha() for label in counts for letter in label):
        worded = [label for label in counts if not re.fullmatch(r"[\d\s,.+-]+", label)]
        found = _of_names(worded) or _of_words(worded)
    else:
        found = []
    return next(iter(found), None)
