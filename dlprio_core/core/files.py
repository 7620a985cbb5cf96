"""Safe file names, atomic writes and content keys."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PurePath, PurePosixPath
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAPS_FILES = os.name != "nt"
"""Windows can neither replace nor delete a file while any process has it mapped."""


def inner_parts(name: str) -> tuple[str, ...]:
    """Return the parts of a name that someone else chose; none if it would leave its folder."""
    path = PurePosixPath(name.replace("\\", "/"))
    if not path.parts or path.is_absolute() or ".." in path.parts or ":" in path.parts[0][:2]:
        return ()
    # On Windows, joining a part that names a drive discards the parts before it.
    return () if any(PurePath(part).drive for part in path.parts) else path.parts


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def save_array(path: Path, array: NDArray[Any]) -> None:
    """Write an `.npy` file. A full disk raises the system's own error."""
    with path.open("wb") as file:
        # Given a real file, NumPy writes it from C, and says only how many bytes were left over.
        np.save(SimpleNamespace(write=file.write), array, allow_pickle=False)


def digest(content: bytes | memoryview) -> str:
    """Return 128 bits of SHA-256. This is stored with verdicts, so it can never change."""
    return hashlib.sha256(content).hexdigest()[:32]


def key_of(*parts: Any) -> str:
    """Return a short key for values that JSON can hold."""
    return digest(json.dumps(parts, sort_keys=True, default=str).encode())[:20]


def array_key(array: NDArray[Any]) -> str:
    flat = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return key_of(array.shape, array.dtype.str, digest(flat.data))


def stamp(path: Path) -> tuple[int, int, int] | None:
    """Return what changes whenever a file does, without reading it. None if it is missing."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def file_key(path: Path) -> str:
    """Return a key of a file's content, read again only when the file changes."""
    return _file_key(path, stamp(path))


@lru_cache(maxsize=64)
def _file_key(path: Path, _stamp: object) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def load_array(path: Path) -> NDArray[Any]:
    """Open an `.npy` file read-only: through a memory map, where that does not lock the file."""
    array: NDArray[Any] = np.load(path, mmap_mode="r" if MAPS_FILES else None)
    array.flags.writeable = False
    return array


def load_bytes(path: Path) -> NDArray[np.uint8]:
    """Open any file as an array of bytes, in the same way."""
    return np.memmap(path, np.uint8, "r") if MAPS_FILES else np.fromfile(path, np.uint8)
