"""JSON from a user's file, nested no deeper than any code that handles it can follow."""

import json
from typing import Any

from dlprio_core.core.errors import DlprioError

MOST_DEPTH = 100


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MOST_DEPTH):
        if not level:
            break
        inside = (part.values() if isinstance(part, dict) else part for part in level)
        level = [each for values in inside for each in values if isinstance(each, dict | list)]
    return bool(level)


def parse(text: str, where: str) -> Any:
    """Parse it as `json.loads` does, but refuse what is valid and beyond the limits."""
    try:
        value = json.loads(text)
        if text.count("[") + text.count("{") <= MOST_DEPTH or not _is_too_deep(value):
            return value
    except RecursionError:
        pass
    except json.JSONDecodeError:
        raise
    except ValueError:  # Python's own limit on the digits of an integer
        raise DlprioError(f"{where} holds a number too long to read. Put it in quotes.") from None
    raise DlprioError(
        f"{where} is nested more than {MOST_DEPTH} deep, which is the limit for JSON. Flatten it."
    )
