"""What to know before a long scan: how the model sees its inputs, and the time and disk to come."""

import io
import shutil

import numpy as np
from PIL import Image

from dlprio_core.core.progress import duration
from dlprio_core.monitors.manipulations import MANIPULATIONS
from dlprio_core.monitors.signals.calibration import MOST_IN_FORCE, MOST_ITEMS, basis
from dlprio_core.signals.workspace import Workspace
from dlprio_core.tasks.classification.signals.stability import VIEWS

START_SECONDS = 10.0
OTHER_SECONDS, OTHER_BYTES = 2.5e-3, 5000
"""A rough allowance per item, for sketches, neighbours and second opinions."""


def seen(workspace: Workspace) -> tuple[str, bytes] | None:
    """A sentence on what reaches a model of images, and a PNG of a few as they do."""
    samples = (workspace.find("sample", name) or {} for name in workspace.split_names)
    sample = next((arrays for arrays in samples if "seen" in arrays), None)
    if sample is None:
        return None
    channels, height, width, least, most = sample["seen_as"]
    Image.fromarray(sample["seen"]).save(buffer := io.BytesIO(), "png")
    shape = f"{channels:.0f} x {height:.0f} x {width:.0f}"
    return (
        f"The model gets {shape} images, with values from {least:.2g} to {most:.2g}.",
        buffer.getvalue(),
    )


def time_embedder(workspace: Workspace) -> None:
    for name in workspace.split_names[:1]:
        workspace.find("pace", name, compute=True)


def expected(workspace: Workspace) -> tuple[float, float]:
    """The seconds and bytes of a first scan, from the pace of a few items."""
    pace = workspace.find("pace", workspace.split_names[0]) or {
        "seconds": np.zeros(1),
        "width": np.zeros(1),
    }
    passes = 1 + (workspace.modality == "image" and not workspace.regression) * sum(
        map(len, VIEWS.values())
    )
    suited = sum(made.modality == workspace.modality for made in MANIPULATIONS.values())
    seconds, size = START_SECONDS, 0.0
    for name in workspace.split_names:
        count, sample = len(workspace.split(name)), workspace.find("sample", name)
        seconds += count * (OTHER_SECONDS + pace["seconds"][0])
        size += count * (OTHER_BYTES + 2 * pace["width"][0])
        if sample is not None:
            policed = MOST_IN_FORCE * count * (name == workspace.split_names[-1])
            tried = min(count, MOST_ITEMS) * suited * (name == basis(workspace))
            policing = (policed + tried) * (workspace.settings.relations.use != [])
            seconds += (count * passes + policing) * sample["seconds"][0]
            size += count * 4 * (4 * sample[workspace.scores].shape[1] + sample["feature_width"][0])
    return seconds, size


def forecast(workspace: Workspace) -> str:
    seconds, size = expected(workspace)
    disk = f"{size / 1e9:.1f} GB" if size > 1e9 else f"{max(1, round(size / 1e6))} MB"
    byol = ", not counting BYOL's training" * (workspace.settings.embedder.name == "byol")
    short = " That is more than is free." * bool(size > shutil.disk_usage(workspace.folder).free)
    return f"A first scan will take about {duration(seconds)}{byol}, and {disk} of disk.{short}"
