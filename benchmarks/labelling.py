"""Labelling from nothing: the labels that an accuracy takes, and what accepted labels are worth.

python -m benchmarks.labelling DATA [--part saving|accepting|training|speed] [--cases NAME ...]

Every method goes through the live queue, and is judged by the same head on a test set.
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from benchmarks.labelling_cases import CASES, Case
from benchmarks.measuring import seconds
from benchmarks.projects import project
from benchmarks.reviewing import answer_rows, review
from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.queue_kinds import LABELS
from dlprio_core.insights.labelling import labelling_outlook
from dlprio_core.learning import rounds
from dlprio_core.learning.training import train
from dlprio_core.ranking.registry import ranker_named
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.labelling.accepting import offer
from dlprio_core.review.labelling.queue import LabellingQueue
from dlprio_core.review.storage.store import Store
from dlprio_core.session import Session
from dlprio_core.signals.opening import try_model, with_settings
from dlprio_core.signals.outputs import OUTPUTS

BATCH, BATCHES, SEEDS = 200, 10, 3
METHODS = {"fused": 0, "fused, default audits": "auto", "margin": 0, "random": 0}
PRECISIONS = (0.8, 0.9, 0.95, 0.98)


@contextmanager
def fresh(session: Session, method: str, seed: int, share: object) -> Iterator[LabellingQueue]:
    signals = with_settings(session.signals, {"seed": seed, "review": {"audit_share": share}})
    with tempfile.TemporaryDirectory() as scratch:
        ranker = ranker_named(signals.dataset.task, LABELS, method.partition(",")[0])
        yield LabellingQueue(signals, Store(Path(scratch)), "pool", ranker)


def accuracy_on_test(case: Case, queue: LabellingQueue) -> float:
    predicted = queue.head().of_others(case.test_vectors).argmax(axis=1)
    return 100 * float((predicted == case.test_truth).mean())


def curve(case: Case, method: str, seed: int) -> list[float]:
    """Return the test accuracy after each batch, from none on."""
    with fresh(case.session, method, seed, METHODS[method]) as queue:
        first = accuracy_on_test(case, queue)
        return [first, *(accuracy_on_test(case, queue) for _ in review(queue, case.truth, BATCHES))]


def plain_curve(case: Case, seed: int) -> list[float]:
    """The same for scikit-learn's logistic regression on a random sample, without dlprio."""
    vectors, accuracies = case.session.labelling().space().pool, [np.nan]
    order = np.random.default_rng(seed).permutation(len(vectors))
    for rows in (order[: BATCH * batches] for batches in range(1, BATCHES + 1)):
        head = LogisticRegression(C=10, max_iter=300).fit(
            vectors[rows].astype(float), case.truth[rows]
        )
        accuracies.append(100 * head.score(case.test_vectors.astype(float), case.test_truth))
    return accuracies


def labels_for(accuracies: FloatArray, wanted: float) -> str:
    """Return where the curve first reaches an accuracy, going straight from batch to batch."""
    if not (reached := np.flatnonzero(accuracies >= wanted)).size:
        return f"over {BATCH * BATCHES}"
    last = max(1, int(reached[0]))
    return f"{BATCH * np.interp(wanted, accuracies[last - 1 : last + 1], [last - 1, last]):.0f}"


def saving(case: Case) -> None:
    curves = {m: np.mean([curve(case, m, seed) for seed in range(SEEDS)], axis=0) for m in METHODS}
    curves["random, plain"] = np.mean([plain_curve(case, seed) for seed in range(SEEDS)], axis=0)
    table = pd.DataFrame(curves, BATCH * np.arange(BATCHES + 1)).T.round(1)
    print(table.to_string())
    for rival, batches in product(("random", "random, plain"), (5, 10)):
        needed = {name: labels_for(curves[name], curves[rival][batches]) for name in METHODS}
        print(f"Labels to match {BATCH * batches} of {rival}: {needed}")
    print(f"Least lead over margin: {(curves['fused'] - curves['margin'])[1:].min():+.1f}")


def accepting(case: Case, runs: int) -> None:
    """After five default batches, and again after a batch of audits alone."""
    rows = []
    for seed in range(runs):
        with fresh(case.session, "fused", seed, "auto") as queue:
            list(review(queue, case.truth, 5))
            for stage in ("five batches", "and an audit batch"):
                right = queue.claims().class_indices == case.truth
                seen, unlearnt = labelling_outlook(queue), np.isfinite(queue.turns())
                assert seen.accuracy is not None
                held = seen.accuracy.low <= right[unlearnt].mean() <= seen.accuracy.high
                for precision in PRECISIONS:
                    found = offer(queue, precision)
                    met = not found.count or right[found.labels.present].mean() >= precision
                    share = found.count / found.unlabelled
                    rows.append((stage, precision, met, bool(share), share, held))
                batches = RankedBatches(queue)
                if batch := batches.open_batch(
                    "simulation", batches.held_batch("simulation"), share=1
                ):
                    audited = batches.items(batch)["row"].to_numpy()
                    answer_rows(queue, audited, case.truth[audited])
    columns = ["after", "precision", "not missed", "any accepted", "share accepted", "curve held"]
    table = pd.DataFrame(rows, columns=columns).groupby(columns[:2], sort=False).mean()
    print((100 * table).round(1).to_string())


def training(case: Case) -> None:
    """Train a round after five default batches, and hold it and the head against the test set."""
    with fresh(case.session, "fused", 0, "auto") as queue:
        list(review(queue, case.truth, 5))
        time = seconds(lambda: train(queue.signals, queue.store, None, False, None))
        made, head = rounds.stored(case.session.folder)[-1], accuracy_on_test(case, queue)
    model, home = made.settings["model"], f"{rounds.FOLDER}/"
    paths = {
        name: model[name].replace(home, f"{case.session.folder}/{home}")
        for name in ("spec", "weights")
    }
    tested = with_settings(case.test.signals, made.settings | {"model": model | paths})
    try_model(tested)
    own = 100 * (tested.get(OUTPUTS, "pool").predicted == case.test_truth).mean()
    rounds.delete(made)
    print(f"{time:.0f} s. On the test set, the head {head:.1f} and the round {own:.1f}. {made!r}")


def speed(case: Case) -> None:
    """Time the next batch at 50,000 items, beside one scikit-learn fit and its predictions."""
    own, classes = case.session.labelling().space().pool, case.session.dataset.classes
    rows, generator = np.arange(50_000) % len(own), np.random.default_rng(0)
    vectors = own[rows] + generator.normal(0, 0.01, (len(rows), own.shape[1])).astype(np.float32)
    session, truth = (
        project("labelling-speed", {"pool": {"embeddings": vectors}}, classes=classes),
        case.truth[rows],
    )
    with fresh(session, "fused", 0, "auto") as queue:
        queue.space()
        times = [seconds(queue.ranked)] + [
            seconds(queue.ranked) for _ in review(queue, truth, BATCHES)
        ]
    plain = seconds(
        lambda: LogisticRegression(C=30).fit(vectors[:2000], truth[:2000]).predict_proba(vectors)
    )
    print(
        f"First {times[0]:.2f} s; later at most {max(times[1:]):.2f} s; scikit-learn {plain:.2f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--part", choices=("saving", "accepting", "training", "speed"), default="saving"
    )
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--runs", type=int, default=40, help="of the part `accepting`")
    arguments = parser.parse_args()
    for name in arguments.cases:
        print(name, flush=True)
        case = CASES[name](arguments.data)
        if arguments.part == "accepting":
            accepting(case, arguments.runs)
        else:
            {"saving": saving, "training": training, "speed": speed}[arguments.part](case)


if __name__ == "__main__":
    main()
