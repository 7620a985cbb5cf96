"""What a page needs to show an item's input, whatever its modality."""

from collections.abc import Callable, Sequence
from typing import Any

from dlprio_core.core.plugins import Slot
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.modalities.texts import Texts

SHOWN_CHARACTERS = 1500

Overlays = Callable[[Dataset, str, Sequence[int]], list[dict[str, Any]]]
"""Returns what a task's editor needs in order to draw on each of these rows of a split."""
OVERLAYS_SLOT = Slot[Overlays]("overlays", "OVERLAYS")


def displays(dataset: Dataset, name: str, rows: Sequence[int]) -> list[dict[str, Any]]:
    """Return each item's `id` and `hash`, the start of its `text` if it is one, and its overlay."""
    split, overlays = dataset.split(name), OVERLAYS_SLOT.of(dataset.task.plugin)
    found = overlays(dataset, name, rows) if overlays else [{} for _ in rows]
    for row, display in zip(rows, found, strict=True):
        display |= {"id": split.ids[row], "hash": split.hashes[row]}
        if isinstance(split.inputs, Texts):
            text = split.inputs.text(row)
            ending = "…" if len(text) > SHOWN_CHARACTERS else ""
            display["text"] = text[:SHOWN_CHARACTERS] + ending
    return found
