"""Fine-tuning a copy of the model on the corrected labels, and measuring what that gained."""

import json
import shutil
import time
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import FloatArray, chunks
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import array_key, key_of, write_atomically
from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.core.task import OutputForm
from dlprio_core.data.dataset import Dataset
from dlprio_core.learning.held_out import HeldOut, held_out
from dlprio_core.review.audits import exposure
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.signals.losses import LOSSES, item_losses, objective
from dlprio_core.signals.mutants import MUTANTS
from dlprio_core.signals.opening import with_settings
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore
from dlprio_core.signals.training_set import training_obstacle
from dlprio_core.simulation.metrics import paired_interval

if TYPE_CHECKING:
    from dlprio_core.models.networks.base import Network

FOLDER = "repairs"


@dataclass(frozen=True)
class Repair:
    measure: str
    """What the task is judged by: its accuracy, or its loss."""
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


def obstacle(signals: SignalStore, store: Store) -> str | None:
    """Return why there is nothing to repair, or no way to."""
    if training_obstacle(signals.dataset):
        return "A repair needs a labelled train split."
    if not signals.dataset.runs_model("train"):
        return (
            "A repair fine-tunes your model, so it needs the model and its inputs. "
            "Export the corrected labels, and train on them yourself."
        )
    if reason := signals.obstacle(MUTANTS, "train"):
        return f"A repair is not possible: {reason}."
    if "pool" not in signals.dataset.split_names or not signals.dataset.runs_model("pool"):
        return "A repair is measured on held-out items. Add some with labels, as the pool."
    answers = SplitVerdicts.read(signals.dataset, store, "train").answers
    if not FAULTS.finds(answers, signals.dataset.labels("train")).any():
        return "No verdict has found a fault in train yet. Review Data faults first."
    return None


def _judged(
    signals: SignalStore, network: "Network", held: HeldOut, form: OutputForm
) -> FloatArray:
    """Return for each held-out item whether the model is right, or its loss."""
    pool, parts = signals.dataset.split("pool"), []
    batches = list(chunks(held.rows, network.batch_size(pool)))
    for done, rows in enumerate(batches):
        signals.progress("Measuring on the held-out items", done, len(batches))
        parts.append(network.predict(network.read(pool, rows))["outputs"])
    outputs = np.concatenate(parts)
    if not np.isfinite(form.scores(outputs)).all():
        raise DlprioError("Fine-tuning diverged. Lower mutants.learning_rate.")
    task = signals.dataset.task
    if task.judged_by == "loss":
        return item_losses(signals.model, outputs, form, held.labels.targets())
    predicted = task.predictions(form.scores(outputs), signals.dataset.classes)
    return (~predicted.differs(held.labels)).astype(np.float64)


def _destination(dataset: Dataset, out: Path | None) -> Path:
    if out is None:
        return dataset.folder / FOLDER / f"{time.strftime('%Y-%m-%d-%H%M%S')}.safetensors"
    if out.suffix != ".safetensors":
        raise DlprioError(f"{out} must end in .safetensors.")
    if out.exists():
        raise DlprioError(f"{out} exists, and a repair overwrites nothing. Choose another path.")
    out.parent.mkdir(parents=True, exist_ok=True)
    return out.resolve()


def repair(
    signals: SignalStore, store: Store, truth: Path | None, epochs: int | None, out: Path | None
) -> Repair:
    """Write the repaired weights, and keep the report in the project."""
    from dlprio_core.models.training.finetune import TrainingSet, fine_tune, save_tensors

    if reason := obstacle(signals, store):
        raise DlprioError(reason)
    held, out = held_out(signals, store, truth), _destination(signals.dataset, out)
    train = signals.dataset.split("train")
    given, measure = signals.dataset.labels("train"), signals.dataset.task.judged_by
    seed = signals.settings.seed
    verdicts = SplitVerdicts.read(signals.dataset, store, "train")
    origin = _origin(signals, verdicts)
    outputs = signals.get(OUTPUTS, "train")
    settings = signals.settings.mutants
    settings = settings.model_copy(update={"epochs": epochs or settings.epochs})
    form, answers = outputs.form, verdicts.answers
    corrected = answers.or_else(given).labels
    corrected = corrected.only(~signals.dataset.class_map.are_added(corrected.class_indices))
    data = {
        name: (np.flatnonzero(labels.present & outputs.sound), labels.targets())
        for name, labels in (("uncorrected", given), ("corrected", corrected))
    }
    if not len(data["corrected"][0]):
        raise DlprioError("The verdicts drop every training item, so there is nothing to train on.")
    scores = [_judged(signals, signals.model.network(), held, form)]
    scratch = signals.dataset.cache / FOLDER
    key = key_of(signals.key(LOSSES, "train"), settings.model_dump(), seed)
    for name, (rows, wanted) in data.items():
        checkpoint = scratch / f"{key_of(key, array_key(rows), array_key(wanted))}.safetensors"
        report = partial(_report, signals, name, settings.epochs * len(rows))
        training_set = TrainingSet(train, rows, wanted, objective(signals.model, form))
        tuned = fine_tune(
            signals.model.network(), training_set, settings, seed, checkpoint, report, annealed=True
        )
        scores.append(_judged(signals, tuned, held, form))
    save_tensors(tuned.module.state_dict(), out)
    shutil.rmtree(scratch, ignore_errors=True)
    before, control, repaired = scores
    better, worse = (control, repaired) if measure == "loss" else (repaired, control)
    result = Repair(
        measure,
        float(before.mean()),
        float(control.mean()),
        float(repaired.mean()),
        *paired_interval(better, worse),
        held_out=len(held.rows),
        leaks_left_out=held.leaks,
        corrected=int(
            (answers.labels.differs(given) | (answers.labels.present & ~given.present)).sum()
        ),
        dropped=int((answers.dropped & given.present).sum()),
        epochs=settings.epochs,
        weights=str(out),
    )
    adopted = with_settings(signals, {"model": {"weights": str(out)}})
    exposure.note_trained(signals, store, adopted)
    facts = asdict(result) | {"origin": origin | {"repaired": adopted.model.key}}
    write_atomically(signals.dataset.folder / FOLDER / "last.json", json.dumps(facts).encode())
    return result


def _report(signals: SignalStore, name: str, total: int, done: int) -> None:
    signals.progress(f"Fine-tuning on the {name} data", done, total)


def _origin(signals: SignalStore, verdicts: SplitVerdicts) -> dict[str, str]:
    """Name what a repair comes from."""
    stored = verdicts.decided.sort_values("row")[["row", "kind", "value"]].to_numpy().tolist()
    data = [signals.dataset.split(name).key for name in signals.dataset.split_names]
    return {"model": signals.model.key, "data": key_of(data), "verdicts": key_of(stored)}


def last_repair(signals: SignalStore, store: Store) -> tuple[Repair, str] | None:
    """Return the last repair, and a sentence on what has changed since; empty if nothing has."""
    try:
        facts = json.loads((signals.dataset.folder / FOLDER / "last.json").read_bytes())
        then, result = facts.pop("origin", None), Repair(**facts)
    except (OSError, ValueError, TypeError):
        return None
    if then is None:
        return result, "It is not known which model and verdicts this repair came from."
    now = _origin(signals, SplitVerdicts.read(signals.dataset, store, "train"))
    if now["model"] == then["repaired"]:
        return result, "The project now uses the repaired model. The first figure is the old one's."
    changed = " and the ".join(name for name in now if now[name] != then[name])
    return result, f"Since this repair, the {changed} changed." if changed else ""
