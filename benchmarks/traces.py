"""DeepStellar's detector and guided testing, on recurrent models of three modalities.

python -m benchmarks.traces DATA [--cases NAME ...] [--part detection|testing] [--calls N]
                                 [--guides NAME ...]
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import get_args

import pandas as pd

from benchmarks.recurrent_cases import CASES
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.workspace import Workspace
from dlprio_core.traces import guided, tracing
from dlprio_core.traces.fuzzing import Guide

SEEDS = 100
CALLS = {"image": 2_000_000, "text": 100_000, "audio": 100_000}


def detection(workspace: Workspace, _options: argparse.Namespace) -> None:
    print(tracing.detection_table(workspace).round(3).to_string(index=False), flush=True)


def testing(workspace: Workspace, options: argparse.Namespace) -> None:
    """Every guide gets the same seeds, and the same number of model calls."""
    with tempfile.TemporaryDirectory() as scratch:
        split, rows = guided.seed_rows(workspace, Store(Path(scratch)), SEEDS)
    budget, table = options.calls or CALLS[workspace.modality], {}
    for guide in options.guides:
        (fuzzer, size), started = guided.start(workspace, split, rows, guide, 0), time.monotonic()
        table["seeds"] = fuzzer.progress()
        while fuzzer.calls < budget:
            fuzzer.step(min(size, budget - fuzzer.calls))
        table[guide] = fuzzer.progress() | {"seconds": round(time.monotonic() - started)}
    print(pd.DataFrame(table).T.round(4).to_string(), flush=True)


def main() -> None:
    parts = {"detection": detection, "testing": testing}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--part", choices=parts)
    parser.add_argument("--calls", type=int)
    parser.add_argument("--guides", nargs="+", choices=get_args(Guide), default=get_args(Guide))
    arguments = parser.parse_args()
    for name in arguments.cases:
        workspace = CASES[name](arguments.data).workspace
        predicted = workspace.signal("outputs", "pool")["logits"].argmax(axis=1)
        accuracy = (predicted == workspace.labels("pool")).mean()
        print(f"{name}: accuracy {accuracy:.4f}; {tracing.summary(workspace)}", flush=True)
        print(tracing.coverage(workspace, "pool"), flush=True)
        for part in [arguments.part] if arguments.part else parts:
            parts[part](workspace, arguments)


if __name__ == "__main__":
    main()
