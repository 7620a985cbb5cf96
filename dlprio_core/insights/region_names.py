"""Names for regions that last while their items do, and a few words on what each is about."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, unit_rows
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.signals.meanings import MEANINGS, phrase_vectors
from dlprio_core.signals.phrases import PHRASES
from dlprio_core.signals.quality import flags_of

SAME = 0.5
"""Two regions are one if they share this much of all their items."""
SKETCHED, MOST_REMEMBERED = 32, 200
SAMPLE, MOST_WORDS, LEAST_SHARE = 2000, 4, 0.25
MOST_PHRASES, STANDS_OUT = 2, 1.0
"""A phrase must fit a region better than usual by this many standard deviations."""


def _sketch(fingerprints: IntArray) -> list[int]:
    """Return the lowest few, from which the overlap of two sets can be told (Broder 1997)."""
    return sorted(fingerprints.tolist())[:SKETCHED]


def _overlap(first: list[int], second: list[int]) -> float:
    lowest = sorted({*first, *second})[:SKETCHED]
    return len(set(first) & set(second) & set(lowest)) / len(lowest)


def numbers(queue: ReviewQueue, regions: Sequence[IntArray]) -> list[int]:
    """Number the regions. One that was met before keeps its number, and no other ever gets it."""
    store, fingerprints = queue.store, queue.dataset.split(queue.split).fingerprints
    fact, found = f"regions of {queue.name} in {queue.split}", list[int]()
    with store.transaction():
        known = {int(number): sketch for number, sketch in store.fact(fact, {}).items()}
        for sketch in (_sketch(fingerprints[rows]) for rows in regions):
            shares = {n: _overlap(sketch, other) for n, other in known.items() if n not in found}
            number = max(shares, key=shares.__getitem__, default=0)
            if shares.get(number, 0) < SAME:
                number = max(known, default=0) + 1
                known[number] = sketch
            found.append(number)
        kept = {*found, *sorted(known)[-MOST_REMEMBERED:]}
        store.set_fact(fact, {str(number): known[number] for number in sorted(kept)})
    return found


def _word_shares(inputs: Texts, rows: IntArray) -> dict[str, float]:
    texts = inputs.texts(rows[:: 1 + len(rows) // SAMPLE])
    each = (set(re.findall(r"[^\W\d_]{3,20}", text[:2000].casefold())) for text in texts)
    counts = Counter(word for words in each for word in words)
    return {word: count / len(texts) for word, count in counts.items()}


def _pictured(queue: ReviewQueue, regions: Sequence[IntArray]) -> list[list[str]]:
    """Return the phrases that fit each region's images far better than they fit the others."""
    signals, split = queue.signals, queue.split
    phrases = phrase_vectors(signals, split)
    if phrases is None or (vectors := signals.lookup(MEANINGS, split)) is None:
        return [[] for _ in regions]

    def fits(rows: IntArray) -> FloatArray:
        own = unit_rows(vectors[rows[:: 1 + len(rows) // SAMPLE]]) @ unit_rows(phrases).T
        return np.asarray(own - own.mean(axis=1, keepdims=True))

    usual = fits(np.arange(len(vectors)))
    middle, least = usual.mean(axis=0), STANDS_OUT * usual.std(axis=0)
    found = []
    for own in (fits(rows).mean(axis=0) for rows in regions):
        best = np.argsort(-(own - middle))[:MOST_PHRASES]
        found.append([PHRASES[k] for k in best if own[k] > 0 and own[k] - middle[k] > least[k]])
    return found


def descriptions(queue: ReviewQueue, regions: Sequence[IntArray]) -> list[str]:
    """Name the flaws that most of a region's items have, and the words that set it apart."""
    split, flags = queue.dataset.split(queue.split), flags_of(queue.signals, queue.split)
    texts = split.inputs if isinstance(split.inputs, Texts) and regions else None
    usual, found = _word_shares(texts, np.arange(len(split))) if texts else {}, []
    for rows, phrases in zip(regions, _pictured(queue, regions), strict=True):
        parts = [f"mostly {flaw}" for flaw, marked in flags.items() if marked[rows].mean() > 0.5]
        gains = {
            word: share * np.log(share / usual.get(word, 1 / SAMPLE))
            for word, share in (_word_shares(texts, rows) if texts else {}).items()
            if share >= max(LEAST_SHARE, 3 * usual.get(word, 0))
        }
        if words := sorted(gains, key=lambda word: (-gains[word], word))[:MOST_WORDS]:
            parts.append(f"about {', '.join(words)}")
        if phrases:
            parts.append(f"like {', '.join(phrases)}")
        found.append("; ".join(parts))
    return found
