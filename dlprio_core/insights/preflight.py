"""What to know before a long scan: how the model sees its inputs, and the time and disk to come."""

import io
import shutil

import pandas as pd
from PIL import Image

from dlprio_core.core.progress import duration
from dlprio_core.insights.checks import first_preview
from dlprio_core.signals.encoders.choice import embedded_items, recorded_choice
from dlprio_core.signals.pace import PACE, Pace
from dlprio_core.signals.preview import PREVIEW
from dlprio_core.signals.scanning import signals_of
from dlprio_core.signals.store import SignalStore

START_SECONDS = 10.0
OTHER_SECONDS, OTHER_BYTES = 2.5e-3, 5000
"""A rough allowance per item, for sketches, neighbours and second opinions."""


def seen(signals: SignalStore) -> tuple[str, bytes] | None:
    """Return a sentence on what reaches a model of images, and a PNG of a few as they do."""
    preview = first_preview(signals)
    if preview is None or preview.seen is None:
        return None
    channels, height, width, least, most = preview.seen_as
    Image.fromarray(preview.seen).save(buffer := io.BytesIO(), "png")
    shape = f"{channels:.0f} x {height:.0f} x {width:.0f}"
    words = f"The model gets {shape} images, with values from {least:.2g} to {most:.2g}."
    return words, buffer.getvalue()


def time_embedder(signals: SignalStore) -> None:
    for name in signals.dataset.split_names[:1]:
        signals.lookup(PACE, name, compute=True)


def encoder_trial(signals: SignalStore) -> tuple[str, pd.DataFrame] | None:
    """Return a sentence on which encoder `auto` chose, and a table of those that it tried."""
    dataset = signals.dataset
    if (choice := recorded_choice(dataset)) is None:
        return None
    by_accuracy, rows = dataset.task.judged_by == "accuracy", []
    for tried in choice.tried:
        error, result = tried.error, tried.why_not
        if error is not None:
            result = f"predicts {1 - error:.1%} of labels" if by_accuracy else f"loss {error:.3g}"
        time = duration(tried.seconds * embedded_items(dataset)) if tried.seconds else ""
        rows.append((tried.encoder.title, str(tried.encoder.size or ""), time, result))
    table = pd.DataFrame(rows, columns=["encoder", "size", "time for all items", "result"])
    chosen = choice.chosen.encoder.title
    return f"The embedder is {chosen}, by a trial on {choice.labels:,} of your labels.", table


def expected(signals: SignalStore) -> tuple[float, float]:
    """Return the seconds and bytes of a first scan, from the pace of a few items."""
    dataset, seconds, size = signals.dataset, START_SECONDS, 0.0
    pace = signals.lookup(PACE, dataset.split_names[0]) or Pace()
    for split in dataset.splits:
        seconds += len(split) * (OTHER_SECONDS + pace.seconds)
        size += len(split) * (OTHER_BYTES + 2 * pace.width)
        if preview := signals.lookup(PREVIEW, split.name):
            wanted = (each for each in signals_of(dataset.task).values() if each.is_wanted(signals))
            passes = sum(signal.model_passes(signals, split.name) for signal in wanted)
            seconds += len(split) * passes * preview.seconds
            size += len(split) * 4 * (4 * preview.scores.shape[1] + preview.feature_width)
    return float(seconds), float(size)


def forecast(signals: SignalStore) -> str:
    seconds, size = expected(signals)
    disk = f"{size / 1e9:.1f} GB" if size > 1e9 else f"{max(1, round(size / 1e6))} MB"
    byol = ", not counting BYOL's training" if signals.settings.embedder.name == "byol" else ""
    free = shutil.disk_usage(signals.dataset.folder).free
    short = " That is more than is free." if size > free else ""
    return f"A first scan will take about {duration(seconds)}{byol}, and {disk} of disk.{short}"
