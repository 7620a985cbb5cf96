"""Whether the 95% intervals hold the truth, how wide they are, and what measuring saves.

python -m benchmarks.estimates DATA [--draws N] [--live N] [--part intervals|measuring]
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.embeddings import embed
from benchmarks.failures import open_subject
from benchmarks.fault_cases import CASES, IMAGES
from benchmarks.projects import project
from benchmarks.reviewing import as_answers, fresh_queue, review
from benchmarks.subjects import SUBJECTS
from dlprio_core.core.arrays import Arrays, IntArray
from dlprio_core.core.queue_kinds import FAILURES, FAULTS
from dlprio_core.core.settings import DEFAULT_EMBEDDER
from dlprio_core.monitors.signals.boxes import BOX_VERDICTS
from dlprio_core.ranking.contract import Evidence, Ranking
from dlprio_core.ranking.fitting import Fit
from dlprio_core.review.audits.accuracy import Accuracy
from dlprio_core.review.audits.estimates import Estimates
from dlprio_core.review.audits.estimator import wilson
from dlprio_core.review.queues.ranked import ReviewQueue

AFTER = (1, 5, 10)
MEASURED_AFTER = (1, 5)


def _failures(data: Path, name: str, **review: object) -> tuple[ReviewQueue, IntArray]:
    subject = SUBJECTS[name](data)
    session = open_subject(subject, DEFAULT_EMBEDDER, 96, 0)
    session.set({"review": review})
    session.signals.get(BOX_VERDICTS, "pool")
    return session.queue(FAILURES), subject.dataset.labels[subject.pool_rows]


def _useless(evidence: Evidence) -> Ranking:
    """Sure of itself, and unrelated to the truth."""
    chances = np.random.default_rng(7).beta(0.2, 0.4, len(evidence.given))
    return replace(evidence.explained(chances, "fused"), chances=chances)


def cases(data: Path) -> Iterator[tuple[str, ReviewQueue, IntArray]]:
    for name in ("cifar-even", "fashion", "mnist"):
        yield name, *_failures(data, name)
    crowd = CASES["cifar-10n"](data, seed=0)
    yield "cifar-10n, faults", crowd.session.queue(FAULTS), crowd.answers
    queue, answers = _failures(data, "cifar-even")
    queue.ranker = replace(queue.ranker, rank=_useless)
    yield "cifar-even, useless ranker", queue, answers
    mnist, rows = datasets.mnist(data), np.arange(IMAGES)
    train: Arrays = {"embeddings": embed(mnist.images, rows, DEFAULT_EMBEDDER, 96)}
    train["labels"] = mnist.labels[rows]
    yield "mnist, no faults", project("clean", {"train": train}).queue(FAULTS), train["labels"]


def _runs(
    live: ReviewQueue, answers: IntArray, draws: int, fully_live: int, after: tuple[int, ...]
) -> Iterator[dict[str, float]]:
    """The first run is live, and records the rankings that the `draws` replay."""
    finds, recorded = live.finds(as_answers(answers, live.given())), list[Fit]()
    for run in range(fully_live + draws):
        with fresh_queue(live, run, None if 0 < run < fully_live else recorded) as queue:
            for done in (done for done in review(queue, answers, max(after)) if done in after):
                estimates = Estimates(queue)
                rest, audits = estimates.remaining(), estimates.served.query("audit")
                assert rest is not None
                held = rest.low <= finds[estimates.unknown].sum() <= rest.high
                if queue.kind.judges_model:
                    accuracy = Accuracy(estimates).interval()
                    assert accuracy is not None
                    held &= accuracy.low - 1e-9 <= 1 - finds.mean() <= accuracy.high + 1e-9
                plain, width = wilson(audits["find"].sum(), len(audits)), rest.high - rest.low
                yield {
                    "batches": done,
                    "live": run < fully_live,
                    "held": held,
                    "width": width / len(answers),
                    "over_wilson": width / estimates.unknown.sum() / (plain.high - plain.low),
                    "found": finds[~estimates.unknown].sum(),
                }


def _found_without_audits(live: ReviewQueue, answers: IntArray) -> int:
    with fresh_queue(live, 0) as queue:
        list(review(queue, answers, max(AFTER), audited=False))
        return int(queue.history()["find"].sum())


def intervals(data: Path, draws: int, fully_live: int) -> None:
    tables = []
    for name, queue, answers in cases(data):
        runs = pd.DataFrame(_runs(queue, answers, draws, fully_live, AFTER)).assign(case=name)
        found = runs.query(f"live and batches == {max(AFTER)}")["found"].mean()
        plain = _found_without_audits(queue, answers)
        print(f"{name}: found {found:.0f} with audits, {plain} without", flush=True)
        tables.append(runs)
        print(runs.groupby(["live", "batches"])["held"].mean().to_dict(), file=sys.stderr)
    runs = pd.concat(tables)
    by_case = runs.groupby(["case", "batches", "live"], sort=False)
    print(by_case.agg({"held": "mean", "over_wilson": "median"}).unstack().round(3).to_string())
    print(runs.groupby("live")["held"].mean().round(4).to_string())


def uniform_labels(rate: float, width: float, items: int) -> int:
    """How many labels, drawn evenly without replacement, give a Wilson interval this narrow."""

    def narrow_enough(count: int) -> bool:
        interval = wilson(rate * count, count)
        return bool((interval.high - interval.low) * np.sqrt(1 - count / items) <= width)

    return next(filter(narrow_enough, range(1, items + 1)))


def measuring(data: Path, draws: int, fully_live: int) -> None:
    for name in ("cifar-even", "cifar-skewed", "cifar-strong"):
        queue, answers = _failures(data, name, mode="measure")
        rate, size = (answers != queue.outputs().predicted).mean(), queue.settings.review.batch_size
        runs = pd.DataFrame(_runs(queue, answers, draws, fully_live, MEASURED_AFTER))
        for batches, part in runs.groupby("batches"):
            width = part["width"].median()
            needed = uniform_labels(rate, width, len(answers))
            print(
                f"{name}: {batches * size} labels give a width of {width:.4f}, as do {needed} "
                f"uniform ones ({batches * size / needed:.2f}); held in {part['held'].mean():.1%}",
                flush=True,
            )


def main() -> None:
    parts = {"intervals": intervals, "measuring": measuring}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--live", type=int, default=20)
    parser.add_argument("--part", choices=parts)
    arguments = parser.parse_args()
    for name in [arguments.part] if arguments.part else parts:
        parts[name](arguments.data, arguments.draws, arguments.live)


if __name__ == "__main__":
    main()
