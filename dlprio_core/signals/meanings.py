"""Each item in a space that words can be put into too, for a search by meaning."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import FloatArray, chunks
from dlprio_core.core.errors import NotReadyError
from dlprio_core.core.files import key_of, save_array
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.encoders import running
from dlprio_core.signals.encoders.choice import encoder_of
from dlprio_core.signals.phrases import PHRASES
from dlprio_core.signals.rowwise import RowWise, Work
from dlprio_core.signals.store import SignalStore


class Query(NamedTuple):
    """Some words, and all that it takes to embed them."""

    encoder: str
    size: int
    modality: str
    text: str

    def path(self, cache: Path) -> Path:
        return cache / "queries" / f"{key_of(*self)}.npy"


def shares_embeddings(signals: SignalStore, split: str) -> bool:
    """Return whether the split's embeddings come from a sentence encoder that dlprio can run."""
    data = signals.dataset.split(split)
    is_own = data.modality == "text" and "embeddings" not in data.given
    return is_own and not EMBEDDINGS.obstacle(signals, split)


def query_of(signals: SignalStore, split: str, text: str) -> Query:
    dataset, data, text = signals.dataset, signals.dataset.split(split), text.strip()
    if shares_embeddings(signals, split):
        return Query(*encoder_of(dataset), "text", text)
    if isinstance(data.inputs, Texts):
        return Query(data.inputs.embedder(data.survey), 0, "text", text)
    return Query(dataset.settings.embedder.search, 0, "caption", text)


_kept_loaded = lru_cache(1)(running.load_for)


def _save(cache: Path, query: Query, vectors: FloatArray) -> None:
    query.path(cache).parent.mkdir(parents=True, exist_ok=True)
    save_array(query.path(cache), vectors)


def embed_queries(cache: Path, queries: Sequence[Query], device: str) -> None:
    """Save the vectors of queries that share an encoder, which stays loaded for the next ones."""
    for rows in chunks(np.arange(len(queries)), 64):
        embedder = _kept_loaded(*queries[0][:3], device)
        texts = Texts.of(queries[row].text for row in rows)
        for row, vector in zip(rows, embedder.embed(texts, np.arange(len(rows))), strict=True):
            _save(cache, queries[row], vector)


def saved_vector(dataset: Dataset, query: Query) -> FloatArray | None:
    with suppress(OSError, ValueError, EOFError):  # there is none, or it is damaged
        return np.asarray(np.load(query.path(dataset.cache)), np.float32)
    return None


def query_vector(signals: SignalStore, query: Query) -> FloatArray:
    dataset = signals.dataset
    if saved_vector(dataset, query) is None and not dataset.passive:
        embed_queries(dataset.cache, [query], signals.device)
    if (vector := saved_vector(dataset, query)) is None:
        raise NotReadyError("These words have not been embedded yet. Search again.")
    return vector


def _phrases(query: Query) -> Query:
    return query._replace(modality="phrases", text=key_of(PHRASES))


def phrase_vectors(signals: SignalStore, split: str) -> FloatArray | None:
    """Return a vector for each of PHRASES, once the split's images have been indexed."""
    if signals.dataset.split(split).modality != "image":
        return None
    return saved_vector(signals.dataset, _phrases(query_of(signals, split, "")))


class MeaningsSignal(RowWise[FloatArray]):
    name = "meanings"
    title = "index for searching by meaning"
    step = "Indexing {} by meaning"
    value = "vectors"
    costly = True

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        is_known = signals.dataset.split(split).modality in ("text", "image")
        return None if is_known else "it has neither texts nor images"

    def direct(self, signals: SignalStore, split: str, compute: bool) -> FloatArray | None:
        if not shares_embeddings(signals, split):
            return None
        if compute:
            return signals.get(EMBEDDINGS, split)
        return signals.lookup(EMBEDDINGS, split)

    def recipe(self, signals: SignalStore, split: str) -> object:
        return *query_of(signals, split, ""), *signals.dataset.pixel_scales

    def work(self, signals: SignalStore, split: str) -> Work:
        signals.progress("Loading the encoder", 0, 0)
        query, data = query_of(signals, split, ""), signals.dataset.split(split)
        side = "text" if query.modality == "text" else "searched image"
        embedder = running.load_for(query.encoder, query.size, side, signals.device)
        return running.work_of(embedder, data)

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        if (query := query_of(signals, split, "")).modality == "caption":
            signals.progress("Loading the encoder", 0, 0)
            embedder = running.load_for(*query[:3], signals.device)
            vectors = embedder.embed(Texts.of(PHRASES), np.arange(len(PHRASES)))
            del embedder  # before the images' encoder takes as much memory
            _save(signals.dataset.cache, _phrases(query), vectors)
        super().compute(signals, split, entry)


MEANINGS = MeaningsSignal()
