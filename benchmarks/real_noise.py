"""Real label errors, from inputs and labels alone, with every setting at its default.

python -m benchmarks.real_noise DATA [--cases NAME ...]

It prints the trial of encoders, P@K beside cleanlab's, and how the scores add up. Times mean
something only in a first run, since later ones find the signals in the cache.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import CACHE, datasets, rivals
from benchmarks.measuring import seconds
from benchmarks.projects import project
from benchmarks.reviewing import as_answers, fresh_queue, review
from dlprio_core.core.arrays import Arrays, IntArray
from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.insights.preflight import encoder_trial
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.session import Session
from dlprio_core.simulation.metrics import precision_at_k
from dlprio_core.simulation.replay import replay
from dlprio_core.simulation.truth import Truth

IMAGES, BATCHES, DRAWS = 20_000, 5, 5
DEFAULT_AUDITS = {"audit_share": "auto"}


def cifar_10n(data: Path) -> tuple[Session, IntArray]:
    cifar, labels = datasets.cifar10(data), datasets.crowd_labels(data)[:IMAGES]
    train: Arrays = {"images": cifar.images[:IMAGES], "labels": labels}
    train["classes"] = np.array(cifar.classes)
    return project("real-cifar", {"train": train}, review=DEFAULT_AUDITS), cifar.labels[:IMAGES]


def noisy_agnews(data: Path) -> tuple[Session, IntArray]:
    table, path = pd.read_csv(data / "noisy-agnews" / "first-5000.csv"), CACHE / "noisy-agnews.csv"
    table[["text", "label"]].to_csv(path, index=False)
    session = project("real-agnews", {}, train={"source": str(path)}, review=DEFAULT_AUDITS)
    return session, pd.Index(session.dataset.classes).get_indexer(pd.Index(table["original"]))


CASES = {"cifar-10n": cifar_10n, "noisy-agnews": noisy_agnews}


def precisions(queue: ReviewQueue, truth: IntArray, wrong: int) -> str:
    known = Truth(as_answers(truth, queue.given()), queue.given())
    result = replay(queue, queue.ranker, known, wrong)
    return f"first {precision_at_k(result.first):.3f}, live {precision_at_k(result.served):.3f}"


def score_sums(live: ReviewQueue, truth: IntArray) -> str:
    """Hold the waiting items' scores against their errors: at first, and after some batches."""
    wrong, later = live.given().class_indices != truth, []

    def both(queue: ReviewQueue) -> str:
        rows, fit = queue.ranked()
        return f"{fit.ranking.scores[rows].sum():.0f}/{wrong[rows].sum()}"

    for seed in range(100, 100 + DRAWS):
        with fresh_queue(live, seed) as queue:
            list(review(queue, truth, BATCHES))
            later.append(both(queue))
    return f"{both(live)} at first; after {BATCHES} batches {', '.join(later)}"


def measure(session: Session, truth: IntArray) -> None:
    wrong = session.dataset.labels("train").class_indices != truth
    count, queue = int(wrong.sum()), session.queue(FAULTS)
    print(f"The scan: {seconds(session.scan):.0f} s", flush=True)
    if trial := encoder_trial(session.signals):
        print(trial[0], trial[1].to_string(index=False), sep="\n")
    print("fused:", precisions(queue, truth, count), flush=True)
    print("Scores against errors:", score_sums(queue, truth), flush=True)
    print(f"The second look: {seconds(session.refine):.0f} s", flush=True)
    print("fused after it:", precisions(queue, truth, count), flush=True)
    print("Scores against errors:", score_sums(queue, truth), flush=True)
    for title, reviews in (("first", 0), ("live", count)):
        order = rivals.live_probe_order(session.signals, truth, reviews)
        print(f"cleanlab's probe, {title}: {precision_at_k(wrong[order]):.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    for name in arguments.cases:
        print(name)
        measure(*CASES[name](arguments.data))


if __name__ == "__main__":
    main()
