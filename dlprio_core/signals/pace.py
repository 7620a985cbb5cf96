"""The embedder on a few items, to foretell a scan's time and disk."""

import time
from typing import NamedTuple

from dlprio_core.numerics import device
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.embeddings import BYOL, EMBEDDINGS, embedder_name, input_size, is_named
from dlprio_core.signals.preview import sample_rows
from dlprio_core.signals.store import Signal, SignalStore

VERSION = 2


class Pace(NamedTuple):
    """The embedder's seconds per item and its width; both 0 if it could not be loaded."""

    seconds: float = 0
    width: int = 0


class PaceSignal(Signal[Pace]):
    name = "pace"
    title = "the embedder's pace"
    value = Pace
    costly = True

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        if (
            "embeddings" in signals.dataset.split(split).given
            or embedder_name(signals.dataset) == BYOL
        ):
            return "no pretrained embedder runs on it"
        return signals.obstacle(EMBEDDINGS, split)

    def recipe(self, signals: SignalStore, split: str) -> object:
        dataset = signals.dataset
        return (
            embedder_name(dataset),
            is_named(dataset),
            input_size(dataset),
            signals.device,
            VERSION,
        )

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        from dlprio_core.models.embedders import LoadError, load_embedder

        signals.progress("Trying the embedder", 0, 0)
        data, chosen = signals.dataset.split(split), device.choose(signals.device)
        assert data.inputs is not None
        try:
            name, size = embedder_name(signals.dataset), input_size(signals.dataset)
            embedder = load_embedder(name, size, chosen, signals.dataset.modality)
        except LoadError:
            if is_named(signals.dataset):
                raise
            entry.put(seconds=0.0, width=0)
            return
        rows = sample_rows(len(data))[: embedder.batch_size]
        embedder.embed(data.inputs, rows)
        started = time.perf_counter()
        width = embedder.embed(data.inputs, rows).shape[1]
        seconds = (time.perf_counter() - started) / len(rows)
        entry.put(seconds=seconds, width=width)


PACE = PaceSignal()
