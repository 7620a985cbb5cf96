"""The default for faults: the chance that an item's label is wrong or its input foreign."""

from functools import partial

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray, log_softmax, pick
from dlprio_core.ranking.blending.blend import Table
from dlprio_core.ranking.blending.clues import Clue, against_claim
from dlprio_core.ranking.blending.faults import chance, true_classes
from dlprio_core.ranking.blending.survey import standardised
from dlprio_core.ranking.contract import AMBIGUOUS_CODE, UNUSABLE_CODE, Evidence, Ranker, Ranking
from dlprio_core.ranking.explain import gap_ratios
from dlprio_core.ranking.fault_reasons import Suspicion, class_reasons, value_reasons
from dlprio_core.signals.mutants import LAYERS
from dlprio_core.traces.clues import trace_clues

FIRST_SCOUTS = 0.12
"""The share of the first batch that goes to scouts."""
SCOUT_WORTH = 0.1
"""Later, a scout is served before items less likely than this to be faults."""
MUTANT_WEIGHT = 0.1
FOREIGN_ODDS, REMOTE_WEIGHT = -10.0, 3.0
"""Before any verdict: the log-odds for a typical input, and what a unit of remoteness adds."""


def conflicting(evidence: Evidence) -> BoolArray:
    """The items that have a near-copy with another label."""
    groups = evidence.signals.get("copies", {}).get("groups", np.full(len(evidence.labels), -1))
    rows = np.flatnonzero((groups >= 0) & (evidence.known >= 0))
    pairs = np.unique(np.column_stack([groups[rows], evidence.known[rows]]), axis=0)
    mixed, counts = np.unique(pairs[:, 0], return_counts=True)
    return np.isin(groups, mixed[counts > 1])


def _left_out(evidence: Evidence) -> list[FloatArray]:
    """Whether each mutant did without the item, and how badly the VAE rebuilt it."""
    mutants = evidence.signals.get("mutants")
    if mutants is None:
        return []
    return [
        evidence.once("vae", partial(standardised, mutants["vae_error"])),
        *(~mutants[f"kept_{layer}"] for layer in LAYERS),
    ]


def _opinions(evidence: Evidence) -> tuple[Table, FloatArray, IntArray, list[Clue], list[Clue]]:
    """What needs no verdict: the table, its weights, the best other class, the flags on the
    label, and what the opinions say of a foreign input."""
    doubts, mutants = evidence.signals["doubts"], evidence.signals.get("mutants")
    table, weights = Table(doubts["candidates"], doubts["values"]), doubts["weights"]
    if mutants is not None:
        outputs = (log_softmax(mutants[f"outputs_{layer}"]) for layer in LAYERS)
        views = [np.take_along_axis(output, table.candidates, axis=1) for output in outputs]
        table = Table(table.candidates, np.dstack([table.values, *views]))
        weights = np.r_[weights, np.full(len(views), MUTANT_WEIGHT * weights[0])]
    pooled = table.log_probs(weights, np.zeros(evidence.logits.shape[1], np.float32))
    other = pick(table.candidates, 1 + pooled[:, 1:].argmax(axis=1))
    kernels = [k for k, name in enumerate(doubts["names"]) if name.endswith(("model", "kernel"))]
    unsure = standardised(np.column_stack([-table.values[:, :, k].max(axis=1) for k in kernels]))
    flags = [Clue(flag, 0, 0.2) for flag in (unsure, *_left_out(evidence))]
    flags += [Clue(clue, 0, 0.2) for clue in trace_clues(evidence, "to_label")]
    clues = [Clue(unsure, 0.3 / len(kernels), 0.4), Clue(standardised(np.log(1 - pooled[:, 0])))]
    return table, weights, other, flags, clues


def _wrong_class(
    evidence: Evidence, conflicts: BoolArray
) -> tuple[FloatArray, IntArray, list[Clue]]:
    """The chance of a wrong label, the best other class, and what that says of a foreign input."""
    table, weights, other, flags, clues = evidence.once("opinions", partial(_opinions, evidence))
    known = np.where(evidence.judged, evidence.answers, -1)
    known, doubts = np.where(known == AMBIGUOUS_CODE, other, known), evidence.signals["doubts"]
    near, flags = (doubts["peers"], doubts["vectors"]), [*flags, Clue(conflicts, -2.0, 1.0)]
    log_probs = true_classes(table, weights, known, *near, flags, evidence.logits.shape[1])
    wrong, slot = against_claim(log_probs)
    return wrong, pick(table.candidates, slot), clues


def _wrong_values(evidence: Evidence) -> tuple[FloatArray, FloatArray, list[Clue]]:
    """The chance of wrong values, their distance from the pooled guess, and clues as above."""
    doubts, mutants = evidence.signals["doubts"], evidence.signals.get("mutants", {})
    guesses, labelled = doubts["guesses"], evidence.labels >= 0
    errors = np.linalg.norm(guesses - evidence.targets, axis=2)
    trust = (np.median(errors[:, labelled], axis=1) + 1e-12) ** -4.0
    gaps = gap_ratios(evidence, np.tensordot(trust / trust.sum(), guesses, 1))
    losses = [
        evidence.signals["losses"]["loss"],
        *(v for k, v in mutants.items() if k.startswith("loss_")),
    ]
    sizes = [gaps, *errors, *(loss - min(0, loss[labelled].min()) for loss in losses)]
    scaled = [np.log(np.maximum(size / (np.median(size[labelled]) + 1e-30), 0.2)) for size in sizes]
    clues = [Clue(values, 0.0, 0.7) for values in scaled[1:]]
    first = [Clue(np.ones(len(gaps)), -7.0, 3.0), Clue(scaled[0], 4.0, 1.5)]
    first += [Clue(flag) for flag in (*_left_out(evidence), *doubts["remoteness"].T)]
    reviewed = evidence.judged & (evidence.answers != UNUSABLE_CODE)
    peers = doubts["peers"][:, :0]  # a wrong value says little about a similar input's
    wrong = chance([*first, *clues], evidence.labels, peers, reviewed, evidence.answers != 0)
    return wrong.astype(np.float64), gaps, [Clue(scaled[0], 0.3, 1.0)]


def _foreign(evidence: Evidence, clues: list[Clue]) -> FloatArray:
    doubts = evidence.signals["doubts"]
    vectors, remoteness = doubts["vectors"], doubts["remoteness"]
    clues = [
        Clue(np.ones(len(vectors), bool), FOREIGN_ODDS, 2.0),
        *clues,
        *([Clue(remoteness, REMOTE_WEIGHT / remoteness.shape[1], 0.4)] if remoteness.size else []),
        *map(Clue, (*_left_out(evidence), *trace_clues(evidence, "to_label"))),
        *([Clue(vectors, 0.0, 2.0)] if vectors.size else []),
    ]
    unusable = evidence.answers == UNUSABLE_CODE
    found = chance(clues, evidence.labels, doubts["peers"], evidence.judged, unusable)
    if not unusable.any():
        return found
    # One verdict is too few for the fit, which would take it for a slip. But in an odd cluster it
    # is what the scout was sent for, and is followed up at once.
    clusters, odd = doubts["clusters"] + 1, np.isin(doubts["clusters"], doubts["scouts"])
    hits, looks = (np.bincount(clusters, seen)[clusters] for seen in (unusable, evidence.judged))
    return found + (1 - found.astype(np.float64)) * odd * (hits / (looks + 0.5)) ** 2


def _with_scouts(evidence: Evidence, scores: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Bring forward one item of each odd cluster that nobody has looked into; and say which."""
    doubts, judged = evidence.signals["doubts"], evidence.judged
    scouts = doubts["scouts"][~np.isin(doubts["scouts"], doubts["clusters"][judged])]
    size = evidence.settings.review.batch_size - evidence.settings.review.audits()
    lifted = scores.copy()
    lifted[scouts] = np.maximum(scores[scouts], SCOUT_WORTH)
    if 2 * judged.sum() < size and (open_ := (evidence.labels >= 0) & ~judged).any():
        waiting = np.sort(scores[open_])[::-1]
        first = scouts[: int(FIRST_SCOUTS * size)]
        place = np.clip(size - len(first) - 2, 0, len(waiting) - 1)  # they end the batch
        lifted[first] = np.maximum(lifted[first], waiting[place])
    return lifted, lifted > scores


def rank(evidence: Evidence) -> Ranking:
    if evidence.targets is None:
        conflicts = conflicting(evidence)
        wrong, suggested, clues = _wrong_class(evidence, conflicts)
    else:
        wrong, gaps, clues = _wrong_values(evidence)
    foreign = _foreign(evidence, clues)
    chances = foreign + (1 - foreign) * wrong
    scores, scouts = _with_scouts(evidence, chances)
    suspicion = Suspicion(foreign > wrong / 2, scouts, scores)
    if evidence.targets is None:
        reasons = partial(class_reasons, evidence, suspicion, suggested, conflicts)
    else:
        suggested = np.zeros(len(scores), np.int64)
        reasons = partial(value_reasons, evidence, suspicion, gaps)
    return Ranking(scores, suggested, reasons, RANKER.name, chances=chances)


RANKER = Ranker(
    "fused",
    "Fused",
    "every opinion of the label and every sign of a foreign input, refitted on verdicts",
    rank,
    requires=("outputs", "losses", "doubts"),
    optional=("mutants", "copies", "traces"),
    regression=True,
    learns=True,
)
