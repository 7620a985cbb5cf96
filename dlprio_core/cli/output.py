"""Tables go to standard output, and progress to standard error."""

import json
import sys
import time
from typing import Any

import pandas as pd

from dlprio_core.core.progress import Phase, Tracker
from dlprio_core.data.tables import to_csv


class CheckFailed(Exception):
    """A gate that was asked for is not met. That is no mistake, and so exits with 1."""


def say(message: str) -> None:
    print(message, file=sys.stderr)


def print_table(table: pd.DataFrame, as_json: bool) -> None:
    table = table.astype(object).where(table.notna(), None)
    if as_json:
        print(json.dumps(table.to_dict("records"), indent=1))
    else:
        sys.stdout.write(to_csv(table.columns, table.itertuples(index=False), newline="\n"))
    sys.stdout.flush()  # so that in a shared log, what is said of the table follows it


def print_record(record: dict[str, Any], as_json: bool) -> None:
    """Print one JSON object, or a table of one row."""
    if as_json:
        print(json.dumps(record, indent=1))
    else:
        print_table(pd.DataFrame([record], dtype=object), as_json)


class ProgressLine:
    """Rewrites one line on a terminal. In a log, it adds a line per step and every ten seconds."""

    def __init__(self) -> None:
        self.tracker = Tracker()
        self._shown = 0.0

    def __call__(self, step: str, done: int, total: int, phase: Phase = Phase.COMPUTING) -> None:
        new = step != self.tracker.step
        self.tracker(step, done, total, phase)
        terminal = sys.stderr.isatty()
        ended = terminal and 0 < total <= done
        if new or ended or time.monotonic() - self._shown > (0.2 if terminal else 10):
            self._shown = time.monotonic()
            # The cursor ends on a fresh line, so a warning or an error starts on its own.
            say(f"\x1b[F{self.tracker}\x1b[K" if terminal and not new else str(self.tracker))
