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
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore
from dlprio_core.traces import guided_testing, reports
from dlprio_core.traces.fuzzing import Guide

SEEDS = 100
CALLS = {"image": 2_000_000, "text": 100_000, "audio": 100_000}


def detection(signals: SignalStore, _options: argparse.Namespace) -> None:
    print(reports.detection_table(signals).round(3).to_string(index=False), flush=True)


def testing(signals: SignalStore, options: argparse.Namespace) -> None:
    """Every guide gets the same seeds, and the same number of model calls."""
    with tempfile.TemporaryDirectory() as scratch:
        split, rows = guided_testing.seed_rows(signals, Store(Path(scratch)), SEEDS)
    budget, table = options.calls or CALLS[signals.dataset.modality], {}
    for guide in options.guides:
        (fuzzer, size), started = (
            guided_testing.start(signals, split, rows, guide, 0),
            time.monotonic(),
        )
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
        signals = CASES[name](arguments.data).signals
        predicted = signals.get(OUTPUTS, "pool").scores.argmax(axis=1)
        accuracy = (predicted == signals.dataset.labels("pool").class_indices).mean()
        print(f"{name}: accuracy {accuracy:.4f}; {reports.summary(signals)}", flush=True)
        print(reports.coverage(signals, "pool"), flush=True)
        for part in [arguments.part] if arguments.part else parts:
            parts[part](signals, arguments)


if __name__ == "__main__":
    main()
