"""Failures and faults are derived from verdicts, so that verdicts outlive a model."""

import numpy as np

from dlprio_core.core.arrays import BoolArray, IntArray
from dlprio_core.ranking.contract import AMBIGUOUS_CODE, UNUSABLE_CODE, WRONG_CODE


def is_failure(answers: IntArray, predicted: IntArray) -> BoolArray:
    return (answers >= 0) & (answers != predicted)


def is_dropped(answers: IntArray) -> BoolArray:
    return np.isin(answers, (UNUSABLE_CODE, AMBIGUOUS_CODE, WRONG_CODE))


def is_fault(answers: IntArray, labels: IntArray) -> BoolArray:
    return (labels >= 0) & (is_dropped(answers) | ((answers >= 0) & (answers != labels)))
