"""What the monitors add to review: clues for the default ranker, and a badge on each tile."""

from typing import Any

from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.monitors.boxes import ACCEPTED, REJECTED, UNCERTAIN, VERDICT_WORDS
from dlprio_core.monitors.signals.boxes import BOX_VERDICTS
from dlprio_core.monitors.signals.violations import VIOLATIONS
from dlprio_core.ranking.contract import ClueSource
from dlprio_core.review.queues.badges import Badge, Mark

MARKS = [
    Mark("accepted", "●", f"{VERDICT_WORDS[ACCEPTED].format('outputs')}.", "good"),
    Mark("uncertain", "◐", f"{VERDICT_WORDS[UNCERTAIN].format('outputs')}.", "doubtful"),
    Mark("rejected", "○", f"{VERDICT_WORDS[REJECTED].format('outputs')}.", "bad"),
]
"""In the order of MONITOR_VERDICTS."""

BADGES = [Badge("Monitor verdict", FAILURES, MARKS, BOX_VERDICTS, lambda v: v.verdicts)]
CLUES: list[ClueSource[Any]] = [
    ClueSource(BOX_VERDICTS, FAILURES, lambda v: [v.verdicts == UNCERTAIN, v.verdicts == REJECTED]),
    ClueSource(VIOLATIONS, FAILURES, lambda v: [v.broken.any(axis=1)], lambda v: v.mean),
]
