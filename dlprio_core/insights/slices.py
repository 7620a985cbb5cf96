"""Slices: a split's items by the values of one column."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from dlprio_core.data.numbers import NO_VALUE, plain_numbers
from dlprio_core.insights.rates import Group, Rates

MOST_VALUES, MOST_NUMBERS, RANGES = 40, 12, 6
CLAIMS = {"label": "Given label", "predicted": "Prediction"}
EMPTY = "(empty)"


def columns(rates: Rates) -> dict[str, pd.Series]:
    """Return the source's own columns, then what dlprio knows of each item; those that vary."""
    queue = rates.queue
    split = queue.dataset.split(queue.split)
    claimed = np.array([*queue.dataset.classes, ""], object)[rates.claims.class_indices]
    own = {CLAIMS[queue.kind.claim]: pd.Series(claimed, dtype="category")}
    own["Folder"] = split.items["id"].str.rpartition("/")[0].astype("category")
    size = {"text": "Characters", "audio": "Samples"}.get(split.modality, "Width")
    own[size], own["Height"] = split.items["width"], split.items["height"]
    named = {f"{n} (dlprio)" if n in split.metadata else n: cells for n, cells in own.items()}
    every = {**dict(split.metadata.items()), **named}
    return {name: cells for name, cells in every.items() if (cells != cells.iloc[0]).any()}


def _ranges(values: pd.Series, spell: Callable[..., str]) -> pd.Series:
    """Cut values into ranges. One that would fill a range alone, such as 0, stays apart."""
    counts = values.value_counts()
    common = values.isin(counts.index[counts > len(values) / RANGES])
    bins = pd.qcut(values[~common], RANGES, labels=False, duplicates="drop")
    names = {
        place: f"{spell(part.min())} to {spell(part.max())}"
        for place, part in values[~common].groupby(bins)
    }
    return pd.concat([bins.map(names).astype(object), values[common].map(spell).astype(object)])


def _short(number: float) -> str:
    return f"{number:.0f}" if abs(number) >= 1e5 else f"{number:.6g}"


def binned(cells: pd.Series) -> pd.Series:
    """Return each cell's slice: its value; or its range, among many numbers or dates."""
    text = cells.astype(str).str.strip()
    filled, ranges = text[~text.str.casefold().isin((*NO_VALUE, "nat"))], text[:0]
    named = cells.dtype == "category" or filled.str.match(r"0\d+$").any()  # codes, such as 017
    if filled.nunique() > MOST_NUMBERS and not named:
        numbers = pd.to_numeric(pd.Series(plain_numbers(list(filled)), filled.index), "coerce")
        if np.isfinite(numbers).mean() > 0.95:
            ranges = _ranges(numbers[np.isfinite(numbers)], _short)
        else:
            dates = pd.to_datetime(filled, errors="coerce", format="ISO8601", utc=True).dropna()
            if len(dates) > 0.95 * len(filled):
                long = dates.max() - dates.min() > pd.Timedelta(days=2 * RANGES)
                ranges = _ranges(dates, ("{:%Y-%m-%d}" if long else "{:%Y-%m-%d %H:%M:%S}").format)
    return ranges.reindex(text.index).fillna(text).replace("", EMPTY)


def slices(rates: Rates, cells: pd.Series) -> list[Group]:
    """Return a column's slices, worst first. Rare values share one slice."""
    names = binned(cells)[rates.counted]
    counts = names.value_counts()
    if len(counts) > MOST_VALUES:
        # Besides the commonest, the values with the most finds beyond their share.
        excess = pd.Series(rates.expected[rates.counted], names.index)
        worst = (excess - excess.mean()).groupby(names).sum().nlargest(MOST_VALUES // 2).index
        kept = worst.union(counts.index[: MOST_VALUES // 2])
        names = names.where(names.isin(kept), f"({len(counts) - len(kept):,} other values)")
    groups = [rates.group(str(name), part.index.to_numpy()) for name, part in names.groupby(names)]
    return sorted(groups, key=lambda group: -group.rate.low - group.rate.value)
