"""A project's monitors as a guard's file."""

from pathlib import Path

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import write_atomically
from dlprio_core.data.outputs import is_normalised
from dlprio_core.monitors.guard.saved import Saved
from dlprio_core.monitors.guard_export.identity import identity
from dlprio_core.monitors.guard_export.limits import Calibrated, calibrate
from dlprio_core.monitors.signals import calibration, policing
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.workspace import Workspace


def _check_has_work(workspace: Workspace, calibrated: Calibrated) -> None:
    if calibrated.limits or calibrated.relations:
        return
    if names := calibrated.basis.left_out:
        reason = f"{', '.join(names)} would raise too many false alarms. Raise relations.tolerance"
    else:
        reason = str(workspace.obstacle("violations", workspace.split_names[-1]))
    raise DlprioError(
        f"There is nothing to guard with. A regression has no boxes, and there are no relations, "
        f"since {reason}."
    )


def saved(workspace: Workspace, store: Store) -> Saved:
    running = calibration.basis(workspace)
    # First, since loading the model shows whether the scanned outputs are still its own.
    feeding = workspace.network().facts() if running else None
    if feeding and workspace.modality == "image" and not (feeding["size"] or feeding["needs"]):
        feeding["size"] = workspace.common_size
    calibrated = calibrate(workspace, store)
    _check_has_work(workspace, calibrated)
    matching = {}
    if workspace.regression:
        landmarks_in = policing.landmarks_in(workspace)
        matching = {"tolerance": calibrated.tolerance, "landmarks_in": landmarks_in}
    scores = workspace.signal("outputs", calibrated.basis.split)[workspace.scores]
    features = calibrated.limits.get("features")
    watches_features = bool(features and features.boxes)
    # With no boxes, the limits on the features are those on the logits.
    limits = calibrated.limits if watches_features or not features else {"logits": features}
    return Saved(
        modality=workspace.modality,
        classes=workspace.classes,
        normalised=is_normalised(scores[:: 1 + len(scores) // 1000], 0.05),
        width=scores.shape[1],
        feeding=feeding,
        layer="features" if list(limits) == ["features"] else "logits",
        feature_layer=workspace.settings.model.feature_layer,
        relations=calibrated.relations,
        false_alarms=calibrated.false_alarms,
        matching=matching,
        rate=(feeding or {}).get("rate", workspace.split(workspace.split_names[0]).rate),
        limits=limits,
        basis=calibrated.basis,
        **identity(workspace, running, watches_features),
    )


def export(workspace: Workspace, store: Store, out: Path) -> Saved:
    """An earlier guard's file is replaced, and no other."""
    if out.exists():
        try:
            Saved.load(out)
        except DlprioError:
            raise DlprioError(f"{out} exists, and is not a guard's file. Choose another.") from None
    guard = saved(workspace, store)
    write_atomically(out, guard.content())
    return guard
