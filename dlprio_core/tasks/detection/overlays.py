"""What a page needs in order to draw an image's boxes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dlprio_core.data.dataset import Dataset
from dlprio_core.tasks.detection.labels import as_boxes


def overlays(dataset: Dataset, name: str, rows: Sequence[int]) -> list[dict[str, Any]]:
    """Return each image's `size`, its given `boxes`, and the `crowds` that are to be ignored."""
    split, chosen = dataset.split(name), np.array(rows, np.int64)
    given = as_boxes(dataset.labels(name)).take(chosen).flat
    places = split.items["place"].to_numpy()[chosen]
    crowds = np.flatnonzero(split.tables["crowds"])
    homes, regions = split.tables["images"][crowds], split.tables["boxes"][crowds, :4]
    return [
        {
            "size": split.tables["sizes"][place].tolist(),
            "boxes": given.corners[given.images == index].round(1).tolist(),
            "crowds": regions[homes == place].round(1).tolist(),
        }
        for index, place in enumerate(places.tolist())
    ]


OVERLAYS = overlays
