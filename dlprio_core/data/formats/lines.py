"""A .txt file that is no table: a text on each line, fastText's lines, or paths with labels."""

import re
from collections.abc import Sequence

from dlprio_core.core.literals import compact
from dlprio_core.data import columns
from dlprio_core.data.records import SAMPLE, names_file
from dlprio_core.data.tables import Rows

Lines = list[tuple[int, str]]
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__([^\s,]+),?\s?")


def _fasttext(lines: Lines) -> Rows:
    rows: Rows = [(0, ["label", "text"])]
    for number, line in lines:
        labels = list(dict.fromkeys(_FASTTEXT_LABEL.findall(line)))
        cell = compact(labels) if len(labels) > 1 else "".join(labels)
        rows.append((number, [cell, _FASTTEXT_LABEL.sub("", line).rstrip()]))
    return rows


def _path_and_label(line: str) -> list[str]:
    """Part a line at the space after a file's name. Returns nothing if it starts with none."""
    for end in re.finditer(r"\.\w+( +(?![ ,;|])|$)", line[:500]):
        if names_file(name := line[: end.end()].rstrip()):
            return [name, line[end.end() :]]
    return []


def _listed_files(lines: Lines) -> Rows | None:
    if all(map(columns.is_known, lines[0][1].split())):
        lines = lines[1:]
    sample = [_path_and_label(line) for _, line in lines[:SAMPLE]]
    if not all(sample) or not any(label for _, label in sample):
        return None
    return [(0, ["path", "label"]), *((n, _path_and_label(line) or [line]) for n, line in lines)]


def as_rows(text: Sequence[str]) -> Rows | None:
    """Return the lines as rows under a header whose number is 0, or None if they are a table."""
    lines = [(number, line.strip()) for number, line in enumerate(text, 1) if line.strip()]
    first = [line for _, line in lines[:3]]
    if not first or all(map(columns.is_known, re.split("[,;\t]", first[0]))):
        return None
    if any(_FASTTEXT_LABEL.search(line) for _, line in lines):
        return _fasttext(lines)
    if "\t" in first[0]:
        return None
    if listed := _listed_files(lines):
        return listed
    if any(names_file(cell.strip(' "')) for line in first for cell in re.split("[,;]", line)):
        return None
    ends = [re.search(r"[;|]\s*([\w-]+)$", line) for _, line in lines[:SAMPLE]]
    if all(ends) and len({end[1] for end in ends if end}) < len(ends):
        return None
    return [(0, ["text"]), *((number, [line]) for number, line in lines)]
