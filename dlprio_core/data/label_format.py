"""What a task must say about how its labels are read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from dlprio_core.core.arrays import Arrays, FloatArray
from dlprio_core.core.class_map import ClassMap
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.labels import Labels
from dlprio_core.core.plugins import Slot
from dlprio_core.core.settings import Reading
from dlprio_core.core.task import Task, tasks
from dlprio_core.data.classes import column_order
from dlprio_core.data.columns import Table, no_label_notice, plain, repeats
from dlprio_core.data.npz_arrays import as_matrix, as_texts
from dlprio_core.data.numbers import is_numeric
from dlprio_core.data.source import Source
from dlprio_core.data.split import Split

CellWriter = Callable[[str], list[str]]


class ModelHead(NamedTuple):
    """What a trial of the model has shown of its outputs."""

    width: int
    namings: list[list[str]]
    """The lists of class names that the model itself offers, the best first."""


def output_names(split: Split | None, head: ModelHead | None) -> list[str]:
    """Return the classes of a split's saved scores, or else the model's; none if it names none."""
    if split is not None:
        return split.classes
    return head.namings[0] if head and head.namings else []


class LabelFormat(ABC):
    """Reads a task's labels from a source, and knows how tables and spreadsheets hold them.

    Only `labels` must be written. By default a task is never recognised, but chosen in the
    settings; its labels reach `split.items["label"]` as the text that the source has; and its saved
    scores reach `split.given` from the array of an .npz that has the task's `outputs_name`.
    """

    numeric = False
    """The labels are numbers: a table stores them as such, and a spreadsheet may round them."""
    governs_pool = False
    """The pool is read as this task's if, and only if, a labelled train was recognised so."""
    label_arrays: tuple[str, ...] = ("labels",)
    """What the labels may be called in an .npz, the best name first."""

    def output_arrays(self, task: Task) -> tuple[str, ...]:
        """Return what the model's scores may be called in an .npz."""
        return (task.outputs_name,)

    def claims_table(self, table: Table, spare: list[int], settings: Reading) -> bool:
        """Return whether a table is plainly this task's, by the columns that are no input or id."""
        return False

    def claims_before_scores(self, table: Table, settings: Reading) -> bool:
        """Return the same, for a task that reads columns of scores in a way of its own."""
        return False

    def claims_labels(self, cells: Sequence[str], settings: Reading) -> bool:
        """Return whether the labels in a joined file are plainly this task's."""
        return False

    def claims_arrays(self, arrays: Arrays) -> bool:
        """Return whether an .npz is plainly this task's."""
        return False

    def score_columns(self, table: Table, free: list[int]) -> list[int]:
        """Return those of a table's `free` columns that hold the model's scores."""
        return []

    def read_scores(self, source: Source, table: Table, chosen: list[int]) -> None:
        """Give the source the scores in the columns that `score_columns` chose."""
        raise NotImplementedError

    def read_table(self, source: Source, table: Table, spare: list[int], settings: Reading) -> None:
        """Give the source its labels, and say in its layout which columns they came from."""
        label = table.column("label", settings.label_column)
        if label is not None:
            source.note(f"Labels are read from {table.named([label])}.", "labels")
        elif not settings.label_column:
            label = _guess_column(source, table, spare)
        if label is not None:
            source.labels, source.label_kind = [cell or None for cell in table.cells[label]], "text"
            source.layout["label_columns"] = [label]

    def read_arrays(self, source: Source, arrays: Arrays, path: Path, settings: Reading) -> None:
        """Give the source the labels and the scores of an .npz."""
        task = source.task(settings)
        if (scores := self.scores_in(arrays, path, task)) is not None:
            source.given[task.outputs_name] = scores
        if key := next((key for key in self.label_arrays if key in arrays), None):
            self.read_label_array(source, arrays[key], path, settings)

    def read_label_array(
        self, source: Source, array: NDArray[Any], path: Path, settings: Reading
    ) -> None:
        """Give the source the labels in an array of an .npz or .npy."""
        source.labels = [text or None for text in as_texts(array, "labels", path)]
        source.label_kind = "text"

    def scores_in(self, arrays: Arrays, path: Path, task: Task) -> FloatArray | None:
        """Return the (items, width) scores of an .npz, if it has any."""
        key = next((key for key in self.output_arrays(task) if key in arrays), None)
        return as_matrix(arrays[key], key, path) if key else None

    def settle_labels(self, source: Source, path: Path, settings: Reading) -> None:
        """Convert the labels for the index, whether a table, folders or a joined file gave them."""
        return None

    def claims_predictions(self, path: Path) -> bool:
        """Return whether a file or folder could hold this task's saved predictions."""
        return False

    def complete(self, source: Source, sizes: NDArray[Any], settings: Reading) -> None:
        """Do whatever needs each input's width and height, once those are known."""
        return None

    def spell_labels(self, source: Source, settings: Reading) -> None:
        """Give a source that was read only for its labels the text of each."""
        return None

    def in_class_order(
        self,
        scores: FloatArray,
        split: Split | None,
        head: ModelHead | None,
        splits: Sequence[Split],
        classes: Sequence[str],
    ) -> FloatArray:
        """Convert the scores that a `split` came with, or else the model's, to be for `classes`."""
        if split is not None and split.classes and split.classes != classes:
            return scores[:, column_order(split, classes)]
        return scores

    def rough_predictions(self, scores: FloatArray) -> NDArray[Any]:
        """Return a whole number for each item, which a retrained model would mostly repeat.

        It helps to tell which row is which item, once a source without ids has changed.
        """
        return scores.argmax(axis=1)

    def classes(
        self, configured: Sequence[str], splits: Sequence[Split], head: ModelHead | None
    ) -> list[str]:
        """Return the project's classes. Override it to infer them, and to check the outputs."""
        if not configured:
            raise DlprioError(
                "This task needs the names of its classes. Set `classes` (--classes)."
            )
        return list(configured)

    @abstractmethod
    def labels(self, split: Split, classes: Sequence[str]) -> Labels:
        """Return the labels that a split came with. Raise DlprioError for one that is invalid."""

    def cell_writer(self, split: Split, classes: ClassMap, first_label: int) -> CellWriter:
        """Return what turns a label's text into the cells of the split's own table."""
        return lambda text: [text]

    def misfit(self, split: Split, row: int, text: str) -> str | None:
        """Return why a label cannot be that of this very item, as a sentence."""
        return None

    def from_parts(self, parts: Sequence[Any]) -> str | None:
        """Return the one label that Label Studio's choices or regions make, if they do."""
        return None

    def tidy_column(self, cells: Sequence[str]) -> Sequence[str]:
        """Undo a spreadsheet's formatting of a column of labels."""
        return cells

    def rounded(self, text: str) -> str:
        """Return as much of a label's text as survives being saved by a spreadsheet."""
        return text

    def are_close(self, first: str, second: str) -> bool:
        """Return whether two texts differ by no more than a spreadsheet's rounding."""
        return False


def _guess_column(source: Source, table: Table, spare: list[int]) -> int | None:
    """Return the one column that could hold the labels, though its name does not say so."""
    header = table.header
    spare = [column for column in spare if not plain(header[column]).startswith("pred")]
    worded = [column for column in spare if not is_numeric(table.cells[column])]
    likely = spare if len(spare) == 1 else worded
    if len(likely) == 1 and repeats(table.cells[likely[0]]):
        source.guessed_column = header[likely[0]]
        return likely[0]
    if others := [header[column] for column in spare if header[column]]:
        source.note(no_label_notice(others), "labels")
    return None


FORMAT_SLOT = Slot[LabelFormat]("formats", "FORMAT")


def label_format(task: Task) -> LabelFormat:
    found = FORMAT_SLOT.of(task.plugin)
    assert found is not None, f"{task.plugin} defines no FORMAT"
    return found


def formats_to_try(settings: Reading) -> list[tuple[Task, LabelFormat]]:
    """Return the task that the settings name, or else every task, each with its format."""
    chosen = [task for task in tasks().values() if settings.task in ("auto", task.name)]
    return [(task, label_format(task)) for task in chosen if task.name not in settings.not_tasks]


def recognise(
    source: Source, settings: Reading, claims: Callable[[LabelFormat], bool]
) -> LabelFormat:
    """Return the format to read with. If the settings name no task, the first to claim it wins."""
    if settings.task == "auto":
        claimants = (task.name for task, form in formats_to_try(settings) if claims(form))
        source.recognised = next(claimants, "")
    return label_format(source.task(settings))
