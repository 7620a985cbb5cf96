"""What a format's reader returns, and what a format must provide."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from dlprio_core.core.arrays import Arrays, FloatArray
from dlprio_core.core.settings import Reading
from dlprio_core.data.modalities.base import Inputs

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
    inputs: Inputs | None = None
    targets: FloatArray | None = None
    """A regression's labels: (items, width), with NaN in the rows that have none."""
    given: Arrays = field(default_factory=dict)
    """Any of `logits`, `predictions`, `features` and `embeddings`."""
    metadata: dict[str, list[str]] = field(default_factory=dict)
    """Other columns, as text. They slice the results, and no ranker sees them."""
    lines: list[int] | None = None
    """Each item's row as the user's own editor numbers it."""
    notices: list[str] = field(default_factory=list)
    layout: dict[str, Any] = field(default_factory=dict)
    """A table's `header` and `label_columns`, so that it can be written back."""
    guessed_column: str = ""
    """The column that gave the labels, if nothing but its being the only one says so."""

    @property
    def paths(self) -> Sequence[str]:
        return self.inputs.paths if self.inputs else ()


@dataclass(frozen=True)
class Format:
    name: str
    matches: Callable[[Path], bool]
    read: Callable[[Path, Reading], Source]
    files: Callable[[Path, Reading], Iterable[Path]] = lambda path, settings: [path]
    """Every file that `read` depends on: when one changes, the source is read again."""


class RowNumbers(list[str]):
    """The ids of a source that has none of its own. They shift when its rows do."""


def row_numbers(count: int) -> list[str]:
    return RowNumbers(map(str, range(count)))
