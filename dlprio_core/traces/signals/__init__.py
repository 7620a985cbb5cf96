"""The signals of a recurrent model's traces."""

from typing import Any

from dlprio_core.signals.store import Signal
from dlprio_core.traces.signals.detection import DETECTION
from dlprio_core.traces.signals.points import AXES, POINTS
from dlprio_core.traces.signals.state_chain import CHAIN, TRACE_SCORES

SIGNALS: list[Signal[Any]] = [AXES, POINTS, CHAIN, TRACE_SCORES, DETECTION]
