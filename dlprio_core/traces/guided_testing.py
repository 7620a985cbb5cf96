"""Coverage-guided testing of a project's model, and saving the tests that it generates."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from dlprio_core.core.arrays import IntArray, softmax
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import digest, write_atomically
from dlprio_core.core.settings import GENERATED
from dlprio_core.monitors.encoding import SUFFIXES, encoded
from dlprio_core.monitors.running import raw_inputs
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore
from dlprio_core.traces.fuzzing import Fuzzer, Guide
from dlprio_core.traces.sequences import Sequences
from dlprio_core.traces.signals.points import AXES
from dlprio_core.traces.signals.state_chain import CHAIN

REPORTS, KEEP_SECONDS = 200, 30
Curve = list[dict[str, float]]


def seed_rows(signals: SignalStore, store: Store, count: int) -> tuple[str, IntArray]:
    """Choose items that the model is known to get right, then those of which it is surest."""
    split = next(filter(signals.dataset.runs_model, reversed(signals.dataset.split_names)))
    outputs = signals.get(OUTPUTS, split)
    answers = SplitVerdicts.read(signals.dataset, store, split).answers
    given = signals.dataset.labels(split).only(answers.missing)
    right = answers.labels.or_else(given).class_indices == outputs.predicted
    sureness = softmax(outputs.scores).max(axis=1)
    sure = answers.missing & ~given.present & (sureness >= np.median(sureness))
    order = np.random.default_rng(signals.settings.seed).permutation(len(right))
    order = order[outputs.sound[order]]
    rows = np.r_[order[right[order]], order[sure[order]]][:count]
    if not len(rows):
        raise DlprioError(f"The model gets no item of {split} right, so there are no seeds.")
    return split, rows


def start(
    signals: SignalStore, split: str, rows: IntArray, guide: Guide, seed: int
) -> tuple[Fuzzer, int]:
    """Return a fuzzer with these rows as its seeds, and the size of its batches."""
    from dlprio_core.traces.signals.tracer import Tracer

    chain, axes = signals.get(CHAIN, "train").dtmc, signals.get(AXES, "train")
    tracer = Tracer(signals)

    seeds, length = raw_inputs(signals, split, rows), tracer.network.length
    if length:  # padding is no part of a clip, and must stay silent
        seeds = [clip[: 1 + np.flatnonzero(clip).max(initial=0)] for clip in seeds]

    def run(raw: Sequence[Any]) -> tuple[IntArray, Sequences]:
        raw = [np.pad(clip, (0, length - len(clip))) for clip in raw] if length else raw
        logits, hidden = tracer.run(raw)
        return logits.argmax(axis=1), chain.grid.traces(axes.points(hidden))

    fuzzer = Fuzzer(chain, run, seeds, signals.dataset.modality, guide, seed)
    return fuzzer, max(12, 2 * tracer.size)


def _curves_path(signals: SignalStore) -> Path:
    return signals.dataset.cache / "guided" / f"{signals.key(CHAIN, 'train')}.json"


def curves(signals: SignalStore) -> dict[str, Curve]:
    """Return the latest run under each guide, as far as it has come."""
    with suppress(OSError, ValueError):
        return dict(json.loads(_curves_path(signals).read_bytes()))
    return {}


def _keep(signals: SignalStore, fuzzer: Fuzzer, split: str, rows: IntArray) -> None:
    """Save one test per seed and wrong class. A pair that an earlier run saved keeps its file."""
    if not fuzzer.nearest:
        return
    dataset, model, rate = signals.dataset, signals.model.key, signals.model.network().rate
    folder, seeds, classes = dataset.folder / GENERATED, dataset.split(split), dataset.classes
    folder.mkdir(exist_ok=True)
    index = folder / "metadata.jsonl"
    with FileLock(folder / ".lock"):
        lines = index.read_text(encoding="utf-8").splitlines() if index.exists() else []
        listed = [json.loads(line) for line in lines if line.strip()]
        kept = {test["file_name"]: test for test in listed if (folder / test["file_name"]).exists()}
        pairs = {(test["model"], test["seed_hash"], test["predicted"]) for test in kept.values()}
        for (seed, predicted), (_, test) in sorted(fuzzer.nearest.items(), key=lambda n: n[1][0]):
            row, content = rows[seed], encoded(test.given, dataset.modality, rate)
            name = digest(content) + SUFFIXES[dataset.modality]
            if name in kept or (model, seeds.hashes[row], classes[predicted]) in pairs:
                continue
            write_atomically(folder / name, content)
            kept[name] = {
                "file_name": name,
                "predicted": classes[predicted],
                "seed_class": classes[fuzzer.labels[seed]],
                "seed_split": split,
                "seed": seeds.ids[row],
                "seed_hash": seeds.hashes[row],
                "mutations": " ".join(dict.fromkeys(test.steps)),
                "model": model,
            }
        write_atomically(index, "".join(f"{json.dumps(test)}\n" for test in kept.values()).encode())


def fuzz(signals: SignalStore, store: Store, seconds: float, seeds: int, guide: Guide) -> Curve:
    """Test for this long. The curve and the generated tests are saved as they grow."""
    split, rows = seed_rows(signals, store, seeds)
    fuzzer, size = start(signals, split, rows, guide, time.time_ns())  # so a second run adds
    curve = [{"seconds": 0.0, **fuzzer.progress()}]
    fuzzer.step(size)  # the first imports what the mutations need, which is no time of testing
    started = time.monotonic()
    spent = kept = 0.0
    try:
        while spent < seconds:
            fuzzer.step(size)
            spent = time.monotonic() - started
            if spent >= min(seconds, curve[-1]["seconds"] + max(0.5, seconds / REPORTS)):
                curve.append({"seconds": round(spent, 1), **fuzzer.progress()})
                latest = curves(signals) | {guide: curve}
                write_atomically(_curves_path(signals), json.dumps(latest).encode())
                signals.progress("Testing", int(10 * spent), int(10 * seconds))
            if spent > kept + KEEP_SECONDS:
                kept = spent
                _keep(signals, fuzzer, split, rows)
    finally:
        _keep(signals, fuzzer, split, rows)
    return curve
