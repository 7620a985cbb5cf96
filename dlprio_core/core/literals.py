"""Lists and objects in a table's cell, as JSON or Python writes them."""

import ast
import json
from contextlib import suppress
from typing import Any


def literal(text: str) -> Any:
    """Return the value that a cell spells out, or None."""
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return read(text)
    return None


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
