"""Running an encoder on some items. What it gives is cached where a whole scan will find it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.core.files import array_key, key_of
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.split import Split
from dlprio_core.numerics.device import choose
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.encoders.candidates import Encoder
from dlprio_core.signals.rowwise import Work, fill_rows
from dlprio_core.signals.store import SignalStore

if TYPE_CHECKING:
    from dlprio_core.models.embedders.base import Embedder

SIGNAL_NAME = "embeddings"
SOME = "some-"
"""Begins the name of an entry that holds only some of a split's items."""


def recipe_of(dataset: Dataset, encoder: Encoder) -> object:
    # A cache may hold what one of the hub's other encoders gave with the wrong pooling.
    named = dataset.settings.embedder.name
    pooled = ["pooled"] if "/" in named or named.startswith("hf:") else []
    return *encoder, *dataset.pixel_scales, *pooled


def _folder(dataset: Dataset, encoder: Encoder) -> Path:
    return dataset.cache / "signals" / SIGNAL_NAME / key_of(recipe_of(dataset, encoder))


def has_embedded_a_split(dataset: Dataset, encoder: Encoder) -> bool:
    entries = _folder(dataset, encoder).glob("*/")
    return any(Entry(each).was_done for each in entries if not each.name.startswith(SOME))


def load_for(name: str, size: int, modality: str, device: str) -> "Embedder":
    """Load an encoder for this kind of input. Only now is torch imported."""
    from dlprio_core.models.embedders import load_embedder

    return load_embedder(name, size, choose(device), modality)


def load(signals: SignalStore, encoder: Encoder) -> "Embedder":
    return load_for(*encoder, signals.dataset.modality, signals.device)


def work_of(embedder: "Embedder", data: Split) -> Work:
    inputs = data.inputs
    assert inputs is not None
    return Work(
        lambda rows, batch: {"vectors": embedder.embed(inputs, rows, batch)},
        embedder.batch_size,
        partial(embedder.read, inputs),
    )


def embed_rows(
    dataset: Dataset,
    data: Split,
    rows: IntArray,
    encoder: Encoder,
    work: Work,
    report: Callable[[int, int], None],
) -> FloatArray:
    """Return the embeddings of these rows, which are in rising order. The work is resumable."""
    entry = Entry(_folder(dataset, encoder) / f"{SOME}{key_of(data.inputs_key, array_key(rows))}")
    entry.complete(partial(fill_rows, entry, data, rows, work.results, report))
    return entry.get("vectors")
