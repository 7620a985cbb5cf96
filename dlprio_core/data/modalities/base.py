"""What every modality provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import digest
from dlprio_core.data.modalities.contents import Contents

FORMS = ("tile", "large", "full")
Decoded = TypeVar("Decoded")


class Facts(NamedTuple):
    """What reading an input once tells us. `problem` is empty if it decodes."""

    hash: str = ""
    width: int = 0
    """In pixels, samples or characters."""
    height: int = 0
    channels: int = 0
    rate: int = 0
    problem: str = ""
    traits: dict[str, Any] | None = None
    """What is unusual about it, for its modality's `survey`. JSON must be able to hold it."""


class Inputs(ABC):
    """A split's inputs, by row."""

    modality: ClassVar[str]
    default_embedder: ClassVar[str]

    def embedder(self, survey: dict[str, Any]) -> str:
        """Return the embedder that suits a split with this survey."""
        return self.default_embedder

    @abstractmethod
    def examine(self, row: int) -> Facts: ...

    @abstractmethod
    def save(self, folder: Path, rows: IntArray) -> None:
        """Write what `load_inputs` needs to give these rows back."""

    @abstractmethod
    def sketch(self, rows: IntArray, channels: int) -> FloatArray:
        """Return a coarse copy of each input that needs no model: (rows, width)."""

    @abstractmethod
    def render(self, row: int, form: str) -> tuple[bytes, str]:
        """Return the input in one of FORMS for a browser, and its media type."""

    @abstractmethod
    def original(self, row: int) -> tuple[bytes, str]:
        """Return the input as a file's content, and the suffix that goes with that."""

    def read_repeatedly(self) -> AbstractContextManager[None]:
        """Return a context in which decoded inputs may be kept, for several passes over them."""
        return nullcontext()

    def levels(self, sketches: FloatArray) -> FloatArray | None:
        """Return how bright or loud each input is, given all their sketches; if that applies."""
        return None

    def survey(self, facts: Sequence[Facts]) -> dict[str, Any]:
        """Sum up the traits of a split's inputs."""
        return {}

    @property
    def paths(self) -> Sequence[str]:
        """Each input's own file, if it has one."""
        return ()

    def still_holds(self, row: int, expected: str) -> bool:
        """Return whether the input is the one that was indexed."""
        return True


class Encoded(Inputs):
    """Inputs that are decoded from bytes."""

    suffixes: ClassVar[frozenset[str]]

    def __init__(self, contents: Contents) -> None:
        self.contents = contents

    @property
    def paths(self) -> Sequence[str]:
        return self.contents.paths

    @abstractmethod
    def examine_content(self, content: bytes) -> Facts: ...

    def examine(self, row: int) -> Facts:
        try:
            content = self.contents.read(row)
        except FileNotFoundError:
            return Facts(problem="the file is missing")
        except (OSError, ValueError) as error:
            return Facts(problem=f"it cannot be read ({getattr(error, 'strerror', error)})")
        return self.examine_content(content) if content else Facts(problem="it is empty")

    @abstractmethod
    def suffix_of(self, content: bytes) -> str: ...

    def original(self, row: int) -> tuple[bytes, str]:
        content = self.decoded(row, bytes)
        return content, self.suffix_of(content)

    def decoded(self, row: int, decode: Callable[[bytes], Decoded]) -> Decoded:
        try:
            return decode(self.contents.read(row))
        except (OSError, ValueError, SyntaxError, RuntimeError) as error:
            name = self.paths[row] if self.paths else f"Row {row}"
            raise DlprioError(
                f"{name} has changed or gone since it was read. Scan again."
            ) from error

    def still_holds(self, row: int, expected: str) -> bool:
        try:
            return digest(self.contents.read(row)) == expected
        except OSError:
            return False

    def save(self, folder: Path, rows: IntArray) -> None:
        self.contents.save(folder, rows)
