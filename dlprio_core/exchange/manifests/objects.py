"""Editing JSON in place, so that other values keep their digits, escapes and layout."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dlprio_core.data.formats import jsonl
from dlprio_core.exchange.manifests.edits import Edits, like
from dlprio_core.exchange.manifests.encoded import TextFile

_DECODER = json.JSONDecoder(strict=False)
_START = re.compile(r"[^\s\0,:]")


def _parts(text: str, opening: str) -> Iterator[tuple[Any, int, int]]:
    """Yield each value directly in the text's list or object, keys too, with its start and end."""
    end = text.index(opening) + 1
    while (found := _START.search(text, end)) and found[0] not in "]}":
        value, end = _DECODER.raw_decode(text, found.start())
        yield value, found.start(), end


def _with_value(item: str, name: str, value: str) -> str:
    """Return an object's text with one member replaced, or added at its end."""
    parts = list(_parts(item, "{"))
    ranges = {key[0]: old[1:] for key, old in zip(parts[::2], parts[1::2], strict=True)}
    if name in ranges:
        start, end = ranges[name]
        return item[:start] + value + item[end:]
    end = parts[-1][2] if parts else item.index("{") + 1
    return f"{item[:end]}{', ' if parts else ''}{json.dumps(name)}: {value}{item[end:]}"


def edited(path: Path, edits: Edits) -> bytes:
    file = TextFile.read(path, edits.encoding)
    items = jsonl.read_objects(path, edits.encoding).values()
    text, escaped = file.text, file.text.isascii() or not file.encoding.startswith("utf")
    names = {column: edits.header[column] for column in edits.columns}
    examples = {c: edits.example_of(item.get(name) for item in items) for c, name in names.items()}

    def corrected(line: int, item: str) -> str:
        for column, label in edits.cells.get(line, {}).items():
            value = json.dumps(like(label, examples[column]), ensure_ascii=escaped)
            item = _with_value(item, names[column], value)
        return item

    if not text.lstrip().startswith("["):
        lines = enumerate(io.StringIO(text, newline=""), start=1)
        return file.with_text("".join(corrected(*n) for n in lines if n[0] not in edits.dropped))
    ranges = [part[1:] for part in _parts(text, "[")]
    pieces = [text[: ranges[0][0]]]
    for line, (start, end) in enumerate(ranges, start=1):
        if line not in edits.dropped:
            comma = text[ranges[line - 2][1] : start] if len(pieces) > 1 else ""
            pieces.append(comma + corrected(line, text[start:end]))
    return file.with_text("".join(pieces) + text[ranges[-1][1] :])
