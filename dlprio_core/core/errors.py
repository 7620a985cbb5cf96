"""The errors that dlprio raises on purpose."""

import difflib
import errno
from collections.abc import Iterable
from typing import Any, NamedTuple


class Mend(NamedTuple):
    """A change of the settings that a message suggests, and that a page offers as a button."""

    title: str
    changes: dict[str, Any]


class _Mendable(str):
    mends: tuple[Mend, ...]


def with_mends(message: str, *mends: Mend) -> str:
    """Return the message, now carrying what would mend it."""
    carrier = _Mendable(message)
    carrier.mends = mends
    return carrier


def mends_of(message: object) -> tuple[Mend, ...]:
    return message.mends if isinstance(message, _Mendable) else ()


class DlprioError(Exception):
    """A problem that the user can mend. The message says where, what was found and what to do."""


class NotReadyError(DlprioError):
    """The result needs slow work that this process leaves to a worker."""


class UndecidedError(DlprioError):
    """A change would detach verdicts, and an engineer must say whether to keep them."""

    def __init__(self, finding: str, verdicts: int, keepable: int) -> None:
        keep = "To keep them, run `dlprio scan --keep-by-id`. " if keepable else ""
        super().__init__(
            f"{finding} {keep}To go on without them, run `dlprio scan --detach`. An engineer can "
            "also decide on the Project page."
        )
        self.finding, self.verdicts, self.keepable = finding, verdicts, keepable


class ClusterError(DlprioError):
    """The fault is the Ray cluster's, and not the model's or the data's."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence, with its leading space, that names the closest choice; or nothing."""
    folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), folded, n=1)
    return f' Did you mean "{folded[close[0]]}"?' if close else ""


def describe(error: BaseException) -> str:
    """Return another library's error in one line, to quote inside one of ours."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:300]}" if lines else type(error).__name__


def explain(error: DlprioError | OSError) -> str:
    """Return the message that a user sees for a mistake, or for a file that the system refused."""
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        where = f" for {error.filename}" if error.filename else ""
        return f"No space left on the disk{where}. Free some, and try again."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return with_mends(str(error), *mends_of(next(iter(error.args), None)))
