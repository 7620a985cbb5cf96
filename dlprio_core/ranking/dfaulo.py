"""DFauLo (Yin et al. 2023): a logistic model, Susp, over how the model's mutants treat an item."""

import warnings
from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    best_other,
    by_spans,
    class_members,
    pick,
    softmax,
)
from dlprio_core.ranking.contract import Evidence, Ranker, Ranking, Reasons
from dlprio_core.ranking.explain import fault_ranking
from dlprio_core.signals.mutants import LAYERS, NOISE_LABELS

if TYPE_CHECKING:
    from sklearn.linear_model import LogisticRegression

CLEAN_PER_CLASS = 10
KEPT_CELLS = 2**26
"""Features beyond this many are made afresh for each refit, to spare the memory."""


def fault_features(
    kept: BoolArray, labels: FloatArray, outputs: list[FloatArray], losses: list[FloatArray]
) -> FloatArray:
    """Table 1: selection states, the label as a vector, and each model's outputs and loss.

    With all three mutants: -> (items, 3 + 5 x width + 4).
    """
    return np.column_stack([kept, labels, *outputs, *losses]).astype(np.float32)


def _features(
    evidence: Evidence,
    kept: BoolArray,
    labelled: IntArray,
    outputs: list[FloatArray],
    losses: list[FloatArray],
) -> FloatArray:
    """`labelled` holds the items whose labels go with these outputs."""
    if evidence.targets is None:
        one_hot = np.asarray(
            evidence.labels[labelled, None] == np.arange(outputs[0].shape[1]), np.float32
        )
        return fault_features(kept, one_hot, list(map(softmax, outputs)), losses)
    # Values and their losses come in any unit, and Susp's penalty assumes about 1.
    known = evidence.labels >= 0
    centre, spread = evidence.targets[known].mean(axis=0), evidence.targets[known].std() + 1e-12
    usual = np.abs(evidence.signals["losses"]["loss"][known]).mean() + 1e-12
    label, *values = ((array - centre) / spread for array in (evidence.targets[labelled], *outputs))
    return fault_features(kept, label, values, [loss / usual for loss in losses])


def _item_features(evidence: Evidence, rows: IntArray) -> FloatArray:
    mutants, layers = evidence.signals["mutants"], evidence.settings.dfaulo.mutants
    kept = np.column_stack([mutants[f"kept_{layer}"][rows] for layer in layers])
    outputs = [evidence.outputs, *(mutants[f"outputs_{layer}"] for layer in layers)]
    losses = [evidence.signals["losses"]["loss"], *(mutants[f"loss_{layer}"] for layer in layers)]
    return _features(evidence, kept, rows, [a[rows] for a in outputs], [a[rows] for a in losses])


def _noise_features(evidence: Evidence) -> FloatArray:
    """Every noise input paired with every label. No mutant was trained on any of them."""
    mutants, layers = evidence.signals["mutants"], evidence.settings.dfaulo.mutants
    names, rows = ("original", *layers), mutants["noise_rows"]
    outputs = [np.tile(mutants[f"noise_{name}"], (len(rows), 1)) for name in names]
    paired = np.repeat(rows, len(mutants["noise_original"]))
    losses = [mutants[f"noise_loss_{name}"] for name in names]
    return _features(evidence, np.zeros((len(paired), len(layers)), bool), paired, outputs, losses)


def training_rows(evidence: Evidence, use_verdicts: bool) -> tuple[FloatArray, BoolArray]:
    """Features, and whether each row is a fault. Artificial rows stay until both kinds are met."""
    reviewed = np.flatnonzero(evidence.judged & use_verdicts)
    faulty = evidence.answers[reviewed] != evidence.labels[reviewed]
    if faulty.any() and not faulty.all():
        return _item_features(evidence, reviewed), faulty
    generator = np.random.default_rng(evidence.settings.seed)
    count = CLEAN_PER_CLASS * (1 if evidence.targets is None else NOISE_LABELS)
    drawn = [generator.permutation(rows)[:count] for rows in class_members(evidence.labels)]
    clean = np.setdiff1d(np.concatenate(drawn), reviewed[faulty])
    noise = _noise_features(evidence)
    features = np.vstack([_item_features(evidence, np.r_[reviewed, clean]), noise])
    return features, np.r_[faulty, np.zeros(len(clean), bool), np.ones(len(noise), bool)]


def fit_susp(features: FloatArray, faulty: BoolArray) -> "LogisticRegression":
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return LogisticRegression(max_iter=300).fit(features, faulty)


def _support(evidence: Evidence) -> tuple[IntArray, Reasons]:
    """The best other class by the model and its mutants, and the reasons."""
    mutants, labels = evidence.signals["mutants"], evidence.labels
    logits = [evidence.logits, *(mutants[f"outputs_{layer}"] for layer in LAYERS)]
    mean = sum(map(softmax, logits[1:]), softmax(logits[0])) / len(logits)
    suggested = best_other(mean, labels)
    votes = np.sum([outputs.argmax(axis=1) == suggested for outputs in logits], axis=0)
    support = "The model and its 3 mutants give {0:.0%} on average to {label}"
    templates = [
        support + ".",
        support + "; {1:.0f} of the 4 say {suggested}.",
        "It looks unlike other items labelled {label}. " + support + ".",
    ]
    choice = np.select([votes > 1, ~mutants["kept_input"], votes > 0], [1, 2, 1], 0)
    numbers = np.column_stack([pick(mean, labels), votes])
    return suggested, Reasons(templates, numbers, choice)


def _explain(evidence: Evidence, scores: FloatArray, method: str) -> Ranking:
    if evidence.targets is not None:
        return fault_ranking(evidence, scores, method)
    suggested, reasons = evidence.once("support", lambda: _support(evidence))
    return Ranking(scores, suggested, reasons.of, method)


def _rank(evidence: Evidence, ranker: Ranker) -> Ranking:
    features, faulty = training_rows(evidence, ranker.learns)
    if faulty.all():  # every item has been reviewed, and was a fault
        return _explain(evidence, np.ones(len(evidence.labels)), ranker.name)
    susp = fit_susp(features, faulty)
    (slopes,), shape = np.asarray(susp.coef_, np.float32), (len(evidence.labels), features.shape[1])

    def described(part: slice) -> FloatArray:
        return _item_features(evidence, np.arange(part.start, part.stop))

    if shape[0] * shape[1] <= KEPT_CELLS:
        odds = evidence.once("features", lambda: by_spans(described, *shape)) @ slopes
    else:
        odds = by_spans(lambda part: described(part) @ slopes, *shape)
    scores = np.exp(-np.logaddexp(0, -odds.astype(np.float64) - susp.intercept_[0]))
    return _explain(evidence, scores, ranker.name)


RANKER: Ranker = Ranker(
    "dfaulo",
    "DFauLo",
    "three fine-tuned mutants of the model, and a model of suspicion refitted on verdicts",
    lambda evidence: _rank(evidence, RANKER),
    requires=("outputs", "losses", "mutants"),
    regression=True,
    learns=True,
)
STATIC: Ranker = Ranker(
    "dfaulo-static",
    "DFauLo (static)",
    "DFauLo's first ranking, never refitted",
    lambda evidence: _rank(evidence, STATIC),
    requires=RANKER.requires,
    regression=True,
)
