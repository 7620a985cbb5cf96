"""Making a project from a backup."""

import json
import shutil
import time
import uuid
import zipfile
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import Timeout

from dlprio_core.core import settings
from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.core.files import file_key, inner_parts, write_atomically
from dlprio_core.data.limits import check_size
from dlprio_core.exchange.backup import FILES, FOLDERS, check_database, serving_lock
from dlprio_core.models.loading import spec, trust
from dlprio_core.review.storage import database, unfinished
from dlprio_core.review.storage.store import Store

# A journal left by a crash belongs to the old database, and would corrupt the new one.
REPLACED = (*FILES, f"{database.FILE_NAME}-journal", *FOLDERS)
BOOKKEEPING = (database.WITNESS, trust.FILE_NAME)
UNPACKED = "unpacked"


@dataclass(frozen=True)
class _Plan:
    backup: str
    """The key of its content."""
    old: list[str]
    aside: str
    """The folder that the old files go to."""


def _extract(backup: Path, into: Path) -> None:
    try:
        with zipfile.ZipFile(backup) as archive:
            if missing := set(FILES) - set(archive.namelist()):
                raise DlprioError(f"{backup} is not a dlprio backup: it has no {min(missing)}.")
            members = archive.infolist()
            check_size(backup, sum(member.file_size for member in members), len(members))
            if any(member.flag_bits & 1 for member in members):
                raise DlprioError(f"{backup} has a password, so it is not as dlprio wrote it.")
            for name in archive.namelist():
                if name in FILES or next(iter(inner_parts(name)), "") in FOLDERS:
                    archive.extract(name, into)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise DlprioError(f"{backup} is not a whole backup ({describe(error)}).") from error


def _unpack(backup: Path, into: Path) -> None:
    """Unpack the backup, check that it opens, and mark what it brings as untrusted."""
    shutil.rmtree(into, ignore_errors=True)
    _extract(backup, into)
    check_database(into / database.FILE_NAME, f"The database in {backup}")
    try:
        named = spec.named_code(settings.load(into))
        Store(into)
    except DlprioError as error:
        raise DlprioError(str(error).replace(str(into), str(backup))) from error
    folders = sorted(path.relative_to(into).as_posix() for path in into.rglob("*") if path.is_dir())
    trust.Untrusted(folders, [text for _, text in named]).save(into)


def _prepare(backup: Path, folder: Path, work: Path, replace: bool) -> _Plan:
    in_the_way = [name for name in REPLACED if (folder / name).exists()]
    if in_the_way and not replace:
        raise DlprioError(
            f"{folder} has {in_the_way[0]} already. Restore into a new folder; or stop its server "
            "and add --force, which moves the present files aside."
        )
    _unpack(backup, work / UNPACKED)
    old = in_the_way + [name for name in BOOKKEEPING if (folder / name).exists()]
    aside = time.strftime("before-restore-%Y%m%d-%H%M%S-") + uuid.uuid4().hex[:8]
    plan = _Plan(file_key(backup), old, aside)
    write_atomically(work / unfinished.RESTORE, json.dumps(asdict(plan)).encode())
    return plan


def _carry_out(plan: _Plan, folder: Path, work: Path, trusted: bool) -> list[Path]:
    """Move the old files out and the new ones in, from wherever an earlier run stopped."""
    aside = folder / plan.aside
    for name in plan.old:
        aside.mkdir(0o700, exist_ok=True)
        if (folder / name).exists() and not (aside / name).exists():
            (folder / name).rename(aside / name)
    for path in list((work / UNPACKED).iterdir()):
        path.rename(folder / path.name)
    if trusted:
        trust.grant(folder)
    (work / unfinished.INIT).unlink(missing_ok=True)
    (work / unfinished.RESTORE).unlink()
    return [aside] if plan.old else []


def restore(backup: Path, folder: Path, replace: bool = False, trusted: bool = False) -> list[Path]:
    """Restore the backup, and return the folders that any replaced files went to.

    Nothing in `folder` changes unless the backup opens. A restore that was cut short is finished
    first, so that the files which it had moved aside stay together.
    """
    if folder.is_file():
        raise DlprioError(f"{folder} is a file. The order is: dlprio restore PROJECT FILE.")
    lock = serving_lock(folder)
    try:
        if Path(lock.lock_file).exists():  # trying it would otherwise leave the file behind
            lock.acquire()
            lock.release()
    except Timeout:
        raise DlprioError(f"A server has {folder} open. Stop it first.") from None
    with unfinished.working_on(folder) as work:
        moved: list[Path] = []
        if (work / unfinished.RESTORE).exists():
            earlier = _Plan(**json.loads((work / unfinished.RESTORE).read_bytes()))
            is_same = earlier.backup == file_key(backup)
            moved = _carry_out(earlier, folder, work, trusted and is_same)
            if is_same:
                return moved
        return moved + _carry_out(_prepare(backup, folder, work, replace), folder, work, trusted)
