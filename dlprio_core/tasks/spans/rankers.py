"""Ranking texts by the chance that any span is wrong. docs/methods.md has the method."""

import math
from collections.abc import Iterator
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.labels import Labels
from dlprio_core.core.queue_kinds import FAILURES, FAULTS
from dlprio_core.numerics.odds import Terms, refitted, sigmoid
from dlprio_core.ranking.contract import Evidence, Ranking
from dlprio_core.ranking.parts import likeliest, pooled, support, told
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.tasks.spans.candidates import LEAST, slots_in
from dlprio_core.tasks.spans.labels import Marks, Spans
from dlprio_core.tasks.spans.phrases import PARTLY, UNMARKED, Place, Tally, occurrences, state_at
from dlprio_core.tasks.spans.signals import SENTENCES
from dlprio_core.tasks.spans.task import SpanTask
from dlprio_core.tasks.spans.words import Sentences, Words

WORTH_A_LOOK, BLIND = 0.03, 0.02
Chances = dict[tuple[int, int, int], float]


class Kind(IntEnum):
    MISSING = 0
    SPURIOUS = 1
    MISTYPED = 2
    MISPLACED = 3
    MALFORMED = 4


OF_LABELS = np.array([-3.0, -7.0, -4.0, -4.0, 3.0]), np.array([0.8, 0.7, 1.3])
OF_MODEL = np.array([0.0, 0.0, -0.5, -0.5, -3.0]), np.array([0.8, 0.5, 0.5])
"""Each kind's log-odds; and the weights of the model, and of the phrase's labels and verdicts."""
SPREADS = np.array([1.5, 0.25, 0.4, 0.5])
WORDS = {
    Kind.MISSING: "“{phrase}” may be {new}.",
    Kind.SPURIOUS: "“{phrase}” may need no mark.",
    Kind.MISTYPED: "“{phrase}” may be {new}, and not {old}.",
    Kind.MISPLACED: "The span may be “{phrase}”, as {new}.",
    Kind.MALFORMED: "The span at “{phrase}” overlaps another, or does not fit the words.",
}


class Suspect(NamedTuple):
    """A text may need this span in place of all that touch it; or, if `new` is UNMARKED, none."""

    row: int
    kind: Kind
    start: int
    end: int
    new: int
    old: int
    clues: tuple[float, float, float] = (0, 0, 0)
    alike: int = 0
    """How often the phrase is labelled so elsewhere."""
    replaces: Marks | None = None
    """The only spans that it takes away, if not all that it touches."""

    def applied(self, marks: Marks) -> Marks:
        gone = self.replaces or [m for m in marks if m[0] < self.end and self.start < m[1]]
        added = [] if self.new == UNMARKED else [(self.start, self.end, self.new)]
        return (*(mark for mark in marks if mark not in gone), *added)


def _candidates(scores: FloatArray) -> list[Chances]:
    each = (own[own[:, 3] > LEAST / 2].tolist() for own in slots_in(scores))
    return [{(round(s), round(e), round(c)): p for s, e, c, p, _ in own} for own in each]


def _chance(chances: Chances, marks: Marks, start: int, end: int, state: int) -> float:
    """Return the model's probability of a place's state."""
    if state == PARTLY:
        return min(chances.get(m, LEAST) for m in marks if m[0] < end and start < m[1])
    if state != UNMARKED:
        return chances.get((start, end, state), LEAST)
    touching = [p for (a, b, _), p in chances.items() if a < end and start < b]
    return max(1 - sum(touching), (1 - max(touching, default=0)) / 10, LEAST)


def _malformed(row: int, marks: Marks, words: Words) -> Iterator[Suspect]:
    """Suggest widening a span to whole words; or, of two that overlap, dropping the shorter."""
    for mark in marks:
        (start, end, index), touched = mark, words.touched(*mark[:2])
        longer = (m for m in marks if (m[1] - m[0], m) > (end - start, mark))
        if any(m[0] < end and start < m[1] for m in longer) or (words.starts and not touched):
            yield Suspect(row, Kind.MALFORMED, start, end, UNMARKED, index, replaces=(mark,))
        elif touched and not words.fit(start, end):
            whole = words.starts[touched[0]], words.ends[touched[-1]]
            yield Suspect(row, Kind.MALFORMED, *whole, index, index, replaces=(mark,))


def _of_text(
    row: int,
    marks: Marks,
    chances: Chances,
    places: list[Place],
    tallies: list[Tally],
    floor: float,
) -> Iterator[Suspect]:
    offered = {mark for mark, chance in chances.items() if chance >= WORTH_A_LOOK}
    offered |= {(start, end, UNMARKED) for start, end, _ in marks if start < end}
    offered |= {(*at, c) for at in places for c in tallies[0].elsewhere(row, *at) if c >= 0}
    for start, end, new in sorted(offered):
        if new == (old := state_at(marks, start, end)):
            continue
        kind = Kind.SPURIOUS if new == UNMARKED else Kind.MISTYPED
        kind = {UNMARKED: Kind.MISSING, PARTLY: Kind.MISPLACED}.get(old, kind)
        after, before = (_chance(chances, marks, start, end, state) for state in (new, old))
        before = before if old == UNMARKED else before + floor
        usual, proved = (tally.elsewhere(row, start, end) for tally in tallies)
        clues = (
            math.log(after / before),
            math.log((usual[new] + 0.5) / (usual[old] + 0.5)),
            math.log((proved[new] + 0.15) / (proved[old] + 0.15)),
        )
        yield Suspect(row, kind, start, end, new, old, clues, usual[new])


def _suspects(evidence: Evidence, claims: Labels, sentences: Sentences) -> list[Suspect]:
    known, chances = evidence.known, evidence.once("chances", lambda: _candidates(evidence.scores))
    marked = [
        (row, *mark[:2])
        for own in (claims, known)
        for row in np.flatnonzero(own.present).tolist()
        for mark in own.values[row]
    ]
    marked += [
        (row, *mark[:2])
        for row, own in enumerate(chances)
        for mark, p in own.items()
        if p >= WORTH_A_LOOK
    ]
    places, reviewed = occurrences(sentences, marked), evidence.answers.labels.present
    tallies = [
        Tally(sentences.texts, places, known, counted) for counted in (known.present, reviewed)
    ]
    # A model that misses many of the spans says little by missing one.
    seen = [
        own.get(mark, 0)
        for own, marks in zip(chances, claims.values, strict=True)
        for mark in marks
    ]
    floor = BLIND * sum(chance < WORTH_A_LOOK for chance in seen) / max(len(seen), 1)
    found: list[Suspect] = []
    for row in np.flatnonzero(claims.present).tolist():
        found += _malformed(row, claims.values[row], sentences.words[row])
        found += _of_text(row, claims.values[row], chances[row], places[row], tallies, floor)
    return found


def _has_proved(one: Suspect, answer: Marks) -> bool:
    if one.replaces:
        return one.replaces[0] not in answer
    return state_at(answer, one.start, one.end) == one.new


def _weighed(suspects: list[Suspect], answers: Labels, of_model: bool) -> FloatArray:
    """Return each suspicion's chance, having learnt each kind from the answers."""
    (bases, weights), clues = (
        OF_MODEL if of_model else OF_LABELS,
        np.array([one.clues for one in suspects]).reshape(-1, 3),
    )
    kinds = np.array([one.kind for one in suspects], np.int64)
    classes = np.array([max(one.old if one.new < 0 else one.new, 0) for one in suspects], np.int64)
    judged = answers.present[np.array([one.row for one in suspects], np.int64)]
    odds = bases[kinds] + clues @ weights
    for kind in np.unique(kinds[judged]):
        own = np.flatnonzero(kinds == kind)
        rows = np.flatnonzero(judged[own])
        proved = [_has_proved(suspects[i], answers.values[suspects[i].row]) for i in own[rows]]
        facts = np.column_stack([np.ones(len(own)), clues[own] - clues[own[rows]].mean(axis=0)])
        odds[own] = refitted(Terms(odds[own], facts, SPREADS, classes[own]), rows, np.array(proved))
    return sigmoid(odds)


def rank(evidence: Evidence, of_model: bool) -> Ranking:
    """Suggest each text's likeliest fix, with any others that are more likely than not."""
    claims, answers, names = evidence.given, evidence.answers.labels, evidence.given.classes
    if of_model:
        claims, answers = SpanTask().predictions(evidence.scores, names), evidence.known
    sentences = evidence.once("sentences", lambda: evidence.signal(SENTENCES))
    suspects = _suspects(evidence, claims, sentences)
    chances, rows = (
        _weighed(suspects, answers, of_model),
        np.array([one.row for one in suspects], np.int64),
    )
    worst, fixed = likeliest(rows, chances, len(claims)), list(claims.values)
    chosen = np.union1d(worst[worst >= 0], np.flatnonzero(chances >= 0.5))
    for index in chosen[np.argsort(-chances[chosen], kind="stable")]:
        one, given = suspects[index], claims.values[rows[index]]
        settled = set(given) ^ set(fixed[one.row])  # by likelier fixes
        if not any(start < one.end and one.start < end for start, end, _ in settled):
            fixed[one.row] = one.applied(fixed[one.row])

    def sentence(row: int) -> str:
        if worst[row] < 0:
            return "Nothing points to a mistake."
        one = suspects[worst[row]]
        phrase = sentences.texts[row][one.start : one.end][:80] or "…"
        words = WORDS[one.kind].format(
            phrase=phrase, new=names[one.new], old=names[max(one.old, 0)]
        )
        return words + (
            f" It is so in {one.alike:,} other place{'s' * (one.alike > 1)}." if one.alike else ""
        )

    sizes = np.array(list(map(len, claims.values)), np.int64)
    wrong = pooled(rows, chances, sizes, claims, answers)
    return Ranking(
        wrong, Spans.of(fixed, names).only(claims.present), told(sentence), "fused", "", wrong
    )


SUMMARY = "the chance of any missing, spurious, mistyped or misplaced span"
QUEUES = {
    kind: support(kind, partial(rank, of_model=kind.judges_model), SUMMARY, (OUTPUTS, SENTENCES))
    for kind in (FAILURES, FAULTS)
}
