"""What a format's reader returns, and what a format must provide."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from dlprio_core.arrays import Arrays
from dlprio_core.data.images import Images
from dlprio_core.settings import SourceSettings

LabelKind = Literal["names", "indices", "text"]
"""Class names; positions in the class list; or a table's text, which may be either."""


@dataclass
class Source:
    """A user's data as read, before anything is checked. Every sequence has one entry per item."""

    ids: list[str]
    labels: list[str | None]
    label_kind: LabelKind = "names"
    classes: list[str] = field(default_factory=list)
    """The class order that the source itself declares."""
    images: Images | None = None
    given: Arrays = field(default_factory=dict)
    """Any of `logits`, `features` and `embeddings`."""
    lines: list[int] | None = None
    """Each item's row as the user's own editor numbers it."""
    notices: list[str] = field(default_factory=list)
    guessed_column: str = ""
    """The column that gave the labels, if nothing but its being the only one says so."""


@dataclass(frozen=True)
class Format:
    name: str
    matches: Callable[[Path], bool]
    read: Callable[[Path, SourceSettings], Source]
    files: Callable[[Path, SourceSettings], Iterable[Path]] = lambda path, settings: [path]
    """Every file that `read` depends on: when one changes, the source is read again."""


def row_numbers(count: int) -> list[str]:
    return [str(row) for row in range(count)]
