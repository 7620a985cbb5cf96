"""One answer as a file states it, before it is matched to an item."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from dlprio_core.core.errors import DlprioError
from dlprio_core.exchange.snapshots import Snapshot

QUOTED_CHARACTERS = 100


class Where(NamedTuple):
    file: Path
    place: str
    """Such as "row 3"."""

    def __str__(self) -> str:
        return f"{self.file}, {self.place}"


@dataclass(frozen=True, slots=True)
class Mention:
    """All that a file says about which item it means."""

    id: str = ""
    split: str | None = None
    key: str = ""
    """The start of the item's key, from a fingerprint."""
    path: str = ""
    text: str = ""
    content: Callable[[], bytes] | None = None
    """Gives the input's own file."""
    given: str | None = None
    predicted: str = ""
    """With `given`, what dlprio said of the item when it exported it."""
    is_task: bool = False
    """dlprio exported it to Label Studio, so its input is exactly as the split had it."""

    @property
    def name(self) -> str:
        return quoted(self.id or self.path or self.text or self.key)


@dataclass(frozen=True, slots=True)
class Exported:
    """A row of one of dlprio's exports, which only repeats the project unless it was edited.

    None stands for a column that the table lacks.
    """

    label: str | None
    status: str | None = None
    """In the log of verdicts, the verdict's kind."""
    origin: str | None = None
    snapshot: Snapshot | None = None
    in_log: bool = False
    current: bool = True


@dataclass(frozen=True, slots=True)
class Statement:
    where: Where
    item: Mention
    choices: tuple[str, ...] = ()
    annotator: str | None = None
    special: bool = False
    """The choice is a special answer, even if a class has that name."""
    ruling: bool = False
    exported: Exported | None = None
    """In place of `choices`, which then depend on what was edited."""


def quoted(text: str) -> str:
    """Return a cell for a message, however long or broken it is."""
    shown = text[:QUOTED_CHARACTERS] + ("..." if len(text) > QUOTED_CHARACTERS else "")
    return f'"{shown.encode(errors="backslashreplace").decode()}"'


def refusal(where: Where | Path, problem: str) -> DlprioError:
    return DlprioError(f"{where}: {problem} Nothing was imported.")
