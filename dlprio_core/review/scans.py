"""A scan, with what must be checked against the log before it, and noted there after it."""

from dlprio_core.core.errors import DlprioError
from dlprio_core.numerics import device as devices
from dlprio_core.review import detaching
from dlprio_core.review.audits import exposure
from dlprio_core.review.changes import arrivals, renaming
from dlprio_core.review.queues.availability import first_queue
from dlprio_core.review.storage.store import Store
from dlprio_core.signals import scanning
from dlprio_core.signals.mutants import MUTANTS
from dlprio_core.signals.opening import refresh
from dlprio_core.signals.store import SignalStore


def scan(signals: SignalStore, store: Store, mutants: bool, first: str) -> None:
    """Compute the signals, starting with the `first` split: by default the first queue's."""
    if not signals.dataset.split_names:
        raise DlprioError("This project has no data. Set train.source or pool.source.")
    if signals.device != "auto":
        devices.accelerator(signals.device)
    refresh(signals)
    signals.dataset.tidy()
    detaching.check_sweeping(signals, store)
    first = first or first_queue(signals.dataset).splits[0]
    scanning.scan(signals, [MUTANTS] if mutants else [], first)
    if mutants:
        signals.get(MUTANTS, "train")
    exposure.keep_own(signals, store)
    renaming.remember(signals, store)  # now with the predictions
    arrivals.note_scan(signals.dataset, store)
