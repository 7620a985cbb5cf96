"""ATRC of every failure ranker, replayed through the product's own queue.

python -m benchmarks.failures DATA [--subjects NAME ...] [--seeds N]
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file

from benchmarks import nets
from benchmarks.embeddings import embed
from benchmarks.projects import project
from benchmarks.reviewing import as_answers
from benchmarks.subjects import SUBJECTS, Subject
from dlprio_core.core.arrays import Arrays, BoolArray, IntArray
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.core.settings import DEFAULT_EMBEDDER
from dlprio_core.monitors.signals.boxes import BOX_VERDICTS
from dlprio_core.ranking.registry import ranker_named, why_unavailable
from dlprio_core.session import Session
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.simulation.metrics import atrc
from dlprio_core.simulation.replay import replay
from dlprio_core.simulation.truth import Truth

NAMES = ("cifar-even", "cifar-skewed", "cifar-strong", "fashion", "mnist")
STATIC = ("random", "deepgini", "entropy", "mcp", "dsa", "dropout", "deepabstraction")
FIRST_SEED_ONLY = ("dropout", "testrank live")
"""These take minutes each."""
SAVED = {", saved outputs": ("train", "pool"), ", the pool's alone": ("pool",)}
RESAMPLES = 200
Order = tuple[IntArray, BoolArray]


def sources(subject: Subject, embedder: str, size: int) -> dict[str, Arrays]:
    """The arrays of each split. The pool has no labels."""
    splits: dict[str, Arrays] = {}
    for split, rows in (("train", subject.train_rows), ("pool", subject.pool_rows)):
        arrays: Arrays = {"classes": np.array(subject.dataset.classes)}
        if embedder == "random":
            arrays["embeddings"] = np.random.default_rng(rows[0]).normal(size=(len(rows), 512))
        else:
            arrays["embeddings"] = embed(subject.dataset.images, rows, embedder, size)
        if subject.on_embeddings:  # outputs alone: the model is an embedder with a head
            head = nets.head().eval()
            head.load_state_dict(load_file(subject.weights()))
            with torch.no_grad():
                features = head[:-1](torch.tensor(subject.inputs(rows)).float())
                arrays |= {"features": features.numpy(), "logits": head[-1](features).numpy()}
        else:
            arrays["images"] = subject.inputs(rows)
        splits[split] = arrays
    splits["train"]["labels"] = subject.train_labels
    return splits


def open_subject(subject: Subject, embedder: str, size: int, seed: int) -> Session:
    model = {"spec": subject.model, "weights": str(subject.weights())}
    splits = sources(subject, embedder, size)
    return project(subject.name, splits, model={} if subject.on_embeddings else model, seed=seed)


def saved_outputs(session: Session, subject: Subject, splits: tuple[str, ...]) -> Session:
    """Return a project that has only the logits and features of these splits."""
    arrays: dict[str, Arrays] = {}
    for split in splits:
        outputs = session.signals.get(OUTPUTS, split)
        arrays[split] = {"logits": outputs.scores, "features": outputs.layer("features")}
    if "train" in splits:
        arrays["train"]["labels"] = subject.train_labels
    return project(f"{subject.name}-{len(splits)}-saved", arrays, seed=session.settings.seed)


def orders(session: Session, subject: Subject, wanted: list[str]) -> Iterator[tuple[str, Order]]:
    """A case is a method's name, alone or followed by "first", "live" or "20%"."""
    session.signals.lookup(
        BOX_VERDICTS, "pool", compute=True
    )  # optional to `fused`, and part of every scan
    queue = session.queue(FAILURES)
    answers = as_answers(subject.dataset.labels[subject.pool_rows], queue.given())
    seed = session.settings.seed
    fifth = np.random.default_rng(seed).permutation(len(answers)) < len(answers) // 5
    for case in wanted:
        name, _, setting = case.partition(" ")
        ranker = ranker_named(queue.dataset.task, FAILURES, name)
        if (seed and case in FIRST_SEED_ONLY) or why_unavailable(queue.signals, "pool", ranker):
            continue
        truth = Truth(answers, answers.labels.only(fifth & (setting == "20%")))
        result = replay(queue, ranker, truth, None if setting == "live" else 0)
        print(f"{subject.name}, seed {seed}, {case}: {atrc(result.served):.3f}", file=sys.stderr)
        yield case, (result.served_rows, result.served)


def standard_error(first: Order, second: Order) -> float:
    """Of the difference in ATRC, over resamples of the items."""
    generator, count = np.random.default_rng(0), first[0].max() + 1
    differences = []
    for _ in range(RESAMPLES):
        copies = generator.poisson(size=count)
        a, b = (atrc(np.repeat(finds, copies[rows])) for rows, finds in (first, second))
        differences.append(a - b)
    return float(np.std(differences))


def measure(subject: Subject, seeds: int, embedder: str, size: int) -> dict[str, str]:
    learning = ["fused first", "fused live", "testrank live", "fused 20%", "testrank 20%"]
    runs: dict[str, list[Order]] = {}
    for name, cases in ((embedder, [*STATIC, "deepgini 20%", *learning]), ("random", learning)):
        suffix = ", random embedder" if name == "random" else ""
        for seed in range(seeds):
            session = open_subject(subject, name, size, seed)
            for case, order in orders(session, subject, cases):
                runs.setdefault(case + suffix, []).append(order)
    for suffix, splits in SAVED.items():
        for case, order in orders(saved_outputs(session, subject, splits), subject, learning[:2]):
            runs[case + suffix] = [order]
    scores = {case: 100 * np.array([atrc(o[1]) for o in found]) for case, found in runs.items()}
    column = {"accuracy": f"{100 * (1 - runs['deepgini'][0][1].mean()):.1f}"}
    for case, values in scores.items():
        spread = f" ± {values.std(ddof=1):.1f}" if np.ptp(values) > 0 else ""
        column[case] = f"{values.mean():.1f}{spread}"
    for suffix in ("", ", random embedder"):
        rivals = {
            "first": [case for case in STATIC if case in runs],
            "live": [*(case for case in STATIC if case in runs), f"testrank live{suffix}"],
            "20%": ["deepgini 20%", f"testrank 20%{suffix}"],
        }
        for setting, cases in rivals.items():
            own, best = f"fused {setting}{suffix}", max(cases, key=lambda c: scores[c].mean())
            lead = scores[own].mean() - scores[best].mean()
            error = 100 * standard_error(runs[own][0], runs[best][0])
            column[f"lead of {own}"] = f"{lead:+.1f} ({error:.1f})"
    return column


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--subjects", nargs="+", choices=SUBJECTS, default=NAMES)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    table = {
        name: measure(SUBJECTS[name](arguments.data), arguments.seeds, DEFAULT_EMBEDDER, 96)
        for name in arguments.subjects
    }
    print(pd.DataFrame(table).fillna("-").to_csv(sep="|"))


if __name__ == "__main__":
    main()
