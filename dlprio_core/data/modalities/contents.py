"""Where encoded inputs are kept: in the user's own files, or end to end in one buffer."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dlprio_core.core.arrays import IntArray, Pixels
from dlprio_core.core.files import load_bytes, save_array


class Files:
    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = paths

    def read(self, row: int) -> bytes:
        with open(self.paths[row], "rb", buffering=0) as file:  # noqa: PTH123 (a Path takes longer)
            return file.read()

    def save(self, folder: Path, rows: IntArray) -> None:
        text = "\0".join(self.paths[row] for row in rows)
        (folder / "inputs.paths").write_bytes(text.encode(errors="surrogateescape"))


class Packed:
    """`ends` holds where in `buffer` each input stops."""

    paths: Sequence[str] = ()

    def __init__(self, buffer: Pixels, ends: IntArray) -> None:
        self.buffer, self.ends = buffer, ends

    @classmethod
    def of(cls, contents: Sequence[bytes]) -> "Packed":
        buffer = np.frombuffer(b"".join(contents), np.uint8)
        return cls(buffer, np.cumsum([len(content) for content in contents]))

    def read(self, row: int) -> bytes:
        return self.buffer[self.ends[row - 1] if row else 0 : self.ends[row]].tobytes()

    def save(self, folder: Path, rows: IntArray) -> None:
        with (folder / "inputs.packed").open("wb") as file:
            lengths = [file.write(self.read(int(row))) for row in rows]
        save_array(folder / "inputs.ends.npy", np.cumsum(lengths))


Contents = Files | Packed


def load_contents(folder: Path) -> Contents:
    if (folder / "inputs.paths").exists():
        text = (folder / "inputs.paths").read_bytes().decode(errors="surrogateescape")
        return Files(text.split("\0"))
    buffer = load_bytes(folder / "inputs.packed")
    return Packed(buffer, np.load(folder / "inputs.ends.npy"))
