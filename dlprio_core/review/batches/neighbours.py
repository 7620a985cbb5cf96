"""The labelled items that lie nearest to one under review."""

from typing import Any

import numpy as np

from dlprio_core.core.arrays import unit_rows
from dlprio_core.review.displays import displays
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.signals.space import BY_MERIT, vectors_in
from dlprio_core.signals.store import SignalStore

NEIGHBOURS = 5
MOST_CANDIDATES = 20_000


def neighbour_groups(
    signals: SignalStore, store: Store, split: str, row: int, labels: list[str | None]
) -> list[dict[str, Any]]:
    """Return the nearest items of each label's class: from train, if there is one.

    Labels that are not classes share one group, with no name.
    """
    dataset = signals.dataset
    reference = "train" if "train" in dataset.split_names else split
    for space in BY_MERIT:
        own, known = (vectors_in(signals, space, name) for name in (split, reference))
        if own is not None and known is not None and own.shape[1] == known.shape[1]:
            break
    else:
        return []
    given = dataset.labels(reference)
    answers = SplitVerdicts.read(dataset, store, reference, lagging=True).answers
    corrected, wanted = answers.or_else(given).labels, given.parse(labels)
    groups = []
    for stratum in dict.fromkeys(wanted.strata[wanted.present].tolist()):
        members = np.flatnonzero(corrected.strata == stratum)
        if reference == split:
            members = members[members != row]
        members = members[:: 1 + len(members) // MOST_CANDIDATES]
        similarity = unit_rows(known[members]) @ unit_rows(own[row : row + 1])[0]
        closest = members[np.argsort(-similarity, kind="stable")[:NEIGHBOURS]]
        shown = displays(dataset, reference, closest.tolist())
        for display, text in zip(shown, corrected.take(closest).texts(), strict=True):
            display["label"] = text
        name = dataset.classes[stratum] if stratum in wanted.class_indices else ""
        groups.append({"name": name, "split": reference, "items": shown})
    return groups
