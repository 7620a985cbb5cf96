"""Reading classes from a source."""

from collections.abc import Sequence

from dlprio_core.core.labels import Labels
from dlprio_core.data.label_format import CellWriter, LabelFormat, ModelHead
from dlprio_core.data.labels import class_list, is_index, label_indices, positions
from dlprio_core.data.split import Split
from dlprio_core.tasks.classification.labels import ClassLabels


class ClassFormat(LabelFormat):
    def classes(
        self, configured: Sequence[str], splits: Sequence[Split], head: ModelHead | None
    ) -> list[str]:
        width, namings = head or (None, [])
        return class_list(configured, splits, width, namings)

    def labels(self, split: Split, classes: Sequence[str]) -> Labels:
        return ClassLabels.of(label_indices(split, classes), classes)

    def cell_writer(self, split: Split, classes: Sequence[str], first_label: int) -> CellWriter:
        """Write classes in the table's own spelling or numbering."""
        used = split.label_names
        own = {classes[index]: name for name, index in positions(used, classes).items()}
        if used and all(map(is_index, used)) and (first_label or not any(map(is_index, classes))):
            own = {name: str(index + first_label) for index, name in enumerate(classes)}
        return lambda name: [own.get(name, name)]


FORMAT = ClassFormat()
