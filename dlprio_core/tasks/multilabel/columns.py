"""Finding a table's tags and their scores."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.settings import Reading
from dlprio_core.data.classes import BITS, are_bits, spelling
from dlprio_core.data.columns import NO_COLUMN, Table, plain
from dlprio_core.data.numbers import is_numeric
from dlprio_core.data.other_tasks import holds_tags
from dlprio_core.data.several_labels import first_with_several
from dlprio_core.tasks.multilabel.labels import SEPARATORS, listed

SAMPLE = 5000
NAMES = ("tags", "tag", "categories", "classes", "genres", "topics", "emotions")
"""Beside those of any label."""
_SCORE = re.compile(r"(p|prob|proba|probs|probability|logit|score|pred)[\W_]+(.+)", re.I)


def tag_of(column: str) -> str:
    return re.sub(r"^(label|class|category|target|tag)_(?=.)", "", column)


def is_vector(sets: list[list[str]]) -> bool:
    """Return whether the lists are rows of 0 and 1, and not the numbers of tags."""
    has_repeats = any(len(set(tags)) < len(tags) for tags in sets)
    return has_repeats and len(set(map(len, sets))) == 1 and are_bits(t for s in sets for t in s)


def hold_sets(cells: Sequence[str], settings: Reading) -> bool:
    """Return whether cells plainly list tags. Lists of as many numbers each may be values."""
    lists = [tags for cell in cells[:SAMPLE] if cell and (tags := listed(cell)) is not None]
    if holds_tags(cells):
        return False
    if is_vector(lists):
        return any(tags.count("1") > 1 for tags in lists)
    if lists:
        are_numbers = all(re.fullmatch(r"-?\d+", tag) for tags in lists for tag in tags)
        lengths = set(map(len, lists))
        return 0 in lengths or len(lengths) > 1 or (lengths != {1} and not are_numbers)
    several = first_with_several(cells)
    if several is None or several in settings.telling_classes:
        return False
    mark = separator_of(cells, settings)  # one odd cell among many is more likely a slip
    joined = [cell for cell in cells if mark in cell]
    return len(set(joined)) > 1 or len(joined) > 0.05 * len(cells)


def separator_of(cells: Sequence[str], settings: Reading) -> str:
    """Find the mark between tags. A slash or a space is it only if a tag also stands alone."""
    names = set(settings.telling_classes)
    own = {cell for cell in set(cells) - names if cell and listed(cell) is None}
    for mark in SEPARATORS:
        between = re.compile(r"\S#\S" if mark == "#" else rf"\S\s*{re.escape(mark)}\s*\S")
        parts = [cell.split(mark) for cell in own if between.search(cell)]
        recur = pd.Series([part for some in parts for part in some], dtype=object)
        if parts and (mark not in "/ " or recur.isin(own).any() or recur.duplicated().mean() > 0.3):
            return mark
    return SEPARATORS[0]


def are_flags(cells: Sequence[str]) -> bool:
    return are_bits(set(cells) - {"-1"})


def bits_of(table: Table, chosen: list[int]) -> FloatArray:
    """Return (rows, columns) of 0 and 1, with NaN for an empty cell."""
    columns = [pd.Series(table.cells[column]) for column in chosen]
    each = [cells.map({c: BITS.get(spelling(c), "nan") for c in set(cells)}) for cells in columns]
    return np.column_stack(each).astype(float)


def label_columns(table: Table, settings: Reading) -> tuple[list[int], bool]:
    """Return the one column of sets or the several of 0 and 1, and whether that is a guess."""
    if settings.label_column == NO_COLUMN:
        return [], False
    if chosen := table.listed("label", settings.label_column):
        return chosen, False
    named = [column for column, name in enumerate(table.header) if plain(name) in NAMES]
    if (usual := table.column("label")) is not None or named:
        return [named[0] if usual is None else usual], False
    flags = [
        c for c, cells in enumerate(table.cells) if are_flags(cells) and c != table.column("id")
    ]
    flags = [column for column in flags if not _SCORE.fullmatch(table.header[column])]
    if len(flags) > 1:
        return flags, table.path.name != "_classes.csv"  # Roboflow's
    likely = [
        c
        for c, cells in enumerate(table.cells)
        if len(set(cells)) < len(cells) and hold_sets(cells, settings)
    ]
    return (likely, True) if len(likely) == 1 and table.header[0] == "column 1" else ([], False)


def claims(table: Table, settings: Reading) -> bool:
    chosen = [] if settings.labels else label_columns(table, settings)[0]
    if chosen and not settings.label_column and table.column("label") is None:
        others = (cells for column, cells in enumerate(table.cells) if column not in chosen)
        if any(1 < len(set(cells)) <= len(cells) / 5 and not is_numeric(cells) for cells in others):
            return False  # that column may well be the labels
    if len(chosen) > 1:
        are_all_flags = all(are_flags(table.cells[column]) for column in chosen)
        return are_all_flags and bool((np.nansum(bits_of(table, chosen), axis=1) > 1).any())
    return bool(chosen) and hold_sets(table.cells[chosen[0]], settings)


def score_columns(table: Table, free: list[int]) -> dict[int, str]:
    """Return the columns that are named like prob_joy, each with its tag."""
    marks = {c: found for c in free if (found := _SCORE.fullmatch(table.header[c]))}
    words = [found[1] for found in marks.values()]
    best = max(words, key=lambda word: (words.count(word) > 1, word != "pred"), default="")
    chosen = {c: found[2] for c, found in marks.items() if found[1] == best}
    return chosen if len(chosen) > 1 else {}
