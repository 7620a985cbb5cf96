"""The classes' names, embedded in the space of a search by meaning."""

import re

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.settings import ROUNDS
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.meanings import (
    MEANINGS,
    Query,
    embed_queries,
    query_of,
    saved_vector,
    shares_embeddings,
)
from dlprio_core.signals.outputs import uses_stand_in
from dlprio_core.signals.store import Needs, Signal, SignalStore

PLACEHOLDER = re.compile(r"((class|label|category|cluster|c) ?)?(\d+|[a-z])", re.IGNORECASE)


def as_words(name: str) -> str:
    """Return a name as an encoder best reads it; empty for one that says nothing, like class_3."""
    words = " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[_/-]", " ", name).split())
    return "" if PLACEHOLDER.fullmatch(words) else words


def _queries(signals: SignalStore) -> dict[int, Query]:
    is_text, names = signals.dataset.modality == "text", map(as_words, signals.dataset.classes)
    plain = query_of(signals, "pool", "")
    return {
        index: plain._replace(text=words if is_text else f"a photo of {words}")
        for index, words in enumerate(names)
        if words
    }


def name_vectors(signals: SignalStore) -> dict[int, FloatArray]:
    """Return by class the names that have been embedded. A new class takes none of them away."""
    if signals.obstacle(CLASS_NAMES, "pool"):
        return {}
    signals.lookup(CLASS_NAMES, "pool", compute=True)
    saved = {i: saved_vector(signals.dataset, query) for i, query in _queries(signals).items()}
    return {index: vector for index, vector in saved.items() if vector is not None}


class ClassNamesSignal(Signal[FloatArray]):
    """Saves each name's vector as a search saves its words. Its own value is only their count."""

    name = "names"
    title = "meanings of the class names"
    value = "count"
    splits = ("pool",)

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        dataset = signals.dataset
        is_round = dataset.settings.model.spec.startswith(f"hf:{ROUNDS}/")
        if not dataset.task.gives_class_logits or not (is_round or uses_stand_in(dataset, split)):
            return "they serve only where classes have no model of the user's"
        # Indexing images by meaning takes too long to do unasked.
        is_indexed = dataset.modality == "image" and signals.lookup(MEANINGS, split) is not None
        if not is_indexed and not shares_embeddings(signals, split):
            return "its items are in no space that words can be put into"
        return None

    def inputs(self, signals: SignalStore, split: str) -> Needs:
        return [(EMBEDDINGS, split)]

    def recipe(self, signals: SignalStore, split: str) -> object:
        return query_of(signals, split, ""), signals.dataset.classes

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        signals.progress("Reading the class names", 0, 0)
        dataset, queries = signals.dataset, _queries(signals).values()
        missing = [query for query in queries if saved_vector(dataset, query) is None]
        embed_queries(dataset.cache, missing, signals.device)
        entry.put(count=np.array([len(queries)]))


CLASS_NAMES = ClassNamesSignal()
