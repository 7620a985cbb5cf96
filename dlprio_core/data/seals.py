"""Telling a whole folder of the cache from a damaged one, without reading its files."""

import json
import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from dlprio_core.core.files import write_atomically

FILE_NAME = "seal.json"
BLOCK = 2**20


class _Record(NamedTuple):
    size: int
    modified: int
    checksum: int


@dataclass(frozen=True)
class Seal:
    """The size and time of each of a folder's files, by path, when it was found to be whole."""

    states: dict[str, tuple[int, int]]

    def holds(self) -> bool:
        """Return whether no file has changed or gone since. It costs one `stat` a file."""
        try:
            return all(_state(path) == state for path, state in self.states.items())
        except OSError:
            return False


def _state(path: str) -> tuple[int, int]:
    status = os.stat(path)  # noqa: PTH116 (a Path takes longer)
    return status.st_size, status.st_mtime_ns


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(BLOCK):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _save(folder: Path, records: dict[str, _Record]) -> None:
    write_atomically(folder / FILE_NAME, json.dumps(records).encode())


def write_seal(folder: Path, files: Iterable[Path]) -> None:
    """Record these files, which lie in or below the folder, as all that it must hold."""
    records = {
        file.relative_to(folder).as_posix(): _Record(*_state(str(file)), _checksum(file))
        for file in files
    }
    _save(folder, records)


def check_seal(folder: Path) -> Seal | None:
    """Return the folder's seal; or None if it has none, or a file is not as it was sealed.

    Only a file with the right size and another time, as after a copy, is read. Its new time is
    then recorded, so that it is read once.
    """
    states, records, retimed = {}, {}, False
    try:
        for name, values in json.loads((folder / FILE_NAME).read_bytes()).items():
            path, record = f"{folder}/{name}", _Record(*values)
            size, modified = states[path] = _state(path)
            if size != record.size:
                return None
            if modified != record.modified:
                if _checksum(Path(path)) != record.checksum:
                    return None
                record, retimed = record._replace(modified=modified), True
            records[name] = record
    except (OSError, ValueError):
        return None
    if retimed:
        with suppress(OSError):  # the folder is whole, even where it cannot be written
            _save(folder, records)
    return Seal(states)
