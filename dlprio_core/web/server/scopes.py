"""What each queue is kept to: one of its splits, and perhaps some of its items.

Each engineer has a scope of their own. The annotators share one, which an engineer gives them.
"""

from typing import Any

from dlprio_core.core.arrays import IntArray
from dlprio_core.core.queue_kinds import QueueKind
from dlprio_core.review import selections
from dlprio_core.review.batches.ranked import RankedBatches, Selection
from dlprio_core.review.queues.availability import searchable_splits
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.review.storage.store import Batch
from dlprio_core.session import Session
from dlprio_core.team.accounts import Account

FACT = "scopes"
ANNOTATORS = Account("", "annotator")


class QueueScopes:
    def __init__(self, session: Session) -> None:
        self.session, self.store = session, session.store

    def _name(self, kind: QueueKind, person: Account) -> str:
        return f"{kind.name} of {person.name if person.is_engineer else ''}"

    def _scope(self, kind: QueueKind, person: Account) -> dict[str, Any]:
        """Return its `split`; and, if it has a selection, that one's `title` and `key`."""
        return dict(self.store.fact(FACT, {}).get(self._name(kind, person), {}))

    def _keep(self, kind: QueueKind, person: Account, scope: dict[str, Any]) -> None:
        with self.store.transaction():
            scopes = self.store.fact(FACT, {}) | {self._name(kind, person): scope}
            self.store.set_fact(FACT, scopes)

    def split_of(self, kind: QueueKind, person: Account) -> str:
        """Return the split that a queue searches: the chosen one, or else the first that it can."""
        dataset = self.session.dataset
        searchable = searchable_splits(dataset, kind)
        chosen = self._scope(kind, person).get("split")
        present = [split for split in kind.splits if split in dataset.split_names]
        return str(chosen) if chosen in searchable else [*searchable, *present, *kind.splits][0]

    def choose_split(self, kind: QueueKind, person: Account, split: str) -> None:
        self._keep(kind, person, {"split": split})

    def selection(self, queue: ReviewQueue, person: Account) -> Selection | None:
        """Return what the person's new batches keep to."""
        scope = self._scope(queue.kind, person)
        if "key" not in scope or scope["split"] != queue.split:
            return None
        members = selections.members(self.store, queue.dataset.split(queue.split), scope["key"])
        return Selection(scope["title"], members)

    def keep_to(self, queue: ReviewQueue, person: Account, title: str, rows: IntArray) -> None:
        """Serve only these items from the person's next batch on."""
        key = selections.keep(self.store, queue.dataset, {queue.split: rows})
        self._keep(queue.kind, person, {"split": queue.split, "title": title, "key": key})

    def select(self, queue: ReviewQueue, engineer: Account, title: str, rows: IntArray) -> None:
        """Serve only these items, in place of the engineer's batch in hand."""
        self.keep_to(queue, engineer, title, rows)
        self.next_batch(queue, engineer, RankedBatches(queue).held_batch(engineer.name))

    def widen(self, queue: ReviewQueue, engineer: Account) -> None:
        """Serve the whole queue again, in place of the engineer's batch in hand."""
        self.choose_split(queue.kind, engineer, queue.split)
        self.next_batch(queue, engineer, RankedBatches(queue).held_batch(engineer.name))

    def share(self, queue: ReviewQueue, engineer: Account) -> None:
        """Give the annotators the engineer's scope."""
        scope = self._scope(queue.kind, engineer) | {"split": queue.split}
        self._keep(queue.kind, ANNOTATORS, scope)

    def words(self, kind: QueueKind, person: Account) -> str:
        split, scope = self.split_of(kind, person), self._scope(kind, person)
        is_kept = "key" in scope and scope["split"] == split
        return f"{scope['title']}, in {split}" if is_kept else f"all of {split}"

    def is_shared(self, kind: QueueKind, engineer: Account) -> bool:
        own, theirs = (
            (self.split_of(kind, person), self._scope(kind, person).get("key"))
            for person in (engineer, ANNOTATORS)
        )
        return own == theirs

    def next_batch(
        self, queue: ReviewQueue, person: Account, replacing: Batch | None
    ) -> Batch | None:
        only = self.selection(queue, person)
        return RankedBatches(queue).open_batch(person.name, replacing, only)
