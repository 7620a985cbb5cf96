"""Trying encoders on a sample of the user's labels, within a budget of time."""

import time
from collections.abc import Sequence
from functools import partial

import numpy as np
from filelock import FileLock

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.labels import Labels
from dlprio_core.core.progress import Progress
from dlprio_core.data.dataset import Dataset
from dlprio_core.numerics import device
from dlprio_core.signals import stand_in
from dlprio_core.signals.encoders import running
from dlprio_core.signals.encoders.candidates import Encoder, rivals, usual_encoder
from dlprio_core.signals.encoders.choice import Choice, Tried, embedded_items, recorded_choice
from dlprio_core.signals.rowwise import Work
from dlprio_core.signals.store import SignalStore

FEWEST_LABELS = 400
"""With fewer, a trial could not tell the encoders apart."""
SAMPLE_SHARE, FEWEST_TRIED, MOST_TRIED = 0.1, 150, 600
PER_CLASS = 20
"""The sample keeps to so few classes that each can have this many items."""
MOST_TIMED = 32
TOO_SLOW = "too slow for the budget"


def labelled_split(dataset: Dataset) -> str | None:
    """Return the split on whose labels encoders can be tried, if there is one."""
    brings_embeddings = any("embeddings" in split.given for split in dataset.splits)
    if brings_embeddings or not stand_in.STAND_IN_SLOT.of(dataset.task.plugin):
        return None
    for split in dataset.splits:
        if split.inputs and split.has_labels and len(split) >= FEWEST_LABELS:
            labels = dataset.labels(split.name)
            strata = labels.strata[labels.present]
            if len(strata) >= FEWEST_LABELS and (np.ptp(strata) or not labels.classes):
                return split.name
    return None


def sample_of(labels: Labels) -> IntArray:
    """Return a random sample of the commonest classes' rows, in rising order."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labels.present))
    size = int(np.clip(SAMPLE_SHARE * len(rows), FEWEST_TRIED, MOST_TRIED))
    kinds, counts = np.unique(labels.strata[rows], return_counts=True)
    commonest = np.argsort(-counts, kind="stable")
    enough = 1 + int(np.searchsorted(counts[commonest].cumsum(), size))
    kept = kinds[commonest[: max(enough, size // PER_CLASS)]]
    return np.sort(rows[np.isin(labels.strata[rows], kept)][:size])


def _seconds_per_item(work: Work, rows: IntArray) -> float:
    """Time a batch, without reading it. The first of a shape is slower, so the best try counts."""
    some = rows[: min(work.size, MOST_TIMED)]
    batch, times = work.read(some), []
    for _ in range(3):
        started = time.perf_counter()
        work.run(some, batch)
        times.append(time.perf_counter() - started)
    return min(times) / len(some)


def _errors(signals: SignalStore, vectors: FloatArray, labels: Labels) -> FloatArray:
    """Return how far the task's stand-in misses each label, out of fold."""
    task = signals.dataset.task
    scores = stand_in.scores(signals, labels, *stand_in.projected(vectors))
    if task.judged_by == "accuracy":
        return labels.differs(task.predictions(scores, labels.classes)).astype(np.float32)
    return task.output_form().losses(scores, labels.targets())


def try_encoder(
    signals: SignalStore, split: str, encoder: Encoder, most_seconds: float, progress: Progress
) -> tuple[Tried, FloatArray | None]:
    """Try an encoder, unless it takes over `most_seconds` an item. Also return its errors."""
    from dlprio_core.models.embedders import LoadError

    dataset, step = signals.dataset, f"Trying the encoder {encoder.title}"
    data, labels = dataset.split(split), dataset.labels(split)
    rows = sample_of(labels)
    progress(step, 0, 0)
    try:
        work = running.work_of(running.load(signals, encoder), data)
    except DlprioError as error:
        cause = error.cause if isinstance(error, LoadError) else str(error).rstrip(".")
        return Tried(encoder, why_not=f"could not be loaded ({cause})"), None
    if (seconds := _seconds_per_item(work, rows)) > most_seconds:
        return Tried(encoder, seconds, why_not=TOO_SLOW), None
    vectors = running.embed_rows(dataset, data, rows, encoder, work, partial(progress, step))
    errors = _errors(signals, vectors, labels.take(rows))
    return Tried(encoder, seconds, float(errors.mean())), errors


def try_encoders(
    signals: SignalStore,
    split: str,
    encoders: Sequence[Encoder],
    most_seconds: float,
    progress: Progress,
) -> dict[Tried, FloatArray | None]:
    """Try each encoder at the largest of its sizes that is quick enough."""
    results: dict[Tried, FloatArray | None] = {}
    settled: set[str] = set()
    for encoder in encoders:
        if encoder.name not in settled:
            tried, errors = try_encoder(signals, split, encoder, most_seconds, progress)
            results[tried] = errors
            if errors is not None or not tried.seconds:
                settled.add(encoder.name)
    return results


def _is_clearly_better(errors: FloatArray, usual: FloatArray) -> bool:
    """Return whether the gain over the usual encoder is more than its standard error."""
    gains = usual - errors
    return bool(gains.mean() > gains.std() / np.sqrt(len(gains)))


def _is_due(dataset: Dataset) -> bool:
    if not rivals(dataset, heavy=True) or recorded_choice(dataset):
        return False
    # Another encoder would change a stand-in's predictions under those who are reviewing them.
    return not running.has_embedded_a_split(dataset, usual_encoder(dataset))


def _choice(signals: SignalStore, split: str) -> Choice | None:
    dataset, progress = signals.dataset, signals.progress
    others = rivals(dataset, heavy=device.accelerator(signals.device) is not None)
    if not others:
        return None
    usual, its_errors = try_encoder(signals, split, usual_encoder(dataset), np.inf, progress)
    if its_errors is None:
        return None
    most_seconds = 60 * signals.settings.embedder.minutes / embedded_items(dataset)
    results = try_encoders(signals, split, others, most_seconds, progress)
    better = {
        tried: errors.mean()
        for tried, errors in results.items()
        if errors is not None and _is_clearly_better(errors, its_errors)
    }
    chosen = min(better, key=better.__getitem__, default=usual)
    return Choice(chosen=chosen, tried=[usual, *results], labels=len(its_errors))


def choose_encoder(signals: SignalStore) -> None:
    """Hold the trial and record its choice, if the project is due one."""
    dataset = signals.dataset
    if not _is_due(dataset) or (split := labelled_split(dataset)) is None:
        return
    with FileLock(dataset.cache / "encoder-trial.lock"):
        if _is_due(dataset) and (choice := _choice(signals, split)):
            choice.save(dataset)
