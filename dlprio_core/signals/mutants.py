"""DFauLo's three model mutants (Yin et al. 2023, section 3.2).

Each is the model fine-tuned without the items that stand out at one of its layers.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, get_args

import numpy as np

from dlprio_core.core.arrays import Arrays, BoolArray, FloatArray, IntArray, chunks, class_members
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.progress import Phase
from dlprio_core.core.settings import Layer
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.modalities.images import Images
from dlprio_core.numerics.hierarchy import k_means
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.losses import LOSSES, item_losses, objective
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.preview import PREVIEW, sample_rows
from dlprio_core.signals.sketch import SKETCH
from dlprio_core.signals.store import Needs, Signal, SignalStore

LAYERS: tuple[str, ...] = get_args(Layer)
NOISE_INPUTS = 10
NOISE_LABELS = 10
"""With no classes to pair each noise input with, this many labels are drawn."""
VAE_SIDE = 32
VAE_SECONDS_PER_ITEM = 1e-3


def without_top(scores: FloatArray, labels: IntArray, alpha: float) -> BoolArray:
    """Mark the labelled items that stay when each class loses its highest-scoring share alpha."""
    kept = labels >= 0
    for rows in class_members(labels):
        kept[rows[np.argsort(-scores[rows], kind="stable")[: round(alpha * len(rows))]]] = False
    return kept


def larger_clusters(activations: FloatArray, labels: IntArray, seed: int) -> BoolArray:
    """Mark the labelled items that stay when each class loses the smaller of two clusters."""
    kept = labels >= 0
    for rows in class_members(labels):
        if len(rows) > 2:
            clusters = k_means(activations[rows], 2, seed, starts=3).labels_
            kept[rows] = clusters == np.bincount(clusters).argmax()
    return kept


def expected_seconds(signals: SignalStore, split: str) -> float:
    """Foretell the mutants' time from a few timed steps. Inference costs a third of an epoch."""
    per_item = signals.get(PREVIEW, split).train_seconds
    settings = signals.settings.mutants
    kept_shares = 2 * (1 - settings.alpha) + 0.6
    passes = settings.epochs * kept_shares + len(LAYERS) / 3
    return len(signals.dataset.split(split)) * (per_item * passes + VAE_SECONDS_PER_ITEM)


class Mutant(NamedTuple):
    """What one fine-tuned copy of the model says of the split's items."""

    kept: BoolArray
    """The items that it was fine-tuned on."""
    scores: FloatArray
    losses: FloatArray


class Mutants(NamedTuple):
    by_layer: dict[str, Mutant]
    vae_error: FloatArray
    noise_rows: IntArray
    """The items with whose labels each noise input is paired."""
    noise_scores: dict[str, FloatArray]
    """Of the noise inputs, by layer, and for the "original" model."""
    noise_losses: dict[str, FloatArray]


class MutantsSignal(Signal[Mutants]):
    name = "mutants"
    title = "mutants"
    costly = True
    splits = ("train",)

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        if not signals.dataset.runs_model(split):
            return "they are fine-tuned from a model on its inputs, and it has outputs alone"
        if not signals.dataset.split(split).has_labels:
            return "it has no labels"
        return signals.get(PREVIEW, split).untrainable or None

    def inputs(self, signals: SignalStore, split: str) -> Needs:
        return [] if signals.dataset.modality == "image" else [(EMBEDDINGS, split)]

    def recipe(self, signals: SignalStore, split: str) -> object:
        space = _vae_space(signals, split)
        return (
            signals.key(LOSSES, split),
            space and signals.key(space, split),
            signals.settings.mutants.model_dump(),
            signals.settings.seed,
        )

    def load(self, signals: SignalStore, arrays: Arrays) -> Mutants:
        parts, models = ("kept", "outputs", "loss"), ("original", *LAYERS)
        return Mutants(
            {layer: Mutant(*(arrays[f"{part}_{layer}"] for part in parts)) for layer in LAYERS},
            arrays["vae_error"],
            arrays["noise_rows"],
            {name: arrays[f"noise_{name}"] for name in models},
            {name: arrays[f"noise_loss_{name}"] for name in models},
        )

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        outputs, settings = signals.get(OUTPUTS, split), signals.settings
        labels = np.where(outputs.sound, signals.dataset.labels(split).strata, -1)
        if not entry.has("vae_error"):
            entry.put(vae_error=_vae_error(signals, split, labels))
        loss = signals.get(LOSSES, split)
        kept = {
            "input": without_top(entry.get("vae_error"), labels, settings.mutants.alpha),
            "hidden": larger_clusters(outputs.layer("features"), labels, settings.seed),
            "output": without_top(loss, labels, settings.mutants.alpha),
        }
        work = {layer: int(kept[layer].sum()) * settings.mutants.epochs for layer in LAYERS}

        def report(before: int, items: int) -> None:
            done, total = before + items, sum(work.values())
            signals.progress("Fine-tuning three mutants", done, total, Phase.REFINING)

        if signals.cluster:
            waiting = [layer for layer in LAYERS if not entry.has(f"outputs_{layer}")]
            jobs = [partial(_train_there, split, layer, kept[layer]) for layer in waiting]
            signals.cluster.side_by_side(signals, jobs, "Fine-tuning three mutants")
        for index, layer in enumerate(LAYERS):
            if not entry.has(f"outputs_{layer}"):
                before = sum(work[name] for name in LAYERS[:index])
                _train_mutant(signals, split, entry, layer, kept[layer], partial(report, before))


def _vae_space(signals: SignalStore, split: str) -> Signal[FloatArray] | None:
    """Return the signal that stands for inputs that are not images."""
    if signals.dataset.modality == "image":
        return None
    return SKETCH if signals.obstacle(EMBEDDINGS, split) else EMBEDDINGS


def _vae_inputs(signals: SignalStore, split: str, rows: IntArray) -> FloatArray:
    """Return some rows' inputs for the VAE: (rows, width) in 0..1."""
    data = signals.dataset.split(split)
    if space := _vae_space(signals, split):
        vectors = signals.get(space, split)[rows].astype(np.float32)
        vectors -= vectors.mean(axis=0)
        return (0.5 + vectors / max(6 * vectors.std(), 1e-12)).clip(0, 1)
    assert isinstance(data.inputs, Images)
    side = min(data.side, VAE_SIDE)
    pixels = np.stack(list(data.inputs.pixels(rows, data.channels, (side, side))))
    return pixels.reshape(len(rows), -1).astype(np.float32) / 255


def _vae_error(signals: SignalStore, split: str, labels: IntArray) -> FloatArray:
    from dlprio_core.models.training.vae import reconstruction_error

    errors, done, device = np.zeros(len(labels), np.float32), 0, signals.model.network().device
    for rows in class_members(labels):
        inputs = _vae_inputs(signals, split, rows)
        signals.progress("Finding unusual inputs", done, len(labels), Phase.REFINING)
        errors[rows] = reconstruction_error(inputs, signals.settings.seed, device)
        done += len(rows)
    return errors


def _noise_rows(dataset: Dataset, split: str) -> IntArray:
    """Return the items whose labels the noise inputs are paired with."""
    members = list(class_members(dataset.labels(split).strata))
    if len(members) == 1:
        return np.random.default_rng(dataset.settings.seed).permutation(members[0])[:NOISE_LABELS]
    return np.array([rows[0] for rows in members])


def _train_there(split: str, layer: str, kept: BoolArray, signals: SignalStore) -> None:
    entry = signals.entry(MUTANTS, split)
    if not entry.has(f"outputs_{layer}"):
        _train_mutant(signals, split, entry, layer, kept, lambda items: None)


def _train_mutant(
    signals: SignalStore,
    split: str,
    entry: Entry,
    layer: str,
    kept: BoolArray,
    report: Callable[[int], None],
) -> None:
    from dlprio_core.models.training.finetune import TrainingSet, fine_tune

    network, settings = signals.model.network(), signals.settings
    data = signals.dataset.split(split)
    original, wanted = signals.get(OUTPUTS, split), signals.dataset.labels(split).targets()
    form, checkpoint = original.form, entry.folder / f"{layer}.safetensors"
    training_set = TrainingSet(data, np.flatnonzero(kept), wanted, objective(signals.model, form))
    mutant = fine_tune(network, training_set, settings.mutants, settings.seed, checkpoint, report)
    parts = chunks(np.arange(len(data)), network.batch_size(data))
    outputs = np.concatenate([mutant.predict(mutant.read(data, p))["outputs"] for p in parts])
    if not np.isfinite(form.scores(outputs)[original.sound]).all():
        raise DlprioError("Fine-tuning a mutant diverged. Lower mutants.learning_rate.")
    generator, paired = np.random.default_rng(settings.seed), _noise_rows(signals.dataset, split)
    noise = network.noise(network.read(data, sample_rows(len(data))), NOISE_INPUTS, generator)
    arrays: Arrays = {"noise_rows": paired}
    for name, model in (("original", network), (layer, mutant)):
        found = np.nan_to_num(model.predict(noise)["outputs"])
        losses = [
            item_losses(signals.model, found, form, wanted[[row] * len(found)]) for row in paired
        ]
        arrays[f"noise_{name}"] = form.scores(found)
        arrays[f"noise_loss_{name}"] = np.concatenate(losses)
    arrays[f"kept_{layer}"] = kept
    arrays[f"loss_{layer}"] = item_losses(signals.model, outputs, form, wanted)
    # These go last: they mark this mutant as finished.
    entry.put(**arrays, **{f"outputs_{layer}": np.nan_to_num(form.scores(outputs))})
    checkpoint.unlink(missing_ok=True)


MUTANTS = MutantsSignal()
