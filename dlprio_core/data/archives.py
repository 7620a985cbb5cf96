"""Zip and tar archives, unpacked into the cache within stated limits."""

import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from filelock import FileLock

from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.core.files import inner_parts, key_of
from dlprio_core.core.progress import Progress
from dlprio_core.data.limits import check_size
from dlprio_core.data.seals import check_seal, write_seal
from dlprio_core.data.zip_names import member_names

SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
FILES = "files"
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError)


def archive_in(path: Path) -> Path | None:
    """Return the archive that the path names, or leads into, as data.zip/train does."""
    inside = (part for part in (path, *path.parents) if part.name.lower().endswith(SUFFIXES))
    return next((part for part in inside if part.is_file()), None)


def folder_for(archive: Path, cache: Path, encoding: str) -> Path:
    status = archive.stat()
    return cache / key_of(archive.name, status.st_size, status.st_mtime_ns, encoding)


def _checked(archive: Path, name: str, plain: bool) -> tuple[str, ...]:
    if not (parts := inner_parts(name)):
        raise DlprioError(f'{archive} holds "{name}", which would lie outside its folder.')
    if not plain:
        raise DlprioError(f'{archive} holds "{name}", which is a link or a device, not a file.')
    return parts


def _members(archive: Path, encoding: str) -> Iterator[tuple[tuple[str, ...], int, IO[bytes]]]:
    """Yield each file's path, size and content. A zip is checked whole before the first."""
    if zipfile.is_zipfile(archive) and archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            files = [member for member in zipped.infolist() if not member.is_dir()]
            check_size(archive, sum(member.file_size for member in files), len(files))
            if any(member.flag_bits & 1 for member in files):
                raise DlprioError(f"{archive} has a password. Unpack it yourself.")
            named = list(zip(member_names(archive, files, encoding), files, strict=True))
            paths = [
                _checked(archive, n, not stat.S_ISLNK(m.external_attr >> 16)) for n, m in named
            ]
            for parts, (name, member) in zip(paths, named, strict=True):
                if not name.endswith("\\"):  # a folder, as some Windows tools write it
                    with zipped.open(member) as content:
                        yield parts, member.file_size, content
        return
    with tarfile.open(archive) as tarred:
        for entry in (entry for entry in tarred if not entry.isdir()):
            parts = _checked(archive, entry.name, entry.isfile())
            if opened := tarred.extractfile(entry):
                yield parts, entry.size, opened


def unpack(archive: Path, folder: Path, progress: Progress, encoding: str) -> None:
    """Unpack all of it into `folder / FILES`, or nothing. Earlier archives are dropped."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / "lock"):
        if check_seal(folder):
            return
        draft, total = folder.with_name("draft"), 0
        for other in filter(Path.is_dir, folder.parent.iterdir()):
            shutil.rmtree(other)
        (files := draft / FILES).mkdir(parents=True)
        try:
            for count, (parts, size, content) in enumerate(_members(archive, encoding), 1):
                progress(f"Unpacking {archive.name}", count, 0)
                check_size(archive, total := total + size, count)
                files.joinpath(*parts).parent.mkdir(parents=True, exist_ok=True)
                with files.joinpath(*parts).open("wb") as file:
                    shutil.copyfileobj(content, file)
            write_seal(draft, filter(Path.is_file, files.rglob("*")))
            draft.rename(folder)
        except (*_DAMAGE, NotImplementedError) as error:
            raise DlprioError(f"{archive} is damaged or cut short ({describe(error)}).") from None
        finally:
            shutil.rmtree(draft, ignore_errors=True)
