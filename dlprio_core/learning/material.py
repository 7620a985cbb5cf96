"""What a round learns, and what it is measured on."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import BoolArray
from dlprio_core.core.files import key_of
from dlprio_core.core.labels import Labels
from dlprio_core.data.dataset import Dataset
from dlprio_core.learning import held_out, rounds
from dlprio_core.learning.held_out import HeldOut
from dlprio_core.review.audits import exposure
from dlprio_core.review.labelling.accepted import given_by_model
from dlprio_core.review.labelling.audit_items import audit_items, turns
from dlprio_core.review.labelling.head import Examples, Head, HeadSpace
from dlprio_core.review.statuses import corrected
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.signals.store import SignalStore
from dlprio_core.signals.training_set import training_obstacle

FEWEST_HELD, SET_ASIDE = 10, 0.1
"""With fewer held-out items than the first, a model that starts afresh sets this share aside."""


@dataclass(frozen=True)
class Material:
    taught: dict[str, Labels]
    """For each split, the labels of the items to train on."""
    held: HeldOut | None
    revision: int

    @property
    def count(self) -> int:
        return sum(int(labels.present.sum()) for labels in self.taught.values())

    def key(self, dataset: Dataset) -> str:
        """Name the inputs and labels that are trained on."""
        return key_of([(dataset.split(n).inputs_key, own.key()) for n, own in self.taught.items()])

    def head(self, signals: SignalStore) -> Head:
        """Fit a head on the items that are trained on."""
        *train, last = map(Examples.of, self.taught.values())
        space = HeadSpace(signals, list(self.taught)[-1])
        return space.fit(train[0] if train else last.first(0), last, np.ones(len(space.pool), bool))

    def table(self, dataset: Dataset) -> pd.DataFrame:
        """List each item's split, id, key, label and `use`."""
        parts = [(name, labels, "trained") for name, labels in self.taught.items()]
        parts += [(self.held.split, self.held.labels, "held out")] if self.held else []
        tables = []
        for name, labels, use in parts:
            split = dataset.split(name)
            columns = {"split": name, "id": split.ids, "key": split.keys, "label": labels.texts()}
            tables.append(pd.DataFrame(columns | {"use": use})[labels.present])
        return pd.concat(tables)


def verdicts_at(dataset: Dataset, store: Store, name: str, moment: float | None) -> SplitVerdicts:
    """Leave out the verdicts after a moment, so that an interrupted round keeps its rows."""
    if moment is None:
        return SplitVerdicts.read(dataset, store, name)
    log = store.verdicts(name)
    earlier = log[log["at"] <= moment].reset_index(drop=True)
    return SplitVerdicts.of(dataset, store, name, dataset.settings.team, earlier)


def held_back(dataset: Dataset, store: Store, verdicts: SplitVerdicts) -> BoolArray:
    """Mark the pool's audit items; and, beside a labelled train, those that came with a label."""
    is_test_set = not training_obstacle(dataset)
    return audit_items(store, verdicts.split) | (verdicts.given.present & is_test_set)


def pool_parts(dataset: Dataset, store: Store, verdicts: SplitVerdicts) -> tuple[Labels, Labels]:
    """Return the pool's labels to train on, and those to measure on."""
    apart = held_back(dataset, store, verdicts)
    return corrected(verdicts).only(~apart), corrected(verdicts).only(apart)


def _without_copies(dataset: Dataset, taught: dict[str, Labels], held: HeldOut) -> HeldOut:
    hashes = [dataset.split(name).hashes[labels.present] for name, labels in taught.items()]
    return held.without(dataset.split(held.split).hashes.isin(np.concatenate(hashes)))


def _setting_aside(
    dataset: Dataset, taught: dict[str, Labels]
) -> tuple[dict[str, Labels], HeldOut]:
    """Keep back the same tenth of each part in every round, and measure on the larger one's."""
    name = max(taught, key=lambda name: taught[name].present.sum())
    aside = {
        each: turns(dataset.split(each), dataset.settings.seed + 1) < SET_ASIDE for each in taught
    }
    held = HeldOut(name, taught[name].only(aside[name]), "labelled items that were set aside")
    return {each: labels.only(~aside[each]) for each, labels in taught.items()}, held


def _fair(dataset: Dataset, held: HeldOut) -> HeldOut:
    """Leave out the labels that a model gave, and the items that the round in use has learnt."""
    split = dataset.split(held.split)
    unfair = given_by_model(split)
    if present := rounds.adopted(dataset.folder, dataset.settings):
        unfair = unfair | split.keys.isin(present.learnt(held.split))
    return replace(held, labels=held.labels.only(~unfair))


def gather(signals: SignalStore, store: Store, afresh: bool, moment: float | None) -> Material:
    """Take the corrected train split and the pool's verdicts, without the pool's audit items."""
    dataset, taught, held = signals.dataset, dict[str, Labels](), None
    revision = store.revision() if moment is None else exposure.revision_at(store, moment)
    for name in dataset.split_names:
        verdicts = verdicts_at(dataset, store, name, moment)
        taught[name] = corrected(verdicts)
        if name == "pool":
            taught[name], apart = pool_parts(dataset, store, verdicts)
            given = (apart.present & verdicts.given.present).any()
            about = "labelled pool items" if given else "audit items"
            held = held_out.in_pool(signals, store, apart, about)
    if afresh and (held is None or len(held.rows) < FEWEST_HELD):
        taught, held = _setting_aside(dataset, taught)
    if held:
        held = _fair(dataset, _without_copies(dataset, taught, held))
    return Material(taught, held if held and len(held.rows) >= held_out.FEWEST else None, revision)
