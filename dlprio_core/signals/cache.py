"""One signal of one split on disk: memory-mapped arrays, filled resumably, never pickled."""

import platform
import time
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from filelock import FileLock
from numpy.typing import ArrayLike, NDArray

from dlprio_core.core.arrays import Arrays, BoolArray, IntArray, chunks
from dlprio_core.core.files import key_of, load_array, replacing, save_array, write_atomically
from dlprio_core.data import seals
from dlprio_core.signals.array_file import ArrayFile

CHECKPOINT_SECONDS = 10.0
KEPT = ("_hashes.npy", "_names.npy")
"""The bookkeeping that a finished entry keeps, to lend its rows to another."""
Results = Callable[[IntArray], Generator[tuple[IntArray, Arrays], None, None]]
"""Rows in; chunks of them with their values out, in any order."""


class Entry:
    """Lives in `<signal>/<recipe>/<inputs>`. Names that start with `_` are its own bookkeeping.

    While it is computed, `written` lists its arrays. Afterwards its seal does.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def done(self) -> bool:
        """Whether it is finished, and still whole."""
        return seals.check_seal(self.folder) is not None

    @property
    def was_done(self) -> bool:
        """Whether it was ever finished. Two files say so, since either may be the one lost."""
        return (self.folder / "done").exists() or (self.folder / seals.FILE_NAME).exists()

    def complete(self, compute: Callable[[], None]) -> None:
        """Have `compute` write the arrays, and finish; unless another process has done so first."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / "lock"):
            if not self.done:
                self.drop_damaged()
                compute()
                self.finish()

    def finish(self) -> None:
        files = list(self.folder.glob("*.npy"))
        scratch = [file for file in files if file.name[0] in "._" and file.name not in KEPT]
        seals.write_seal(self.folder, [file for file in files if file not in scratch])
        (self.folder / "done").touch()
        for file in [*scratch, self.folder / "written"]:
            file.unlink(missing_ok=True)

    def drop_damaged(self) -> None:
        """Empty an entry that is not done, unless all that it holds is fit to resume from."""
        seal, written = self.folder / seals.FILE_NAME, self.folder / "written"
        names = {file.stem for file in self.folder.glob("[!.]*.npy")}
        if written.exists():
            names.update(written.read_text(encoding="utf-8", errors="replace").splitlines())
        if seal.exists() or not all(map(self._is_readable, names)):
            # The evidence of the damage goes last, in case this is interrupted.
            for file in [*self.folder.glob("*.npy"), written, seal]:
                file.unlink(missing_ok=True)

    def _is_readable(self, name: str) -> bool:
        try:
            self.get(name)
        except (FileNotFoundError, ValueError, EOFError):
            return False
        return True

    @property
    def skipped(self) -> str | None:
        """Why the last attempt was given up."""
        path = self.folder / "skipped"
        return path.read_text(encoding="utf-8", errors="replace") if path.exists() else None

    def skip(self, reason: str | None) -> None:
        if reason is None:
            (self.folder / "skipped").unlink(missing_ok=True)
        else:
            write_atomically(self.folder / "skipped", reason.encode())

    def has(self, name: str) -> bool:
        return (self.folder / f"{name}.npy").exists()

    def put(self, **arrays: ArrayLike) -> None:
        for name, array in arrays.items():
            is_new = not self.has(name)
            with replacing(self.folder / f"{name}.npy") as temporary:
                save_array(temporary, np.asarray(array))
            if is_new:
                with (self.folder / "written").open("a", encoding="utf-8") as written:
                    written.write(f"{name}\n")

    def get(self, name: str) -> NDArray[Any]:
        return np.asarray(load_array(self.folder / f"{name}.npy"))

    def arrays(self) -> Arrays:
        return {path.stem: self.get(path.stem) for path in sorted(self.folder.glob("[a-z]*.npy"))}

    def fill(self, hashes: pd.Index, results: Results, report: Callable[[BoolArray], None]) -> None:
        """Fill arrays whose rows each depend on one input alone.

        Rows are kept from an interrupted run, and copied from entries of the same recipe that
        hold the same input. `results` is asked only for the others, and `report` is told which
        are there.
        """
        try:
            resuming, safe = True, np.array(self.get("_filled"))
            rows_of = _Rows(self.folder, len(hashes), resume=True)
        except (OSError, ValueError, EOFError):  # a first run, or a damaged one
            resuming, safe = False, np.zeros(len(hashes), bool)
            rows_of = _Rows(self.folder, len(hashes), resume=False)
            (self.folder / "_names.npy").unlink(missing_ok=True)
            self.put(_hashes=hashes.to_numpy().astype("S32"))
            self._borrow(hashes, rows_of, safe)
            self._checkpoint(rows_of, safe)
        marks = self._live_marks(safe, resuming)
        filled = np.load(marks.path)
        saved = time.monotonic()
        report(filled)
        try:
            with closing(results(np.flatnonzero(~filled))) as stream:
                for rows, values in stream:
                    rows_of.write(rows, values)
                    filled[rows] = True
                    marks.write(rows, filled[rows])
                    if time.monotonic() - saved > CHECKPOINT_SECONDS:
                        self._checkpoint(rows_of, filled)
                        saved = time.monotonic()
                    report(filled)
        finally:
            self._checkpoint(rows_of, filled)

    def _live_marks(self, safe: BoolArray, resuming: bool) -> ArrayFile:
        """Marks that are set after every chunk, without waiting for the disk.

        Like the rows themselves, they outlive a killed process but not a power cut. So they count
        only until the machine restarts; after that, the last checkpoint does.
        """
        path = self.folder / f"_live-{key_of(platform.node(), psutil.boot_time())}.npy"
        if not (resuming and path.exists()):
            for stale in self.folder.glob("_live-*"):
                stale.unlink()
            with replacing(path) as temporary:
                save_array(temporary, safe)
        return ArrayFile(path)

    def _checkpoint(self, rows_of: "_Rows", filled: BoolArray) -> None:
        for array in rows_of.arrays.values():
            array.sync()
        self.put(_filled=filled)

    def _borrow(self, hashes: pd.Index, rows_of: "_Rows", filled: BoolArray) -> None:
        for folder in self.folder.parent.iterdir():
            other = Entry(folder)
            if not folder.is_dir() or not other.has("_names") or not other.done:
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
        self.arrays: dict[str, ArrayFile] = {}
        if resume and (folder / "_names.npy").exists():
            for name in np.load(folder / "_names.npy").tolist():
                self.arrays[name] = ArrayFile(folder / f"{name}.npy")

    def write(self, rows: IntArray, values: Arrays) -> None:
        for name, block in values.items():
            if name not in self.arrays:
                path, shape = self.folder / f"{name}.npy", (self.count, *block.shape[1:])
                self.arrays[name] = ArrayFile.create(path, block.dtype, shape)
                Entry(self.folder).put(_names=np.array(list(self.arrays), dtype=str))
            self.arrays[name].write(rows, block)
