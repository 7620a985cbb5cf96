"""The two columns by which dlprio knows a row of its own exports when it comes back."""

import re
from collections.abc import Iterable

FINGERPRINT, SNAPSHOT = "fingerprint", "snapshot"
DIGITS = 16
_FINGERPRINT = re.compile(rf"fp-([0-9a-f]{{{DIGITS}}})", re.IGNORECASE)


def fingerprints(keys: Iterable[str]) -> list[str]:
    """Return the start of each item's key, in a form that no spreadsheet takes for a number."""
    return [f"fp-{key[:DIGITS]}" if key else "" for key in keys]


def key_in(cell: str) -> str:
    """Return the start of the key in a fingerprint, or "" if the cell holds none of dlprio's."""
    found = _FINGERPRINT.fullmatch(cell)
    return found[1].lower() if found else ""
