"""Coverage-guided testing of a project's model, and keeping what it finds."""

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
from dlprio_core.core.settings import FINDS
from dlprio_core.monitors.encoding import SUFFIXES, encoded
from dlprio_core.monitors.signals.policing import raw_inputs
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import Ledger
from dlprio_core.signals.workspace import Workspace
from dlprio_core.traces.dtmc import Dtmc
from dlprio_core.traces.fuzzing import Fuzzer, Guide
from dlprio_core.traces.sequences import Sequences
from dlprio_core.traces.signals.base import axes_of

REPORTS, KEEP_SECONDS = 200, 30
Curve = list[dict[str, float]]


def seed_rows(workspace: Workspace, store: Store, count: int) -> tuple[str, IntArray]:
    """Items that the model is known to get right, then those of which it is surest."""
    split = next(name for name in workspace.split_names[::-1] if workspace.runs_model(name))
    outputs, answers = (
        workspace.signal("outputs", split),
        Ledger.read(workspace, store, split).answers,
    )
    known = np.where(answers == -1, workspace.labels(split), answers)
    sureness = softmax(outputs["logits"]).max(axis=1)
    right, sure = known == workspace.predicted(split), sureness >= np.median(sureness)
    order = np.random.default_rng(workspace.settings.seed).permutation(len(known))
    order = order[~outputs["broken"][order]]
    rows = np.r_[order[right[order]], order[((known == -1) & sure)[order]]][:count]
    if not len(rows):
        raise DlprioError(f"The model gets no item of {split} right, so there are no seeds.")
    return split, rows


def start(
    workspace: Workspace, split: str, rows: IntArray, guide: Guide, seed: int
) -> tuple[Fuzzer, int]:
    """Also the size of its batches."""
    from dlprio_core.traces.signals.tracer import Tracer

    chain, axes, tracer = (
        Dtmc.of(workspace.signal("chain", "train")),
        axes_of(workspace),
        Tracer(workspace),
    )

    seeds, length = raw_inputs(workspace, split, rows), tracer.network.facts().get("length")
    if length:  # padding is no part of a clip, and must stay silent
        seeds = [clip[: 1 + np.flatnonzero(clip).max(initial=0)] for clip in seeds]

    def run(raw: Sequence[Any]) -> tuple[IntArray, Sequences]:
        raw = [np.pad(clip, (0, length - len(clip))) for clip in raw] if length else raw
        logits, hidden = tracer.run(raw)
        points = hidden.with_values(axes.project(hidden.values))
        return logits.argmax(axis=1), chain.grid.traces(points)

    fuzzer = Fuzzer(chain, run, seeds, workspace.modality, guide, seed)
    return fuzzer, max(12, 2 * tracer.size)


def _curves_path(workspace: Workspace) -> Path:
    return workspace.cache / "guided" / f"{workspace.signal_key('chain', 'train')}.json"


def curves(workspace: Workspace) -> dict[str, Curve]:
    """The latest run under each guide, as far as it has come."""
    with suppress(OSError, ValueError):
        return dict(json.loads(_curves_path(workspace).read_bytes()))
    return {}


def _keep(workspace: Workspace, fuzzer: Fuzzer, split: str, rows: IntArray) -> None:
    """One file per seed and wrong class. A pair that an earlier run found keeps its file."""
    folder, data, classes = workspace.folder / FINDS, workspace.split(split), workspace.classes
    if not fuzzer.finds:
        return
    folder.mkdir(exist_ok=True)
    index, rate = folder / "metadata.jsonl", workspace.network().facts().get("rate", 0)
    with FileLock(folder / ".lock"):
        lines = index.read_text(encoding="utf-8").splitlines() if index.exists() else []
        lines = [
            li for li in lines if li.strip() and (folder / json.loads(li)["file_name"]).exists()
        ]
        kept = [json.loads(line) for line in lines]
        pairs = {(k["model"], k["seed_hash"], k["predicted"]) for k in kept}
        names = {k["file_name"] for k in kept}
        for (seed, predicted), (_, test) in sorted(fuzzer.finds.items(), key=lambda f: f[1][0]):
            row, content = rows[seed], encoded(test.given, workspace.modality, rate)
            name = digest(content) + SUFFIXES[workspace.modality]
            if (
                workspace.model_key,
                data.hashes[row],
                classes[predicted],
            ) in pairs or name in names:
                continue
            names.add(name)
            write_atomically(folder / name, content)
            facts = {
                "file_name": name,
                "predicted": classes[predicted],
                "seed_class": classes[fuzzer.labels[seed]],
            }
            facts |= {"seed_split": split, "seed": data.ids[row], "seed_hash": data.hashes[row]}
            facts |= {
                "mutations": " ".join(dict.fromkeys(test.steps)),
                "model": workspace.model_key,
            }
            lines.append(json.dumps(facts))
        write_atomically(index, "".join(f"{line}\n" for line in lines).encode())


def fuzz(workspace: Workspace, store: Store, seconds: float, seeds: int, guide: Guide) -> Curve:
    """Test for this long. The curve and the finds are saved as they grow."""
    split, rows = seed_rows(workspace, store, seeds)
    fuzzer, size = start(workspace, split, rows, guide, time.time_ns())  # so a second run adds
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
                write_atomically(
                    _curves_path(workspace), json.dumps(curves(workspace) | {guide: curve}).encode()
                )
                workspace.progress("Testing", int(10 * spent), int(10 * seconds))
            if spent > kept + KEEP_SECONDS:
                kept = spent
                _keep(workspace, fuzzer, split, rows)
    finally:
        _keep(workspace, fuzzer, split, rows)
    return curve
