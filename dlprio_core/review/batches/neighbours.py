"""The labelled items that lie nearest to one under review."""

from typing import Any

import numpy as np

from dlprio_core.core.arrays import unit_rows
from dlprio_core.review.batches.source import BatchSource
from dlprio_core.review.displays import displays
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.signals.space import SpaceName, vectors_in

NEIGHBOURS = 5
MOST_CANDIDATES = 20_000
SPACES: tuple[SpaceName, ...] = ("embeddings", "features", "sketch", "scores")


def neighbour_groups(source: BatchSource, row: int, labels: list[str]) -> list[dict[str, Any]]:
    """Return the nearest items of each label's class: from train, if there is one.

    Labels that are not classes share one group, with no name.
    """
    dataset = source.dataset
    reference = "train" if "train" in dataset.split_names else source.split
    for space in SPACES if source.has_predictions else ():
        own, known = (vectors_in(source.signals, space, name) for name in (source.split, reference))
        if own is not None and known is not None and own.shape[1] == known.shape[1]:
            break
    else:
        return []
    given = dataset.labels(reference)
    answers = SplitVerdicts.read(dataset, source.store, reference, lagging=True).answers
    strata, wanted = answers.or_else(given).labels.strata, given.parse(labels)
    groups = []
    for stratum in dict.fromkeys(wanted.strata[wanted.present].tolist()):
        members = np.flatnonzero(strata == stratum)
        if reference == source.split:
            members = members[members != row]
        members = members[:: 1 + len(members) // MOST_CANDIDATES]
        similarity = unit_rows(known[members]) @ unit_rows(own[row : row + 1])[0]
        closest = members[np.argsort(-similarity, kind="stable")[:NEIGHBOURS]]
        shown = displays(dataset, reference, closest.tolist())
        for display, text in zip(shown, given.take(closest).texts(), strict=True):
            display["label"] = text
        name = dataset.classes[stratum] if stratum in wanted.class_indices else ""
        groups.append({"name": name, "split": reference, "items": shown})
    return groups
