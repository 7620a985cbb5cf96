"""JSON Lines: one object per item. A JSON list of such objects is read too."""

import io
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Reading
from dlprio_core.data import json_text, other_tasks, records
from dlprio_core.data.columns import Table
from dlprio_core.data.decoding import code_page_notices, read_text
from dlprio_core.data.limits import CELL_BYTES, Allowance
from dlprio_core.data.source import Format, Source, has_suffix

SUFFIXES = (".jsonl", ".ndjson", ".json")


def read_objects(path: Path, encoding: str = "") -> dict[int, Any]:
    """Return the file's values by line, or by place in its list."""
    text, line = read_text(path, encoding), 1
    if text.lstrip().startswith("{"):
        with suppress(json.JSONDecodeError):  # as any file of several lines is
            other_tasks.check_coco(path, json_text.parse(text, f"{path}, line 1"))
    try:
        if text.lstrip().startswith("["):
            return dict(enumerate(json_text.parse(text, str(path)), start=1))
        found = {}
        for line, part in enumerate(io.StringIO(text, newline=None), start=1):
            if part.strip():
                found[line] = json_text.parse(part.strip(), f"{path}, line {line}")
        return found
    except json.JSONDecodeError as error:
        raise DlprioError(
            f"{path}, line {line + error.lineno - 1} is not valid JSON ({error.msg}). "
            "Give one object per line."
        ) from None


def read(path: Path, settings: Reading) -> Source:
    objects = read_objects(path, settings.encoding)
    if not objects:
        raise DlprioError(f"{path} holds no items.")
    for line, value in objects.items():
        if not isinstance(value, dict):
            raise DlprioError(f'{path}, row {line} must be an object, as in {{"text": "..."}}.')
    header = list(dict.fromkeys(key for value in objects.values() for key in value))
    Allowance(path, "give its objects the same keys").spend(CELL_BYTES * len(header) * len(objects))
    cells = [[records.as_cell(value.get(key)) for value in objects.values()] for key in header]
    source = records.to_source(Table(path, header, cells, list(objects)), settings)
    for notice in code_page_notices(path, settings.encoding):
        source.note(notice)
    return source


def _files(path: Path, settings: Reading) -> list[Path]:
    return [path, *map(Path, read(path, settings).paths)]


FORMAT = Format("JSONL", has_suffix(*SUFFIXES), read, _files)
