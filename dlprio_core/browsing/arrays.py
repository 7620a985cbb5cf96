"""A split's embeddings and probabilities, as a notebook wants them."""

import numpy as np

from dlprio_core.core.arrays import FloatArray, softmax
from dlprio_core.core.errors import DlprioError
from dlprio_core.session import Session
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.space import SOURCES, origin, vectors_in
from dlprio_core.signals.store import SignalStore


def embeddings(signals: SignalStore, split: str) -> FloatArray:
    signals.dataset.split(split)
    signals.lookup(EMBEDDINGS, split, compute=True)
    if (space := origin(signals, split)) == "scores":
        raise DlprioError(f"The {split} split has neither inputs, `embeddings` nor `features`.")
    signals.get(SOURCES.get(space, OUTPUTS), split)
    return np.array(vectors_in(signals, space, split), np.float32)


def probabilities(session: Session, split: str) -> FloatArray:
    signals = session.ready()
    signals.dataset.split(split)
    if not (task := signals.dataset.task).gives_class_logits:
        raise DlprioError(f"This task is {task.title}, so its outputs are not probabilities.")
    outputs = session.outputs(split) or signals.get(OUTPUTS, split)
    return np.where(outputs.sound[:, None], softmax(outputs.scores), np.float32(np.nan))
