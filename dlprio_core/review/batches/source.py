"""What the grid needs from anything that serves batches."""

from abc import ABC, abstractmethod
from typing import Any, Literal, NamedTuple

import pandas as pd

from dlprio_core.core.plugins import ListSlot
from dlprio_core.review.batches.leases import served_items
from dlprio_core.review.labelling.head import HeadOutputs
from dlprio_core.review.storage.store import Batch, Store
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.signals.outputs import OUTPUTS, Outputs
from dlprio_core.signals.store import SignalStore


class Manner(NamedTuple):
    """How the grid words and treats a queue's batches."""

    find: str | None
    """What an answer that refutes a claim has found; None if they are not counted."""
    dropped_are_finds: bool = False
    claims_label: bool = True
    """A tile claims the item's given label if it has one, and else the prediction."""
    confirms: Literal["claim", "suggested"] = "claim"
    confirm_words: str = "Confirm the rest"
    shows_opinions: bool = False
    in_rows: bool = False
    """Like items stand together, so one key confirms a row."""


class BatchSource(ABC):
    """Serves batches of one split's items. The grid shows them all in the same way."""

    name: str
    """The queue that its batches name."""
    page: str
    """The page that shows them."""
    manner: Manner
    has_predictions = True
    """Its split has outputs, from which neighbours and the commonest classes can be told."""

    def __init__(self, signals: SignalStore, store: Store, split: str) -> None:
        self.signals, self.dataset, self.store, self.split = signals, signals.dataset, store, split

    @abstractmethod
    def held_batch(self, annotator: str) -> Batch | None:
        """Return the batch that the annotator is at, if it still makes sense."""

    def verdicts(self) -> SplitVerdicts:
        return SplitVerdicts.read(self.dataset, self.store, self.split)

    def outputs(self) -> Outputs:
        if self.dataset.classes and self.signals.obstacle(OUTPUTS, self.split):
            return HeadOutputs.blank(self.dataset, self.split)  # labelled from nothing
        return self.signals.get(OUTPUTS, self.split)

    def reopen(self, batch: Batch) -> None:
        """Let the annotator go on with a batch that they have finished."""
        self.store.touch_batch(batch.uid, "open")

    def items(self, batch: Batch) -> pd.DataFrame:
        return served_items(self.store, self.dataset.split(self.split), batch)

    def as_they_stand(self, batch: Batch, verdicts: SplitVerdicts) -> pd.DataFrame:
        """Return the batch's items, with whether these verdicts have `settled` each."""
        items = self.items(batch)
        return items.assign(settled=~verdicts.answers.missing[items["row"].to_numpy()])

    def own_answers(self, own: pd.DataFrame, batch: Batch, revisit: bool) -> pd.DataFrame:
        """Return those of the annotator's verdicts that count as answers in this batch."""
        return own

    def notes(self, latest: pd.DataFrame, batch: Batch) -> dict[int, str]:
        """Return the note to show on each row. Others' notes could give an answer away."""
        own = latest[latest["annotator"] == batch.annotator]
        return dict(zip(own["row"].tolist(), own["text"], strict=True))

    def extras(self, rows: list[int], batch: Batch) -> list[dict[str, Any]]:
        """Return whatever else the tiles of these rows show."""
        return [{} for _ in rows]

    def news(self, batch: Batch) -> dict[str, Any]:
        """Return what an open grid should hear of, beside the state of its lease."""
        return {}


SOURCES_SLOT = ListSlot[type[BatchSource]]("queues", "BATCH_SOURCES")
