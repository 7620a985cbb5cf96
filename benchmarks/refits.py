"""What a fit costs: the probes, `fused` and Susp beside scikit-learn, TestRank beside GCNConv.

python -m benchmarks.refits DATA [--part probes|logistic|testrank] [--items N ...]
"""

import argparse
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch_geometric.nn import GCNConv

from benchmarks import synthetic
from benchmarks.failures import open_subject
from benchmarks.measuring import seconds
from benchmarks.reviewing import as_answers
from benchmarks.subjects import SUBJECTS
from dlprio_core.core.answers import Said
from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray, unit_rows
from dlprio_core.core.queue_kinds import FAILURES, FAULTS
from dlprio_core.core.settings import DEFAULT_EMBEDDER
from dlprio_core.numerics.logistic import STEPS, C, fit_logistic
from dlprio_core.numerics.probe import FOLDS, Projection, stratified_folds
from dlprio_core.ranking import dfaulo
from dlprio_core.ranking.contract import Evidence, Ranker
from dlprio_core.ranking.registry import ranker_named
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.signals.losses import LOSSES
from dlprio_core.signals.mutants import LAYERS, MUTANTS, Mutant, Mutants
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.space import SPACE
from dlprio_core.simulation.metrics import atrc
from dlprio_core.tasks.classification.rankers import testrank
from dlprio_core.tasks.classification.rankers import testrank_networks as networks
from dlprio_core.tasks.classification.rankers.mutant_support import describe_items
from dlprio_core.tasks.classification.signals.class_checks import CLASS_CHECKS
from dlprio_core.tasks.classification.signals.second_guesses import SECOND_GUESSES

REVIEWED, BATCH, REPEATS = 1000, 200, 5
PROBE_SHAPES = [
    (500, 64, 3),
    (5000, 512, 10),
    (50_000, 512, 10),
    (100_000, 128, 10),
    (10_000, 384, 77),
    (10_000, 128, 1000),
]
"""Items, width and classes. The probes see at most 100,000 items, at most 512 wide."""


def _cpu_seconds(rivals: list[Callable[[], object]], repeats: int) -> FloatArray:
    """Return each rival's median. They take turns, so that a busy machine slows all alike."""
    times = np.empty((repeats, len(rivals)))
    for repeat, place in np.ndindex(times.shape):
        started = time.process_time()
        rivals[place]()
        times[repeat, place] = time.process_time() - started
    return np.asarray(np.median(times, axis=0))


def probes(embeddings: FloatArray, labels: IntArray, classes: int) -> None:
    """Time our solver beside scikit-learn's, with its own step limit and with ours."""
    vectors = Projection.fit(embeddings, embeddings.shape[1]).apply(embeddings)
    folds = stratified_folds(labels, 0)[:, None] != np.arange(FOLDS)

    def scikit_learn(teaching: BoolArray, steps: int) -> None:
        for taught in teaching.T:
            model = LogisticRegression(C=C, class_weight="balanced", max_iter=steps)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                model.fit(vectors[taught], labels[taught])

    for title, teaching in (("the folds", folds), ("one fit", np.ones((len(labels), 1), bool))):
        rivals: list[Callable[[], object]] = [
            partial(fit_logistic, vectors, labels, teaching, classes),
            partial(scikit_learn, teaching, LogisticRegression().max_iter),
            partial(scikit_learn, teaching, STEPS),
        ]
        ours, default, limited = _cpu_seconds(rivals, 3)
        print(
            f"Probes, {vectors.shape}, {classes} classes, {title}: {ours:.3f} s; scikit-learn "
            f"takes {default / ours:.1f}x that, and {limited / ours:.1f}x within {STEPS} steps",
            flush=True,
        )


def _reviewed(queue: ReviewQueue, truth: IntArray) -> Evidence:
    """After a first ranking, with its top and an audit's worth of others answered."""
    answers, ranked = np.full(len(truth), Said.NOTHING), queue.ranked()[0]
    top = np.r_[ranked[: REVIEWED * 9 // 10], ranked[:: 10 * len(ranked) // REVIEWED]]
    answers[top] = truth[top]
    return queue.fitter.evidence(as_answers(answers, queue.given()))[0]


def _beside_logistic(
    name: str, ranker: Ranker, evidence: Evidence, features: FloatArray, claims: IntArray
) -> None:
    rows = np.flatnonzero(evidence.answers.labels.present)
    answers = evidence.answers.labels.class_indices[rows]

    def plain(wanted: IntArray | BoolArray) -> None:
        LogisticRegression(max_iter=300).fit(features[rows], wanted).predict_proba(features)

    ranker.rank(evidence)
    ours = seconds(partial(ranker.rank, evidence), REPEATS)
    two, all_ = (seconds(partial(plain, y), REPEATS) for y in (answers != claims[rows], answers))
    ratios = f"{ours / two:.2f}x a fit of find or not, {ours / all_:.2f}x a fit of the class"
    print(f"{name}, {features.shape}: {ours:.3f} s, {ratios}", flush=True)


def _mutants(evidence: Evidence) -> Mutants:
    """Return stand-ins of the right shapes: the time of a refit does not depend on real mutants."""
    generator, logits, count = np.random.default_rng(0), evidence.scores, len(evidence.given)
    vae_error, by_layer = generator.random(count), {}
    for layer in LAYERS:
        kept = generator.random(count) > 0.05
        scores = logits + generator.standard_normal(logits.shape, np.float32)
        by_layer[layer] = Mutant(kept, scores, evidence.signal(LOSSES) + generator.random(count))
    return Mutants(by_layer, vae_error, np.arange(0), {}, {})


def logistic(count: int) -> None:
    """Time each refit beside a regression that gets all that it reads, as one ready matrix."""
    queue, truth = synthetic.queue("faults", count, 128, 10)
    evidence = _reviewed(queue, truth)
    checks, labels = evidence.signal(CLASS_CHECKS), evidence.given.class_indices
    features = np.hstack([checks.values.reshape(count, -1), checks.vectors, checks.remoteness])
    _beside_logistic("fused, faults", queue.ranker, evidence, features, labels)
    evidence = replace(evidence, signals={**evidence.signals, MUTANTS: _mutants(evidence)})
    features = dfaulo._item_features(evidence, describe_items, np.arange(count))
    susp = ranker_named(queue.dataset.task, FAULTS, "dfaulo")
    _beside_logistic("Susp", susp, evidence, features, labels)
    queue, truth = synthetic.queue("failures", count, 128, 10)
    evidence = _reviewed(queue, truth)
    values, space = evidence.signal(SECOND_GUESSES).table.values, evidence.signal(SPACE).vectors
    features = np.hstack([values.reshape(count, -1), space])
    _beside_logistic("fused, failures", queue.ranker, evidence, features, queue.outputs().predicted)


def plain_graph_scores(evidence: Evidence) -> FloatArray:
    """The same graph network, loss and stopping, with GCNConv used in the ordinary way."""
    vectors, settings = unit_rows(evidence.signal(SPACE).vectors), evidence.settings
    labelled = np.flatnonzero(evidence.known.present)
    failed = evidence.known.differs(evidence.signal(OUTPUTS).predictions)[labelled]
    sources, weights = testrank.similarity_graph(
        vectors, labelled, settings.testrank.neighbours, "cpu"
    )
    targets = np.repeat(np.arange(len(vectors)), sources.shape[1])
    edges = torch.tensor(np.stack([sources.ravel(), targets])), torch.tensor(weights.ravel())
    centred = vectors - vectors.mean(axis=0)
    inputs = torch.tensor(centred / centred.std())
    torch.manual_seed(settings.seed)
    first = GCNConv(vectors.shape[1], networks.WIDTH, cached=True)
    second = GCNConv(networks.WIDTH, networks.WIDTH, cached=True)
    head = nn.Linear(networks.WIDTH, 1)

    def logits() -> Tensor:
        result: Tensor = head(second(first(inputs, *edges).relu(), *edges).relu())
        return result

    held = torch.tensor(networks._held_out(failed, settings.seed))
    module = nn.ModuleList([first, second, head])
    epochs = settings.testrank.epochs
    networks._train(module, lambda: logits()[labelled], torch.tensor(failed), held, epochs)
    with torch.no_grad():
        return logits().squeeze(1).numpy()


def graph(data: Path) -> None:
    subject = SUBJECTS["cifar-skewed"](data)
    queue = open_subject(subject, DEFAULT_EMBEDDER, 96, 0).queue(FAILURES, method="testrank")
    truth = subject.dataset.labels[subject.pool_rows]
    place, networks.PATIENCE = np.random.default_rng(0).permutation(len(truth)), 10**6

    def knowing(count: int, alone: bool = False) -> Evidence:
        answers = as_answers(np.where(place < count, truth, Said.NOTHING), queue.given())
        evidence = queue.fitter.evidence(answers)[0]
        settings = evidence.settings.changed({"testrank": {"contextual_only": alone}})
        return replace(evidence, settings=settings, memory={})

    def run(title: str, evidence: Evidence, plain: bool = False) -> float:
        kept: list[FloatArray] = []
        score = plain_graph_scores if plain else lambda given: testrank.rank(given).scores
        taken = seconds(lambda: kept.append(score(evidence)))
        rest = np.flatnonzero(~evidence.known.present)
        found: BoolArray = (truth != queue.outputs().predicted)[rest[np.argsort(-kept[0][rest])]]
        print(f"{title}: {taken:.2f} s, ATRC {100 * atrc(found):.1f}", flush=True)
        return taken

    start = len(truth) // 5
    run("Warming up", knowing(100))
    ours = run("The graph network, all 600 epochs", knowing(start, True))
    plain = run("The same on edge_index", knowing(start, True), plain=True)
    run("Both networks", first := knowing(start))
    cold = run("After a batch, cold", knowing(start + BATCH))
    warm = run("After a batch, warm", replace(knowing(start + BATCH), memory=first.memory))
    print(f"{plain / ours:.1f}x as fast as plain; warm {cold / warm:.1f}x as fast again")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=("probes", "logistic", "testrank"))
    parser.add_argument("--items", nargs="+", type=int, default=[50_000, 1_000_000])
    arguments = parser.parse_args()
    if arguments.part in (None, "probes"):
        for count, width, classes in PROBE_SHAPES:
            arrays = synthetic.drawn(count, width, classes, 0)[0]
            probes(arrays["embeddings"], arrays["labels"], classes)
    if arguments.part in (None, "logistic"):
        for count in arguments.items:
            logistic(count)
    if arguments.part in (None, "testrank"):
        graph(arguments.data)


if __name__ == "__main__":
    main()
