"""Training a round: fine-tuning, measuring and storing it."""

import math
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import key_of
from dlprio_core.core.labels import Labels
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.core.settings import MutantSettings, TrainingSettings
from dlprio_core.data.tables import to_csv
from dlprio_core.learning import measuring, readiness, rounds
from dlprio_core.learning.material import Material, gather
from dlprio_core.learning.rounds import Round
from dlprio_core.learning.starts import NewHead, OwnModel, Start
from dlprio_core.models.networks.base import Network
from dlprio_core.models.training.finetune import TrainingSet, fine_tune
from dlprio_core.numerics.paired import paired_interval
from dlprio_core.review import selections
from dlprio_core.review.audits import exposure
from dlprio_core.review.labelling.audit_items import audit_items
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.opening import with_settings
from dlprio_core.signals.store import SignalStore

STEPS, FEWEST_EPOCHS, MOST_EPOCHS = 400, 3, 10
LEFT_OUT = "It left out {:,} items whose class the model lacks, or whose outputs are not numbers."
FAVOURED = "The failures queue audits what its model is surer of, which favours that model."
RATE, HIGHEST_RATE = 0.3, 1e-3
"""Over the root of the parameters' number: 1e-3 for LeNet, 9e-5 for ResNet-18, 3e-5 for BERT."""


def recipe_for(settings: TrainingSettings, network: Network, items: int) -> MutantSettings:
    size = sum(parameter.numel() for parameter in network.module.parameters())
    epochs = np.clip(math.ceil(STEPS * settings.batch_size / items), FEWEST_EPOCHS, MOST_EPOCHS)
    return MutantSettings(
        epochs=settings.epochs or int(epochs),
        learning_rate=settings.learning_rate or min(HIGHEST_RATE, RATE / math.sqrt(size or 1)),
        batch_size=settings.batch_size,
        optimiser="adamw",
        weight_decay=0.01,
        last_layers=settings.last_layers,
    )


@contextmanager
def workspace(signals: SignalStore) -> Iterator[Path]:
    """Yield the folder for checkpoints, which is cleared once a round is done."""
    folder = signals.dataset.cache / "training"
    try:
        held = FileLock(signals.dataset.cache / "training.lock", blocking=False).acquire()
    except Timeout:
        raise DlprioError(
            "A model is being trained in this project already. Wait for it."
        ) from None
    with held:
        yield folder
        shutil.rmtree(folder, ignore_errors=True)


def _training_set(start: Start, taught: dict[str, Labels]) -> TrainingSet:
    first, *also = map(start.dataset.split, taught)
    rows = np.flatnonzero(np.concatenate([labels.present for labels in taught.values()]))
    wanted = np.concatenate([labels.targets() for labels in taught.values()])
    return TrainingSet(first, rows, wanted, start.objective, *also)


def _tuned(
    start: Start, material: Material, recipe: MutantSettings, scratch: Path, step: str
) -> Network:
    signals, training_set = start.signals, _training_set(start, material.taught)
    seed, total = signals.settings.seed, recipe.epochs * material.count
    key = key_of(start.key, material.key(start.dataset), recipe.model_dump(), seed)
    start.prepare(material, training_set)
    tuned = fine_tune(
        start.network,
        training_set,
        recipe,
        seed,
        scratch / f"{key}.safetensors",
        lambda done: signals.progress(step, done, total),
        annealed=True,
        gently=isinstance(start, NewHead),
    )
    if not all(parameter.isfinite().all() for parameter in tuned.module.parameters()):
        raise DlprioError("Fine-tuning diverged. Lower the learning rate in the settings.")
    return tuned


def _figures(measure: str, results: dict[str, FloatArray]) -> dict[str, Any]:
    if not results:
        return {}
    pair = results["after"], results.get("control", results["before"])
    gains = paired_interval(*(pair[::-1] if measure == "loss" else pair))
    means = {name: float(each.mean()) for name, each in results.items()}
    return means | dict(zip(("gain", "gain_low", "gain_high"), gains, strict=True))


def _learnable(start: Start, material: Material) -> Material:
    taught = {name: start.learnable(name, labels) for name, labels in material.taught.items()}
    return replace(material, taught=taught)


def _round_key(start: Start, material: Material, recipe: MutantSettings, control: bool) -> str:
    signals, held = start.signals, material.held
    rows = material.key(start.dataset), held and held.labels.key()
    return key_of(start.key, rows, recipe.model_dump(), signals.settings.seed, control)


def _notes(store: Store, start: Start, material: Material, skipped: int) -> list[str]:
    notes, held = [LEFT_OUT.format(skipped)] if skipped else [], material.held
    if held and held.split == "pool":
        easier = audit_items(store, start.dataset.split("pool"), FAILURES)
        notes += [FAVOURED] if easier[held.rows].mean() > 0.5 else []
    return notes


def make_round(
    start: Start,
    store: Store,
    whole: Material,
    recipe: MutantSettings,
    control: bool,
    scratch: Path,
) -> tuple[Round, Network]:
    """Train, measure and store. A `control` is trained in the same way on train as it was given."""
    signals, dataset, material = start.signals, start.dataset, _learnable(start, whole)
    if not material.count:
        raise DlprioError("No label is left that the model could be trained on.")
    held, form, results = material.held, start.objective.form, {}
    if held:
        results["before"] = measuring.of_present(signals, material, held)
    if held and control:
        given = dataset.labels("train")
        given = given.only(~held.labels.present) if held.split == "train" else given
        plain = _learnable(start, replace(material, taught={"train": given}))
        twin = _tuned(start, plain, recipe, scratch, "Fine-tuning on the uncorrected data")
        results["control"] = measuring.of_network(signals, held, twin, form)
        del twin
    tuned = _tuned(start, material, recipe, scratch, "Fine-tuning")
    if held:
        results["after"] = measuring.of_network(signals, held, tuned, form)
    seen, number = start.seen(store), rounds.next_number(dataset.folder, store)
    if "pool" in material.taught:
        pool_rows = np.flatnonzero(material.taught["pool"].present)
        learnt = selections.keep(store, dataset, {"pool": pool_rows})
        seen = seen._replace(sets=".".join(filter(None, (seen.sets, learnt))))
    present = rounds.adopted(dataset.folder, signals.settings)
    against = "your model" if signals.settings.model.spec else "today's suggestions"
    with rounds.drafting(dataset.folder, store, number) as draft:
        made = Round(
            folder=draft.with_name(str(number)),
            number=number,
            made=time.strftime("%Y-%m-%d %H:%M"),
            revision=material.revision,
            trained=material.count,
            held_out=len(held.rows) if held else 0,
            held_out_are=held.about if held else "",
            base=start.title,
            afresh=isinstance(start, NewHead),
            against=f"round {present.number}" if present else against,
            measure=dataset.task.judged_by,
            epochs=recipe.epochs,
            notes=_notes(store, start, material, whole.count - material.count),
            key=_round_key(start, whole, recipe, control),
            seen=seen,
            settings=start.save(tuned, draft, number),
            **_figures(dataset.task.judged_by, results),
        )
        rows = material.table(dataset)
        text = to_csv(rows.columns, rows.itertuples(index=False))
        (draft / rounds.ROWS).write_bytes(text.encode())
        (draft / rounds.FACTS).write_text(made.model_dump_json(indent=1), encoding="utf-8")
    exposure.note_trained(store, with_settings(signals, made.settings), seen)
    return made, tuned


def train(
    signals: SignalStore, store: Store, epochs: int | None, control: bool, moment: float | None
) -> Round:
    """Train on the labels as they stood at the `moment`, or now. No round is made twice."""
    if reason := readiness.obstacle(signals, store, control):
        raise DlprioError(reason)
    afresh, settings = readiness.starts_afresh(signals), signals.settings
    if epochs is not None:
        settings = settings.changed({"training": {"epochs": epochs}})
    with workspace(signals) as scratch:
        material = gather(signals, store, afresh, moment)
        taught = (labels.class_indices[labels.present] for labels in material.taught.values())
        if afresh and len(np.unique(np.concatenate(list(taught)))) < 2:
            raise DlprioError("Training needs labels of at least two classes. Label another batch.")
        start = NewHead(signals, scratch / "start") if afresh else OwnModel(signals)
        recipe = recipe_for(settings.training, start.network, max(1, material.count))
        key = _round_key(start, material, recipe, control)
        same = [one for one in rounds.stored(signals.dataset.folder) if one.key == key]
        return same[-1] if same else make_round(start, store, material, recipe, control, scratch)[0]
