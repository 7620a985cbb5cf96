"""What a task provides in place of a missing model."""

from collections.abc import Callable

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.labels import Labels
from dlprio_core.core.plugins import Slot
from dlprio_core.signals.store import SignalStore

StandIn = Callable[[FloatArray, Labels, FloatArray | None, int, str], FloatArray]
"""Takes vectors, their labels, others, a seed and a device, and returns the scores of the others.

Where there are no others, it scores each of the first without looking at its own label.
"""
STAND_IN_SLOT = Slot[StandIn]("signals", "STAND_IN")
OWN_STAND_IN_SLOT = Slot[Callable[[SignalStore, str, str], FloatArray]]("signals", "OWN_STAND_IN")
"""For a task that needs more than a vector for each item. It takes a split and its teacher."""
