"""One signal of one split on disk: memory-mapped arrays, filled resumably, never pickled."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from dlprio_core.arrays import Arrays, BoolArray, IntArray, chunks
from dlprio_core.files import replacing, write_atomically

CHECKPOINT_SECONDS = 2.0


class Entry:
    """Lives in `<signal>/<recipe>/<inputs>`. Names that start with `_` are its own bookkeeping."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def done(self) -> bool:
        return (self.folder / "done").exists()

    def finish(self) -> None:
        write_atomically(self.folder / "done", b"")

    @property
    def skipped(self) -> str | None:
        """Why the last attempt was given up."""
        path = self.folder / "skipped"
        return path.read_text(encoding="utf-8") if path.exists() else None

    def skip(self, reason: str | None) -> None:
        if reason is None:
            (self.folder / "skipped").unlink(missing_ok=True)
        else:
            write_atomically(self.folder / "skipped", reason.encode())

    def has(self, name: str) -> bool:
        return (self.folder / f"{name}.npy").exists()

    def put(self, **arrays: NDArray[Any]) -> None:
        for name, array in arrays.items():
            with replacing(self.folder / f"{name}.npy") as temporary:
                np.save(temporary, array, allow_pickle=False)

    def get(self, name: str) -> NDArray[Any]:
        return np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="r"))

    def arrays(self) -> Arrays:
        return {path.stem: self.get(path.stem) for path in sorted(self.folder.glob("[a-z]*.npy"))}

    def fill(
        self,
        hashes: pd.Index,
        compute: Callable[[IntArray], Arrays],
        size: int,
        report: Callable[[int, int], None],
    ) -> None:
        """Fill arrays whose rows each depend on one input alone, `size` rows at a time.

        Rows are kept from an interrupted run, and copied from entries of the same recipe that
        hold the same input. Only the others are computed.
        """
        filled = np.array(self.get("_filled")) if self.has("_filled") else None
        rows_of = _Rows(self.folder, len(hashes), resume=filled is not None)
        if filled is None:
            filled = np.zeros(len(hashes), bool)
            self.put(_hashes=hashes.to_numpy().astype("S32"))
            self._borrow(hashes, rows_of, filled)
        saved = time.monotonic()
        count = int(filled.sum())
        report(count, len(filled))
        try:
            for rows in chunks(np.flatnonzero(~filled), size):
                rows_of.write(rows, compute(rows))
                filled[rows] = True
                count += len(rows)
                if time.monotonic() - saved > CHECKPOINT_SECONDS:
                    self._checkpoint(rows_of, filled)
                    saved = time.monotonic()
                report(count, len(filled))
        finally:
            self._checkpoint(rows_of, filled)

    def _checkpoint(self, rows_of: "_Rows", filled: BoolArray) -> None:
        for array in rows_of.arrays.values():
            array.flush()
        self.put(_names=np.array(list(rows_of.arrays), dtype=str), _filled=filled)

    def _borrow(self, hashes: pd.Index, rows_of: "_Rows", filled: BoolArray) -> None:
        for folder in self.folder.parent.iterdir():
            other = Entry(folder)
            if not folder.is_dir() or not other.done or not other.has("_names"):
                continue
            known, first = np.unique(other.get("_hashes").astype(str), return_index=True)
            found = pd.Index(known, dtype=object).get_indexer(hashes)
            arrays = {str(name): other.get(name) for name in other.get("_names")}
            for rows in chunks(np.flatnonzero((found >= 0) & ~filled), 4096):
                rows_of.write(rows, {name: a[first[found[rows]]] for name, a in arrays.items()})
                filled[rows] = True


class _Rows:
    """Writable arrays that take their width and type from the first rows written."""

    def __init__(self, folder: Path, count: int, resume: bool) -> None:
        self.folder, self.count = folder, count
        self.arrays: dict[str, np.memmap[Any, Any]] = {}
        if resume:
            for name in np.load(folder / "_names.npy").tolist():
                self.arrays[name] = open_memmap(folder / f"{name}.npy", "r+")

    def write(self, rows: IntArray, values: Arrays) -> None:
        for name, block in values.items():
            if name not in self.arrays:
                path, shape = self.folder / f"{name}.npy", (self.count, *block.shape[1:])
                self.arrays[name] = open_memmap(path, "w+", block.dtype, shape)
            self.arrays[name][rows] = block
