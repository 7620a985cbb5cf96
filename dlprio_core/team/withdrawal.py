"""Taking one person's verdicts out, and putting them back. Both only add to the log."""

from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.review.batches.leases import end_batches
from dlprio_core.review.storage.store import Action, Store, new_uid


def _standing(store: Store) -> list[tuple[str, str]]:
    return store.rows(
        "SELECT uid, withdraws FROM actions WHERE withdraws IS NOT NULL "
        "AND NOT EXISTS (SELECT 1 FROM actions undo WHERE undo.undoes = actions.uid)"
    )


def withdrawn(store: Store) -> set[str]:
    return {name for _, name in _standing(store)}


def withdraw(store: Store, annotator: str, by: str) -> None:
    """Stop counting all that the annotator has said so far. What they say later counts."""
    query = "SELECT DISTINCT annotator FROM actions JOIN verdicts ON action = seq"
    names = [name for (name,) in store.rows(query)]
    if annotator not in names:
        raise DlprioError(f'"{annotator}" has given no verdicts.{did_you_mean(annotator, names)}')
    with store.transaction():
        store.append(Action(new_uid(), "withdraw", by, withdraws=annotator))
        end_batches(store, annotator, "withdrawal")


def reinstate(store: Store, annotator: str, by: str) -> None:
    with store.transaction():
        uids = [uid for uid, name in _standing(store) if name == annotator]
        if not uids:
            raise DlprioError(f'No verdicts of "{annotator}" are withdrawn.')
        for uid in uids:
            store.undo(uid, by)
