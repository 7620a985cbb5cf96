"""What a recurrent model's traces add to `fused`. Verdicts decide how much each counts."""

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.ranking.blending.survey import standardised
from dlprio_core.ranking.contract import Evidence


def trace_clues(evidence: Evidence, against: str) -> list[FloatArray]:
    """Rarity, and similarity to the references of the claimed class; none without traces."""
    if (traces := evidence.signals.get("traces")) is None:
        return []
    return list(standardised(np.column_stack([traces["rarity"], traces[against]])).clip(-4, 4).T)
