"""The adversarial detector of a project's model, and how well it does on attacks held out."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray, chunks, softmax
from dlprio_core.core.errors import DlprioError
from dlprio_core.monitors.running import raw_inputs
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore
from dlprio_core.traces.abstraction import Grid
from dlprio_core.traces.detector import Detector, auroc
from dlprio_core.traces.sequences import Sequences, class_similarities
from dlprio_core.traces.signals.base import OfTraces
from dlprio_core.traces.signals.points import AXES, POINTS
from dlprio_core.traces.signals.state_chain import CHAIN, references_of

GRIDS = [(k, m) for k in (2, 3) for m in (5, 10, 20, 40, 80, 160)]
WITH_NOISE = "all, fitted with noise"
Fitted = tuple[Detector, int, int]
"""A detector, with the k and m of its grid."""
BATCH, FEWEST = 101, 5
"""The batch's size is odd and prime, so that it is seldom also the length of a text."""
AUROCS = ["auroc", "softmax_auroc", "auroc_noisy", "softmax_auroc_noisy"]
COLUMNS = ["epsilon", "tried", "succeeded", "k", "m", *AUROCS]


@dataclass(frozen=True)
class Examples:
    """`origins` are the positions of the items that they were made from."""

    origins: IntArray
    logits: FloatArray
    points: Sequences

    @classmethod
    def joined(cls, parts: list["Examples"]) -> "Examples":
        origins = np.concatenate([part.origins for part in parts])
        logits = np.concatenate([part.logits for part in parts])
        return cls(origins, logits, Sequences.joined([part.points for part in parts]))

    def where(self, wanted: BoolArray) -> "Examples":
        rows = np.flatnonzero(wanted)
        return Examples(self.origins[rows], self.logits[rows], self.points.take(rows))

    def half(self, which: int) -> "Examples":
        return self.where(self.origins % 2 == which)

    @property
    def doubt(self) -> FloatArray:
        return 1 - softmax(self.logits.astype(np.float64)).max(axis=1)


def _enough(examples: Examples) -> bool:
    return min(len(examples.half(which).origins) for which in (0, 1)) >= FEWEST


def benign_rows(signals: SignalStore) -> tuple[str, IntArray]:
    """Shuffle the last split's items that are neither references nor known failures."""
    split = signals.dataset.split_names[-1]
    outputs, labels = signals.get(OUTPUTS, split), signals.dataset.labels(split).class_indices
    fit = ((labels < 0) | (labels == outputs.predicted)) & outputs.sound
    if split == "train":
        fit[signals.get(CHAIN, "train").references] = False
    return split, np.random.default_rng(signals.settings.seed).permutation(np.flatnonzero(fit))


@dataclass(frozen=True)
class Attacked:
    """An attack's successes among the inputs `tried`, and its controls that did no harm."""

    name: str
    epsilon: float
    tried: int
    successes: Examples
    noisy: Examples
    fits_on_noise: bool = False

    @classmethod
    def joined(cls, parts: list["Attacked"]) -> "Attacked":
        successes = Examples.joined([part.successes for part in parts])
        noisy = Examples.joined([part.noisy for part in parts])
        tried = sum(part.tried for part in parts)
        return cls(parts[0].name, parts[0].epsilon, tried, successes, noisy)


def _attack(signals: SignalStore) -> tuple[Examples, list[Attacked]]:
    """Return the benign examples, and what each attack makes of them."""
    from dlprio_core.traces.attacks import attack, noisy_like
    from dlprio_core.traces.signals.attacking import Target
    from dlprio_core.traces.signals.tracer import Tracer

    tracer, axes, settings = Tracer(signals), signals.get(AXES, "train"), signals.settings.traces
    split, rows = benign_rows(signals)
    rows, targets = rows[: settings.attacked], []
    for part in chunks(np.arange(len(rows)), min(BATCH, tracer.size)):
        raw = raw_inputs(signals, split, rows[part])
        for places, group in tracer.network.groups(tracer.network.prepared(raw)):
            targets.append((part[places], Target(tracer, [raw[p] for p in places], group)))
    if not targets:
        raise DlprioError(f"The {split} split has no item to attack that the model gets right.")
    ends = [float(end) for _, each in targets for end in (each.inputs.min(), each.inputs.max())]
    bounds = min(ends), max(ends)
    attacks = [*product(("fgsm", "bim"), dict.fromkeys(settings.epsilons)), ("deepfool", 0.0)]

    def run(target: Target, origins: IntArray, inputs: FloatArray) -> Examples:
        logits, hidden = target.run(inputs)
        return Examples(origins, logits, axes.points(hidden))

    benign, outcomes = [], defaultdict(list)
    for origins, target in targets:
        signals.progress("Attacking the model", int(origins[0]), len(rows))
        benign.append(run(target, origins, target.inputs))
        before = benign[-1].logits.argmax(axis=1)
        for name, epsilon in attacks:
            moved = attack(name, target.logits, target.inputs, bounds, epsilon)
            attacked = run(target, origins, moved)
            noisy = run(target, origins, noisy_like(target.inputs, moved, bounds, int(origins[0])))
            won = (attacked.logits.argmax(axis=1) != before) & np.isfinite(attacked.doubt)
            harmless = noisy.where(noisy.logits.argmax(axis=1) == before)
            outcome = Attacked(name, epsilon, len(origins), attacked.where(won), harmless)
            outcomes[name, epsilon].append(outcome)
    return Examples.joined(benign), list(map(Attacked.joined, outcomes.values()))


class Judge:
    """Similarities to the references of the predicted class, on any grid."""

    def __init__(self, signals: SignalStore) -> None:
        self.references, self.classes = references_of(signals)
        self.chain = signals.get(CHAIN, "train")

    def similarities(self, points: Sequences, logits: FloatArray, k: int, m: int) -> FloatArray:
        grid = Grid(self.chain.least[:k], self.chain.most[:k], m)
        known = grid.traces(self.references)
        return class_similarities(grid.traces(points), logits.argmax(axis=1), known, self.classes)

    def fit(self, benign: Examples, attacked: Examples) -> Fitted:
        """Fit a detector on each grid, and return the one that tells these apart best."""
        tried = []
        for k, m in GRIDS:
            both = [self.similarities(e.points, e.logits, k, m) for e in (benign, attacked)]
            detector = Detector.fit(*both)
            tried.append((auroc(*map(detector.score, both)), detector, k, m))
        return max(tried, key=lambda entry: entry[0])[1:]

    def aurocs(self, fitted: Fitted, benign: Examples, attacked: Examples) -> list[float]:
        """Return the detector's AUROC, and that of the top softmax probability."""
        detector, k, m = fitted
        both = (self.similarities(e.points, e.logits, k, m) for e in (benign, attacked))
        return [auroc(*map(detector.score, both)), auroc(benign.doubt, attacked.doubt)]


class Detection(NamedTuple):
    attacks: NDArray[Any]
    results: FloatArray
    """For each attack, by COLUMNS."""
    scores: FloatArray
    """Of the last split's items, by the detector that was fitted on all attacks."""


class DetectionSignal(OfTraces[Detection]):
    """Half of the items choose the grid and fit each detector, and the other half score it."""

    name = "detection"
    title = "adversarial detector"
    value = Detection
    splits = ("train",)

    def recipe(self, signals: SignalStore, split: str) -> object:
        axes = super().recipe(signals, split)  # and not the chain's grid, as it chooses its own
        settings, last = signals.settings.traces, signals.dataset.splits[-1]
        attacks = last.key, settings.attacked, settings.epsilons
        return axes, settings.references, signals.settings.seed, *attacks, GRIDS, WITH_NOISE

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        return super().obstacle(signals, signals.dataset.split_names[-1])

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        judge = Judge(signals)
        benign, cases = _attack(signals)
        every = replace(Attacked.joined(cases), name="all", epsilon=0.0)
        cases += [replace(every, name=WITH_NOISE, fits_on_noise=True), every]
        results, best = list[list[float]](), None
        for case in cases:
            signals.progress("Fitting the detector", len(results), len(cases))
            scored, held_out = [np.nan] * 6, case.successes.half(1)
            if _enough(benign) and _enough(case.successes):
                harmless = Examples.joined([benign, case.noisy]) if case.fits_on_noise else benign
                best = judge.fit(harmless.half(0), case.successes.half(0))
                scored[:4] = *best[1:], *judge.aurocs(best, benign.half(1), held_out)
                if _enough(case.noisy):
                    scored[4:] = judge.aurocs(best, case.noisy.half(1), held_out)
            succeeded = len(case.successes.origins)
            results.append([case.epsilon or np.nan, case.tried, succeeded, *scored])
        if best is None:
            raise DlprioError(
                "Too few attacks succeeded to fit a detector. Raise traces.attacked or epsilons."
            )
        detector, k, m = best
        last = signals.dataset.split_names[-1]
        points, logits = signals.get(POINTS, last), signals.get(OUTPUTS, last).scores
        parts = points.parts(np.arange(len(points)))
        alike = np.vstack([judge.similarities(part, logits[rows], k, m) for rows, part in parts])
        names = np.array([case.name for case in cases])
        entry.put(attacks=names, results=np.array(results), scores=detector.score(alike))


DETECTION = DetectionSignal()
