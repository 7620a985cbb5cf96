"""Warning that relations which the user has set are not policed."""

from dlprio_core.monitors.signals.calibration import are_configured
from dlprio_core.monitors.signals.violations import VIOLATIONS, policed_split
from dlprio_core.signals.store import SignalStore


def check_relations(signals: SignalStore, split: str) -> str | None:
    wanted = are_configured(signals)
    if wanted and split == policed_split(signals.dataset) and signals.dataset.runs_model(split):
        reason = signals.obstacle(VIOLATIONS, split)
        return reason and f"No relation is policed: {reason}."
    return None


CHECKS = [check_relations]
