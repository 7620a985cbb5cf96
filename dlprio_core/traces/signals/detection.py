"""The adversarial detector of a project's model, and how well it does on attacks held out."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.arrays import FloatArray, IntArray, chunks, softmax
from dlprio_core.core.errors import DlprioError
from dlprio_core.monitors.signals.relation_trials import raw_inputs
from dlprio_core.signals.cache import Entry
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore
from dlprio_core.traces.abstraction import Grid
from dlprio_core.traces.detector import Detector, auroc
from dlprio_core.traces.sequences import Sequences, class_similarities
from dlprio_core.traces.signals.base import OfTraces
from dlprio_core.traces.signals.points import AXES, POINTS
from dlprio_core.traces.signals.state_chain import CHAIN, OfChain, references_of

GRIDS = [(k, m) for k in (2, 3) for m in (5, 10, 20, 40, 80, 160)]
WITH_NOISE = "all, fitted with noise"
BATCH, FEWEST = 101, 5
"""The batch's size is odd and prime, so that it is seldom also the length of a text."""
COLUMNS = [
    "epsilon",
    "tried",
    "succeeded",
    "k",
    "m",
    "auroc",
    "softmax_auroc",
    "auroc_noisy",
    "softmax_auroc_noisy",
]


@dataclass(frozen=True)
class Examples:
    """`origins` are the positions of the items that they were made from."""

    origins: IntArray
    logits: FloatArray
    points: Sequences

    @classmethod
    def joined(cls, parts: list["Examples"]) -> "Examples":
        origins, logits = (
            np.concatenate([getattr(p, n) for p in parts]) for n in ("origins", "logits")
        )
        return cls(origins, logits, Sequences.joined([part.points for part in parts]))

    def where(self, wanted: np.ndarray) -> "Examples":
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
    """Items that are neither references nor known mistakes: of the pool, if there is one."""
    split = signals.dataset.split_names[-1]
    outputs, labels = signals.get(OUTPUTS, split), signals.dataset.labels(split).class_indices
    fit = ((labels < 0) | (labels == signals.get(OUTPUTS, split).predicted)) & outputs.sound
    fit[signals.get(CHAIN, "train").references if split == "train" else []] = False
    return split, np.random.default_rng(signals.settings.seed).permutation(np.flatnonzero(fit))


def _examples(signals: SignalStore) -> tuple[Examples, dict[tuple[str, float], list[Examples]]]:
    """The benign ones; and for each attack, its successes and the harmless noisy controls."""
    from dlprio_core.traces.attacks import attack, noisy_like
    from dlprio_core.traces.signals.attacking import Target
    from dlprio_core.traces.signals.tracer import Tracer

    tracer, axes, settings = Tracer(signals), signals.get(AXES, "train"), signals.settings.traces
    (split, rows), network, targets = benign_rows(signals), tracer.network, []
    rows = rows[: settings.attacked]
    for part in chunks(np.arange(len(rows)), min(BATCH, tracer.size)):
        raw = raw_inputs(signals, split, rows[part])
        for places, group in network.groups(network.prepared(raw)):
            targets.append((part[places], Target(tracer, [raw[p] for p in places], group)))
    if not targets:
        raise DlprioError(f"The {split} split has no item to attack that the model gets right.")
    bounds = (
        min(float(t.inputs.min()) for _, t in targets),
        max(float(t.inputs.max()) for _, t in targets),
    )
    attacks = [
        *((name, e) for name in ("fgsm", "bim") for e in settings.epsilons),
        ("deepfool", 0.0),
    ]
    benign, found = [], defaultdict(list)
    for origins, target in targets:
        signals.progress("Attacking the model", int(origins[0]), len(rows))

        def made(
            inputs: FloatArray, origins: IntArray = origins, target: Target = target
        ) -> Examples:
            logits, hidden = target.run(inputs)
            return Examples(origins, logits, hidden.with_values(axes.project(hidden.values)))

        benign.append(made(target.inputs))
        before = benign[-1].logits.argmax(axis=1)
        for name, epsilon in attacks:
            moved = attack(name, target.logits, target.inputs, bounds, epsilon)
            attacked, noisy = (
                made(moved),
                made(noisy_like(target.inputs, moved, bounds, int(origins[0]))),
            )
            won = (attacked.logits.argmax(axis=1) != before) & np.isfinite(attacked.doubt)
            found[name, epsilon].append(
                (attacked.where(won), noisy.where(noisy.logits.argmax(axis=1) == before))
            )
    joined = {
        key: [Examples.joined(list(kind)) for kind in zip(*pairs, strict=True)]
        for key, pairs in found.items()
    }
    return Examples.joined(benign), joined


class Judge:
    """Similarities to the references of the predicted class, on any grid."""

    def __init__(self, signals: SignalStore) -> None:
        self.references, self.classes = references_of(signals)
        self.chain = signals.get(CHAIN, "train")

    def similarities(self, points: Sequences, logits: FloatArray, k: int, m: int) -> FloatArray:
        grid = Grid(self.chain.least[:k], self.chain.most[:k], m)
        known = grid.traces(self.references)
        return class_similarities(grid.traces(points), logits.argmax(axis=1), known, self.classes)

    def fit(self, benign: Examples, attacked: Examples) -> tuple[Detector, int, int]:
        """The detector on the grid that tells these apart best."""
        tried = []
        for k, m in GRIDS:
            both = [self.similarities(e.points, e.logits, k, m) for e in (benign, attacked)]
            detector = Detector.fit(*both)
            tried.append((auroc(*map(detector.score, both)), detector, k, m))
        return max(tried, key=lambda entry: entry[0])[1:]

    def aurocs(
        self, fitted: tuple[Detector, int, int], benign: Examples, attacked: Examples
    ) -> list[float]:
        """The detector's, and that of the top softmax probability."""
        detector, k, m = fitted
        both = (self.similarities(e.points, e.logits, k, m) for e in (benign, attacked))
        return [auroc(*map(detector.score, both)), auroc(benign.doubt, attacked.doubt)]


class Detection(NamedTuple):
    attacks: NDArray[Any]
    results: FloatArray
    """For each attack, by COLUMNS."""
    scores: FloatArray
    """Of the last split's items, by the detector that was fitted on all attacks."""


class DetectionSignal(OfChain[Detection]):
    """Half of the items choose the grid and fit each detector, and the other half score it."""

    name = "detection"
    title = "adversarial detector"
    value = Detection
    splits = ("train",)

    def recipe(self, signals: SignalStore, split: str) -> object:
        settings, last = (
            signals.settings.traces,
            signals.dataset.split(signals.dataset.split_names[-1]),
        )
        return (
            OfTraces.recipe(self, signals, split),  # it chooses a grid of its own
            settings.references,
            signals.settings.seed,
            last.key,
            settings.attacked,
            settings.epsilons,
            GRIDS,
            WITH_NOISE,
        )

    def obstacle(self, signals: SignalStore, split: str) -> str | None:
        return super().obstacle(signals, signals.dataset.split_names[-1])

    def compute(self, signals: SignalStore, split: str, entry: Entry) -> None:
        judge, (benign, found) = Judge(signals), _examples(signals)
        count, results, names, best = len(benign.origins), list[list[float]](), [], None
        pooled = [Examples.joined(list(kind)) for kind in zip(*found.values(), strict=True)]
        cases = [(name, e, count, both[0], both[1]) for (name, e), both in found.items()]
        cases += [
            (name, 0.0, count * len(found), pooled[0], pooled[1]) for name in (WITH_NOISE, "all")
        ]
        for name, epsilon, tried, attacked, noisy in cases:
            signals.progress("Fitting the detector", len(results), len(cases))
            scored = [np.nan] * 6
            if _enough(benign) and _enough(attacked):
                harmless = Examples.joined([benign, noisy]) if name == WITH_NOISE else benign
                best = judge.fit(harmless.half(0), attacked.half(0))
                scored = [*best[1:], *judge.aurocs(best, benign.half(1), attacked.half(1))]
                control = _enough(noisy) and judge.aurocs(best, noisy.half(1), attacked.half(1))
                scored += control or [np.nan] * 2
            names.append(name)
            results.append([epsilon or np.nan, tried, len(attacked.origins), *scored])
        if best is None:
            raise DlprioError(
                "Too few attacks succeeded to fit a detector. Raise traces.attacked or epsilons."
            )
        last, (detector, k, m) = signals.dataset.split_names[-1], best
        points, logits = signals.get(POINTS, last), signals.get(OUTPUTS, last).scores
        parts = points.parts(np.arange(len(points)))
        scores = [
            detector.score(judge.similarities(part, logits[rows], k, m)) for rows, part in parts
        ]
        entry.put(attacks=np.array(names), results=np.array(results), scores=np.concatenate(scores))


DETECTION = DetectionSignal()
