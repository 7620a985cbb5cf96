"""The texts, for a ranker to compare their phrases."""

from dlprio_core.signals.cache import Entry
from dlprio_core.signals.store import Signal, SignalStore
from dlprio_core.tasks.spans.stand_in import stand_in
from dlprio_core.tasks.spans.words import Sentences


class SentencesSignal(Signal[Sentences]):
    name = "sentences"
    title = "the texts' words"

    def direct(self, signals: SignalStore, split: str, compute: bool) -> Sentences:
        return Sentences(signals.dataset.split(split))

    def recipe(self, signals: SignalStore, split: str) -> object:
        return signals.dataset.split(split).key

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        """Store nothing, since the split itself holds them."""


SENTENCES = SentencesSignal()
OWN_STAND_IN = stand_in
