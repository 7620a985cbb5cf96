"""The embedder on a few items, to foretell a scan's time and disk."""

import time
from typing import NamedTuple

from dlprio_core.signals.cache import Entry
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.encoders import running
from dlprio_core.signals.encoders.candidates import BYOL, is_named
from dlprio_core.signals.encoders.choice import encoder_of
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
        brings_embeddings = "embeddings" in signals.dataset.split(split).given
        if brings_embeddings or signals.settings.embedder.name == BYOL:
            return "no pretrained embedder runs on it"
        return signals.obstacle(EMBEDDINGS, split)

    def prepare(self, signals: SignalStore) -> None:
        EMBEDDINGS.prepare(signals)

    def recipe(self, signals: SignalStore, split: str) -> object:
        return encoder_of(signals.dataset), is_named(signals.dataset), signals.device, VERSION

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        from dlprio_core.models.embedders import LoadError

        signals.progress("Trying the embedder", 0, 0)
        data = signals.dataset.split(split)
        assert data.inputs is not None
        try:
            embedder = running.load(signals, encoder_of(signals.dataset))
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
