"""The arrays of an `.npz`, each read only once its header shows that it is within the limits."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.data.limits import Allowance

_DAMAGE = (ValueError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
"""zipfile raises the last for a password, and for a compression that it does not know."""


class UnreadableError(DlprioError):
    """One array cannot be read, though the others may be."""


class Archive:
    def __init__(self, path: Path, zipped: zipfile.ZipFile) -> None:
        self.path, self._zipped = path, zipped
        self._allowance = Allowance(path, "write it with np.savez, which does not compress")
        self.members = {part.filename.removesuffix(".npy"): part for part in zipped.infolist()}

    def _header(self, key: str) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
        with self._explaining(key), self._zipped.open(self.members[key]) as file:
            # Version 3 differs from 2 only in how the names of a record's fields are encoded.
            if npy.read_magic(file) == (1, 0):
                return npy.read_array_header_1_0(file)
            return npy.read_array_header_2_0(file)

    def shape(self, key: str) -> tuple[int, ...]:
        return self._header(key)[0]

    def check(self, key: str, least_itemsize: int) -> None:
        """Count the array against the limits, at the size that its values are converted to."""
        shape, _, dtype = self._header(key)
        if dtype.hasobject:
            raise UnreadableError(
                f"{self.path}: `{key}` holds Python objects, which can run code when loaded. "
                f"Save it as np.asarray({key}, dtype=str), or as numbers."
            )
        if not 0 <= math.prod(shape) * dtype.itemsize <= self.members[key].file_size:
            raise UnreadableError(f"{self.path}: `{key}` is damaged (it is cut short).")
        self._allowance.spend(math.prod(shape) * max(dtype.itemsize, least_itemsize))
        self._allowance.check_rows(shape[0] if shape else 0)

    def read(self, key: str) -> NDArray[Any]:
        """Read an array that has been checked."""
        with self._explaining(key), self._zipped.open(self.members[key]) as file:
            return npy.read_array(file, allow_pickle=False)

    @contextmanager
    def _explaining(self, key: str) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise UnreadableError(f"{self.path}: `{key}` is damaged ({error}).") from None


@contextmanager
def opened(path: Path) -> Iterator[Archive]:
    try:
        zipped = zipfile.ZipFile(path)
    except zipfile.BadZipFile:
        raise DlprioError(
            f"{path} is not an .npz file, or is cut short. Write it with np.savez."
        ) from None
    with zipped:
        yield Archive(path, zipped)


def as_texts(array: NDArray[Any], key: str, path: Path) -> list[str]:
    if array.ndim != 1:
        raise DlprioError(f"{path}: `{key}` has shape {array.shape}, but must be a flat list.")
    values = array.tolist()
    return [v.decode(errors="backslashreplace") if isinstance(v, bytes) else str(v) for v in values]


def as_matrix(array: NDArray[Any], key: str, path: Path) -> FloatArray:
    if array.dtype.kind not in "fiub" or array.ndim > 2 or not array.size:
        raise DlprioError(
            f"{path}: `{key}` is {array.dtype} of shape {array.shape}, but must be numbers "
            "with one row per item."
        )
    return array.reshape(len(array), -1).astype(np.float32, copy=False)
