"""The default for failures: the chance, by every guess blended, that the prediction is wrong."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray, by_blocks, log_softmax, pick
from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.core.settings import Cost
from dlprio_core.ranking.blending.blend import Table, Trust
from dlprio_core.ranking.blending.clues import against_claim
from dlprio_core.ranking.blending.refit import refit
from dlprio_core.ranking.contract import Evidence, Ranker, Ranking, Reasons
from dlprio_core.ranking.registry import DEFAULT_METHOD
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.space import SPACE
from dlprio_core.tasks.classification.guesses.sources import (
    INDEPENDENT_PROBE,
    MIRRORED,
    SHIFTED,
    Guesser,
)
from dlprio_core.tasks.classification.rankers.explain import MODEL_SAYS, as_labels, model_shares
from dlprio_core.tasks.classification.signals.second_guesses import SECOND_GUESSES

MOVE_WEIGHT, MOVE_SPREAD = 0.2, 0.3


def pair_costs(
    costs: Sequence[Cost], classes: Sequence[str], predicted: IntArray, true: IntArray
) -> FloatArray:
    """Return the cost of each (predicted, true) pair: by the last rule that fits it, else 1."""
    result = np.ones(true.shape)
    for rule in costs:
        fits = np.ones(true.shape, bool)
        for name, indices in ((rule.predicted, predicted), (rule.true, true)):
            if name and name not in classes:
                raise DlprioError(f'costs: "{name}" is not a class.{did_you_mean(name, classes)}')
            fits &= indices == classes.index(name) if name else True
        result[fits] = rule.cost
    return result


def _reasons(evidence: Evidence, whole: Table, slots: IntArray, rows: IntArray) -> Reasons:
    """Give the plainest fact that speaks for the suggestion, and then what the model says."""
    second, table, slot = evidence.signal(SECOND_GUESSES), whole.rows(rows), slots[rows]
    predicted = evidence.signal(OUTPUTS).predicted[rows]
    suggested, count = pick(table.candidates, slot), len(rows)
    says = {guesser: table.values[:, :, k] for k, guesser in enumerate(second.guessers)}
    labels = second.neighbour_classes[rows]
    votes, own_votes = ((labels == c[:, None]).sum(axis=1) for c in (suggested, predicted))
    peers, known = second.peers[rows], evidence.known.class_indices
    reviewed = (known >= 0)[peers].sum(axis=1)
    failed = ((known >= 0) & (known != evidence.signal(OUTPUTS).predicted))[peers].sum(axis=1)
    trusted = dict(zip(says, second.trust.weights > 0.1, strict=True))

    def backs(guesser: Guesser) -> BoolArray:
        if not trusted.get(guesser):
            return np.zeros(count, bool)
        return np.asarray(says[guesser].argmax(axis=1) == slot)

    near = f"{{2:.0f}} of its {labels.shape[1]} nearest training items are {{suggested}}. "
    facts = {
        near: (votes > own_votes) & (4 * votes >= labels.shape[1]),
        "An independent encoder takes it for {suggested}. ": backs(INDEPENDENT_PROBE),
        "Shifted slightly, it is predicted as {suggested}. ": backs(SHIFTED),
        "Mirrored, it is predicted as {suggested}. ": backs(MIRRORED),
        "The model failed on {3:.0f} of {4:.0f} similar items already reviewed. ": (
            (failed >= 2) & (2 * failed >= reviewed)
        ),
    }
    model = model_shares(evidence, rows, predicted, suggested)
    return Reasons(
        [fact + MODEL_SAYS for fact in (*facts, "")],
        np.column_stack([*model, votes, failed, reviewed]),
        np.select(list(facts.values()), list(range(len(facts))), len(facts)),
    )


def _with_move(
    table: Table, trust: Trust, logits: FloatArray, mean: FloatArray
) -> tuple[Table, Trust]:
    """Add a guess: how other versions of each input move the model's own log-probabilities."""

    def moved(part: slice) -> FloatArray:
        return np.take_along_axis(mean[part] - log_softmax(logits[part]), table.candidates[part], 1)

    values = by_blocks(moved, *logits.shape).astype(np.float32)
    precision = np.pad(trust.precision, (0, 1))
    precision[-1, -1] = MOVE_SPREAD**-2
    wider = Trust(np.r_[trust.weights, MOVE_WEIGHT], precision, trust.bias)
    return Table(table.candidates, np.dstack([table.values, values])), wider


def _guesses(evidence: Evidence) -> tuple[Table, Trust]:
    second = evidence.signal(SECOND_GUESSES)
    table, trust = second.table, second.trust
    for mean in evidence.other_scores():
        table, trust = _with_move(table, trust, evidence.scores, mean)
    return table, trust


def rank(evidence: Evidence) -> Ranking:
    table, trust = evidence.once("guesses", partial(_guesses, evidence))
    near = evidence.signal(SECOND_GUESSES).peers, evidence.signal(SPACE).vectors
    log_probs = refit(table, trust, evidence.known.class_indices, *near, evidence.flags())
    chances, slot = against_claim(log_probs)
    scores = chances
    if rules := evidence.settings.costs:
        pairs = table.candidates[:, :1], table.candidates[:, 1:]
        called = evidence.signal(OUTPUTS).dataset.now_called
        rules = [
            Cost(predicted=called(rule.predicted), true=called(rule.true), cost=rule.cost)
            for rule in rules
        ]
        costs = evidence.once("costs", partial(pair_costs, rules, evidence.given.classes, *pairs))
        scores = (np.exp(log_probs[:, 1:], dtype=float) * costs).sum(axis=1)
    suggested = as_labels(evidence, pick(table.candidates, slot))
    reasons = partial(_reasons, evidence, table, slot)
    return Ranking(scores, suggested, reasons, RANKER.name, chances=chances)


RANKER = Ranker(
    DEFAULT_METHOD,
    "Combined",
    "every guess, trusted as far as it has earned, and refitted on verdicts (fused, in the docs)",
    FAILURES,
    rank,
    requires=(OUTPUTS, SPACE, SECOND_GUESSES),
    takes_clues=True,
    learns=True,
    varied=True,
)
