"""The methods that need to know nothing of the task: a random order, and the model's loss."""

import numpy as np

from dlprio_core.core.queue_kinds import FAULTS, QueueKind
from dlprio_core.ranking.contract import Evidence, Ranker, Ranking
from dlprio_core.signals.losses import LOSSES
from dlprio_core.signals.outputs import OUTPUTS


def _random(evidence: Evidence) -> Ranking:
    # A stream of its own, unrelated to whatever a user drew from the same seed.
    generator = np.random.default_rng([evidence.settings.seed, 0x5EED])
    return evidence.explained(generator.random(len(evidence.given)), "random")


def random_ranker(queue: QueueKind) -> Ranker:
    """Return the baseline that every method must beat."""
    return Ranker("random", "Random", "a seeded random order", queue, _random)


LOSS = Ranker(
    "loss",
    "Loss",
    "the model's loss on the given label",
    FAULTS,
    lambda evidence: evidence.explained(evidence.signal(LOSSES), "loss"),
    requires=(OUTPUTS, LOSSES),
)
