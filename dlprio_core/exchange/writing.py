"""Putting an export in its place, so that one which is killed can simply be run again.

An export is first written whole to a hidden draft, whose name follows from its own.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import digest, write_atomically

Files = Iterable[tuple[PurePosixPath, bytes]]


def _draft_of(path: Path) -> Path:
    return path.with_name(f".dlprio-draft-{digest(os.fsencode(path.name))[:12]}")


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def write_files(files: dict[Path, bytes], overwrite: bool) -> None:
    """Write files of one folder. At no moment does a new one lie beside an old one."""
    first, *others = files
    draft = _draft_of(first)
    for path, content in files.items():
        if path.is_dir():
            raise DlprioError(f"{path} is a folder. Choose another path.")
        if path.exists() and not overwrite and not (draft.exists() and _holds(path, content)):
            raise DlprioError(f"{path} exists. Choose another path, or set overwrite (--force).")
    try:
        for path, content in files.items():
            write_atomically(draft / path.name, content)
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        raise
    for path in others:
        path.unlink(missing_ok=True)
    for path in files:
        (draft / path.name).replace(path)
    shutil.rmtree(draft)


def _is_written(out: Path, files: Files) -> bool:
    """Return whether the folder holds these files and no others."""
    count = 0
    for path, content in files:
        if not _holds(out / path, content):
            return False
        count += 1
    return count == sum(path.is_file() for path in out.rglob("*"))


def write_folder(out: Path, files: Files, overwrite: bool) -> None:
    """Write a new folder, which appears whole or not at all."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        if overwrite and _is_written(out, files):
            return
        raise DlprioError(f"{out} exists. This format is written only to a new or empty folder.")
    out = out.resolve()
    draft = _draft_of(out)
    if draft.exists():
        shutil.rmtree(draft)
    try:
        for path, content in files:
            (draft / path).parent.mkdir(parents=True, exist_ok=True)
            (draft / path).write_bytes(content)
        if out.exists():
            out.rmdir()
        draft.rename(out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
