"""What a page needs to show an item's input, whatever its modality."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.targets import landmark_unit
from dlprio_core.signals.workspace import Workspace

SHOWN_CHARACTERS = 1500


def looks(workspace: Workspace, name: str, rows: Sequence[int]) -> list[dict[str, Any]]:
    """Each item's `id` and `hash`, with the start of its `text` if it is one.

    With landmarks: the image's `size`, and the `scale` that turns their values into pixels.
    """
    split, unit = workspace.split(name), "none"
    if split.modality == "image" and "targets" in split.given:
        sizes = split.items[["width", "height"]].to_numpy()
        sample = np.s_[:: 1 + len(split) // 2000]
        setting = workspace.settings.landmarks
        unit = landmark_unit(split.given["targets"][sample], sizes[sample], setting)
    found = []
    for row in rows:
        look = {"id": split.ids[row], "hash": split.hashes[row]}
        if isinstance(split.inputs, Texts):
            text = split.inputs.text(row)
            look["text"] = text[:SHOWN_CHARACTERS] + "…" * (len(text) > SHOWN_CHARACTERS)
        if unit != "none":
            look["size"] = sizes[row].tolist()
            look["scale"] = [1, 1] if unit == "pixels" else look["size"]
        found.append(look)
    return found
