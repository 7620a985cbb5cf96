"""Creating or restoring a project takes many steps, and may be killed after any of them.

Such a command first writes a plan into the project's `.unfinished` folder, and deletes it last.
While a plan is there nothing opens the project, and the same command carries on from it.
"""

import json
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock, Timeout

from dlprio_core.core import settings
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import write_atomically
from dlprio_core.models.loading.spec import OBJECTS
from dlprio_core.review.storage import database

FOLDER, INIT, RESTORE = ".unfinished", "init.json", "restore.json"
_CREATED = (settings.FILE_NAME, *database.FILES, "cache", OBJECTS, "versions")
_being_created: ContextVar[Path | None] = ContextVar("being_created", default=None)


def check_restored(root: Path) -> None:
    if (root / FOLDER / RESTORE).exists():
        raise DlprioError(
            f"{root} is only partly restored. To finish, run the same command again: "
            f"dlprio restore {shlex.quote(str(root))} FILE --force"
        )


def check(root: Path) -> None:
    """Refuse a project that is only partly created or restored."""
    check_restored(root)
    if (root / FOLDER / INIT).exists() and _being_created.get() != root:
        raise DlprioError(
            f"{root} is only partly created. To finish, run the same `dlprio init` or "
            "`Project.create` again."
        )


@contextmanager
def working_on(root: Path) -> Iterator[Path]:
    """Yield the folder for a plan, to one command at a time. It stays while it holds a plan."""
    existed, work = root.exists(), root / FOLDER
    work.mkdir(parents=True, exist_ok=True)
    lock = FileLock(work / "lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise DlprioError(f"Another command is creating or restoring {root}. Wait.") from None
    try:
        yield work
    finally:
        lock.release()
        if not any((work / plan).exists() for plan in (INIT, RESTORE)):
            shutil.rmtree(work, ignore_errors=True)
            if not existed:
                with suppress(OSError):  # it is not empty, as the command has succeeded
                    root.rmdir()


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _begin_creating(root: Path, plan: Path) -> None:
    """Write the plan; or, if an earlier run left one, clear what this run must write anew."""
    check_restored(root)
    if plan.exists():
        _remove(root / settings.FILE_NAME)
        if not json.loads(plan.read_bytes())["had_objects"]:
            _remove(root / OBJECTS)
    elif (root / settings.FILE_NAME).exists():
        raise DlprioError(f"{root} is a project already. Open it, or choose another folder.")
    elif (root / "cache").exists():
        raise DlprioError(
            f"{root} has a `cache` of its own. Choose another folder; or, if dlprio made that "
            "cache, delete it."
        )
    else:
        write_atomically(plan, json.dumps({"had_objects": (root / OBJECTS).exists()}).encode())


@contextmanager
def creating(folder: str | Path) -> Iterator[Path]:
    """Yield the folder of a new project, which opens elsewhere only once the block has ended.

    An error leaves nothing behind. After Ctrl-C or a kill, the next such block finds the cache as
    it was left. A block inside another for the same folder is part of that one.
    """
    root = Path(folder).expanduser().resolve()
    if _being_created.get() == root:
        yield root
        return
    if root.is_file():
        raise DlprioError(f"{root} is a file. Choose a folder.")
    with working_on(root) as work:
        _begin_creating(root, work / INIT)
        ours = [name for name in _CREATED if name == "cache" or not (root / name).exists()]
        token = _being_created.set(root)
        try:
            yield root
        except Exception:
            for name in ours:
                _remove(root / name)
            (work / INIT).unlink()
            raise
        finally:
            _being_created.reset(token)
        (work / INIT).unlink()
