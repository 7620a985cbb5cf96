"""Regions: groups of similar items in which finds are much commoner than overall."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.insights import region_names
from dlprio_core.insights.rates import Group, Rates
from dlprio_core.numerics.hierarchy import Tree
from dlprio_core.signals.groups import GROUPS
from dlprio_core.signals.meanings import MEANINGS
from dlprio_core.signals.quality import QUALITY

MOST_REGIONS = 12
SMALLEST, SMALLEST_SHARE, LARGEST_SHARE = 8, 0.002, 0.3
FEWEST_FINDS = 3
EVIDENCE = 6.0
"""The log-likelihood ratio that a region needs. Among a thousand groups, chance gives about 5."""
OVERLAP = 0.2
COLUMNS = "region queue split about items rate low high known found confusion ids".split()


def divergence(rates: FloatArray, base: float) -> FloatArray:
    """Return each rate's Kullback-Leibler divergence from the base rate; 0 if it is lower."""
    own, base = rates.clip(1e-9, 1 - 1e-9), min(max(base, 1e-9), 1 - 1e-9)
    gaps = own * np.log(own / base) + (1 - own) * np.log((1 - own) / (1 - base))
    return np.where(own > base, gaps, 0)


def dense_groups(forest: Sequence[Tree], finds: FloatArray, counted: BoolArray) -> list[IntArray]:
    """Return the rows of the nodes that stand out most and hardly overlap, best first.

    The score is the evidence beyond chance, over the root of the size. Without that, broad and
    mild groups would crowd out the sharp ones.
    """
    total, candidates = int(counted.sum()), []
    smallest = max(SMALLEST, SMALLEST_SHARE * total)
    for index, tree in enumerate(forest):
        sizes, sums = tree.sums(counted.astype(float)), tree.sums(finds)
        gaps = divergence(sums / np.maximum(sizes, 1), float(finds.sum()) / max(total, 1))
        fit = (smallest <= sizes) & (sizes <= LARGEST_SHARE * total) & (sums >= FEWEST_FINDS)
        evidence = sizes * gaps - EVIDENCE
        for node in np.flatnonzero(fit & (evidence > 0)).tolist():
            candidates.append((-evidence[node] / np.sqrt(sizes[node]), index, node))
    taken, found = np.zeros(len(finds), bool), []
    for _, index, node in sorted(candidates):
        rows = forest[index].rows(node)
        if taken[rows].mean() <= OVERLAP:
            taken[rows] = True
            found.append(rows)
        if len(found) == MOST_REGIONS:
            break
    return found


def regions(rates: Rates) -> list[Group]:
    signals, split = rates.queue.signals, rates.queue.split
    described_by = [signals.lookup(signal, split) is None for signal in (MEANINGS, QUALITY)]
    if rates.memory.get("regions described by") != described_by:
        forest = signals.get(GROUPS, split)
        found = dense_groups(forest, rates.expected, rates.counted)
        numbers = region_names.numbers(rates.queue, found)
        each = zip(numbers, found, region_names.descriptions(rates.queue, found), strict=True)
        rates.memory["regions"] = [
            replace(rates.group(f"Region {number}", rows), about=about)
            for number, rows, about in each
        ]
        rates.memory["regions described by"] = described_by
    return list(rates.memory["regions"])


def table(each: Iterable[Rates]) -> pd.DataFrame:
    """List the regions of these queues, each with the `ids` of its items."""
    rows = []
    for rates in each:
        queue, ids = rates.queue, rates.queue.dataset.split(rates.queue.split).ids
        for group in regions(rates):
            where = group.title, queue.name, queue.split, group.about, len(group.rows)
            rate = group.rate.value, group.rate.low, group.rate.high, group.known, group.found
            rows.append(
                (*where, *rate, group.confusion_words(queue.kind), ids[group.rows].tolist())
            )
    return pd.DataFrame(rows, columns=COLUMNS)


def stands_out(group: Group, rates: Rates) -> bool:
    """Return whether its rate is further above the overall one than chance would put it."""
    gap = divergence(np.array(group.rate.value), float(rates.expected[rates.counted].mean()))
    return len(group.rows) >= SMALLEST and bool(len(group.rows) * gap >= EVIDENCE)
