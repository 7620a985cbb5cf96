"""What engineers have kept each queue to: one of its splits, and perhaps some of its items."""

from dlprio_core.core.queue_kinds import QueueKind
from dlprio_core.data.dataset import Dataset
from dlprio_core.review.batches.ranked import RankedBatches, Selection
from dlprio_core.review.queues.availability import searchable_splits
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.review.storage.store import Batch


class QueueScopes:
    def __init__(self) -> None:
        self.chosen_splits: dict[QueueKind, str] = {}
        self._selections: dict[tuple[QueueKind, str], tuple[str, Selection | None]] = {}

    def split_of(self, dataset: Dataset, kind: QueueKind) -> str:
        """Return the split that a queue searches: the chosen one, or else the first that it can."""
        searchable, chosen = searchable_splits(dataset, kind), self.chosen_splits.get(kind, "")
        present = [split for split in kind.splits if split in dataset.split_names]
        return chosen if chosen in searchable else [*searchable, *present, *kind.splits][0]

    def selection(self, queue: ReviewQueue) -> Selection | None:
        """Return what the queue's new batches keep to. It lapses when the split's items change."""
        key, kept = self._selections.get((queue.kind, queue.split), ("", None))
        return kept if key == queue.dataset.split(queue.split).inputs_key else None

    def select(self, queue: ReviewQueue, only: Selection | None, annotator: str) -> None:
        """Serve these items from now on, in place of the annotator's batch in hand."""
        key = queue.dataset.split(queue.split).inputs_key
        self._selections[queue.kind, queue.split] = key, only
        self.next_batch(queue, annotator, RankedBatches(queue).held_batch(annotator))

    def next_batch(
        self, queue: ReviewQueue, annotator: str, replacing: Batch | None
    ) -> Batch | None:
        return RankedBatches(queue).open_batch(annotator, replacing, self.selection(queue))
