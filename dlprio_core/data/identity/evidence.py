"""What can identify a row, as a table of 64-bit digests. They are stored: never change one."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlprio_core.core.arrays import Arrays, by_blocks
from dlprio_core.data.modalities.base import Inputs
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.source import LABEL_ARRAY

Digests = NDArray[np.uint64]
"""One per row. 0 means that the row has no such evidence."""
ID, INPUT, WORDS, LABEL, PREDICTED = "id", "input", "words", "label", "predicted"
STEM = "stem"
PLACE, PLACES = "place", "places"
"""Not digests: a row's number from 1, and how many there are, those set aside included."""
OUTPUTS, FEATURES, EMBEDDINGS = "outputs", "features", "embeddings"
COLUMN = "column:"
"""Starts the name of each of the source's other columns."""
MOST_COLUMNS = 8


def mixed(values: NDArray[Any]) -> Digests:
    """Scatter whole numbers over 64 bits, with SplitMix64's finaliser."""
    bits = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def joined(*columns: NDArray[Any]) -> Digests:
    """Digest several columns of whole numbers as one."""
    result = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        result = mixed(result ^ mixed(column))
    return result


def of_texts(texts: Iterable[str]) -> Digests:
    """Digest each text. An empty one gives 0."""
    codes, distinct = pd.factorize(np.array(list(texts), dtype=object))
    parts = (
        hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:8] if text else bytes(8)
        for text in distinct
    )
    return np.frombuffer(b"".join(parts), "<u8")[codes]


def of_rows(array: NDArray[Any]) -> Digests:
    """Digest each row of numbers, as float32: (rows, width) -> (rows,)."""
    factors = mixed(np.arange(array.shape[1])) | np.uint64(1)

    def digests(part: slice) -> Digests:
        bits = np.ascontiguousarray(array[part], np.float32).view(np.uint32)
        return mixed((bits * factors).sum(axis=1, dtype=np.uint64))

    return by_blocks(digests, *array.shape)


def counts_rows(cells: Iterable[str]) -> bool:
    """Return whether a column only numbers the rows, as a saved index does, and follows no item."""
    values = list(cells)
    first = 1 if values[:1] == ["1"] else 0
    return all(cell == str(number) for number, cell in enumerate(values, first))


def _words(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def gather(
    items: pd.DataFrame,
    numbered: bool,
    inputs: Inputs | None,
    given: Arrays,
    metadata: Mapping[str, "pd.Series[str]"],
) -> pd.DataFrame:
    """Collect a split's evidence, with a column for each kind that it has."""
    numbers = given.get(LABEL_ARRAY)
    found = {LABEL: of_texts(items["label"]) if numbers is None else of_rows(numbers)}
    if not numbered:
        found[ID] = of_texts(items["id"])
    if inputs:
        found[INPUT] = of_texts(items["hash"])
    if inputs and inputs.paths:
        found[STEM] = of_texts(re.sub(r".*[/\\]|\.[^./\\]*$", "", path) for path in inputs.paths)
    if isinstance(inputs, Texts) and numbered:
        found[WORDS] = of_texts(map(_words, inputs.texts(np.arange(len(items)))))
    if OUTPUTS in given:
        found |= {OUTPUTS: of_rows(given[OUTPUTS]), PREDICTED: mixed(given[PREDICTED])}
    found |= {name: of_rows(given[name]) for name in (FEATURES, EMBEDDINGS) if name in given}
    telling = [name for name in metadata if not counts_rows(metadata[name])]
    telling.sort(key=lambda name: -metadata[name].nunique())
    found |= {COLUMN + name: of_texts(metadata[name]) for name in telling[:MOST_COLUMNS]}
    return pd.DataFrame(found)
