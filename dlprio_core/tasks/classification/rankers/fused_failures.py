"""The default for failures: the chance, by every opinion pooled, that the prediction is wrong."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, by_spans, log_softmax, pick
from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.core.settings import Cost
from dlprio_core.monitors.boxes import REJECTED, UNCERTAIN
from dlprio_core.ranking.blending.blend import Table
from dlprio_core.ranking.blending.clues import against_claim
from dlprio_core.ranking.blending.refit import refit
from dlprio_core.ranking.contract import Evidence, Ranker, Ranking, Reasons
from dlprio_core.ranking.explain import MODEL_SAYS
from dlprio_core.tasks.classification.guesses.trust import Trust
from dlprio_core.traces.clues import trace_clues

FOLLOW_UP_WEIGHT, FOLLOW_UP_SPREAD = 0.2, 0.3


def pair_costs(
    costs: Sequence[Cost], classes: Sequence[str], predicted: IntArray, true: IntArray
) -> FloatArray:
    """The cost of each (predicted, true) pair: that of the last rule that fits it, else 1."""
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
    """The plainest fact that speaks for the suggestion, followed by what the model says."""
    opinions, table, slot = evidence.signals["opinions"], whole.rows(rows), slots[rows]
    predicted, suggested, count = evidence.predicted[rows], pick(table.candidates, slot), len(rows)
    says = {str(name): table.values[:, :, k] for k, name in enumerate(opinions["names"])}
    labels = opinions.get("neighbour_classes", np.zeros((len(slots), 0)))[rows]
    votes, own_votes = ((labels == c[:, None]).sum(axis=1) for c in (suggested, predicted))
    peers, known = opinions["peers"][rows], evidence.known
    reviewed = (known >= 0)[peers].sum(axis=1)
    failed = ((known >= 0) & (known != evidence.predicted))[peers].sum(axis=1)
    trusted = dict(zip(says, opinions["weights"] > 0.1, strict=True))

    def backs(name: str) -> FloatArray:
        return says[name].argmax(axis=1) == slot if trusted.get(name) else np.zeros(count, bool)

    near = f"{{2:.0f}} of its {labels.shape[1]} nearest training items are {{suggested}}. "
    facts = {
        near: (votes > own_votes) & (4 * votes >= labels.shape[1]),
        "An independent encoder takes it for {suggested}. ": backs("embeddings probe"),
        "Shifted slightly, it is predicted as {suggested}. ": backs("shifted"),
        "Mirrored, it is predicted as {suggested}. ": backs("mirrored"),
        "The model failed on {3:.0f} of {4:.0f} similar items already reviewed. ": (
            (failed >= 2) & (2 * failed >= reviewed)
        ),
    }
    model = evidence.shares(rows, predicted, suggested)
    return Reasons(
        [fact + MODEL_SAYS for fact in (*facts, "")],
        np.column_stack([*model, votes, failed, reviewed]),
        np.select(list(facts.values()), list(range(len(facts))), len(facts)),
    )


def _with_follow_ups(evidence: Evidence, table: Table, trust: Trust) -> tuple[Table, Trust]:
    """One more opinion: how the relations' follow-ups move the model's own."""
    mean, logits = evidence.signals["violations"]["mean"], evidence.logits

    def moved(part: slice) -> FloatArray:
        return np.take_along_axis(mean[part] - log_softmax(logits[part]), table.candidates[part], 1)

    values = by_spans(moved, *logits.shape).astype(np.float32)
    precision = np.pad(trust.precision, (0, 1))
    precision[-1, -1] = FOLLOW_UP_SPREAD**-2
    wider = Trust(np.r_[trust.weights, FOLLOW_UP_WEIGHT], precision, trust.bias)
    return Table(table.candidates, np.dstack([table.values, values])), wider


def rank(evidence: Evidence) -> Ranking:
    opinions, signals = evidence.signals["opinions"], evidence.signals
    table = Table(opinions["candidates"], opinions["values"])
    trust = Trust(opinions["weights"], opinions["precision"], opinions["bias"])
    monitor = [
        signals["boxes"]["verdicts"] == v for v in (UNCERTAIN, REJECTED) if "boxes" in signals
    ]
    if "violations" in signals:
        table, trust = evidence.once("table", partial(_with_follow_ups, evidence, table, trust))
        monitor.append(signals["violations"]["broken"].any(axis=1))
    monitor += trace_clues(evidence, "to_predicted")
    vectors = signals["space"]["vectors"]
    log_probs = refit(table, trust, evidence.known, opinions["peers"], vectors, monitor)
    chances, slot = against_claim(log_probs)
    scores = chances
    if rules := evidence.settings.costs:
        claims, others = table.candidates[:, :1], table.candidates[:, 1:]
        costs = evidence.once("costs", partial(pair_costs, rules, evidence.classes, claims, others))
        scores = (np.exp(log_probs[:, 1:], dtype=float) * costs).sum(axis=1)
    reasons = partial(_reasons, evidence, table, slot)
    return Ranking(scores, pick(table.candidates, slot), reasons, RANKER.name, chances=chances)


RANKER = Ranker(
    "fused",
    "Fused",
    "every available opinion, each trusted as far as it has earned, and refitted on verdicts",
    rank,
    requires=("outputs", "space", "opinions"),
    optional=("boxes", "violations", "traces"),
    learns=True,
    varied=True,
)
