"""What a format's reader returns, and what a format must provide."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dlprio_core.core.arrays import Arrays, FloatArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Reading
from dlprio_core.core.task import DEFAULT_TASK, Task, tasks
from dlprio_core.data.modalities.base import Inputs

LabelKind = Literal["names", "indices", "text"]
"""Class names; positions in the class list; or a table's text, which may be either."""
NoticeKind = Literal["labels", "other"]
"""One about the labels says where they come from, and is withdrawn if they are replaced."""
LABEL_ARRAY = "targets"
"""The name of a source's `label_array` in its split. Stored keys are made from it."""
FOLDER_LABELS = "folder_labels"
"""The key of a source's `layout` that is true if its labels are the names of its folders."""


class Notice(NamedTuple):
    text: str
    kind: NoticeKind


@dataclass
class Source:
    """A user's data as read, before anything is checked. Every sequence has one entry per item."""

    ids: list[str]
    labels: list[str | None]
    label_kind: LabelKind = "names"
    classes: list[str] = field(default_factory=list)
    """The class order that the source itself declares."""
    inputs: Inputs | None = None
    label_array: FloatArray | None = None
    """In place of `labels`, if they are numbers: (items, width), with a row of NaN for none."""
    given: Arrays = field(default_factory=dict)
    """Any of `features`, `embeddings` and the scores, which go by the task's `outputs_name`."""
    metadata: dict[str, list[str]] = field(default_factory=dict)
    """Other columns, as text. They slice the results, and no ranker sees them."""
    lines: list[int] | None = None
    """Each item's row as the user's own editor numbers it."""
    notices: list[Notice] = field(default_factory=list)
    layout: dict[str, Any] = field(default_factory=dict)
    """A table's `header` and `label_columns`, so that it can be written back."""
    guessed_column: str = ""
    """The column that gave the labels, if nothing but its being the only one says so."""
    label_refusal: DlprioError | None = None
    """Why its labels cannot be used. It is raised unless they are dropped or replaced."""
    recognised: str = ""
    """The task that claimed it, where the settings name none."""
    document: Any = None
    """What a task's own format has read, until the task turns it into the fields above."""
    tables: Arrays = field(default_factory=dict)
    """Arrays that are not by item, such as every box. They name an item by its place in `ids`."""

    @property
    def paths(self) -> Sequence[str]:
        return self.inputs.paths if self.inputs else ()

    def task(self, settings: Reading) -> Task:
        """Return the task under which it is read."""
        is_chosen = settings.task != "auto"
        return tasks()[settings.task if is_chosen else self.recognised or DEFAULT_TASK]

    def note(self, text: str, kind: NoticeKind = "other") -> None:
        self.notices.append(Notice(text, kind))

    def drop_folder_labels(self) -> None:
        """Forget labels that are only the names of its folders, but not the task."""
        if self.layout.get(FOLDER_LABELS):
            recognised = self.recognised
            self.drop_labels()
            self.recognised = recognised

    def drop_labels(self) -> None:
        """Forget the labels, what was said of them, and a task that only they gave away."""
        self.labels, self.label_array = [None] * len(self.ids), None
        self.layout.pop(FOLDER_LABELS, None)
        self.label_refusal = None
        self.notices = [notice for notice in self.notices if notice.kind != "labels"]
        if self.guessed_column:
            self.guessed_column, self.layout["label_columns"] = "", []
        if self.recognised and tasks()[self.recognised].outputs_name not in self.given:
            self.recognised = ""


@dataclass(frozen=True)
class Format:
    name: str
    matches: Callable[[Path], bool]
    read: Callable[[Path, Reading], Source]
    files: Callable[[Path, Reading], Iterable[Path]] = lambda path, settings: [path]
    """Every file that `read` depends on: when one changes, the source is read again."""
    claims: Callable[[Path, Reading], bool] = lambda path, settings: False
    """For a task's own format, in place of `matches`."""


def has_suffix(*suffixes: str) -> Callable[[Path], bool]:
    return lambda path: path.is_file() and path.suffix.lower() in suffixes


class RowNumbers(list[str]):
    """The ids of a source that has none of its own. They shift when its rows do."""


def row_numbers(count: int) -> list[str]:
    return RowNumbers(map(str, range(count)))
