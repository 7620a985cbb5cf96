"""What the default guard flags on new data beside a softmax threshold, and which models it refuses.

python -m benchmarks.guard DATA [--part budget|pools|models] [--case NAME ...]
"""

import argparse
import copy
import logging
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import nn

import dlprio_core as dp
from benchmarks import guard_nets
from benchmarks.guard_cases import CASES, Case, Items, as_tensor, trained
from dlprio_core.core.arrays import Arrays, BoolArray, FloatArray
from dlprio_core.monitors.guard.limits import sureness
from dlprio_core.monitors.guard.saved import Saved

Row = dict[str, str]
REVIEWED = 400


def _runs_elsewhere(case: Case) -> bool:
    return case.build is guard_nets.head


def _logits(model: nn.Module, inputs: NDArray[Any]) -> FloatArray:
    with torch.no_grad():
        return torch.cat([model(part) for part in as_tensor(inputs).split(256)]).numpy()


def _split(case: Case, items: Items, labelled: bool) -> Arrays:
    labels = {"labels": items.labels} if labelled else {}
    if _runs_elsewhere(case):
        return {"logits": _logits(case.model(), items.inputs), **labels}
    return {"texts" if items.inputs.ndim == 1 else "images": items.inputs, **labels}


def create(folder: Path, case: Case, pool: Items | None, labelled: bool = False) -> dp.Project:
    train, pooled = _split(case, case.train, True), pool and _split(case, pool, labelled)
    if _runs_elsewhere(case):
        return dp.Project.create(folder, train, pooled)
    spec = f"{case.build.__code__.co_filename}:{case.build.__name__}"
    return dp.Project.create(folder, train, pooled, spec, case.weights, "none")


def guard_of(case: Case, file: Path, model: Callable[..., Any]) -> dp.Guard:
    if _runs_elsewhere(case):
        return dp.Guard(file, model, prepare=torch.tensor)
    return dp.Guard(file, model, prepare=guard_nets.tokenize if case.new.inputs.ndim == 1 else None)


def _verdicts(guard: dp.Guard, inputs: NDArray[Any]) -> NDArray[np.str_]:
    parts = np.array_split(inputs, 1 + len(inputs) // 128)
    return np.array([result.verdict for part in parts for result in guard(part)])


def measured(case: Case, file: Path) -> Row:
    """Return shares in %. After a slash is that of a softmax threshold with equal false alarms."""
    model = case.model()
    guard, logits = guard_of(case, file, model), _logits(model, case.new.inputs)
    verdicts = np.r_[_verdicts(guard, case.new.inputs), _verdicts(guard, case.foreign)]
    odds = np.r_[sureness(logits), sureness(_logits(model, case.foreign))]
    foreign = np.arange(len(odds)) >= len(logits)
    right = np.r_[logits.argmax(axis=1) == case.new.labels, np.zeros(len(case.foreign), bool)]

    def beside_softmax(flagged: BoolArray, rows: BoolArray) -> str:
        unsure = odds < np.quantile(odds[right], flagged[right].mean())
        return f"{100 * flagged[rows].mean():.0f} / {100 * unsure[rows].mean():.0f}"

    rejected, flagged = verdicts == "reject", verdicts != "accept"
    return {
        "accuracy": f"{100 * right[~foreign].mean():.0f}",
        "correct rejected": f"{100 * rejected[right].mean():.1f}",
        "correct not accepted": f"{100 * flagged[right].mean():.1f}",
        "failures not accepted": beside_softmax(flagged, ~right & ~foreign),
        "foreign not accepted": beside_softmax(flagged, foreign),
        "foreign rejected": beside_softmax(rejected, foreign),
        "relations": str(len(Saved.load(file).relations)),
    }


def _exported(case: Case, folder: Path, pool: Items | None, labelled: bool = False) -> Path:
    return create(folder, case, pool, labelled).export_guard(folder / "guard.safetensors")


def budget(case: Case, scratch: Path) -> dict[str, Row]:
    files = {
        "labelled pool": _exported(case, scratch / "labelled", case.pool, True),
        "unlabelled pool": _exported(case, scratch / "unlabelled", case.pool),
        "no pool": _exported(case, scratch / "train", None),
    }
    return {title: measured(case, file) for title, file in files.items()}


def _after_review(case: Case, folder: Path) -> Row:
    """Review the most doubtful pool items, by simulation; train on them too; and export."""
    project = create(folder, case, case.pool)
    rows = np.argsort(sureness(_logits(case.model(), case.pool.inputs)))[:REVIEWED]
    answers = {str(row): str(case.pool.labels[row]) for row in rows}
    project.queue("failures", "deepgini").record(answers, annotator="simulated")
    reviewed = case.pool[rows]
    train = case.train
    both = Items(np.r_[train.inputs, reviewed.inputs], np.r_[train.labels, reviewed.labels])
    weights = trained(f"{case.name}-reviewed", case.build, both, 30)
    project._session.configure({"model": {"weights": str(weights)}})
    return measured(replace(case, weights=weights), project.export_guard(folder / "guard"))


def pools(case: Case, scratch: Path) -> dict[str, Row]:
    """Measure guards from pools that are small, tainted, or picked over."""
    tainted = Items(np.r_[case.pool.inputs[:950], case.foreign[:50]], case.pool.labels[:1000])
    files = {
        f"pool of {count}": _exported(case, scratch / str(count), case.pool[:count])
        for count in (100, 300)
    }
    files["5% of the pool foreign"] = _exported(case, scratch / "tainted", tainted)
    rows = {title: measured(case, file) for title, file in files.items()}
    if not _runs_elsewhere(case):
        rows[f"trained on {REVIEWED} reviewed items"] = _after_review(case, scratch / "reviewed")
    return rows


def _fine_tuned(model: nn.Module, items: Items, steps: int) -> nn.Module:
    tuned = copy.deepcopy(model)
    optimiser = torch.optim.AdamW(tuned.parameters(), 1e-4)
    for rows in np.random.default_rng(0).integers(0, len(items.labels), (steps, 64)):
        optimiser.zero_grad()
        wanted = torch.tensor(items.labels[rows])
        nn.functional.cross_entropy(tuned(as_tensor(items.inputs[rows])), wanted).backward()
        optimiser.step()
    return tuned


def _as_function(model: nn.Module, precision: torch.dtype) -> Callable[..., Any]:
    return lambda batch: model(batch.to(precision) if batch.is_floating_point() else batch)


def models(case: Case, scratch: Path) -> dict[str, Row]:
    """Return whether each model is taken, as a module and behind a function."""
    if _runs_elsewhere(case):
        return {}
    file, own = _exported(case, scratch / "project", case.pool), case.model
    again = trained(f"{case.name}-again", case.build, case.train[::-1][np.r_[:1000]], 10)
    with warnings.catch_warnings(action="ignore"):  # torch is retiring both
        quantised = torch.ao.quantization.quantize_dynamic(own(), {nn.Linear})
        scripted = torch.jit.script(own())
    tried: dict[str, tuple[nn.Module, torch.dtype]] = {
        str(precision): (own().to(precision), precision)
        for precision in (torch.float32, torch.float64, torch.float16, torch.bfloat16)
    }
    others = {
        "int8": quantised,
        "scripted": scripted,
        "retrained": replace(case, weights=again).model(),
    }
    others |= {f"{steps} more steps": _fine_tuned(own(), case.pool, steps) for steps in (1, 100)}
    tried |= {title: (model, torch.float32) for title, model in others.items()}

    def outcome(model: Callable[..., Any]) -> str:
        try:
            verdicts = _verdicts(guard_of(case, file, model), case.new.inputs[:500])
        except dp.DlprioError:
            return "refused"
        return f"rejects {(verdicts == 'reject').mean():.1%}"

    return {
        title: {"module": outcome(model), "function": outcome(_as_function(model, precision))}
        for title, (model, precision) in tried.items()
    }


def main() -> None:
    parts = {"budget": budget, "pools": pools, "models": models}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=parts)
    parser.add_argument("--case", choices=CASES, nargs="+", default=list(CASES))
    arguments = parser.parse_args()
    logging.getLogger("dlprio").setLevel(logging.ERROR)  # the foreign inputs come as a surge
    for part in [arguments.part] if arguments.part else parts:
        for name in arguments.case:
            with tempfile.TemporaryDirectory() as scratch:
                rows = parts[part](CASES[name](arguments.data), Path(scratch))
            print(pd.DataFrame(rows).T.to_csv(sep="|", index_label=name), flush=True)


if __name__ == "__main__":
    main()
