"""The signals of a recurrent model's traces."""

from typing import Any

from dlprio_core.signals.store import Signal
from dlprio_core.traces.signals.chain import CHAIN, TRACE_SCORES
from dlprio_core.traces.signals.detection import DETECTION
from dlprio_core.traces.signals.points import AXES, POINTS

SIGNALS: list[Signal[Any]] = [AXES, POINTS, CHAIN, TRACE_SCORES, DETECTION]
