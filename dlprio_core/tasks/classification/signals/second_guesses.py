"""Every guess at each pool item's class, and how far to trust each before the first verdict."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from dlprio_core.core.arrays import Arrays, IntArray
from dlprio_core.numerics.neighbours import nearest
from dlprio_core.ranking.blending.blend import Table, Trust
from dlprio_core.ranking.blending.survey import FEWEST_ITEMS
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.space import SPACE, origin
from dlprio_core.signals.store import Needs, Signal, SignalStore
from dlprio_core.signals.training_set import (
    feature_obstacle,
    same_model,
    training_obstacle,
    training_rows,
)
from dlprio_core.tasks.classification.guesses.sources import (
    INDEPENDENT_PROBE,
    INDEPENDENT_VOTES,
    MIRRORED,
    MODEL,
    PEERS,
    SHIFTED,
    Guesser,
    Guesses,
    View,
    guessers_in,
)
from dlprio_core.tasks.classification.guesses.trust import (
    with_labels_only,
    with_training,
    without_training,
)
from dlprio_core.tasks.classification.signals.stability import STABILITY

VERSION = 4
INPUTS: tuple[Signal[Any], ...] = (OUTPUTS, EMBEDDINGS, STABILITY, SPACE)


def model_logits(signals: SignalStore, split: str) -> Guesses:
    """Return the model's logits on the split, and on its transformed images if there are any."""
    logits = {MODEL: signals.get(OUTPUTS, split).scores}
    if stability := signals.lookup(STABILITY, split):
        logits[SHIFTED], logits[MIRRORED] = stability.of_all(logits[MODEL])
    return logits


def _view(signals: SignalStore, split: str) -> View:
    logits, spaces = model_logits(signals, split), {}
    if (embeddings := signals.lookup(EMBEDDINGS, split)) is not None:
        spaces["embeddings"] = embeddings
    features = signals.get(OUTPUTS, split).features
    if features is not None and not (_can_teach(signals) and feature_obstacle(signals)):
        spaces["features"] = features
    return View(logits, spaces)


def _can_teach(signals: SignalStore) -> bool:
    if training_obstacle(signals.dataset) or signals.obstacle(OUTPUTS, "train"):
        return False
    return bool(signals.dataset.labels("train").present.sum() >= FEWEST_ITEMS)


class SecondGuesses(NamedTuple):
    guessers: list[Guesser]
    table: Table
    trust: Trust
    peers: IntArray
    """Each item's nearest others in the pool."""
    neighbour_classes: IntArray
    """The labels of its nearest training items, if there are any."""


class SecondGuessesSignal(Signal[SecondGuesses]):
    name = "second-guesses"
    title = "second guesses"
    splits = ("pool",)

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        return signals.obstacle(OUTPUTS, split)

    def inputs(self, signals: SignalStore, split: str) -> Needs:
        return list(product(INPUTS, signals.dataset.split_names))

    def recipe(self, signals: SignalStore, split: str) -> object:
        dataset = signals.dataset
        train = dataset.split("train").key if "train" in dataset.split_names else None
        return (
            VERSION,
            self.input_keys(signals, split),
            train,
            dataset.class_map.key,
            signals.settings.seed,
        )

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        own, seed, device = _view(signals, split), signals.settings.seed, signals.device
        signals.progress("Weighing second guesses", 0, 0)
        if _can_teach(signals):
            rows, known = training_rows(signals), _view(signals, "train")
            labels = signals.dataset.labels("train").class_indices
            known = known if len(rows) == len(labels) else known.take(rows)
            weigh = with_training if same_model(signals.dataset) else with_labels_only
            asked, trust = weigh(known, labels[rows], own, seed, device)
        else:
            asked, trust = without_training(own, seed, device)
        table = Table.of(list(asked.guesses.values()), own.logits[MODEL].argmax(axis=1))
        vectors = signals.get(SPACE, split).vectors
        count = 0 if origin(signals, split) == "scores" else PEERS
        peers = nearest(vectors, vectors, count, device, np.arange(len(vectors)))[1]
        # An embedder that has earned no trust would give a misleading reason.
        weight = dict(zip(asked.guesses, trust.weights, strict=True))
        earned = weight.get(INDEPENDENT_PROBE, 0) + weight.get(INDEPENDENT_VOTES, 0) > 0.1
        quoted = asked.neighbour_classes.get("embeddings" if earned else "features", peers[:, :0])
        entry.put(**vars(table), **vars(trust), guessers=np.array(list(asked.guesses), str))
        entry.put(peers=peers, neighbour_classes=quoted)

    def load(self, signals: SignalStore, arrays: Arrays) -> SecondGuesses:
        return SecondGuesses(
            guessers_in(arrays["guessers"]),
            Table(arrays["candidates"], arrays["values"]),
            Trust(arrays["weights"], arrays["precision"], arrays["bias"]),
            arrays["peers"],
            arrays["neighbour_classes"],
        )


SECOND_GUESSES = SecondGuessesSignal()
