"""What every format of boxes provides, and what it is told in order to write itself back."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Reading
from dlprio_core.tasks.detection.labels import LARGEST

Corners = Sequence[float]
SPLIT_WORDS = {"train": ("train",), "pool": ("val", "test")}


@dataclass
class Annotations:
    """A source as it is written: a list of images, and one of boxes in the file's own order."""

    ids: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    declared: list[Sequence[float]] = field(default_factory=list)
    """Each image's width and height by the source; zeros if it does not say."""
    names: list[str] = field(default_factory=list)
    """The classes that it lists. Its boxes may have others."""
    images: list[int] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    corners: "array[float]" = field(default_factory=lambda: array("d"))
    crowds: list[int] = field(default_factory=list)
    """Which of the boxes only mark a region to ignore."""
    in_fractions: bool = False
    has_labels: bool = True
    image_keys: dict[str, int] = field(default_factory=dict)
    class_keys: dict[str, str] = field(default_factory=dict)
    """The images and classes by the numbers that a file of predictions would give them."""
    notices: list[str] = field(default_factory=list)

    def add_image(self, name: str, path: Path, size: Sequence[float] = (0, 0)) -> int:
        self.ids.append(name)
        self.paths.append(str(path))
        self.declared.append(size)
        return len(self.ids) - 1

    def add_box(self, image: int, label: str, corners: Corners) -> None:
        self.images.append(image)
        self.labels.append(label)
        self.corners.extend(corners)

    @property
    def corner_array(self) -> FloatArray:
        return np.array(self.corners, float).reshape(-1, 4)


class Edit(NamedTuple):
    """A box as it should be, in the file's own unit. None leaves that part as it is."""

    label: str | None
    corners: Corners | None


@dataclass
class Edits:
    """Boxes and images go by their positions in the Annotations."""

    changed: dict[int, Edit] = field(default_factory=dict)
    removed: set[int] = field(default_factory=set)
    added: dict[int, list[tuple[str, Corners]]] = field(default_factory=dict)
    dropped: set[int] = field(default_factory=set)
    """Images."""
    sizes: dict[int, Sequence[int]] = field(default_factory=dict)
    """Of the images that gain a box."""

    def __bool__(self) -> bool:
        return any((self.changed, self.removed, self.added, self.dropped))


class Document(ABC):
    """A source's files. Making one reads nothing."""

    title: str
    file: Path | None = None
    """The one file that holds all of the boxes, if there is one."""

    @classmethod
    @abstractmethod
    def at(cls, path: Path, settings: Reading) -> "Document | None":
        """Recognise a source. Any folder may be asked about, so this must not walk a large one."""

    @abstractmethod
    def files(self) -> list[Path]: ...

    @abstractmethod
    def read(self) -> Annotations: ...

    @abstractmethod
    def edited(self, edits: Edits) -> Iterator[tuple[PurePosixPath, bytes]]:
        """Yield the files with these edits. Unless there is one `file`, the images come too."""


def numbers(cells: Sequence[Any], where: str) -> list[float]:
    try:
        values = [float(cell) for cell in cells]
        if all(abs(value) <= LARGEST for value in values):
            return values
    except (TypeError, ValueError, OverflowError):
        pass
    raise DlprioError(f"{where}: {str(list(cells))[:80]} are not the numbers of a box.")


def spelt(value: float, digits: int = 2) -> float:
    rounded = round(float(value), digits)
    return int(rounded) if rounded.is_integer() else rounded


def part_for(split: str, found: Sequence[Path], root: Path) -> Path:
    """Choose among several files by the split's name."""
    named = {file: file.relative_to(root).as_posix() for file in found}
    for word in SPLIT_WORDS[split] if len(found) > 1 else ("",):
        if len(fitting := [file for file in found if word in named[file].casefold()]) == 1:
            return fitting[0]
    raise DlprioError(f"{root} holds {', '.join(list(named.values())[:5])}. Give one of those.")
