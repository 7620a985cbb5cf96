"""What a signal must say about itself."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from dlprio_core.core.arrays import Arrays
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import SPLITS
from dlprio_core.signals.cache import Entry

if TYPE_CHECKING:
    from dlprio_core.signals.workspace import Workspace


class SkipSignal(DlprioError):
    """The signal cannot be had for now. Work goes on without it, and the next scan tries again."""


class Signal(ABC):
    name: str
    title: str
    costly = False
    """A scan leaves it out unless asked."""
    regression = True
    """It means something for a regression too."""
    splits: tuple[str, ...] = SPLITS
    """The splits for which a scan computes it."""

    def obstacle(self, workspace: "Workspace", split: str) -> str | None:
        """Why the split cannot have this signal, as a clause: "it has no labels"."""
        return None

    def prepare(self, workspace: "Workspace", split: str) -> None:
        """Compute the signals on whose success the recipe depends."""
        return None

    def direct(self, workspace: "Workspace", split: str, compute: bool) -> Arrays | None:
        """The arrays, if they exist elsewhere and need no entry in the cache."""
        return None

    @abstractmethod
    def recipe(self, workspace: "Workspace", split: str) -> object:
        """Everything that the values depend on, apart from the split's own inputs."""

    @abstractmethod
    def compute(self, workspace: "Workspace", split: str, entry: Entry) -> None:
        """Write the arrays into the entry, carrying on from whatever it holds already."""
