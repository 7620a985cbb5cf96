"""Code that came with a backup runs only once someone has said that they trust it."""

import json
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import write_atomically

FILE_NAME = "untrusted.json"


class UntrustedError(DlprioError):
    """The code came with a backup that nobody has trusted yet."""

    def __init__(self, what: str, folder: Path) -> None:
        super().__init__(
            f"{what} came with a backup, and can run any code as you. If you trust whoever made "
            f"the backup, run: dlprio trust {shlex.quote(str(folder))}"
        )


@dataclass(frozen=True)
class Untrusted:
    """What a backup brought. Whatever is uploaded or named afterwards is the user's own."""

    folders: list[str]
    """Every folder that it filled, from the project's."""
    named: list[str]
    """The code that its settings named."""

    def save(self, project: Path) -> None:
        write_atomically(project / FILE_NAME, json.dumps(vars(self), indent=1).encode())

    def brought(self, places: Iterable[Path], project: Path) -> bool:
        """Return whether it filled any of these folders. Some file systems ignore case."""
        filled = {str(project.resolve() / folder).casefold() for folder in self.folders}
        return any(str(place.resolve()).casefold() in filled for place in places)


def untrusted(project: Path) -> Untrusted | None:
    """Return what awaits trust in this project, if anything does."""
    try:
        return Untrusted(**json.loads((project / FILE_NAME).read_bytes()))
    except FileNotFoundError:
        return None
    except ValueError:  # the list is damaged, so anything may have been on it
        raise UntrustedError("This project", project) from None


def grant(project: Path) -> None:
    (project / FILE_NAME).unlink(missing_ok=True)
