"""How far a small file may grow as it is read. Each limit is checked before the memory is taken."""

from pathlib import Path

from dlprio_core.core.errors import DlprioError

MOST_FILES = 20_000_000
MOST_EXPANSION, FREE_EXPANSION = 200, 10**9
"""A file may grow to this many times its size, or to this many bytes, whichever is more."""
MOST_ROWS_PER_BYTE, FREE_ROWS = 8, 2_000_000
"""Likewise for its rows, each of which costs far more than its values' own bytes."""
CELL_BYTES = 32
"""What a table's cell counts for, beside its content: each becomes a Python object."""
MOST_CLASSES = 100_000


def most_bytes(packed: int) -> int:
    return max(FREE_EXPANSION, MOST_EXPANSION * packed)


def check_size(archive: Path, size: int, files: int) -> None:
    """Refuse an archive that would unpack to `size` bytes in this many files."""
    limit = most_bytes(archive.stat().st_size)
    if size > limit or files > MOST_FILES:
        raise DlprioError(
            f"{archive} would unpack to more than {limit / 1e9:,.1f} GB or {MOST_FILES:,} files, "
            "which is the limit for an archive of its size. If it is sound, unpack it yourself."
        )


class Allowance:
    """What reading one source may take. `remedy` says how to bring a sound one within it."""

    def __init__(self, path: Path, remedy: str, packed: int | None = None) -> None:
        self.path, self.remedy = path, remedy
        packed = path.stat().st_size if packed is None else packed
        self.limit = self.left = most_bytes(packed)
        self.most_rows = max(FREE_ROWS, MOST_ROWS_PER_BYTE * packed)

    def spend(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            self._refuse(f"would unpack to more than {self.limit / 1e9:,.1f} GB")

    def check_rows(self, rows: int) -> None:
        if rows > self.most_rows:
            self._refuse(f"would unpack to more than {self.most_rows:,} rows")

    def _refuse(self, excess: str) -> None:
        raise DlprioError(
            f"{self.path} {excess}, which is the limit for a file of its size. "
            f"If it is sound, {self.remedy}."
        )
