"""What a page needs in order to mark a text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dlprio_core.data.dataset import Dataset
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.tasks.spans.words import words_of


def overlays(dataset: Dataset, name: str, rows: Sequence[int]) -> list[dict[str, Any]]:
    """Return each item's `whole` text, its `words` as starts and ends, and its given `marks`."""
    split, labels = dataset.split(name), dataset.labels(name).take(np.array(rows, np.int64))
    if not isinstance(split.inputs, Texts):
        return [{} for _ in rows]
    each = zip(rows, map(split.inputs.text, rows), labels.texts(), strict=True)
    return [
        {"whole": text, "words": words_of(split, row, text), "marks": own}
        for row, text, own in each
    ]


OVERLAYS = overlays
