"""Ranking texts by the chance that any span is wrong. docs/methods.md has the method."""

from functools import partial

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.labels import Labels
from dlprio_core.core.queue_kinds import FAILURES, FAULTS
from dlprio_core.numerics.odds import Terms, refitted, sigmoid
from dlprio_core.ranking.contract import Evidence, Ranking
from dlprio_core.ranking.parts import (
    Suspicions,
    claims_and_answers,
    support,
)
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.tasks.spans.labels import Marks, Spans
from dlprio_core.tasks.spans.phrases import state_at
from dlprio_core.tasks.spans.signals import SENTENCES
from dlprio_core.tasks.spans.suspects import Kind, Search, Suspect, candidates_in

OF_LABELS = np.array(
    [  # the log-odds at first, then the weight of each clue
        [-3.0, 0.6, 0.5, 1.3, 0.2],
        [-7.5, 0.5, 0.3, 1.3, 0.8],
        [-4.0, 0.8, 0.9, 1.3, 0.0],
        [-5.0, 0.3, 0.5, 1.3, 0.8],
        [3.0, 0.0, 0.0, 0.0, 0.0],
    ]
)
OF_MODEL = np.array([[base, 0.8, 0.5, 0.5, 0.1] for base in (0, 0, -0.5, -0.5, -3)])
"""A row for each kind."""
DISTRUST = np.array([3.0, 0.0, 2.5, 1.0, 0.0])
"""What each kind's log-odds lose if the model sees none of the given spans."""
SPREADS = np.array([1.5, 0.25, 0.4, 0.5, 0.25])
WORDS = {
    Kind.MISSING: "“{phrase}” may be {new}.",
    Kind.SPURIOUS: "“{phrase}” may need no mark.",
    Kind.MISTYPED: "“{phrase}” may be {new}, and not {old}.",
    Kind.MISPLACED: "The span may be “{phrase}”, as {new}.",
    Kind.MALFORMED: "The span at “{phrase}” overlaps another, or does not fit the words.",
}


def _has_proved(one: Suspect, answer: Marks) -> bool:
    if one.replaces:
        return one.replaces[0] not in answer
    return state_at(answer, one.start, one.end) == one.new


def _weighed(suspects: list[Suspect], answers: Labels, table: FloatArray) -> FloatArray:
    """Return each suspicion's chance, having learnt each kind from the answers."""
    clues = np.array([one.clues for one in suspects]).reshape(-1, table.shape[1] - 1)
    kinds = np.array([one.kind for one in suspects], np.int64)
    classes = np.array([max(one.old if one.new < 0 else one.new, 0) for one in suspects], np.int64)
    judged = answers.present[np.array([one.row for one in suspects], np.int64)]
    odds = table[kinds, 0] + (clues * table[kinds, 1:]).sum(axis=1)
    for kind in np.unique(kinds[judged]):
        own = np.flatnonzero(kinds == kind)
        rows = np.flatnonzero(judged[own])
        proved = [_has_proved(suspects[i], answers.values[suspects[i].row]) for i in own[rows]]
        facts = np.column_stack([np.ones(len(own)), clues[own] - clues[own[rows]].mean(axis=0)])
        odds[own] = refitted(Terms(odds[own], facts, SPREADS, classes[own]), rows, np.array(proved))
    return sigmoid(odds)


def rank(evidence: Evidence, of_model: bool) -> Ranking:
    """Suggest each text's likeliest fix, with any others that are more likely than not."""
    (claims, answers), names = claims_and_answers(evidence, of_model), evidence.given.classes
    sentences = evidence.once("sentences", lambda: evidence.signal(SENTENCES))
    seen = evidence.once("candidates", lambda: candidates_in(evidence.scores))
    search = Search(sentences, seen, claims, evidence.known, evidence.answers.labels.present)
    suspects, table = search.suspects(), np.array(OF_MODEL if of_model else OF_LABELS)
    table[:, 0] -= DISTRUST * search.blindness
    rows = np.array([one.row for one in suspects], np.int64)
    sizes, fixed = np.array(list(map(len, claims.values)), np.int64), list(claims.values)
    suspicions = Suspicions(rows, _weighed(suspects, answers, table), claims, answers, sizes)
    for index in suspicions.to_fix():
        one, given = suspects[index], claims.values[rows[index]]
        settled = set(given) ^ set(fixed[one.row])  # by likelier fixes
        if not any(start < one.end and one.start < end for start, end, _ in settled):
            fixed[one.row] = one.applied(fixed[one.row])

    def describe(index: int) -> str:
        one = suspects[index]
        phrase = sentences.texts[one.row][one.start : one.end][:80] or "…"
        new, old = names[one.new], names[max(one.old, 0)]
        words = WORDS[one.kind].format(phrase=phrase, new=new, old=old)
        places = "place" if one.alike == 1 else "places"
        return f"{words} It is so in {one.alike:,} other {places}." if one.alike else words

    return suspicions.ranking(Spans.of(fixed, names).only(claims.present), describe)


SUMMARY = "the chance of any missing, spurious, mistyped or misplaced span"
QUEUES = {
    kind: support(kind, partial(rank, of_model=kind.judges_model), SUMMARY, (OUTPUTS, SENTENCES))
    for kind in (FAILURES, FAULTS)
}
