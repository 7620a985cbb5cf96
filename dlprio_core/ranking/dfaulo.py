"""DFauLo (Yin et al. 2023): a logistic model, Susp, over how the model's mutants treat an item."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    by_blocks,
    class_members,
)
from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.ranking.contract import Evidence, Explain, Ranker, Ranking
from dlprio_core.signals.losses import LOSSES
from dlprio_core.signals.mutants import MUTANTS, NOISE_LABELS
from dlprio_core.signals.outputs import OUTPUTS

if TYPE_CHECKING:
    from sklearn.linear_model import LogisticRegression

CLEAN_PER_LABEL = 10
KEPT_CELLS = 2**26
"""Features beyond this many are made afresh for each refit, to spare the memory."""


Describe = Callable[[Evidence, IntArray, list[FloatArray], list[FloatArray]], list[FloatArray]]
"""Takes the items whose labels go with some rows, and each model's scores and losses on the rows.

Returns the labels, scores and losses as columns, on a scale of about 1.
"""


def _item_features(evidence: Evidence, describe: Describe, rows: IntArray) -> FloatArray:
    """Return Table 1's features: selection states, the label, and each model's outputs and loss."""
    every = evidence.signal(MUTANTS).by_layer
    mutants = [every[layer] for layer in evidence.settings.dfaulo.mutants]
    scores = [evidence.scores[rows], *(mutant.scores[rows] for mutant in mutants)]
    losses = [evidence.signal(LOSSES)[rows], *(mutant.losses[rows] for mutant in mutants)]
    kept = [mutant.kept[rows] for mutant in mutants]
    return np.column_stack([*kept, *describe(evidence, rows, scores, losses)]).astype(np.float32)


def _noise_features(evidence: Evidence, describe: Describe) -> FloatArray:
    """Pair every noise input with every label. No mutant was trained on any of them."""
    mutants, layers = evidence.signal(MUTANTS), evidence.settings.dfaulo.mutants
    names, rows = ("original", *layers), mutants.noise_rows
    scores = [np.tile(mutants.noise_scores[name], (len(rows), 1)) for name in names]
    losses = [mutants.noise_losses[name] for name in names]
    paired = np.repeat(rows, len(mutants.noise_scores["original"]))
    kept = np.zeros((len(paired), len(layers)))
    return np.column_stack([kept, *describe(evidence, paired, scores, losses)]).astype(np.float32)


def susp_examples(
    evidence: Evidence, describe: Describe, use_verdicts: bool
) -> tuple[FloatArray, BoolArray]:
    """Return features, and which rows are faults. Made-up rows stay until both kinds are met."""
    reviewed = np.flatnonzero(evidence.judged & use_verdicts)
    faulty = evidence.faulty[reviewed]
    if faulty.any() and not faulty.all():
        return _item_features(evidence, describe, reviewed), faulty
    generator = np.random.default_rng(evidence.settings.seed)
    strata = list(class_members(evidence.given.strata))
    count = CLEAN_PER_LABEL * (NOISE_LABELS if len(strata) == 1 else 1)
    drawn = [generator.permutation(rows)[:count] for rows in strata]
    clean = np.setdiff1d(np.concatenate(drawn), reviewed[faulty])
    noise = _noise_features(evidence, describe)
    features = np.vstack([_item_features(evidence, describe, np.r_[reviewed, clean]), noise])
    return features, np.r_[faulty, np.zeros(len(clean), bool), np.ones(len(noise), bool)]


def fit_susp(features: FloatArray, faulty: BoolArray) -> "LogisticRegression":
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return LogisticRegression(max_iter=300).fit(features, faulty)


def suspicion(evidence: Evidence, describe: Describe, use_verdicts: bool) -> FloatArray:
    """Fit Susp, and return its probability that each item is a fault."""
    features, faulty = susp_examples(evidence, describe, use_verdicts)
    if faulty.all():  # every item has been reviewed, and was a fault
        return np.ones(len(evidence.given))
    susp, shape = fit_susp(features, faulty), (len(evidence.given), features.shape[1])
    (slopes,) = np.asarray(susp.coef_, np.float32)

    def described(part: slice) -> FloatArray:
        return _item_features(evidence, describe, np.arange(part.start, part.stop))

    if shape[0] * shape[1] <= KEPT_CELLS:
        odds = evidence.once("features", lambda: by_blocks(described, *shape)) @ slopes
    else:
        odds = by_blocks(lambda part: described(part) @ slopes, *shape)
    return np.asarray(np.exp(-np.logaddexp(0, -odds.astype(np.float64) - susp.intercept_[0])))


def dfaulo_rankers(describe: Describe, explain: Explain) -> list[Ranker]:
    """Return DFauLo and its static form, for a task that describes and explains items so."""

    def ranker(name: str, title: str, summary: str, learns: bool) -> Ranker:
        def rank(evidence: Evidence) -> Ranking:
            return explain(evidence, suspicion(evidence, describe, learns), name)

        return Ranker(name, title, summary, FAULTS, rank, (OUTPUTS, LOSSES, MUTANTS), learns=learns)

    about = "three fine-tuned mutants of the model, and a model of suspicion refitted on verdicts"
    return [
        ranker("dfaulo", "DFauLo", about, True),
        ranker("dfaulo-static", "DFauLo (static)", "DFauLo's first ranking, never refitted", False),
    ]
