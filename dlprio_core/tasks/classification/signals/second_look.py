"""Other encoders' guesses at the doubtful labels, which are made while review goes on."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, pick
from dlprio_core.core.progress import Phase
from dlprio_core.numerics.probe import Projection, out_of_fold_log_probs, stratified_folds
from dlprio_core.ranking.blending import blend
from dlprio_core.ranking.blending.blend import Table
from dlprio_core.ranking.blending.faults import NOISE
from dlprio_core.ranking.label_checks import PROBE_WIDTH
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.encoders import running, trial
from dlprio_core.signals.encoders.candidates import rivals
from dlprio_core.signals.encoders.choice import encoder_of
from dlprio_core.signals.store import Needs, Signal, SignalStore, SkipSignal, Stage
from dlprio_core.tasks.classification.signals.class_checks import CLASS_CHECKS

VERSION = 1
RANDOM_SHARE = 0.25
"""Of the items looked at. These show what usual items are like, and how far to trust the guess."""
LOOKED_AT, FEWEST = 0.3, 2000
"""The share of the labels that holds nearly all the wrong ones; but no fewer than this many."""
LEAST_OF_THOSE = 0.5
"""An encoder must be quick enough for this much of them."""
WEIGHT_SPREAD = 0.2


class SecondLook(NamedTuple):
    rows: IntArray
    moves: FloatArray
    """(rows, slots, encoders): each one's log-probabilities less the first look's."""
    weights: FloatArray
    """How far to go along with each before any verdict."""


def rows_to_look_at(
    support: FloatArray, labelled: IntArray, count: int, seed: int
) -> tuple[IntArray, IntArray]:
    """Return `count` rows in rising order, mostly of the least `support`; and the random ones."""
    if count >= len(labelled):
        return labelled, labelled
    drawn = np.random.default_rng(seed).permutation(labelled)[: int(RANDOM_SHARE * count)]
    others = np.setdiff1d(labelled, drawn)
    doubtful = others[np.argsort(support[others], kind="stable")[: count - len(drawn)]]
    return np.union1d(drawn, doubtful), np.sort(drawn)


def weights_of(first: FloatArray, moves: FloatArray) -> FloatArray:
    """Return the shares of the moves that best foretell the labels of some random items."""
    count, slots, encoders = moves.shape
    table = Table(np.zeros((count, slots), np.int64), np.dstack([first, moves]))
    usual = np.r_[1, np.full(encoders, 1 / (1 + encoders))]
    prior = usual, np.eye(1 + encoders) / WEIGHT_SPREAD**2, np.zeros(1), np.zeros(1 + encoders)
    labels, slips = np.zeros(count, np.int64), np.full(count, NOISE / slots)
    weights, _ = blend.fit(table, labels, np.ones(count), *prior, slips=slips)
    return np.clip(weights[1:] / max(weights[0], 1e-6), 0, 1)


def shared_out(seconds: Sequence[float], wanted: int, budget: float) -> tuple[int, list[int]]:
    """Return how many items to look at, and with which of the encoders, given the best first."""
    count, places = min(wanted, int(budget / seconds[0])), []
    for place, each in enumerate(seconds):
        if count * each <= budget:
            places.append(place)
            budget -= count * each
    return count, places


def guess(
    vectors: FloatArray, table: Table, first: FloatArray, classes: int, seed: int, device: str
) -> FloatArray:
    """Return log-probabilities, (items, slots), by a probe of what the first look believes."""
    posterior = first.copy()
    posterior[:, 0] += np.log((1 - NOISE) / NOISE * (classes - 1))
    believed = pick(table.candidates, posterior.argmax(axis=1))
    projected, rows = Projection.fit(vectors, PROBE_WIDTH).apply(vectors), np.arange(len(vectors))
    folds = stratified_folds(believed, seed)
    probed = out_of_fold_log_probs(projected, believed, classes, folds, rows, device)
    return np.take_along_axis(probed, table.candidates, axis=1)


class SecondLookSignal(Signal[SecondLook]):
    name = "second-look"
    title = "a second look"
    value = SecondLook
    stage = Stage.REFINING
    costly = True

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        if not rivals(signals.dataset, heavy=True):
            return "the embedder's settings allow no other encoder"
        if split != trial.labelled_split(signals.dataset):
            return "it has too few labels, or is not the first split that has enough"
        return signals.obstacle(EMBEDDINGS, split) or signals.obstacle(CLASS_CHECKS, split)

    def inputs(self, signals: SignalStore, split: str) -> Needs:
        return [(CLASS_CHECKS, split)]

    def recipe(self, signals: SignalStore, split: str) -> object:
        return VERSION, signals.key(CLASS_CHECKS, split), signals.settings.embedder.minutes

    def _plan(self, signals: SignalStore, split: str, labelled: int) -> list[int]:
        """Return how many items to look at, and then each encoder's place among the rivals."""
        dataset, progress = signals.dataset, partial(signals.progress, phase=Phase.REFINING)
        every, budget = rivals(dataset, heavy=True), 60 * signals.settings.embedder.minutes
        others = [each for each in every if each.name != encoder_of(dataset).name]
        wanted = min(labelled, max(FEWEST, round(LOOKED_AT * labelled)))
        most_seconds = budget / min(LEAST_OF_THOSE * wanted, FEWEST)
        results = trial.try_encoders(signals, split, others, most_seconds, progress)
        errors = {tried: tried.error for tried in results if tried.error is not None}
        if not errors:
            why = (f"{tried.encoder.title}: {tried.why_not}" for tried in results)
            raise SkipSignal("; ".join(why) or "there is no other encoder")
        best = sorted(errors, key=errors.__getitem__)
        count, places = shared_out([tried.seconds for tried in best], wanted, budget)
        return [count, *(every.index(best[place].encoder) for place in places)]

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        dataset, checks = signals.dataset, signals.get(CLASS_CHECKS, split)
        table, classes = Table(checks.candidates, checks.values), len(dataset.classes)
        first = table.log_probs(checks.weights, np.zeros(classes, np.float32))
        labelled, seed = np.flatnonzero(dataset.labels(split).present), signals.settings.seed
        # Kept, since it goes by the clock, and an interrupted run must carry on with it.
        if not entry.has("_plan"):
            entry.put(_plan=self._plan(signals, split, len(labelled)))
        count, *places = entry.get("_plan")
        rows, drawn = rows_to_look_at(first[:, 0], labelled, count, seed)
        data, guesses = dataset.split(split), []
        for encoder in (rivals(dataset, heavy=True)[place] for place in places):
            step = f"Taking a second look at {len(rows):,} labels with {encoder.title}"
            report = partial(signals.progress, step, phase=Phase.REFINING)
            report(0, 0)
            work = running.work_of(running.load(signals, encoder), data)
            vectors = running.embed_rows(dataset, data, rows, encoder, work, report)
            guesses.append(
                guess(vectors, table.rows(rows), first[rows], classes, seed, signals.device)
            )
        moves = np.dstack(guesses) - first[rows, :, None]
        weights = weights_of(first[drawn], moves[np.searchsorted(rows, drawn)])
        entry.put(rows=rows, moves=moves, weights=weights)


SECOND_LOOK = SecondLookSignal()
