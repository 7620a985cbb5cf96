"""Making a round the project's model, and going back."""

from typing import Any

from dlprio_core.core import settings as settings_file
from dlprio_core.learning import rounds
from dlprio_core.learning.rounds import Round
from dlprio_core.review.audits import exposure
from dlprio_core.review.batches.ranked import carry_over
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.crowd import CROWD
from dlprio_core.signals.opening import refresh, with_settings
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore

BEFORE = "before rounds"
"""The store's fact: the settings that the project had before it adopted a round."""


def _switch(signals: SignalStore, store: Store, changes: dict[str, Any], to: Round | None) -> None:
    """Run the other model first, so that review need not wait for it, and only then save."""
    exposure.keep_own(signals, store)
    other = with_settings(signals, changes)
    refresh(other)
    if to:
        exposure.note_trained(store, other, to.seen)
    for split in other.dataset.split_names:
        other.lookup(OUTPUTS, split, compute=True)
    other.lookup(CROWD, "pool", compute=True)
    exposure.keep_own(other, store, f"round {to.number}" if to else "")
    carry_over(store)
    folder = signals.dataset.folder
    settings_file.save(folder, settings_file.load(folder).changed(changes))


def adopt(signals: SignalStore, store: Store, one: Round) -> None:
    if one.is_adopted(signals.settings):
        return
    if rounds.adopted(signals.dataset.folder, signals.settings) is None:
        store.set_fact(BEFORE, signals.settings.model_dump(include={"model", "classes"}))
    _switch(signals, store, one.settings, one)


def go_back(signals: SignalStore, store: Store) -> None:
    """Return to the model that the project had before any round, if it has adopted one."""
    if rounds.adopted(signals.dataset.folder, signals.settings):
        _switch(signals, store, store.fact(BEFORE), None)
