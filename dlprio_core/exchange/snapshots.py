"""What an exported row said, in a cell of its own, so that an import can tell what was edited.

It holds digests, which a spreadsheet's Replace All and its number formats both leave alone.
"""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from dlprio_core.core.files import digest
from dlprio_core.core.task import tasks
from dlprio_core.data.label_format import LabelFormat

STATUSES = (
    *("unreviewed", "confirmed", "corrected", "labelled", "pending", "disputed"),
    *("unusable", "ambiguous", "wrong", "unsure", "class", "values", "model-labelled"),
)
"""An item's status, or a verdict's kind. Exports hold their positions: only add at the end."""
_SNAPSHOT = re.compile(r"s([0-9a-f])-([0-9a-f]{8})(?:-([0-9a-f]{12}))?")


class Snapshot(NamedTuple):
    status: str
    label: str
    """As `label_mark` gives it."""
    action: str
    """The `action_mark` of the latest verdict that the row took into account, or ""."""

    @staticmethod
    @lru_cache(maxsize=4096)
    def read(cell: str) -> "Snapshot | None":
        found = _SNAPSHOT.fullmatch(cell.lower())
        if not found or int(found[1], 16) >= len(STATUSES):
            return None
        return Snapshot(STATUSES[int(found[1], 16)], found[2], found[3] or "")


@lru_cache(maxsize=4096)
def label_mark(label: str, form: LabelFormat) -> str:
    return digest(form.rounded(label).encode(errors="surrogatepass"))[:8]


def as_status(kind: str) -> str:
    """Return a status as it is, and any later task's kind of verdict as "class"."""
    is_later = kind not in STATUSES and any(task.answer_kind == kind for task in tasks().values())
    return "class" if is_later else kind


def action_mark(uid: str) -> str:
    return digest(uid.encode())[:12]


def snapshots(
    statuses: Iterable[str], labels: Iterable[str], uids: Iterable[str], form: LabelFormat
) -> list[str]:
    """Return each row's cell. A row that no verdict went into has an empty uid."""

    @cache
    def cell(status: str, label: str, uid: str) -> str:
        said = f"s{STATUSES.index(as_status(status)):x}-{label_mark(label, form)}"
        return f"{said}-{action_mark(uid)}" if uid else said

    return list(map(cell, statuses, labels, uids))
