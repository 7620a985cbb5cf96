"""What a task must say about how its labels are read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dlprio_core.core.labels import Labels
from dlprio_core.core.plugins import Slot
from dlprio_core.core.task import Task
from dlprio_core.data.split import Split

CellWriter = Callable[[str], list[str]]


class ModelHead(NamedTuple):
    """What a trial of the model has shown of its outputs."""

    width: int
    namings: list[list[str]]
    """The lists of class names that the model itself offers, the best first."""


class LabelFormat(ABC):
    """Reads a task's labels from a source, and knows how tables and spreadsheets hold them."""

    numeric = False
    """The labels are numbers: a table stores them as such, and a spreadsheet may round them."""

    def classes(
        self, configured: Sequence[str], splits: Sequence[Split], head: ModelHead | None
    ) -> list[str]:
        """Return the project's classes, having checked that the splits and the outputs agree."""
        return list(configured)

    @abstractmethod
    def labels(self, split: Split, classes: Sequence[str]) -> Labels:
        """Return the labels that a split came with."""

    def cell_writer(self, split: Split, classes: Sequence[str], first_label: int) -> CellWriter:
        """Return what turns a label's text into the cells of the split's own table."""
        return lambda text: [text]

    def tidy_column(self, cells: Sequence[str]) -> Sequence[str]:
        """Undo a spreadsheet's formatting of a column of labels."""
        return cells

    def rounded(self, text: str) -> str:
        """Return as much of a label's text as survives being saved by a spreadsheet."""
        return text

    def are_close(self, first: str, second: str) -> bool:
        """Return whether two texts differ by no more than a spreadsheet's rounding."""
        return False


FORMAT_SLOT = Slot[LabelFormat]("formats", "FORMAT")


def label_format(task: Task) -> LabelFormat:
    found = FORMAT_SLOT.of(task.plugin)
    assert found is not None, f"{task.plugin} defines no FORMAT"
    return found
