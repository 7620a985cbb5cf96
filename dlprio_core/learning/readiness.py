"""Whether a round can be trained, and from what. It loads no model, so a page may ask."""

from dlprio_core.learning import rounds
from dlprio_core.learning.material import pool_parts
from dlprio_core.review.statuses import corrected
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.signals.encoders.candidates import BYOL
from dlprio_core.signals.encoders.choice import encoder_of
from dlprio_core.signals.preview import PREVIEW
from dlprio_core.signals.store import SignalStore
from dlprio_core.signals.training_set import training_obstacle

YOURSELF = "Export the training set, and train on it yourself."


def starts_afresh(signals: SignalStore) -> bool:
    """Return whether to start from the embedder: there is no model but one that came from it."""
    present = rounds.adopted(signals.dataset.folder, signals.settings)
    return present.afresh if present else not signals.settings.model.spec


def label_counts(signals: SignalStore, store: Store) -> dict[str, int]:
    """Count by split the labels that a round would learn."""
    dataset, counts = signals.dataset, {}
    for name in dataset.split_names:
        verdicts = SplitVerdicts.read(dataset, store, name)
        labels = pool_parts(dataset, store, verdicts)[0] if name == "pool" else corrected(verdicts)
        counts[name] = int(labels.present.sum())
    return counts


def model_obstacle(signals: SignalStore) -> str | None:
    dataset = signals.dataset
    if not dataset.task.has_loss:
        return f"dlprio trains no model for {dataset.task.title}. Export the corrected labels."
    if not dataset.splits or not all(split.inputs for split in dataset.splits):
        return f"Training needs the items' inputs, and not only their outputs. {YOURSELF}"
    if not starts_afresh(signals):
        why = signals.get(PREVIEW, dataset.split_names[0]).untrainable
        return f"Training is not possible: {why}. {YOURSELF}" if why else None
    if not dataset.task.gives_class_logits:
        return f"To train for {dataset.task.title}, the project needs your model. {YOURSELF}"
    if encoder_of(dataset).name in ("none", "features", BYOL):
        return (
            "Training needs your model, or a pretrained embedder. Set embedder.name (--embedder)."
        )
    return None


def obstacle(signals: SignalStore, store: Store, control: bool = False) -> str | None:
    """Return why no round can be trained, as a sentence or two."""
    if reason := model_obstacle(signals):
        return reason
    if control and training_obstacle(signals.dataset):
        return "A control is trained on train as it was given, so it needs a labelled train split."
    if not any(label_counts(signals, store).values()):
        return "There are no labels to train on yet. Label a batch first."
    return None
