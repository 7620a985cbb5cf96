"""What an export is asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.plugins import ListSlot
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.split import Split
from dlprio_core.exchange.results import items_of
from dlprio_core.exchange.writing import Files
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.store import SignalStore


@dataclass(frozen=True)
class Request:
    signals: SignalStore
    store: Store
    out: Path
    split_name: str | None = None
    queue: ReviewQueue | None = None
    """The queue, for a format that exports one."""
    top: int | None = None

    @property
    def dataset(self) -> Dataset:
        return self.signals.dataset

    @property
    def split(self) -> Split:
        """The one asked for, else train if there is one."""
        names = self.dataset.split_names
        return self.dataset.split(self.split_name or next(iter(names), "train"))

    def items(self, by_model: bool = False) -> pd.DataFrame:
        """Return the split's results by row, for a format that copies the unchanged source."""
        if not self.dataset.is_current(self.split.name):
            raise DlprioError(f"The {self.split.name} source has changed. Scan again, then export.")
        return items_of(self.signals, self.store, self.split.name, by_model)


class Exporter(NamedTuple):
    """A format: either a few `files`, which are made whole, or a `folder` of the data itself."""

    name: str
    files: Callable[[Request], dict[Path, bytes]] | None = None
    folder: Callable[[Request], Files] | None = None
    title: str = ""
    """Its name in the Export page's menu, if it is to be there."""
    of_queue: bool = False
    """It exports a queue's ranking."""
    applies_verdicts: bool = True
    """Detached verdicts would be missing from it, so they must have been decided on."""
    instead: "Callable[[Request], Exporter] | None" = None
    """Chooses the exporter that does the work, for a format that depends on the source."""


EXPORTERS_SLOT = ListSlot[Exporter]("exports", "EXPORTERS")
