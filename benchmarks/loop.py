"""The whole loop on MNIST: review, export, retrain on the export, swap, audit and gate.

python -m benchmarks.loop DATA
"""

import argparse
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import dlprio_core as dp
from benchmarks import datasets, nets
from benchmarks.training import as_batch, train
from dlprio_core.core.arrays import BoolArray, IntArray
from dlprio_core.session import Session

TRAIN, POOL, FIRST_TEST_ROW = 1500, 4000, 60_000
EPOCHS, THRESHOLDS = 12, (0.93, 0.99)


@dataclass
class Loop:
    folder: Path
    mnist: datasets.Dataset
    pool: IntArray

    def fit(self, rows: IntArray, labels: IntArray) -> BoolArray:
        """Train a model, put its weights in place, and return where it is right on the pool."""
        net = train(nets.lenet5, self.mnist.images[rows], labels.astype(np.int64), EPOCHS, False)
        torch.save(net.state_dict(), self.folder / "weights.pt")
        with torch.no_grad():
            predicted = net(as_batch(self.mnist.images[self.pool])).argmax(dim=1).numpy()
        return np.asarray(predicted == self.mnist.labels[self.pool])

    def review(self, project: dp.Project, batches: int) -> None:
        queue, truth = project.queue("failures"), self.mnist.labels[self.pool]
        for _ in range(batches):
            ids = queue.next_batch("simulation")["id"]
            queue.record({item: str(truth[int(item)]) for item in ids}, "simulation")

    def gate(self, least: float) -> str:
        command = ["status", str(self.folder / "p"), "--fail-under", str(least)]
        run = [sys.executable, "-m", "dlprio_core.cli", *command]
        said = subprocess.run(run, capture_output=True, text=True, check=False).stderr
        return said.splitlines()[-1].removeprefix("dlprio: ")

    def show(self, step: str, project: dp.Project, right: BoolArray, unlearnt: BoolArray) -> None:
        accuracy, rest = project.accuracy(), project.queue("failures").estimate()
        unreviewed = np.delete(right, project.verdicts()["id"].astype(int))
        truth = f"{right.mean():.4f} on the pool, {right[unlearnt].mean():.4f} on unlearnt items"
        print(f"{step}\n  accuracy: {accuracy}; truly {truth}")
        print(f"  {rest}; truly {(~unreviewed).sum()} remain")
        for least in THRESHOLDS:
            print(f"  --fail-under {least}: {self.gate(least)}", flush=True)


def run(loop: Loop) -> None:
    mnist, folder, own = loop.mnist, loop.folder, np.arange(TRAIN)
    np.savez(folder / "train.npz", images=mnist.images[own], labels=mnist.labels[own])
    np.savez(folder / "pool.npz", images=mnist.images[loop.pool])
    right, every = loop.fit(own, mnist.labels[own]), np.ones(POOL, bool)
    model, weights = f"{nets.__file__}:lenet5", folder / "weights.pt"
    project = dp.Project.create(
        folder / "p", folder / "train.npz", folder / "pool.npz", model, weights
    )
    project.scan()
    loop.review(project, 2)
    loop.show("The first model, after two batches", project, right, every)

    project.export(folder / "out", split="pool")
    table = pd.read_csv(folder / "out" / "corrected-labels.csv")
    learnt = table["id"].to_numpy()
    right = loop.fit(np.r_[own, loop.pool[learnt]], np.r_[mnist.labels[own], table["label"]])
    project.scan()
    unlearnt = ~np.isin(np.arange(POOL), learnt)
    print(f"Retrained on {len(learnt)} exported labels: {right[learnt].mean():.4f} on those")
    loop.show("The second model", project, right, unlearnt)

    asked = re.search(r"about ([\d,]+) more audits", loop.gate(THRESHOLDS[0]))
    assert asked
    Session(folder / "p").set({"review": {"mode": "measure"}})
    batches = -(-int(asked[1].replace(",", "")) // 200)
    loop.review(project, batches)
    loop.show(f"The same, after {batches} batch(es) of audits", project, right, unlearnt)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    mnist = datasets.mnist(parser.parse_args().data)
    with tempfile.TemporaryDirectory() as scratch:
        run(Loop(Path(scratch), mnist, FIRST_TEST_ROW + np.arange(POOL)))


if __name__ == "__main__":
    main()
