"""Ranking items by the chance that any tag is missing or extra. docs/methods.md has the method."""

from functools import partial
from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray, chunks
from dlprio_core.core.labels import Labels
from dlprio_core.core.queue_kinds import FAILURES, FAULTS
from dlprio_core.numerics.odds import MOST_ROWS, Terms, refitted, sigmoid
from dlprio_core.ranking.contract import Evidence, Ranking
from dlprio_core.ranking.parts import (
    Suspicions,
    claims_and_answers,
    support,
)
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.tasks.multilabel.labels import Tags

WATCHED = 12
"""Of the tags that an item lacks, this many of the likeliest are suspected."""
LEFT_OUT, EXTRA = 0.08, 0.05
"""Before any verdict: the shares of true tags that are left out, and of given ones too many."""
SPREADS, TAG_SPREAD = np.array([1.5, 0.4, 0.4, 0.7]), 1.5


class Suspects(NamedTuple):
    """An entry for each tag of an item that may be the wrong way round."""

    items: IntArray
    tags: IntArray
    claimed: BoolArray
    log_odds: FloatArray
    by_model: FloatArray
    """The model's own log-odds that the claim is wrong."""


def _cells(scores: FloatArray, claims: Labels) -> tuple[IntArray, ...]:
    rows, count = np.flatnonzero(claims.present), min(WATCHED, scores.shape[1])
    watched = claims.values & claims.present[:, None]
    for some in chunks(rows, 10_000):
        best = np.argpartition(np.where(watched[some], np.inf, -scores[some]), count - 1)
        watched[some[:, None], best[:, :count]] = True
    return np.nonzero(watched)


def _expected(scores: FloatArray, given: Labels, items: IntArray, tags: IntArray) -> FloatArray:
    """Return the log-odds that these tags are given, by the model and by each item's other tags."""
    generator, rows = np.random.default_rng(0), np.flatnonzero(given.present)
    width = scores.shape[1]
    cells = generator.choice(len(rows) * width, min(MOST_ROWS - 1, len(rows) * width), False)
    items, tags = np.r_[rows[cells // width], items], np.r_[cells % width, tags]
    sample = generator.permutation(rows)[:50_000]
    has = given.values[sample].astype(np.float32)
    together, foreseen = has.T @ has, has.T @ sigmoid(scores[sample].astype(np.float32))
    own, in_sample = given.values[items, tags], np.isin(items, sample)
    # How much more often each other tag of the item comes with this one than the model foresees.
    company, rival = np.zeros(len(items)), np.zeros(len(items))
    for part in chunks(np.arange(len(items)), 1 + 2_000_000 // width):
        others = given.values[items[part]]
        others[np.arange(len(part)), tags[part]] = False
        seen = together.T[tags[part]] - (own & in_sample)[part, None]
        company[part] = (others * np.log((seen.clip(0) + 2) / (foreseen.T[tags[part]] + 2))).sum(1)
        rival[part] = np.where(others, sigmoid(scores[items[part]]), 0).max(axis=1)
    count, sure = given.values.sum(axis=1)[items] - own, scores[items, tags].clip(-12, 12)
    facts = np.column_stack([np.ones(len(sure)), sure, count == 0, np.log1p(count), company, rival])
    terms = Terms(sure, facts, np.array([2, 0.5, 2, 1, 1, 1]), tags, 1.0)
    return refitted(terms, np.arange(len(cells)), own[: len(cells)])[len(cells) :]


def _of_labels(scores: FloatArray, given: Labels) -> Suspects:
    items, tags = _cells(scores, given)
    claimed, expected = given.values[items, tags], _expected(scores, given, items, tags)
    added = EXTRA * max(given.values[given.present].mean(), 1e-6)
    odds = np.where(claimed, np.log(added) - expected, np.log(LEFT_OUT) + expected)
    sure = scores[items, tags].clip(-12, 12)
    return Suspects(items, tags, claimed, odds, np.where(claimed, -sure, sure))


def _of_predictions(scores: FloatArray, predicted: Labels) -> Suspects:
    items, tags = _cells(scores, predicted)
    doubt = -np.abs(scores[items, tags]).clip(max=12)
    return Suspects(items, tags, predicted.values[items, tags], doubt, doubt)


def _chances(suspects: Suspects, answers: Labels, sizes: IntArray, tag_spread: float) -> FloatArray:
    """Learn from the answers how often each tag is missing, and how often extra."""
    odds = np.array(suspects.log_odds, float)
    wrong = answers.values[suspects.items, suspects.tags] != suspects.claimed
    for own in (suspects.claimed, ~suspects.claimed):
        items, start = suspects.items[own], suspects.log_odds[own]
        facts = [np.ones(len(items)), start + 2, suspects.by_model[own] / 2, sizes[items] == 0]
        terms = Terms(start, np.column_stack(facts), SPREADS, suspects.tags[own], tag_spread)
        rows = np.flatnonzero(answers.present[items])
        odds[own] = refitted(terms, rows, wrong[own][rows])
    return sigmoid(odds)


def rank(evidence: Evidence, of_model: bool) -> Ranking:
    """Suggest turning each item's most suspect tag, and any other that is probably wrong."""
    scores, (claims, answers) = evidence.scores, claims_and_answers(evidence, of_model)
    suspect = _of_predictions if of_model else _of_labels
    suspects = evidence.once("suspects", lambda: suspect(scores, claims))
    sizes = claims.values.sum(axis=1)
    chances = _chances(suspects, answers, sizes, 0.7 if of_model else TAG_SPREAD)
    suspicions = Suspicions(suspects.items, chances, claims, answers, sizes)
    turned, fixed = suspicions.to_fix(), claims.values.copy()
    fixed[suspects.items[turned], suspects.tags[turned]] = ~suspects.claimed[turned]

    def describe(one: int) -> str:
        tag, doubt = suspects.tags[one], "not apply" if suspects.claimed[one] else "be missing"
        sure = sigmoid(scores[suspects.items[one], tag])
        return f"“{claims.classes[tag]}” may {doubt}. The model gives it {sure:.0%}."

    return suspicions.ranking(Tags(fixed, claims.present, claims.classes), describe)


SUMMARY = "the chance of any missing or extra tag"
QUEUES = {
    kind: support(kind, partial(rank, of_model=kind.judges_model), SUMMARY, (OUTPUTS,))
    for kind in (FAILURES, FAULTS)
}
