"""DFauLo's three model mutants (Yin et al. 2023, section 3.2).

Each is the model fine-tuned without the items that stand out at one of its layers.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, get_args

import numpy as np

from dlprio_core.core.arrays import Arrays, BoolArray, FloatArray, IntArray, chunks, class_members
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Layer
from dlprio_core.data.modalities.images import Images
from dlprio_core.data.outputs import as_logits
from dlprio_core.signals.base import Signal
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.losses import item_losses, objective, raw_outputs
from dlprio_core.signals.sample import sample_rows

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace

LAYERS: tuple[str, ...] = get_args(Layer)
NOISE_INPUTS = 10
NOISE_LABELS = 10
"""A regression has no classes to pair with each noise input, so this many targets are drawn."""
VAE_SIDE = 32
VAE_SECONDS_PER_ITEM = 1e-3


def without_top(scores: FloatArray, labels: IntArray, alpha: float) -> BoolArray:
    """Which labelled items stay when each class loses its highest-scoring share alpha."""
    kept = labels >= 0
    for rows in class_members(labels):
        kept[rows[np.argsort(-scores[rows], kind="stable")[: round(alpha * len(rows))]]] = False
    return kept


def larger_clusters(activations: FloatArray, labels: IntArray, seed: int) -> BoolArray:
    """Which labelled items stay when each class loses the smaller of its two k-means clusters."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    kept = labels >= 0
    for rows in class_members(labels):
        if len(rows) > 2:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)  # a class of equal vectors
                clusters = KMeans(2, n_init=3, random_state=seed).fit_predict(activations[rows])
            kept[rows] = clusters == np.bincount(clusters).argmax()
    return kept


def expected_seconds(workspace: "Workspace", split: str) -> float:
    """From a few timed training steps. Inference costs about a third of an epoch."""
    per_item = float(workspace.signal("sample", split)["train_seconds"][0])
    settings = workspace.settings.mutants
    kept_shares = 2 * (1 - settings.alpha) + 0.6
    passes = settings.epochs * kept_shares + len(LAYERS) / 3
    return len(workspace.split(split)) * (per_item * passes + VAE_SECONDS_PER_ITEM)


class Mutants(Signal):
    """Per layer: `kept_*` and `loss_*` (items,), and `outputs_*`: logits or predictions.

    Also `vae_error` (items,). The noise inputs, paired with the label of each of `noise_rows`,
    have `noise_*` and `noise_loss_*` per layer, and for the `original`.
    """

    name = "mutants"
    title = "mutants"
    costly = True
    splits = ("train",)

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        if not workspace.runs_model(split):
            return "they are fine-tuned from a model on its inputs, and it has outputs alone"
        if not workspace.split(split).has_labels:
            return "it has no labels"
        return str(workspace.signal("sample", split)["untrainable"][0]) or None

    def prepare(self, workspace: "Workspace", split: str) -> None:
        if workspace.modality != "image":
            workspace.find("embeddings", split, compute=True)

    def recipe(self, workspace: "Workspace", split: str) -> object:
        space = _vae_space(workspace, split)
        return (
            workspace.signal_key("losses", split),
            space and workspace.signal_key(space, split),
            workspace.settings.mutants.model_dump(),
            workspace.settings.seed,
        )

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        outputs, settings = workspace.signal("outputs", split), workspace.settings
        labels = np.where(outputs["broken"], -1, workspace.labels(split))
        if not entry.has("vae_error"):
            entry.put(vae_error=_vae_error(workspace, split, labels))
        loss = workspace.signal("losses", split)["loss"]
        kept = {
            "input": without_top(entry.get("vae_error"), labels, settings.mutants.alpha),
            "hidden": larger_clusters(outputs["features"], labels, settings.seed),
            "output": without_top(loss, labels, settings.mutants.alpha),
        }
        work = {layer: int(kept[layer].sum()) * settings.mutants.epochs for layer in LAYERS}

        def report(before: int, items: int) -> None:
            workspace.progress("Fine-tuning three mutants", before + items, sum(work.values()))

        if workspace.cluster:
            waiting = [layer for layer in LAYERS if not entry.has(f"outputs_{layer}")]
            jobs = [partial(_train_there, split, layer, kept[layer]) for layer in waiting]
            workspace.cluster.side_by_side(workspace, jobs, "Fine-tuning three mutants")
        for index, layer in enumerate(LAYERS):
            if not entry.has(f"outputs_{layer}"):
                before = sum(work[name] for name in LAYERS[:index])
                _train_mutant(workspace, split, entry, layer, kept[layer], partial(report, before))


def _vae_space(workspace: "Workspace", split: str) -> str | None:
    """The signal that stands for inputs that are not images."""
    if workspace.modality == "image":
        return None
    return "sketch" if workspace.obstacle("embeddings", split) else "embeddings"


def _vae_inputs(workspace: "Workspace", split: str, rows: IntArray) -> FloatArray:
    """(rows, width) in 0..1."""
    data = workspace.split(split)
    if space := _vae_space(workspace, split):
        vectors = workspace.signal(space, split)["vectors"][rows].astype(np.float32)
        vectors -= vectors.mean(axis=0)
        return (0.5 + vectors / max(6 * vectors.std(), 1e-12)).clip(0, 1)
    assert isinstance(data.inputs, Images)
    side = min(data.side, VAE_SIDE)
    pixels = np.stack(list(data.inputs.pixels(rows, data.channels, (side, side))))
    return pixels.reshape(len(rows), -1).astype(np.float32) / 255


def _vae_error(workspace: "Workspace", split: str, labels: IntArray) -> FloatArray:
    from dlprio_core.models.training.vae import reconstruction_error

    errors, done, device = np.zeros(len(labels), np.float32), 0, workspace.network().device
    for rows in class_members(labels):
        inputs = _vae_inputs(workspace, split, rows)
        workspace.progress("Finding unusual inputs", done, len(labels))
        errors[rows] = reconstruction_error(inputs, workspace.settings.seed, device)
        done += len(rows)
    return errors


def _noise_rows(workspace: "Workspace", split: str) -> IntArray:
    """The items whose labels the noise inputs are paired with."""
    members = list(class_members(workspace.labels(split)))
    if workspace.regression:
        return np.random.default_rng(workspace.settings.seed).permutation(members[0])[:NOISE_LABELS]
    return np.array([rows[0] for rows in members])


def _train_there(split: str, layer: str, kept: BoolArray, workspace: "Workspace") -> None:
    entry = workspace.entry(Mutants.name, split)
    if not entry.has(f"outputs_{layer}"):
        _train_mutant(workspace, split, entry, layer, kept, lambda items: None)


def _train_mutant(
    workspace: "Workspace",
    split: str,
    entry: Entry,
    layer: str,
    kept: BoolArray,
    report: Callable[[int], None],
) -> None:
    from dlprio_core.models.training.finetune import Lesson, fine_tune

    network, data, settings = workspace.network(), workspace.split(split), workspace.settings
    original, wanted = workspace.signal("outputs", split), workspace.wanted(split)
    kind, checkpoint = raw_outputs(workspace, original)[1], entry.folder / f"{layer}.safetensors"
    lesson = Lesson(data, np.flatnonzero(kept), wanted, objective(workspace, kind))
    mutant = fine_tune(network, lesson, settings.mutants, settings.seed, checkpoint, report)
    parts = chunks(np.arange(len(data)), network.batch_size(data))
    outputs = np.concatenate([mutant.predict(mutant.read(data, p))["outputs"] for p in parts])
    if not np.isfinite(as_logits(outputs, kind)[~original["broken"]]).all():
        raise DlprioError("Fine-tuning a mutant diverged. Lower mutants.learning_rate.")
    generator, paired = np.random.default_rng(settings.seed), _noise_rows(workspace, split)
    noise = network.noise(network.read(data, sample_rows(len(data))), NOISE_INPUTS, generator)
    arrays: Arrays = {"noise_rows": paired}
    for name, model in (("original", network), (layer, mutant)):
        found = np.nan_to_num(model.predict(noise)["outputs"])
        losses = [item_losses(workspace, found, kind, wanted[[row] * len(found)]) for row in paired]
        arrays[f"noise_{name}"] = as_logits(found, kind)
        arrays[f"noise_loss_{name}"] = np.concatenate(losses)
    arrays[f"kept_{layer}"] = kept
    arrays[f"loss_{layer}"] = item_losses(workspace, outputs, kind, wanted)
    # These go last: they mark this mutant as finished.
    entry.put(**arrays, **{f"outputs_{layer}": np.nan_to_num(as_logits(outputs, kind))})
    checkpoint.unlink(missing_ok=True)
