"""A repair: a round on the corrected train split alone, with a control."""

import json
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import key_of, write_atomically
from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.data.dataset import Dataset
from dlprio_core.learning import held_out
from dlprio_core.learning.held_out import HeldOut
from dlprio_core.learning.material import Material, pool_parts
from dlprio_core.review.audits import exposure
from dlprio_core.review.statuses import corrected
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.signals.mutants import MUTANTS
from dlprio_core.signals.opening import with_settings
from dlprio_core.signals.store import SignalStore
from dlprio_core.signals.training_set import training_obstacle
from dlprio_core.simulation.truth import answers_in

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


def _held_out(signals: SignalStore, store: Store, truth: Path | None) -> HeldOut:
    """Choose a file's labels, or the pool's own and its audit items. Never ranked items."""
    if truth:
        labels = answers_in(truth, signals.dataset, "pool").labels
        held = held_out.in_pool(signals, store, labels, f"labels from {truth.name}")
    else:
        verdicts = SplitVerdicts.read(signals.dataset, store, "pool")
        labels = pool_parts(signals.dataset, store, verdicts)[1]
        held = held_out.in_pool(signals, store, labels, "labelled pool items")
    if len(held.rows) >= held_out.FEWEST:
        return held
    if held.leaks:
        raise DlprioError("The pool's labelled items are copies of training items. Give new ones.")
    raise DlprioError(
        "The pool has too few labels to measure a repair on. Give it labels, give a truth file, or "
        "review a batch of failures for its audit items. Verdicts cannot serve otherwise, because "
        "a ranking chose their items."
    )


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
    from dlprio_core.learning import training
    from dlprio_core.learning.starts import OwnModel
    from dlprio_core.models.training.finetune import save_tensors

    if reason := obstacle(signals, store):
        raise DlprioError(reason)
    dataset, recipe = signals.dataset, signals.settings.mutants
    held, out = _held_out(signals, store, truth), _destination(dataset, out)
    verdicts = SplitVerdicts.read(dataset, store, "train")
    material = Material({"train": corrected(verdicts)}, held, store.revision())
    origin, given, answers = _origin(signals, verdicts), verdicts.given, verdicts.answers
    recipe = recipe.model_copy(update={"epochs": epochs or recipe.epochs})
    with training.workspace(signals) as scratch:
        made, tuned = training.make_round(OwnModel(signals), store, material, recipe, True, scratch)
    save_tensors(tuned.module.state_dict(), out)
    changed = answers.labels.differs(given) | (answers.labels.present & ~given.present)
    result = Repair(
        **made.model_dump(include={"measure", "before", "control", "held_out", "epochs"}),
        **made.model_dump(include={"gain", "gain_low", "gain_high"}),
        repaired=made.after or 0.0,
        leaks_left_out=held.leaks,
        corrected=int(changed.sum()),
        dropped=int((answers.dropped & given.present).sum()),
        weights=str(out),
    )
    adopted = with_settings(signals, {"model": {"weights": str(out)}})
    exposure.note_trained(store, adopted, made.seen)
    origin |= {
        "repaired": adopted.model.key,
        "round": with_settings(signals, made.settings).model.key,
    }
    facts = asdict(result) | {"origin": origin}
    write_atomically(dataset.folder / FOLDER / "last.json", json.dumps(facts).encode())
    return result


def _origin(signals: SignalStore, verdicts: SplitVerdicts) -> dict[str, str]:
    """Name what a repair comes from."""
    stored = verdicts.decided.sort_values("row")[["row", "kind", "value"]].to_numpy().tolist()
    data = [split.key for split in signals.dataset.splits]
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
    if now["model"] in (then["repaired"], then.get("round")):
        return result, "The project now uses the repaired model. The first figure is the old one's."
    changed = " and the ".join(name for name in now if now[name] != then[name])
    return result, f"Since this repair, the {changed} changed." if changed else ""
