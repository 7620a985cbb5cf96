"""The commands that say where a project stands."""

from argparse import Namespace
from dataclasses import asdict
from typing import Any

import pandas as pd

from dlprio_core.analysis import versions as model_versions
from dlprio_core.analysis.outlook import outlook
from dlprio_core.cli.commands import open_session
from dlprio_core.cli.output import CheckFailed, print_table, say
from dlprio_core.errors import DlprioError
from dlprio_core.review.desk import DEFAULT_SPLITS
from dlprio_core.review.estimator import Interval
from dlprio_core.session import Session

FEWEST_AUDITS, WIDEST = 20, 0.5
COLUMNS = [
    *"queue split ready reviewed found waiting simulated detached pending disputed audited".split(),
    *Interval.columns(None, "remaining"),
    *Interval.columns(None, "accuracy"),
    "advice",
]


def _row(session: Session, queue: str, split: str) -> dict[str, Any]:
    try:
        seen = outlook(session.desk(queue, split))
    except DlprioError as error:
        say(f"{queue}: {error}")
        return {"queue": queue, "split": split, "ready": False}
    say(f"{queue}: {seen.headline} {seen.because}")
    row = {"queue": queue, "split": split, "ready": True, **asdict(seen.status)}
    row |= Interval.columns(seen.remaining, "remaining")
    row |= Interval.columns(None if seen.stand_in else seen.accuracy, "accuracy")
    return row | {"audited": seen.audited, "advice": seen.advice}


def _gate(rows: list[dict[str, Any]], least: float, strict: bool) -> None:
    row = next((row for row in rows if row.get("accuracy") is not None), None)
    if row is None:
        raise CheckFailed(
            "the accuracy is not known. That takes a scanned pool with a model's predictions, "
            "and its labels or audit verdicts."
        )
    found = "the accuracy is {accuracy:.2%} ({accuracy_low:.2%} to {accuracy_high:.2%})".format(
        **row
    )
    way_on = "Adjudicate." if row["advice"] == "adjudicate" else "Review another batch."
    width = row["accuracy_high"] - row["accuracy_low"]
    if row["accuracy_low"] < least and width > (WIDEST if row["audited"] >= FEWEST_AUDITS else 0.1):
        raise CheckFailed(f"{found}, which is too rough to judge by. {way_on}")
    if row["accuracy_low" if strict else "accuracy"] < least:
        verb = "is" if row["accuracy"] < least else "may be"
        raise CheckFailed(f"{found}, which {verb} under {least:.2%}.")
    doubt = " But the interval reaches below that." * (row["accuracy_low"] < least)
    say(f"Passed: {found}, and must be at least {least:.2%}.{doubt}")


def status(arguments: Namespace) -> None:
    if arguments.strict and arguments.fail_under is None:
        raise DlprioError("--strict goes with --fail-under.")
    session = Session(arguments.project, passive=True)
    queues = [pair for pair in DEFAULT_SPLITS.items() if pair[1] in session.workspace.split_names]
    if "pool" in session.workspace.split_names and session.store.batches("faults", "pool"):
        queues.append(("faults", "pool"))
    rows = [_row(session, *pair) for pair in queues]
    print_table(pd.DataFrame(rows, columns=COLUMNS, dtype=object), arguments.json)
    if arguments.fail_under is not None:
        _gate(rows, arguments.fail_under, arguments.strict)


def report(arguments: Namespace) -> None:
    say(f"Wrote {open_session(arguments).report(arguments.out)}")


def versions(arguments: Namespace) -> None:
    session, other = (
        open_session(arguments),
        (arguments.model, arguments.weights, arguments.outputs),
    )
    if any(other):
        session.add_version(*other, arguments.name)
    desk = session.desk("failures")
    desk.predicted()
    model_versions.keep(desk.workspace, "" if any(other) else arguments.name)
    table = model_versions.table(desk)
    if table.empty:
        raise DlprioError("This project has no model, and no other version has been added.")
    print_table(table, arguments.json)
