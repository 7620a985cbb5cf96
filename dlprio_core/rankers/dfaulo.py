"""DFauLo (Yin et al. 2023): a logistic model, Susp, over how the model's mutants treat an item."""

import warnings
from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.arrays import (
    Arrays,
    BoolArray,
    FloatArray,
    IntArray,
    best_other,
    chunks,
    log_softmax,
    pick,
    softmax,
)
from dlprio_core.rankers.base import Evidence, Ranker, Ranking, Reasons
from dlprio_core.signals.mutants import LAYERS, class_members

if TYPE_CHECKING:
    from sklearn.linear_model import LogisticRegression

CLEAN_PER_CLASS = 10
CELLS = 2**22


def fault_features(kept: BoolArray, labels: IntArray, logits: list[FloatArray]) -> FloatArray:
    """Table 1: selection states, the label, and four models' outputs and losses.

    (items, 3), (items,), 4 x (items, classes) -> (items, 3 + 5 x classes + 4).
    """
    log_probs = [log_softmax(outputs) for outputs in logits]
    one_hot = labels[:, None] == np.arange(logits[0].shape[1])
    losses = [-pick(values, labels) for values in log_probs]
    return np.column_stack([kept, one_hot, *map(np.exp, log_probs), *losses]).astype(np.float32)


def _item_features(evidence: Evidence, rows: IntArray) -> FloatArray:
    mutants = evidence.signals["mutants"]
    kept = np.column_stack([mutants[f"kept_{layer}"][rows] for layer in LAYERS])
    logits = [evidence.logits[rows], *(mutants[f"logits_{layer}"][rows] for layer in LAYERS)]
    return fault_features(kept, evidence.labels[rows], logits)


def _noise_features(mutants: Arrays, labels: IntArray) -> FloatArray:
    """Every noise input paired with every label. No mutant was trained on any of them."""
    logits = [np.tile(mutants[f"noise_{name}"], (len(labels), 1)) for name in ("original", *LAYERS)]
    paired = np.repeat(labels, len(mutants["noise_original"]))
    return fault_features(np.zeros((len(paired), len(LAYERS)), bool), paired, logits)


def training_rows(evidence: Evidence, use_verdicts: bool) -> tuple[FloatArray, BoolArray]:
    """Features, and whether each row is a fault. Artificial rows stay until both kinds are met."""
    reviewed = np.flatnonzero(evidence.judged & use_verdicts)
    faulty = evidence.answers[reviewed] != evidence.labels[reviewed]
    if faulty.any() and not faulty.all():
        return _item_features(evidence, reviewed), faulty
    generator = np.random.default_rng(evidence.settings.seed)
    drawn = [generator.permutation(r)[:CLEAN_PER_CLASS] for r in class_members(evidence.labels)]
    clean = np.setdiff1d(np.concatenate(drawn), reviewed[faulty])
    labels = np.unique(evidence.labels[evidence.labels >= 0])
    noise = _noise_features(evidence.signals["mutants"], labels)
    features = np.vstack([_item_features(evidence, np.r_[reviewed, clean]), noise])
    return features, np.r_[faulty, np.zeros(len(clean), bool), np.ones(len(noise), bool)]


def fit_susp(features: FloatArray, faulty: BoolArray) -> "LogisticRegression":
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return LogisticRegression(max_iter=300).fit(features, faulty)


def _explain(evidence: Evidence, scores: FloatArray, method: str) -> Ranking:
    mutants, labels = evidence.signals["mutants"], evidence.labels
    logits = [evidence.logits, *(mutants[f"logits_{layer}"] for layer in LAYERS)]
    mean = sum(map(softmax, logits[1:]), softmax(logits[0])) / len(logits)
    suggested = best_other(mean, labels)
    votes = np.sum([outputs.argmax(axis=1) == suggested for outputs in logits], axis=0)
    support = "The model and its 3 mutants give the label {label} {0:.0%} on average"
    templates = [
        support + ".",
        support + "; {1:.0f} of the 4 say {suggested}.",
        "It looks unlike other items labelled {label}. " + support + ".",
    ]
    choice = np.select([votes > 1, ~mutants["kept_input"], votes > 0], [1, 2, 1], 0)
    numbers = np.column_stack([pick(mean, labels), votes])
    return Ranking(scores, suggested, Reasons(templates, numbers, choice), method)


def _rank(evidence: Evidence, ranker: Ranker) -> Ranking:
    features, faulty = training_rows(evidence, ranker.learns)
    parts = chunks(np.arange(len(evidence.labels)), max(1, CELLS // features.shape[1]))
    if faulty.all():  # every item has been reviewed, and was a fault
        return _explain(evidence, np.ones(len(evidence.labels)), ranker.name)
    susp = fit_susp(features, faulty)
    odds = np.concatenate([susp.decision_function(_item_features(evidence, p)) for p in parts])
    scores = np.exp(-np.logaddexp(0, -odds.astype(np.float64)))
    return _explain(evidence, scores, ranker.name)


RANKER: Ranker = Ranker(
    "dfaulo",
    "DFauLo",
    "three fine-tuned mutants of the model, and a model of suspicion refitted on verdicts",
    lambda evidence: _rank(evidence, RANKER),
    requires=("outputs", "mutants"),
    learns=True,
)
STATIC: Ranker = Ranker(
    "dfaulo-static",
    "DFauLo (static)",
    "DFauLo's first ranking, never refitted",
    lambda evidence: _rank(evidence, STATIC),
    requires=RANKER.requires,
)
