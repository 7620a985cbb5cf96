"""What the published monitors detect, what a guard costs, and what violations add.

python -m benchmarks.monitors DATA [--part detection|cost|ranking]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

import dlprio_core as dp
from benchmarks import datasets, nets
from benchmarks.failures import open_subject
from benchmarks.projects import project
from benchmarks.reviewing import as_answers
from benchmarks.subjects import SUBJECTS
from benchmarks.training import as_batch
from dlprio_core.core.arrays import Arrays, Pixels
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.core.settings import DEFAULT_EMBEDDER
from dlprio_core.monitors.boxes import ACCEPTED, REJECTED
from dlprio_core.monitors.guard.limits import sureness
from dlprio_core.monitors.jobs import export_guard
from dlprio_core.monitors.manipulations import MANIPULATIONS
from dlprio_core.monitors.reports import relation_table
from dlprio_core.monitors.signals.boxes import BOX_VERDICTS
from dlprio_core.monitors.signals.violations import VIOLATIONS
from dlprio_core.session import Session
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.simulation.metrics import atrc
from dlprio_core.simulation.replay import replay
from dlprio_core.simulation.truth import Truth

BATCH, REPEATS = 32, 7


def corrupted(images: Pixels) -> Pixels:
    """A quarter each: salt and pepper, a patch, a third of the resolution, and fog."""
    generator, parts = np.random.default_rng(0), np.array_split(images.copy(), 4)
    specks = generator.random(parts[0].shape)
    parts[0][specks < 0.05], parts[0][specks > 0.95] = 0, 255
    parts[1][:, 8:20, 8:20] = 255
    parts[2] = np.array([Image.fromarray(i).resize((9, 9)).resize((28, 28)) for i in parts[2]])
    parts[3] = parts[3] // 2 + 100
    return np.concatenate(parts)


def guard_of(session: Session, model: torch.nn.Module, **options: Any) -> dp.Guard:
    with tempfile.TemporaryDirectory() as scratch:
        export_guard(session, Path(scratch) / "guard")
        return dp.Guard(Path(scratch) / "guard", model, **options)


def detection(data: Path) -> None:
    subject = SUBJECTS["fashion"](data)
    clean, truth = subject.inputs(subject.pool_rows), subject.dataset.labels[subject.pool_rows]
    images = np.concatenate([clean, corrupted(clean), datasets.mnist(data).images[60_000:]])
    group, truth = np.repeat(np.arange(3), len(clean)), np.r_[truth, truth, truth]
    session = project(
        "monitors",
        {
            "train": {"images": subject.inputs(subject.train_rows), "labels": subject.train_labels},
            "pool": {"images": images},
        },
        model={"spec": subject.model, "weights": str(subject.weights())},
    )
    print(relation_table(session.signals)[["relation", "false_alarms", "in_force"]].to_string())
    flags = {}
    for layer in ("logits", "features"):
        session.set({"boxes": {"layer": layer}})
        verdicts = session.signals.get(BOX_VERDICTS, "pool").verdicts
        flags[f"Boxes on {layer}: rejected"] = verdicts == REJECTED
        flags[f"Boxes on {layer}: not accepted"] = verdicts != ACCEPTED
    flags["Relations"] = session.signals.get(VIOLATIONS, "pool").broken.any(axis=1)
    logits = session.signals.get(OUTPUTS, "pool").scores
    wrong, odds = logits.argmax(axis=1) != truth, sureness(logits)
    right = (group == 0) & ~wrong
    sets = {"misclassified": (group == 0) & wrong, "corrupted": group == 1, "foreign": group == 2}
    sets["corrupted and misclassified"] = (group == 1) & wrong
    table = {}
    for name, flagged in flags.items():
        unsure = odds < np.quantile(odds[right], flagged[right].mean())
        table[name] = {"false alarms": f"{100 * flagged[right].mean():.1f}"}
        for title, rows in sets.items():
            table[name][title] = (
                f"{100 * flagged[rows].mean():.1f} / {100 * unsure[rows].mean():.1f}"
            )
    print("Detected, %: the monitor / a softmax threshold with the same false alarms")
    print(pd.DataFrame(table).T.to_csv(sep="|"))


def _ratio(call: Callable[[], object], bare: Callable[[], object]) -> float:
    """The median over runs that take turns, so that both meet the same load."""

    def seconds(work: Callable[[], object]) -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    call()
    bare()
    return float(np.median([seconds(call) / seconds(bare) for _ in range(REPEATS)]))


def cost(data: Path) -> None:
    cifar = datasets.cifar10(data)
    pool: Arrays = {"images": cifar.images[:300]}
    scaling = {"size": 224, "mean": 0.45, "std": 0.25}
    model_settings = {"spec": f"{nets.__file__}:resnet18", **scaling}
    session = project("resnet", {"pool": pool}, model=model_settings, relations={"use": []})
    model = session.signals.model.network().module
    large = np.array([Image.fromarray(image).resize((224, 224)) for image in cifar.images[-BATCH:]])
    batch = as_batch(large).contiguous()

    @torch.no_grad()
    def bare() -> None:
        model((batch - 0.45) / 0.25)

    guard = guard_of(session, model)
    print(f"With no relation: {_ratio(partial(guard, batch), bare):.3f} inferences", flush=True)
    names = [name for name, made in MANIPULATIONS.items() if made.modality == "image"]
    for chosen in (["sharpen"], ["rotation"], ["blur", "jpeg", "shift", "zoom"], names):
        guard = guard_of(session, model, relations=map(dp.relation, chosen))
        each = _ratio(partial(guard, batch), bare) / (1 + len(chosen))
        print(f"{', '.join(chosen)}: {each:.3f} x (1 + {len(chosen)}) inferences", flush=True)


def ranking(data: Path) -> None:
    table: dict[str, dict[str, float]] = {}
    for name in ("cifar-even", "cifar-skewed", "fashion", "mnist"):
        subject = SUBJECTS[name](data)
        table[name] = {}
        for policed in (False, True):
            session = open_subject(subject, DEFAULT_EMBEDDER, 96, 0)
            session.set({"relations": {"use": "auto" if policed else []}})
            session.signals.lookup(BOX_VERDICTS, "pool", compute=True)
            session.signals.lookup(VIOLATIONS, "pool", compute=True)
            given = session.dataset.labels("pool")
            truth = Truth(as_answers(subject.dataset.labels[subject.pool_rows], given), given)
            for method in ("fused", "metamorphic") if policed else ("fused",):
                queue = session.queue(FAILURES, method=method)
                result = replay(queue, queue.ranker, truth)
                title = method if policed else f"{method}, without violations"
                table[name][f"{title}, first"] = 100 * atrc(result.first)
                table[name][f"{title}, live"] = 100 * atrc(result.served)
        print(name, table[name], flush=True)
    print(pd.DataFrame(table).round(1).to_csv(sep="|"))


def main() -> None:
    parts = {"ranking": ranking, "detection": detection, "cost": cost}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=parts)
    arguments = parser.parse_args()
    for name in [arguments.part] if arguments.part else parts:
        parts[name](arguments.data)


if __name__ == "__main__":
    main()
