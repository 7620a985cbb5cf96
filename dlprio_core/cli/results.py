"""The commands that say where a project stands."""

from argparse import Namespace
from dataclasses import asdict
from typing import Any

import pandas as pd

from dlprio_core.analysis import gate
from dlprio_core.analysis import versions as model_versions
from dlprio_core.analysis.outlook import outlook
from dlprio_core.cli.commands import open_session
from dlprio_core.cli.output import CheckFailed, print_table, say
from dlprio_core.errors import DlprioError
from dlprio_core.review import exposure
from dlprio_core.review.accuracy import Accuracy
from dlprio_core.review.desk import DEFAULT_SPLITS
from dlprio_core.review.estimator import Interval
from dlprio_core.session import Session
from dlprio_core.signals.outputs import uses_probe

COLUMNS = [
    *"queue split ready reviewed found waiting simulated detached pending disputed audited".split(),
    *Interval.columns(None, "remaining"),
    *Interval.columns(None, "accuracy"),
    "advice",
    "set_aside",
]


def _row(session: Session, queue: str, split: str) -> dict[str, Any]:
    try:
        seen = outlook(session.desk(queue, split))
    except DlprioError as error:
        say(f"{queue}: {error}")
        return {"queue": queue, "split": split, "ready": False}
    say(f"{queue}: {seen.headline} {seen.because}")
    if seen.learnable:
        say("If it was not trained on them, say so with --held-out.")
    row = {"queue": queue, "split": split, "ready": True, **asdict(seen.status)}
    row |= Interval.columns(seen.remaining, "remaining")
    row |= Interval.columns(None if seen.stand_in else seen.accuracy, "accuracy")
    return row | {"audited": seen.audited, "advice": seen.advice}


def _gate(session: Session, rows: list[dict[str, Any]], least: float, strict: bool) -> None:
    ready = any(row["queue"] == "failures" and row["ready"] for row in rows)
    if not ready or uses_probe(session.workspace, "pool"):
        raise CheckFailed(
            "not known: the accuracy takes a scanned pool with a model's predictions."
        )
    result = gate.judge(Accuracy.of(session.desk("failures")), least, strict)
    if result.outcome != "passed":
        raise CheckFailed(result.message)
    say(result.message)


def status(arguments: Namespace) -> None:
    if arguments.strict and arguments.fail_under is None:
        raise DlprioError("--strict goes with --fail-under.")
    session = Session(arguments.project, passive=True)
    if arguments.held_out:
        session.vouch()
    queues = [pair for pair in DEFAULT_SPLITS.items() if pair[1] in session.workspace.split_names]
    if "pool" in session.workspace.split_names and session.store.batches("faults", "pool"):
        queues.append(("faults", "pool"))
    rows = [_row(session, *pair) for pair in queues]
    print_table(pd.DataFrame(rows, columns=COLUMNS, dtype=object), arguments.json)
    if arguments.fail_under is not None:
        _gate(session, rows, arguments.fail_under, arguments.strict)


def report(arguments: Namespace) -> None:
    say(f"Wrote {open_session(arguments).report(arguments.out)}")


def versions(arguments: Namespace) -> None:
    session, other = (
        open_session(arguments),
        (arguments.model, arguments.weights, arguments.outputs),
    )
    if any(other):
        session.add_version(*other, arguments.name, arguments.held_out)
    desk = session.desk("failures")
    desk.predicted()
    exposure.keep_own(desk.workspace, desk.store, "" if any(other) else arguments.name)
    if arguments.held_out and not any(other):
        session.vouch()
    table = model_versions.table(desk)
    if table.empty:
        raise DlprioError("This project has no model, and no other version has been added.")
    print_table(table, arguments.json)
