"""Texts that come from two columns. Each is kept joined, but can be taken apart for a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from dlprio_core.core.arrays import IntArray

FILE_NAME = "inputs.pairing.npz"
TITLES = ("title", "headline", "subject", "heading")
BACKWARDS = (("hypothesis", "premise"), ("sentence2", "sentence1"), ("question2", "question1"))


class Pair(str):
    """Two texts with a line break between them, which knows which break that is."""

    first: str
    second: str

    @classmethod
    def of(cls, first: str, second: str) -> Self:
        pair = cls(f"{first}\n{second}")
        pair.first, pair.second = first, second
        return pair

    def changed_to(self, text: str) -> "Pair":
        """Return an edited copy of this pair's text as a pair, parted at the same line break."""
        lines, count = text.split("\n"), self.first.count("\n") + 1
        return Pair.of("\n".join(lines[:count]), "\n".join(lines[count:]))


def halves_of(text: str) -> tuple[str, str]:
    """Return a pair's two texts. A plain text is parted at its first line break."""
    if isinstance(text, Pair):
        return text.first, text.second
    first, _, second = text.partition("\n")
    return first, second


def like(original: object, changed: object) -> object:
    """Return what a manipulation made of an input: as a pair, if that was one."""
    if isinstance(original, Pair) and isinstance(changed, str):
        return original.changed_to(changed)
    return changed


@dataclass(frozen=True, eq=False)
class Pairing:
    lengths: IntArray
    """Of each text's first column, in characters."""
    titled: bool
    """One column is the other's title, so that they are more likely one text than a pair."""
    backwards: bool
    """The columns' names say that a model takes the second first."""

    @classmethod
    def of(cls, firsts: Sequence[str], names: Sequence[str], in_order: bool) -> Self:
        """Pair two columns of these names. `in_order` says that the user gave their order."""
        lengths = np.array([len(cell.replace("\0", "")) for cell in firsts], np.int64)
        titled = any(name in TITLES for name in names)
        return cls(lengths, titled, not in_order and tuple(names) in BACKWARDS)

    def pair(self, text: str, row: int) -> Pair:
        length = int(self.lengths[row])
        first, second = text[:length], text[length + 1 :] if length else text
        return Pair.of(second, first) if self.backwards else Pair.of(first, second)

    def save(self, folder: Path, rows: IntArray) -> None:
        flags = [self.titled, self.backwards]
        np.savez(folder / FILE_NAME, lengths=self.lengths[rows], flags=flags)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        if not (folder / FILE_NAME).exists():
            return None
        with np.load(folder / FILE_NAME) as saved:
            return cls(saved["lengths"], *saved["flags"].tolist())
