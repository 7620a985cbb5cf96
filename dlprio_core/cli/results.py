"""The commands that say where a project stands."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from typer import Option, Typer

from dlprio_core.cli.options import (
    AsJson,
    Device,
    HeldOut,
    Project,
    accuracy,
    open_session,
    option,
)
from dlprio_core.cli.output import CheckFailed, print_table, say
from dlprio_core.core.errors import DlprioError, NotReadyError
from dlprio_core.core.queue_kinds import FAILURES, LABELS, SEARCHES, QueueKind
from dlprio_core.insights import gate
from dlprio_core.insights.checks import embedder_notice
from dlprio_core.insights.labelling import labelling_outlook
from dlprio_core.insights.outlook import outlook
from dlprio_core.learning import rounds
from dlprio_core.learning import versions as model_versions
from dlprio_core.review.audits import exposure
from dlprio_core.review.audits.accuracy import Accuracy
from dlprio_core.review.audits.estimator import Interval
from dlprio_core.review.queues.availability import is_labelling, queue_obstacle
from dlprio_core.session import Session
from dlprio_core.signals.outputs import uses_stand_in

app = Typer()
COLUMNS = [
    *"queue split ready reviewed found waiting simulated detached pending disputed audited".split(),
    *Interval.columns(None, "remaining"),
    *Interval.columns(None, "accuracy"),
    "advice",
    "set_aside",
    "drift",
]


def _row(session: Session, kind: QueueKind, split: str) -> dict[str, Any]:
    queue = kind.name
    try:
        seen = outlook(session.queue(kind, split))
    except DlprioError as error:
        say(f"{queue}: {error}")
        return {"queue": queue, "split": split, "ready": False}
    say(f"{queue}: {seen.headline} {seen.because}")
    if seen.learnable and not rounds.adopted(session.folder, session.settings):
        say("If it was not trained on them, say so with --held-out.")
    row = {"queue": queue, "split": split, "ready": True, **asdict(seen.status)}
    row |= Interval.columns(seen.remaining, "remaining")
    row |= Interval.columns(None if seen.stand_in else seen.accuracy, "accuracy")
    return row | {"audited": seen.audited, "advice": seen.advice}


def _labels_row(session: Session) -> dict[str, Any]:
    row = {"queue": LABELS.name, "split": "pool", "ready": False}
    try:
        seen = labelling_outlook(session.labelling())
    except DlprioError as error:
        say(f"{LABELS.name}: {error}")
        return row
    say(f"{LABELS.name}: {seen.headline} {seen.because}")
    row |= asdict(seen.status) | Interval.columns(seen.accuracy, "accuracy")
    return row | {"ready": True, "found": None, "audited": seen.audited, "advice": seen.advice}


def _add_drift(session: Session, rows: list[dict[str, Any]]) -> None:
    if (found := session.drift()) is None:
        return
    shown = f" The most different: {', '.join(found.ids[:5])}." if found.ids else ""
    say(f"drift: {found.headline} {found.because}".strip() + shown)
    for row in rows:
        row["drift"] = found.differs if row["split"] == "pool" and found.shifts else None


def _gate(session: Session, rows: list[dict[str, Any]], least: float, strict: bool) -> None:
    ready = any(row["queue"] == FAILURES.name and row["ready"] for row in rows)
    if not ready or uses_stand_in(session.dataset, "pool"):
        raise CheckFailed(
            "not known: the accuracy takes a scanned pool with a model's predictions."
        )
    result = gate.judge(Accuracy.of(session.queue(FAILURES)), least, strict)
    if result.outcome != "passed":
        raise CheckFailed(result.message)
    say(result.message)


@app.command()
def status(
    project: Project,
    fail_under: Annotated[
        float | None,
        option("ACCURACY", "exit with 1 unless the audits show this accuracy", parser=accuracy),
    ] = None,
    strict: Annotated[
        bool, Option("--strict", help="hold the 95% interval's low end to that too")
    ] = False,
    held_out: HeldOut = False,
    as_json: AsJson = False,
    device: Device = None,
) -> None:
    """Print each queue's counts and estimates."""
    if strict and fail_under is None:
        raise DlprioError("--strict goes with --fail-under.")
    session = Session(project, passive=True)
    if held_out:
        session.vouch()
    labelling = False
    with suppress(DlprioError):  # the rows say what is wrong
        labelling = is_labelling(session.dataset, session.store)
    rows = [
        _row(session, kind, split)
        for kind in SEARCHES.values()
        for split in kind.splits
        if split in session.dataset.split_names
        and (split == kind.splits[0] or session.store.batches(kind.name, split))
        and not (labelling and queue_obstacle(session.dataset, kind, split))
    ]
    if labelling:
        rows.append(_labels_row(session))
    with suppress(DlprioError):
        _add_drift(session, rows)
    print_table(pd.DataFrame(rows, columns=COLUMNS, dtype=object), as_json)
    with suppress(NotReadyError):
        if notice := embedder_notice(session.signals):
            say(f"warning: {notice}")
    if fail_under is not None:
        _gate(session, rows, fail_under, strict)


@app.command()
def report(
    project: Project,
    out: Annotated[Path | None, option("FILE", "default: PROJECT/report.html")] = None,
    device: Device = None,
) -> None:
    """Write the results as one HTML file."""
    say(f"Wrote {open_session(project, device).report(out)}")


@app.command()
def versions(
    project: Project,
    model: Annotated[str | None, option("SPEC", "add this model as a version")] = None,
    weights: Annotated[str | None, option("FILE", "add these weights as a version")] = None,
    outputs: Annotated[
        str | None,
        option("FILE", "add a version from its outputs on the pool, or a table of id and class"),
    ] = None,
    name: Annotated[
        str, option("NAME", "for the version added, or else the current one; default: its file's")
    ] = "",
    held_out: HeldOut = False,
    as_json: AsJson = False,
    device: Device = None,
) -> None:
    """Hold versions of a model against the verdicts."""
    session, other = open_session(project, device), (model, weights, outputs)
    if any(other):
        session.add_version(*other, name, held_out)
    queue = session.queue(FAILURES)
    queue.outputs()
    exposure.keep_own(queue.signals, queue.store, "" if any(other) else name)
    if held_out and not any(other):
        session.vouch()
    table = model_versions.table(queue)
    if table.empty:
        raise DlprioError("This project has no model, and no other version has been added.")
    print_table(table, as_json)
