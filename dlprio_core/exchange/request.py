"""What an export is asked for."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dlprio_core.core.errors import DlprioError
from dlprio_core.data.split import Split
from dlprio_core.exchange.results import items_of
from dlprio_core.review.queues.ranked import Desk
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.workspace import Workspace


@dataclass(frozen=True)
class Request:
    workspace: Workspace
    store: Store
    out: Path
    split_name: str | None = None
    desk: Desk | None = None
    """The queue, for a format that exports one."""
    top: int | None = None

    @property
    def split(self) -> Split:
        """The one asked for, else train if there is one."""
        names = self.workspace.split_names
        return self.workspace.split(self.split_name or next(iter(names), "train"))

    def items(self) -> pd.DataFrame:
        """The split's results, by row. A format that copies the source needs it unchanged."""
        if not self.workspace.is_current(self.split.name):
            raise DlprioError(f"The {self.split.name} source has changed. Scan again, then export.")
        return items_of(self.workspace, self.store, self.split.name)
