"""An `.npy` file whose rows are written in any order."""

import io
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from dlprio_core.core.arrays import IntArray


class ArrayFile:
    """Writes with plain calls, which report a full disk. A memory map would end in SIGBUS."""

    def __init__(self, path: Path) -> None:
        mapped = np.load(path, mmap_mode="r")
        self.path, self.dtype, self.start = path, mapped.dtype, mapped.offset
        self.row_bytes = mapped.dtype.itemsize * math.prod(mapped.shape[1:])

    @classmethod
    def create(cls, path: Path, dtype: DTypeLike, shape: tuple[int, ...]) -> "ArrayFile":
        """Make an array of zeros, which takes up the disk only as its rows are written."""
        kind, header = np.dtype(dtype), io.BytesIO()
        facts = {"descr": npy.dtype_to_descr(kind), "fortran_order": False, "shape": shape}
        npy.write_array_header_1_0(header, facts)
        with path.open("wb") as file:
            file.truncate(file.write(header.getvalue()) + kind.itemsize * math.prod(shape))
        return cls(path)

    def write(self, rows: IntArray, values: NDArray[Any]) -> None:
        """Write one value per row, with one call for each run of neighbouring rows."""
        starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1).tolist()
        with self.path.open("r+b") as file:
            for start, stop in zip(starts, [*starts[1:], len(rows)], strict=False):
                file.seek(self.start + int(rows[start]) * self.row_bytes)
                file.write(values[start:stop].astype(self.dtype, copy=False).tobytes())

    def sync(self) -> None:
        """Wait until the rows written so far would outlive a power cut."""
        with self.path.open("r+b") as file:
            os.fsync(file.fileno())
