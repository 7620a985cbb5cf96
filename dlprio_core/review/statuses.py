"""Where each item of a split stands, and the label that follows from its verdicts."""

import numpy as np
import pandas as pd

from dlprio_core.core.answers import SPECIAL_KINDS, Said, Special
from dlprio_core.core.labels import Labels
from dlprio_core.review.verdicts import SplitVerdicts

UNSETTLED = ("pending", "disputed")
MODEL_LABELLED = "model-labelled"
STATUSES: tuple[str, ...] = (
    "unreviewed",
    "labelled",
    "corrected",
    "confirmed",
    *SPECIAL_KINDS,
    *UNSETTLED,
    MODEL_LABELLED,
)


def statuses(verdicts: SplitVerdicts, by_model: Labels | None = None) -> pd.Categorical:
    """Return each item's status, which is one of STATUSES."""
    answers, given = verdicts.answers, verdicts.given
    codes = np.select(
        [answers.missing, ~given.present, answers.labels.differs(given)], [0, 1, 2], 3
    )
    for special in Special:
        codes[answers.said == Said[special.name]] = STATUSES.index(special.value)
    for state in UNSETTLED:
        codes[verdicts.rows_in(state)] = STATUSES.index(state)
    if by_model is not None:
        codes[by_model.present] = STATUSES.index(MODEL_LABELLED)
    return pd.Categorical.from_codes(codes, pd.Index(STATUSES))


def corrected(verdicts: SplitVerdicts) -> Labels:
    """Return the given labels with the verdicts applied. A dropped item has none."""
    answers, given = verdicts.answers, verdicts.given
    return given.only(~answers.dropped & ~answers.labels.differs(given)).or_else(answers.labels)
