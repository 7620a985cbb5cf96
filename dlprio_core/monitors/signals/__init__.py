"""The signals of box monitors and metamorphic relations."""

from typing import Any

from dlprio_core.monitors.signals.boxes import BOX_TRIALS, BOX_VERDICTS
from dlprio_core.monitors.signals.calibration import CALIBRATION
from dlprio_core.monitors.signals.violations import VIOLATIONS
from dlprio_core.signals.store import Signal

SIGNALS: list[Signal[Any]] = [BOX_VERDICTS, CALIBRATION, VIOLATIONS, BOX_TRIALS]
