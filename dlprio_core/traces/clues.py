"""What a recurrent model's traces add to the default rankers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.queue_kinds import FAILURES, FAULTS
from dlprio_core.ranking.blending.survey import standardised
from dlprio_core.ranking.contract import ClueSource
from dlprio_core.traces.signals.state_chain import TRACE_SCORES


def _flags(rarity: FloatArray, similarities: FloatArray) -> list[NDArray[Any]]:
    """Standardise a trace's rarity, and its similarities to the claimed class's references."""
    return list(standardised(np.column_stack([rarity, similarities])).clip(-4, 4).T)


CLUES = [
    ClueSource(TRACE_SCORES, FAILURES, lambda scores: _flags(scores.rarity, scores.to_predicted)),
    ClueSource(TRACE_SCORES, FAULTS, lambda scores: _flags(scores.rarity, scores.to_label)),
]
