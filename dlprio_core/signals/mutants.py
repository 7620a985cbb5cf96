"""DFauLo's three model mutants (Yin et al. 2023, section 3.2).

Each is the model fine-tuned without the items that stand out at one of its layers.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.arrays import BoolArray, FloatArray, IntArray, chunks, log_softmax, pick
from dlprio_core.data.outputs import as_logits, output_kind
from dlprio_core.errors import DlprioError
from dlprio_core.signals.base import Signal
from dlprio_core.signals.cache import Entry

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace

LAYERS = ("input", "hidden", "output")
NOISE_INPUTS = 10
VAE_SIDE = 32
VAE_SECONDS_PER_ITEM = 1e-3


def class_members(labels: IntArray) -> Iterator[IntArray]:
    for label in np.unique(labels[labels >= 0]):
        yield np.flatnonzero(labels == label)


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
    """Per layer: `kept_*` (items,), `logits_*` (items, classes) and `noise_*` (inputs, classes).

    Also `vae_error` (items,), and `noise_original`: the model's own logits for the noise.
    """

    name = "mutants"
    title = "mutants"
    costly = True
    splits = ("train",)

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        if not workspace.runs_model(split):
            return "they are fine-tuned from a model on images, and it has outputs alone"
        if not workspace.split(split).label_names:
            return "it has no labels"
        trainable = np.isfinite(workspace.signal("sample", split)["train_seconds"][0])
        return None if trainable else "the model cannot be trained"

    def recipe(self, workspace: "Workspace", split: str) -> object:
        return (
            workspace.signal_key("outputs", split),
            workspace.split(split).key,
            workspace.classes,
            workspace.settings.mutants.model_dump(),
            workspace.settings.seed,
        )

    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        outputs, settings = workspace.signal("outputs", split), workspace.settings
        labels = np.where(outputs["broken"], -1, workspace.labels(split))
        if not entry.has("vae_error"):
            entry.put(vae_error=_vae_error(workspace, split, labels))
        loss = -pick(log_softmax(outputs["logits"]), labels)
        kept = {
            "input": without_top(entry.get("vae_error"), labels, settings.mutants.alpha),
            "hidden": larger_clusters(outputs["features"], labels, settings.seed),
            "output": without_top(loss, labels, settings.mutants.alpha),
        }
        work = {layer: int(kept[layer].sum()) * settings.mutants.epochs for layer in LAYERS}
        done = sum(work[layer] for layer in LAYERS if entry.has(f"logits_{layer}"))

        def advance(items: int) -> None:
            nonlocal done
            done += items
            workspace.progress("Fine-tuning three mutants", done, sum(work.values()))

        for layer in LAYERS:
            if not entry.has(f"logits_{layer}"):
                _train_mutant(workspace, split, entry, layer, kept[layer], advance)


def _vae_error(workspace: "Workspace", split: str, labels: IntArray) -> FloatArray:
    step = "Finding unusual inputs"
    workspace.progress(step, 0, 0)
    from dlprio_core.models.vae import reconstruction_error

    data, device = workspace.split(split), workspace.network().device
    assert data.images is not None
    side = min(data.side, VAE_SIDE)
    errors, done = np.zeros(len(data), np.float32), 0
    for rows in class_members(labels):
        workspace.progress(step, done, len(data))
        pixels = np.stack(list(data.images.pixels(rows, data.channels, (side, side))))
        inputs = pixels.reshape(len(rows), -1).astype(np.float32) / 255
        errors[rows] = reconstruction_error(inputs, workspace.settings.seed, device)
        done += len(rows)
    return errors


def _train_mutant(
    workspace: "Workspace",
    split: str,
    entry: Entry,
    layer: str,
    kept: BoolArray,
    advance: Callable[[int], None],
) -> None:
    from dlprio_core.models.finetune import fine_tune
    from dlprio_core.models.network import Batch, Network, batch_size

    network, data, settings = workspace.network(), workspace.split(split), workspace.settings
    outputs = workspace.signal("outputs", split)
    kind = output_kind(outputs["outputs"])

    def read(rows: IntArray) -> Batch:
        assert data.images is not None
        return network.read(data.images, rows)

    def logits_of(model: Network, batch: Batch) -> FloatArray:
        return as_logits(model.predict(batch)["outputs"], kind)

    rows, labels = np.flatnonzero(kept), workspace.labels(split)
    mutant = fine_tune(network, read, rows, labels, kind, settings.mutants, settings.seed, advance)
    parts = chunks(np.arange(len(data)), batch_size(max(network.size or [data.side])))
    logits = np.concatenate([logits_of(mutant, read(part)) for part in parts])
    if not np.isfinite(logits[~outputs["broken"]]).all():
        raise DlprioError("Fine-tuning a mutant diverged. Lower mutants.learning_rate.")
    shape = (NOISE_INPUTS, *read(rows[:1])[0].shape)
    noise = np.random.default_rng(settings.seed).integers(0, 256, shape, dtype=np.uint8)
    entry.put(
        noise_original=np.nan_to_num(logits_of(network, noise)),
        **{  # the logits go last: they mark this mutant as finished
            f"kept_{layer}": kept,
            f"noise_{layer}": np.nan_to_num(logits_of(mutant, noise)),
            f"logits_{layer}": np.nan_to_num(logits),
        },
    )
