"""Fine-tuning a copy of the model on the corrected labels, and measuring what that gained."""

import json
import shutil
import time
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.arrays import FloatArray, IntArray, chunks
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import array_key, key_of, write_atomically
from dlprio_core.data.outputs import OutputKind, as_logits
from dlprio_core.data.targets import parse
from dlprio_core.learning.held_out import HeldOut, held_out
from dlprio_core.review.audits import exposure
from dlprio_core.review.findings import is_dropped, is_fault
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import Ledger
from dlprio_core.signals.losses import item_losses, objective, raw_outputs
from dlprio_core.signals.training_set import training_obstacle
from dlprio_core.signals.workspace import Workspace
from dlprio_core.simulation.metrics import paired_interval

if TYPE_CHECKING:
    from dlprio_core.models.networks.base import Network

FOLDER = "repairs"


@dataclass(frozen=True)
class Repair:
    measure: str
    """"accuracy", or a regression's "loss"."""
    before: float
    control: float
    """Fine-tuned in the same way on the uncorrected data."""
    repaired: float
    gain: float
    """Of `repaired` over `control`, with its 95% interval. Above zero is better, for a loss too."""
    gain_low: float
    gain_high: float
    held_out: int
    leaks_left_out: int
    corrected: int
    dropped: int
    epochs: int
    weights: str

    @property
    def conclusion(self) -> str:
        if self.gain_low > 0:
            return "The corrections help, beyond what more training gives."
        if self.gain_high < 0:
            return "The corrections make the model worse on these held-out labels."
        return "These held-out labels cannot tell the corrections' effect from chance."


def obstacle(workspace: Workspace, store: Store) -> str | None:
    """Why there is nothing to repair, or no way to."""
    if training_obstacle(workspace):
        return "A repair needs a labelled train split."
    if not workspace.runs_model("train"):
        return (
            "A repair fine-tunes your model, so it needs the model and its inputs. "
            "Export the corrected labels, and train on them yourself."
        )
    if reason := workspace.obstacle("mutants", "train"):
        return f"A repair is not possible: {reason}."
    if "pool" not in workspace.split_names or not workspace.runs_model("pool"):
        return "A repair is measured on held-out items. Add some with labels, as the pool."
    answers = Ledger.read(workspace, store, "train").answers
    if not is_fault(answers, workspace.labels("train")).any():
        return "No verdict has found a fault in train yet. Review Data faults first."
    return None


def _corrected(workspace: Workspace, ledger: Ledger) -> NDArray[Any]:
    wanted = np.array(workspace.wanted("train"))
    for verdict in ledger.decided.itertuples():
        if verdict.code >= 0:
            wanted[verdict.row] = parse(verdict.value) if workspace.regression else verdict.code
    return wanted


def _judged(
    workspace: Workspace, network: "Network", held: HeldOut, kind: OutputKind
) -> FloatArray:
    """Per held-out item: whether the model is right, or its loss."""
    pool, parts = workspace.split("pool"), []
    batches = list(chunks(held.rows, network.batch_size(pool)))
    for done, rows in enumerate(batches):
        workspace.progress("Measuring on the held-out items", done, len(batches))
        parts.append(network.predict(network.read(pool, rows))["outputs"])
    outputs = np.concatenate(parts)
    if not np.isfinite(as_logits(outputs, kind)).all():
        raise DlprioError("Fine-tuning diverged. Lower mutants.learning_rate.")
    if workspace.regression:
        return item_losses(workspace, outputs, kind, held.wanted)
    return (as_logits(outputs, kind).argmax(axis=1) == held.wanted).astype(np.float64)


def _destination(workspace: Workspace, out: Path | None) -> Path:
    if out is None:
        return workspace.folder / FOLDER / f"{time.strftime('%Y-%m-%d-%H%M%S')}.safetensors"
    if out.suffix != ".safetensors":
        raise DlprioError(f"{out} must end in .safetensors.")
    if out.exists():
        raise DlprioError(f"{out} exists, and a repair overwrites nothing. Choose another path.")
    out.parent.mkdir(parents=True, exist_ok=True)
    return out.resolve()


def repair(
    workspace: Workspace, store: Store, truth: Path | None, epochs: int | None, out: Path | None
) -> Repair:
    """Write the repaired weights, and keep the report in the project."""
    from dlprio_core.models.training.finetune import Lesson, fine_tune, save_tensors

    if reason := obstacle(workspace, store):
        raise DlprioError(reason)
    held, out = held_out(workspace, store, truth), _destination(workspace, out)
    train = workspace.split("train")
    labels = workspace.labels("train")
    seed = workspace.settings.seed
    ledger = Ledger.read(workspace, store, "train")
    origin = _origin(workspace, ledger)
    outputs = workspace.signal("outputs", "train")
    settings = workspace.settings.mutants
    settings = settings.model_copy(update={"epochs": epochs or settings.epochs})
    kind, answers, sound = raw_outputs(workspace, outputs)[1], ledger.answers, ~outputs["broken"]
    kept = ((labels >= 0) | (answers >= 0)) & ~is_dropped(answers)
    data: dict[str, tuple[IntArray, NDArray[Any]]] = {
        "uncorrected": (np.flatnonzero((labels >= 0) & sound), workspace.wanted("train")),
        "corrected": (np.flatnonzero(kept & sound), _corrected(workspace, ledger)),
    }
    if not len(data["corrected"][0]):
        raise DlprioError("The verdicts drop every training item, so there is nothing to train on.")
    scores = [_judged(workspace, workspace.network(), held, kind)]
    scratch = workspace.cache / FOLDER
    key = key_of(workspace.signal_key("losses", "train"), settings.model_dump(), seed)
    for name, (rows, wanted) in data.items():
        checkpoint = scratch / f"{key_of(key, array_key(rows), array_key(wanted))}.safetensors"
        report = partial(_report, workspace, name, settings.epochs * len(rows))
        lesson = Lesson(train, rows, wanted, objective(workspace, kind))
        tuned = fine_tune(workspace.network(), lesson, settings, seed, checkpoint, report)
        scores.append(_judged(workspace, tuned, held, kind))
    save_tensors(tuned.module.state_dict(), out)
    shutil.rmtree(scratch, ignore_errors=True)
    before, control, repaired = scores
    better, worse = (control, repaired) if workspace.regression else (repaired, control)
    result = Repair(
        "loss" if workspace.regression else "accuracy",
        float(before.mean()),
        float(control.mean()),
        float(repaired.mean()),
        *paired_interval(better, worse),
        held_out=len(held.rows),
        leaks_left_out=held.leaks,
        corrected=int(((answers >= 0) & (answers != labels)).sum()),
        dropped=int((is_dropped(answers) & (labels >= 0)).sum()),
        epochs=settings.epochs,
        weights=str(out),
    )
    adopted = workspace.under(workspace.settings.changed({"model": {"weights": str(out)}}))
    exposure.note_trained(workspace, store, adopted)
    facts = asdict(result) | {"origin": origin | {"repaired": adopted.model_key}}
    write_atomically(workspace.folder / FOLDER / "last.json", json.dumps(facts).encode())
    return result


def _report(workspace: Workspace, name: str, total: int, done: int) -> None:
    workspace.progress(f"Fine-tuning on the {name} data", done, total)


def _origin(workspace: Workspace, ledger: Ledger) -> dict[str, str]:
    """Name what a repair comes from."""
    verdicts = ledger.decided.sort_values("row")[["row", "kind", "value"]].to_numpy().tolist()
    data = [workspace.split(name).key for name in workspace.split_names]
    return {"model": workspace.model_key, "data": key_of(data), "verdicts": key_of(verdicts)}


def last_repair(workspace: Workspace, store: Store) -> tuple[Repair, str] | None:
    """Return the last repair, and a sentence on what has changed since; empty if nothing has."""
    try:
        facts = json.loads((workspace.folder / FOLDER / "last.json").read_bytes())
        then, result = facts.pop("origin", None), Repair(**facts)
    except (OSError, ValueError, TypeError):
        return None
    if then is None:
        return result, "It is not known which model and verdicts this repair came from."
    now = _origin(workspace, Ledger.read(workspace, store, "train"))
    if now["model"] == then["repaired"]:
        return result, "The project now uses the repaired model. The first figure is the old one's."
    changed = " and the ".join(name for name in now if now[name] != then[name])
    return result, f"Since this repair, the {changed} changed." if changed else ""
