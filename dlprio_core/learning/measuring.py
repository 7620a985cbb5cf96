"""How a model does on each held-out item: whether it is right, or its loss."""

from typing import TYPE_CHECKING

import numpy as np

from dlprio_core.core.arrays import FloatArray, chunks
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.task import OutputForm
from dlprio_core.learning.held_out import HeldOut
from dlprio_core.learning.material import Material
from dlprio_core.signals.losses import item_losses
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.space import origin, vectors_in
from dlprio_core.signals.store import SignalStore

if TYPE_CHECKING:
    from dlprio_core.models.networks.base import Network


def _results(
    signals: SignalStore, held: HeldOut, outputs: FloatArray, form: OutputForm
) -> FloatArray:
    task, labels = signals.dataset.task, held.labels.take(held.rows)
    if task.judged_by == "loss":
        return item_losses(signals.model, outputs, form, labels.targets())
    predicted = task.predictions(form.scores(outputs), signals.dataset.classes)
    return (~predicted.differs(labels)).astype(np.float64)


def of_network(
    signals: SignalStore, held: HeldOut, network: "Network", form: OutputForm
) -> FloatArray:
    split, parts = signals.dataset.split(held.split), []
    batches = list(chunks(held.rows, network.batch_size(split)))
    for done, rows in enumerate(batches):
        signals.progress("Measuring on the held-out items", done, len(batches))
        parts.append(network.predict(network.read(split, rows))["outputs"])
    if not np.isfinite(form.scores(outputs := np.concatenate(parts))).all():
        raise DlprioError("The trained model's outputs are not numbers. Lower the learning rate.")
    return _results(signals, held, outputs, form)


def of_present(signals: SignalStore, material: Material, held: HeldOut) -> FloatArray:
    """Judge the project's model; or, if it has none, a head that learns the round's own items."""
    dataset = signals.dataset
    if dataset.runs_model(held.split):
        outputs = signals.get(OUTPUTS, held.split)
        return _results(signals, held, outputs.as_returned[held.rows], outputs.form)
    head = material.head(signals)
    if held.split == dataset.split_names[-1]:
        scores = head.log_probs(held.rows)
    else:
        vectors = vectors_in(signals, origin(signals, held.split), held.split)
        assert vectors is not None
        scores = head.of_others(vectors[held.rows])
    return _results(signals, held, scores, dataset.task.output_form())
