"""Putting a project's data set, model runner and signal store together."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.class_map import ClassEdit
from dlprio_core.core.errors import NotReadyError
from dlprio_core.core.progress import Progress, silent
from dlprio_core.core.settings import Settings
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.identity.roster import Roster
from dlprio_core.data.label_format import ModelHead
from dlprio_core.data.split import Split
from dlprio_core.models.runner import ModelRunner
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.preview import PREVIEW
from dlprio_core.signals.store import SignalStore


def open_signals(
    folder: Path,
    settings: Settings,
    progress: Progress = silent,
    device: str | None = None,
    passive: bool = False,
    follow: Callable[[Split], Roster] | None = None,
    class_edits: Sequence[ClassEdit] = (),
) -> SignalStore:
    """Return the signal store, whose `dataset` and `model` may look into its cache."""

    def model_head(split: str) -> ModelHead:
        if (preview := signals.cached(PREVIEW, split)) is None:
            raise NotReadyError("The model or the data is new or has changed, and needs a scan.")
        return ModelHead(preview.scores.shape[1], preview.namings)

    def earlier_outputs(split: str) -> FloatArray | None:
        outputs = signals.cached(OUTPUTS, split)
        return outputs.raw if outputs else None

    dataset = Dataset(folder, settings, model_head, progress, passive, follow, class_edits)
    signals = SignalStore(ModelRunner(dataset, device or settings.device, earlier_outputs))
    return signals


def with_settings(signals: SignalStore, changes: dict[str, Any]) -> SignalStore:
    """Open the same project with some settings changed, without saving them."""
    dataset, settings = signals.dataset, signals.settings.changed(changes)
    same = dataset.progress, signals.device, dataset.passive, dataset.follow
    return open_signals(dataset.folder, settings, *same, dataset.class_edits)


def with_class_edits(signals: SignalStore, edits: Sequence[ClassEdit]) -> SignalStore:
    """Open the same project with other edits of its classes."""
    dataset = signals.dataset
    same = dataset.progress, signals.device, dataset.passive, dataset.follow
    return open_signals(dataset.folder, signals.settings, *same, edits)


def try_model(signals: SignalStore) -> None:
    """Run the model on a few items, unless that has been done. The classes depend on it."""
    for split in signals.dataset.split_names:
        signals.lookup(PREVIEW, split, compute=True)
    signals.dataset.settle_pool_folders()


def refresh(signals: SignalStore) -> None:
    """Read the sources and load the model again, and check that they go together."""
    signals.dataset.forget()
    signals.forget()
    signals.model.reload()
    try_model(signals)
    for split in signals.dataset.split_names:
        signals.dataset.labels(split)  # a wrong label should stop a scan before the slow part
