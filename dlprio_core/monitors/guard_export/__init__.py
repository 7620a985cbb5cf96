"""A project's monitors as a guard's file."""

from pathlib import Path

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import write_atomically
from dlprio_core.data.outputs import is_normalised
from dlprio_core.monitors.guard.saved import Saved
from dlprio_core.monitors.guard_export.calibrating import Calibrated, calibrate
from dlprio_core.monitors.guard_export.identity import identity
from dlprio_core.monitors.matching import matching_of
from dlprio_core.monitors.running import running_split
from dlprio_core.monitors.signals.violations import VIOLATIONS, policed_split
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore


def _check_has_work(signals: SignalStore, calibrated: Calibrated) -> None:
    if calibrated.limits or calibrated.relations:
        return
    if names := calibrated.basis.left_out:
        reason = f"{', '.join(names)} would raise too many false alarms. Raise relations.tolerance"
    else:
        reason = str(signals.obstacle(VIOLATIONS, policed_split(signals.dataset)))
    raise DlprioError(
        f"There is nothing to guard with. {signals.dataset.task.title.capitalize()} has no box "
        f"monitors, and there are no relations, since {reason}."
    )


def _saved(signals: SignalStore, store: Store) -> Saved:
    dataset = signals.dataset
    running = running_split(signals)
    # First, since loading the model shows whether the scanned outputs are still its own.
    feeding = signals.model.network().feeding() if running else None
    if feeding and (part := signals.model.network().part):
        feeding["output"] = part
    if feeding and dataset.modality == "image" and not (feeding["size"] or feeding["needs"]):
        feeding["size"] = dataset.common_size
    calibrated = calibrate(signals, store)
    _check_has_work(signals, calibrated)
    matching = matching_of(dataset).keywords(dataset, calibrated.tolerance)
    scores = signals.get(OUTPUTS, calibrated.basis.split).own_scores
    features = calibrated.limits.get("features")
    watches_features = bool(features and features.boxes)
    # With no boxes, the limits on the features are those on the logits.
    limits = calibrated.limits if watches_features or not features else {"logits": features}
    return Saved(
        modality=dataset.modality,
        classes=dataset.classes,
        normalised=is_normalised(scores[:: 1 + len(scores) // 1000], 0.05),
        width=scores.shape[1],
        feeding=feeding,
        layer="features" if list(limits) == ["features"] else "logits",
        feature_layer=signals.settings.model.feature_layer,
        relations=calibrated.relations,
        false_alarms=calibrated.false_alarms,
        matching=matching,
        rate=(feeding or {}).get("rate", dataset.splits[0].rate),
        limits=limits,
        basis=calibrated.basis,
        members=dataset.class_map.members if dataset.class_map.regroups else [],
        **identity(signals, running, watches_features),
    )


def export(signals: SignalStore, store: Store, out: Path) -> Saved:
    """Write the project's guard. It replaces an earlier guard's file, and no other."""
    if out.exists():
        try:
            Saved.load(out)
        except DlprioError:
            raise DlprioError(f"{out} exists, and is not a guard's file. Choose another.") from None
    guard = _saved(signals, store)
    write_atomically(out, guard.content())
    return guard
