"""How often the default gate passes a model just under its threshold, and one well above it.

Also how soon, and how safely, the advice is to stop.

python -m benchmarks.gate [--runs N] [--part gate|stopping]
"""

import argparse
import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.core.settings import FIRST_AUDIT_SHARE
from dlprio_core.insights.advice import CLEAN
from dlprio_core.insights.gate import Gate, judge
from dlprio_core.insights.outlook import outlook
from dlprio_core.review.audits.accuracy import Accuracy
from dlprio_core.review.public import Queue
from dlprio_core.session import Session

ITEMS, FIRST_ITEMS, CLASSES = 4000, 2800, 10
THRESHOLDS = (0.7, 0.8, 0.9, 0.94)
GAPS = (-0.02, 0.05)
HISTORIES = ("one model", "trained on reviewed items", "shifted items arrived")
FIRST_BATCHES = 2
GO_ON = ("start", "continue", "audit")


def outputs(truth: IntArray, accuracy: float, generator: np.random.Generator) -> FloatArray:
    """Logits with exactly this accuracy. Half of the mistakes are as confident as right answers."""
    wrong = generator.permutation(len(truth)) < round((1 - accuracy) * len(truth))
    predicted = (truth + wrong * generator.integers(1, CLASSES, len(truth))) % CLASSES
    doubtful = wrong & (generator.random(len(truth)) < 0.5)
    margin = 1 + generator.gamma(np.where(doubtful, 1, 4), 1.2)
    noise = generator.random((len(truth), CLASSES))
    return np.asarray(noise + margin[:, None] * np.eye(CLASSES)[predicted])


@dataclass
class Team:
    """Reviews one pool with simulated verdicts."""

    folder: Path
    truth: IntArray
    reviewed: list[int] = field(default_factory=list)

    def load(self, logits: FloatArray, seed: int) -> None:
        np.savez(self.folder / "pool.npz", ids=np.arange(len(logits)).astype(str), logits=logits)
        changes = {"pool": {"source": str(self.folder / "pool.npz")}, "seed": seed}
        made = (self.folder / "p").exists()
        self.session = (
            Session(self.folder / "p") if made else Session.create(self.folder / "p", changes)
        )

    def review(self) -> None:
        queue = Queue(lambda: self.session.queue(FAILURES))
        ids = queue.next_batch("simulation")["id"]
        queue.record({item: str(self.truth[int(item)]) for item in ids}, "simulation")
        self.reviewed += map(int, ids)

    def gate(self, least: float) -> Gate:
        return judge(Accuracy.of(self.session.queue(FAILURES)), least)


def _prepare(team: Team, history: str, accuracy: float, seed: int) -> None:
    """Leave the team with a model of this accuracy, on the items that it has not learnt."""
    generator, truth = np.random.default_rng([seed, 1]), team.truth
    if history == "one model":
        team.load(outputs(truth, accuracy, generator), seed)
        return
    errors = (1 - accuracy) * ITEMS
    before = outputs(truth[:FIRST_ITEMS], 1 - 0.3 * errors / FIRST_ITEMS, generator)
    if history == "trained on reviewed items":
        before = outputs(truth, accuracy - 0.05, generator)
    team.load(before, seed)
    for _ in range(FIRST_BATCHES):
        team.review()
    if history == "shifted items arrived":
        shifted = outputs(truth[FIRST_ITEMS:], 1 - 0.7 * errors / (ITEMS - FIRST_ITEMS), generator)
        team.load(np.vstack([before, shifted]), seed)
        return
    after, unlearnt = outputs(truth, 1, generator), np.setdiff1d(np.arange(ITEMS), team.reviewed)
    after[unlearnt] = outputs(truth[unlearnt], accuracy, generator)
    team.load(after, seed)


def _run(history: str, least: float, gap: float, seed: int) -> dict[str, float]:
    """Try the gate at once and after each of two batches; then do its audits until it decides."""
    with tempfile.TemporaryDirectory() as scratch:
        team = Team(Path(scratch), np.random.default_rng([seed, 0]).integers(0, CLASSES, ITEMS))
        _prepare(team, history, least + gap, seed)
        tries = [team.gate(least)]
        for _ in range(FIRST_BATCHES):
            team.review()
            tries.append(team.gate(least))
        before, first_request = len(team.reviewed), len(tries)
        while more := tries[-1].more_audits:
            size = {"mode": "measure", "batch_size": min(more, 2000)}
            team.session.set({"review": size})
            team.review()
            tries.append(team.gate(least))
    passed = [gate.outcome == "passed" for gate in tries]
    return {
        "passed at any try": any(passed),
        "passed after one request": passed[: first_request + 1][-1],
        "passed in the end": passed[-1],
        "audits asked for": len(team.reviewed) - before,
    }


def runs(count: int) -> Iterator[dict[str, object]]:
    for gap in GAPS:
        for history in HISTORIES:
            for run in range(count):
                least = THRESHOLDS[run % len(THRESHOLDS)]
                seed = run + count * HISTORIES.index(history)
                case = {"gap": gap, "history": history, "threshold": least}
                yield case | _run(history, least, gap, seed)


def gate(count: int) -> None:
    table = pd.DataFrame(runs(count))
    for by in ("history", "threshold"):
        print(table.groupby(["gap", by], sort=False).mean(numeric_only=True).round(3).to_string())


def _until_advised(accuracy: float, share: object, seed: int) -> dict[str, object]:
    """Review until the advice is to stop, or to look elsewhere."""
    with tempfile.TemporaryDirectory() as scratch:
        generator = np.random.default_rng([seed, 2])
        team = Team(Path(scratch), generator.integers(0, CLASSES, ITEMS))
        logits = outputs(team.truth, accuracy, generator)
        team.load(logits, seed)
        team.session.set({"review": {"audit_share": share}})
        while (seen := outlook(team.session.queue(FAILURES))).advice in GO_ON:
            team.review()
    left = np.delete(logits.argmax(axis=1) != team.truth, team.reviewed).sum()
    assert seen.remaining is not None
    return {
        "accuracy": accuracy,
        "share": share,
        "reviews": len(team.reviewed),
        "told to stop": seen.advice != "switch",
        "with over 2% left": seen.advice != "switch" and left > CLEAN * ITEMS,
        "interval held": seen.remaining.low <= left <= seen.remaining.high,
    }


def stopping(count: int) -> None:
    cases = itertools.product((0.995, 0.94), ("auto", FIRST_AUDIT_SHARE), range(count))
    table = pd.DataFrame(itertools.starmap(_until_advised, cases))
    print(table.groupby(["accuracy", "share"], sort=False).mean().round(3).to_string())


def main() -> None:
    parts = {"gate": gate, "stopping": stopping}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--part", choices=parts)
    arguments = parser.parse_args()
    for name in [arguments.part] if arguments.part else parts:
        parts[name](arguments.runs)


if __name__ == "__main__":
    main()
