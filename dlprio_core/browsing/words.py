"""Searching texts for words, whatever their case, accents and punctuation."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dlprio_core.core.arrays import FloatArray, IntArray

MOST_WORDS = 20
SATURATION, LENGTH_WEIGHT = 1.2, 0.75
"""BM25's k1 and b, at the usual values (Robertson and Zaragoza 2009)."""
UNSPACED = re.compile("[\u0e00-\u0fff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u2e80-\ua4cf]")
"""Scripts in which a word need not follow a space, such as Thai and Chinese."""


def folded(texts: Iterable[str]) -> pa.Array:
    """Return the texts in lower case, with no accents, and with a space around every word."""
    array = pa.array((f" {text} " for text in texts), pa.large_string())
    if not pc.all(pc.string_is_ascii(array)).as_py():
        array = pc.replace_substring_regex(pc.utf8_normalize(array, "NFKD"), "[\u0300-\u036f]", "")
    array = pc.replace_substring_regex(array, r"\p{Sc}", r" \0 ")  # a currency's sign is a word
    # Single spaces stay as they are, which saves most of the replacing.
    return pc.replace_substring_regex(
        pc.utf8_lower(array), r" ?[^\pL\pN\pM\p{Sc} ][^\pL\pN\pM\p{Sc}]*|  +", " "
    )


class WordIndex:
    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = folded(texts)
        lengths = pc.binary_length(self._texts).to_numpy()
        self._damping = SATURATION * (1 - LENGTH_WEIGHT + LENGTH_WEIGHT * lengths / lengths.mean())

    def _counts(self, part: str) -> IntArray:
        return np.asarray(pc.count_substring_regex(self._texts, part).to_numpy())

    def scores(self, query: str) -> FloatArray:
        """Score the texts that have the most of the query's words; any other gets -inf.

        A word also matches the start of a longer one, but counts more where it stands whole.
        """
        words = folded([query.encode(errors="replace").decode()])[0].as_py().split()[:MOST_WORDS]
        words = [word.replace("$", r"\$") for word in words]  # no other is special in a pattern
        scores, matched = np.zeros((2, len(self._texts)))
        for word in dict.fromkeys(words):
            start = word if UNSPACED.match(word) else f" {word}"
            found = self._counts(start)
            counts = (found + self._counts(f"{start} ")) / 2
            holders = np.count_nonzero(found)
            rarity = np.log1p((len(found) - holders + 0.5) / (holders + 0.5))
            scores += rarity * counts / (counts + self._damping)
            matched += found > 0
        if len(words) > 1:
            scores *= 1 + (self._counts(" ".join(words)) > 0)
        return np.where(matched >= max(matched.max(), 1), scores, -np.inf)
