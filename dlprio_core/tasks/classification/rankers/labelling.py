"""What to label next. docs/methods.md has the method."""

from collections.abc import Callable

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, best_other, by_blocks, class_members, pick
from dlprio_core.core.queue_kinds import LABELS
from dlprio_core.numerics.means import closest_centres, refined_centres, spread_centres
from dlprio_core.ranking.contract import Evidence, HeadView, Ranker, Ranking, Reasons
from dlprio_core.signals.crowd import CROWD
from dlprio_core.tasks.classification.labels import ClassLabels

MOST_COVERED, ROUNDS = 10_000, 8
CLOSE_CALLS = 6
"""A batch is spread over this many times as many of the closest calls."""
RARE, FOR_RARE = 0.25, 0.15
"""A class with this share of the mean number of labels is rare; such get this much of a batch."""
WHY = [
    "",
    "It is typical of a group of items.",
    "It may be of a class that has few labels.",
    "It is unlike the items that have labels.",
    "It is a close call.",
]
OTHER, TYPICAL, OF_RARE_CLASS, UNLIKE, CLOSE = range(len(WHY))


def margins(log_probs: FloatArray) -> FloatArray:
    """Return the best class's probability less the next one's (Scheffer et al. 2001): (items,)."""

    def of_block(part: slice) -> FloatArray:
        two = np.exp(np.partition(log_probs[part], -2, axis=1)[:, -2:])
        return np.asarray(two[:, 1] - two[:, 0])

    return by_blocks(of_block, *log_probs.shape)


def spread_over(vectors: FloatArray, count: int, seed: int) -> IntArray:
    """Order rows in turns of one from each of `count` clusters, the most central ones first."""
    if not 0 < count < len(vectors):
        return np.arange(len(vectors))
    centres = refined_centres(vectors, spread_centres(vectors, count, seed), ROUNDS)
    owners = closest_centres(vectors, centres)
    by_distance = np.argsort(np.square(vectors - centres[owners]).sum(axis=1), kind="stable")
    turns = np.empty(len(vectors))
    for members in class_members(owners[by_distance]):
        turns[by_distance[members]] = np.arange(len(members)) + 1 / (1 + len(members))
    return np.argsort(turns, kind="stable")


def _of_rare_classes(head: HeadView, most: int) -> IntArray:
    """Return the items likeliest to be of the classes with few labels, a turn for each."""
    rare = np.flatnonzero(
        (head.counts < RARE * head.counts.mean()) & (np.ptp(head.log_probs[:500], axis=0) > 0)
    )
    rare = rare[np.argsort(head.counts[rare], kind="stable")][:most]
    if not len(rare):
        return head.candidates[:0]
    turns = min(most // len(rare), max(1, int(head.counts.mean())))
    best = np.argsort(-head.log_probs[np.ix_(head.candidates, rare)], axis=0, kind="stable")[:turns]
    return head.candidates[best.ravel()]


def _unlike_the_labelled(head: HeadView, sample: IntArray, count: int, seed: int) -> IntArray:
    """Return typical items of the parts of the data that lie furthest from any label."""
    vectors, examples = head.vectors(sample), head.examples[:: 1 + len(head.examples) // 3000]
    gaps = np.square(vectors - examples[closest_centres(vectors, examples)]).sum(axis=1)
    far = np.argsort(-gaps, kind="stable")[: 10 * count]
    return sample[far[spread_over(vectors[far], count, seed)[:count]]]


def _choices(head: HeadView, gaps: FloatArray, seed: int) -> list[tuple[int, IntArray]]:
    """Return the rows to label first, in groups by their reason."""
    sample = np.random.default_rng(seed).permutation(head.candidates)[:MOST_COVERED]
    if head.counts.sum() < head.wanted / 2:
        return [(TYPICAL, sample[spread_over(head.vectors(sample), head.wanted, seed)])]
    most = round(FOR_RARE * head.wanted)
    sought = [(OF_RARE_CLASS, _of_rare_classes(head, most))]
    if most and not head.counts.all():
        sought.append((UNLIKE, _unlike_the_labelled(head, sample, most, seed)))
    left = head.wanted - sum(len(rows) for _, rows in sought)
    close = head.candidates[np.argsort(gaps[head.candidates], kind="stable")[: CLOSE_CALLS * left]]
    return [*sought, (CLOSE, close[spread_over(head.vectors(close), left, seed)])]


def explain_labels(evidence: Evidence, scores: FloatArray, method: str) -> Ranking:
    """Offer the head's second class beside its first."""
    assert evidence.head is not None
    log_probs = evidence.head.log_probs
    first, knows = log_probs.argmax(axis=1), np.ptp(log_probs, axis=1) > 0
    second, sure = best_other(log_probs, first), np.exp(pick(log_probs, first))
    template = "It seems to be {predicted}." if knows.any() else "No class is suggested yet."
    suggested = ClassLabels.of(np.where(knows, second, -1), evidence.given.classes)
    # Where the first class is unlikely, that does not make the second one likely.
    chances = np.minimum(1 - sure, 0.5)
    return Ranking(
        scores, suggested, Reasons([template], np.zeros((len(sure), 0))).of, method, "", chances
    )


def _fused(evidence: Evidence) -> Ranking:
    assert evidence.head is not None
    gaps = margins(evidence.head.log_probs)
    scores, why = (1 - gaps.astype(float)) / 2, np.full(len(gaps), OTHER)
    if len(evidence.head.candidates):
        groups = _choices(evidence.head, gaps, evidence.settings.seed)
        chosen = np.concatenate([rows for _, rows in groups])
        # Backwards, so that a row which was chosen twice keeps its first place.
        scores[chosen[::-1]] = np.linspace(0.5, 1, len(chosen) + 1)[1:]
        for reason, rows in reversed(groups):
            why[rows] = reason
    return evidence.explained(scores, "fused").prefaced(WHY, why)


def _margin(evidence: Evidence) -> Ranking:
    assert evidence.head is not None
    gaps = margins(evidence.head.log_probs).astype(float)
    ties = np.random.default_rng([evidence.settings.seed, 0x5EED]).random(len(gaps))
    return evidence.explained((1 - gaps) * (1 - 1e-9 * ties), "margin")


def _ranker(name: str, title: str, summary: str, rank: Callable[[Evidence], Ranking]) -> Ranker:
    return Ranker(name, title, summary, LABELS, rank, (CROWD,), learns=True)


FUSED = _ranker(
    "fused", "Combined", "typical items, then varied close calls and rare classes", _fused
)
MARGIN = _ranker("margin", "Margin", "the closest calls between two classes", _margin)
