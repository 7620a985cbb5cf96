"""Matching a source's rows to those of its earlier state. docs/changes.md has the rules."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import BoolArray, IntArray
from dlprio_core.data.identity import evidence as kinds
from dlprio_core.data.identity import order
from dlprio_core.data.identity.evidence import Digests, joined

Rule = Literal["unique", "as many", "any"]
"""Which rows of equal evidence pair up, in order: lone ones; equally many; or as many as can."""
FURTHEST = 30
"""Coarse evidence identifies a row together with that of up to this many rows on each side."""
FEWEST_AGAINST_IDS = 8
FEWEST_ROWS = 20
"""With fewer, values that are all different may still be so by chance."""


class Pairs:
    """For each new row, the old row that it is; -1 while that is not known."""

    def __init__(self, old_count: int, new_count: int) -> None:
        self.old_count, self.old_of = old_count, np.full(new_count, -1)

    def copy(self) -> "Pairs":
        other = Pairs(self.old_count, len(self.old_of))
        other.old_of[:] = self.old_of
        return other

    @property
    def count(self) -> int:
        return int((self.old_of >= 0).sum())

    @property
    def old_paired(self) -> BoolArray:
        paired = np.zeros(self.old_count, bool)
        paired[self.old_of[self.old_of >= 0]] = True
        return paired

    def add(self, old: Digests, new: Digests, rule: Rule = "unique") -> None:
        """Pair up rows that are still single and have equal evidence."""
        old_rows = np.flatnonzero(~self.old_paired & (old != 0))
        new_rows = np.flatnonzero((self.old_of < 0) & (new != 0))
        if not len(old_rows) or not len(new_rows):
            return
        old_marks, _ = _marks(old[old_rows], rule)
        new_marks, sizes = _marks(new[new_rows], rule)
        found = pd.Index(old_marks).get_indexer(new_marks)
        paired = (found >= 0) & ((sizes == 1) | (rule != "unique"))
        self.old_of[new_rows[paired]] = old_rows[found[paired]]

    def add_between(self, old: Digests, new: Digests) -> None:
        """Pair up rows of equal evidence that lie between the same two paired rows.

        That holds only where rows keep their order, and have either come or gone but not both.
        """
        anchors = self.old_of[self.old_of >= 0]
        if len(anchors) == len(self.old_of) or (np.diff(anchors) < 0).sum() > len(anchors) / 10:
            return
        old_gaps = _gaps(np.where(self.old_paired, np.arange(self.old_count), -1))
        new_gaps, trial = _gaps(self.old_of), self.copy()
        trial.add(joined(old, old_gaps), joined(new, new_gaps), "as many")
        sides = ((old_gaps, old, ~self.old_paired), (new_gaps, new, self.old_of < 0))
        before, after = (
            pd.DataFrame({"gap": gaps[single], "value": values[single]}).value_counts()
            for gaps, values, single in sides
        )
        growth = after.sub(before, fill_value=0).groupby("gap").agg(["min", "max"])
        mixed = growth.index[(growth["min"] < 0) & (growth["max"] > 0)]
        added = np.flatnonzero(trial.old_of != self.old_of)
        crossed = new_gaps[added[1:][np.diff(trial.old_of[added]) < 0]]
        sound = added[~np.isin(new_gaps[added], np.r_[mixed.to_numpy(np.uint64), crossed])]
        self.old_of[sound] = trial.old_of[sound]


def _marks(values: Digests, rule: Rule) -> tuple[Digests, IntArray]:
    """Make equal values different by their turn. Also returns how many share each value."""
    groups = pd.Series(values).groupby(values, sort=False)
    turns, sizes = groups.cumcount().to_numpy(), groups.transform("size").to_numpy()
    return joined(values, turns) if rule == "any" else joined(values, turns, sizes), sizes


def _gaps(anchors: IntArray) -> Digests:
    """Name each row's gap by the paired rows before and after it."""
    known = pd.Series(anchors).where(anchors >= 0)
    return joined(*((side.fillna(-1) + 1).to_numpy() for side in (known.ffill(), known.bfill())))


def _in_runs(old: Digests, new: Digests) -> tuple[Digests, Digests]:
    """Digest each row with so many of its neighbours that no two runs are equal by chance."""
    alike = np.square(pd.Series(old).value_counts(normalize=True)).sum()
    needed = np.log(100 * len(old) * len(new)) / max(-np.log(alike), 1e-9)
    reach = int(min(np.ceil(needed / 2), FURTHEST))

    def digests(values: Digests) -> Digests:
        padded = np.pad(values, reach)
        return joined(*(padded[start : start + len(values)] for start in range(2 * reach + 1)))

    return digests(old), digests(new)


def signature(table: pd.DataFrame, names: list[str]) -> Digests:
    return joined(np.zeros(len(table)), *(table[name].to_numpy() for name in names))


def _has(table: pd.DataFrame, name: str) -> bool:
    return name in table and bool(table[name].any())


def _shared(old: pd.DataFrame, new: pd.DataFrame, *names: str) -> list[str]:
    """List the kinds of evidence that both have, of those whose names start like these."""
    return [n for n in new if n.startswith(names) and _has(old, n) and _has(new, n)]


def lasting(old: pd.DataFrame, new: pd.DataFrame) -> list[str]:
    """List the shared evidence that an edit of other rows, or of labels, leaves as it is."""
    return _shared(old, new, kinds.EMBEDDINGS, kinds.FEATURES, kinds.OUTPUTS, kinds.COLUMN)


@dataclass(frozen=True)
class _Identifier:
    """Evidence that has been seen to follow the rows."""

    old: Digests
    new: Digests
    pairs: Pairs
    distinct: bool


def _tried(old: Digests, new: Digests) -> _Identifier | None:
    """Return the evidence as an identifier, if it pairs up far more rows than chance could."""
    pairs, fewer = Pairs(len(old), len(new)), min(len(old), len(new))
    pairs.add(old, new)
    distinct = pd.Index(old).is_unique and pd.Index(new).is_unique
    lone = min(int((~pd.Index(side).duplicated(keep=False)).sum()) for side in (old, new))
    # Among rounded values, a lone one meets a stranger about a third of the time, at the most.
    sure = pairs.count >= max(0.7 * lone, min(FEWEST_ROWS, 0.7 * fewer))
    # Values that never repeat are too fine to meet by chance, so a few that stayed are enough.
    fine = distinct and pairs.count >= min(FEWEST_ROWS, 0.5 * fewer)
    return _Identifier(old, new, pairs, distinct) if sure or fine else None


def _identifier(old: pd.DataFrame, new: pd.DataFrame, names: list[str]) -> _Identifier | None:
    """Choose among all the evidence together, all that no model made, and each kind alone."""
    unmodelled = [name for name in names if name not in (kinds.FEATURES, kinds.OUTPUTS)]
    sets = dict.fromkeys(map(tuple, [names, unmodelled, *([name] for name in names)]))
    sides = [(signature(old, [*each]), signature(new, [*each])) for each in sets if each]
    found = [tried for side in sides if (tried := _tried(*side))]
    if found:
        return max(found, key=lambda tried: (tried.distinct, tried.pairs.count))
    for old_values, new_values in sides:
        if len(old) == len(new) and (old_values == new_values).all() and old_values.std():
            return _Identifier(old_values, new_values, Pairs(len(old), len(new)), False)
        in_runs = _tried(*_in_runs(old_values, new_values))
        if in_runs and in_runs.pairs.count >= FEWEST_ROWS:
            return _Identifier(old_values, new_values, in_runs.pairs, False)
    return None


def _places(table: pd.DataFrame, upto: float = np.inf) -> Digests:
    places = table[kinds.PLACE].to_numpy()
    return np.where(places <= upto, places, np.uint64(0))


def _length(table: pd.DataFrame) -> int:
    return int(table[kinds.PLACES].iloc[0])


def _in_place(table: pd.DataFrame, name: str) -> Digests:
    """Return a column as long as the source, with 0 in the rows that are set aside."""
    column = np.zeros(_length(table), np.uint64)
    column[_places(table) - np.uint64(1)] = table[name].to_numpy()
    return column


def _rows_in_order(old: pd.DataFrame, new: pd.DataFrame) -> int:
    """Count the source's first rows that can be shown to be the old ones, in their order."""
    names = _shared(old, new, kinds.PREDICTED, kinds.LABEL, kinds.COLUMN)
    return order.rows_kept((_in_place(old, name), _in_place(new, name)) for name in names)


def _scrambles(old: pd.DataFrame, new: pd.DataFrame, found: _Identifier) -> bool:
    """Return whether it moves rows to others that are unlike them, as a column of ranks would."""
    rows = np.flatnonzero(found.pairs.old_of >= 0)
    was, names = found.pairs.old_of[rows], _shared(old, new, kinds.PREDICTED, kinds.LABEL)
    clues = ((old[name].to_numpy()[was], new[name].to_numpy()[rows]) for name in names)
    return len(rows) >= FEWEST_ROWS and bool((was != rows).any()) and not order.rows_kept(clues)


@dataclass(frozen=True)
class Match:
    same: IntArray
    """For each new row, the old row that it is shown to be; or -1."""
    likely: IntArray
    """For each other new row, the old row whose id or place it has; or -1. A person decides."""
    in_doubt: BoolArray
    """The old rows that are not found, and yet not plainly deleted."""
    sweeping: bool
    """Whether the doubt comes from how the source is written, and not from a few new items."""


def _by_input(old: pd.DataFrame, new: pd.DataFrame, named: bool, dropped: BoolArray) -> Pairs:
    """Pair equal inputs. Copies are told apart by their ids, their places and their other cells."""
    pairs, inputs = Pairs(len(old), len(new)), [kinds.INPUT]
    if named:
        pairs.add(signature(old, [*inputs, kinds.ID]), signature(new, [*inputs, kinds.ID]))
    old_inputs, new_inputs = signature(old, inputs), signature(new, inputs)
    pairs.add(old_inputs, new_inputs)
    cells = _shared(old, new, kinds.COLUMN)
    if cells:
        pairs.add(signature(old, inputs + cells), signature(new, inputs + cells))
    pairs.add_between(old_inputs, new_inputs)
    # If as many copies have gone as verdicts had dropped, those are the ones.
    pairs.add(np.where(dropped, np.uint64(0), old_inputs), new_inputs, "as many")
    for names in (inputs + cells + _shared(old, new, kinds.LABEL), inputs):
        pairs.add(signature(old, names), signature(new, names), "any")
    return pairs


def _counting_ids_hold(old: pd.DataFrame, new: pd.DataFrame) -> bool:
    """Decide whether to believe ids that only count the rows, where nothing else tells."""
    can_tell = _length(old) != _length(new) or bool(_shared(old, new, kinds.LABEL))
    return not can_tell or min(len(old), len(new)) < FEWEST_ROWS or _rows_in_order(old, new) > 0


def _without_inputs(
    old: pd.DataFrame, new: pd.DataFrame, named: bool, ids_count_rows: bool
) -> tuple[Pairs, BoolArray]:
    """Return the pairs, and the old rows that cannot be told from others that are still there."""
    by_id, alike = Pairs(len(old), len(new)), np.zeros(len(old), bool)
    if named:
        by_id.add(old[kinds.ID].to_numpy(), new[kinds.ID].to_numpy())
        if not ids_count_rows and 2 * by_id.count >= min(len(old), len(new)):
            return by_id, alike
    found = _identifier(old, new, lasting(old, new))
    if found and _scrambles(old, new, found) and _rows_in_order(old, new):
        found = None
    if found and (not named or found.pairs.count >= FEWEST_AGAINST_IDS):
        pairs = found.pairs
        pairs.add_between(found.old, found.new)
        paired = pairs.old_of >= 0
        if named and (pairs.old_of == by_id.old_of)[paired].all():
            return by_id, alike
        return pairs, ~pairs.old_paired & np.isin(found.old, found.new[~paired])
    pairs = Pairs(len(old), len(new))
    if named:
        return by_id if not ids_count_rows or _counting_ids_hold(old, new) else pairs, alike
    kept = _rows_in_order(old, new)
    pairs.add(_places(old, kept), _places(new))
    return pairs, (kept > 0) & (_places(old) > kept) & (_places(old) <= _length(new))


def _stayed(pairs: Pairs, old: pd.DataFrame, new: pd.DataFrame) -> bool:
    """Return whether every paired row is in its old place."""
    paired = pairs.old_of >= 0
    return bool((_places(old)[pairs.old_of[paired]] == _places(new)[paired]).all())


def _add_likely(likely: Pairs, old: pd.DataFrame, new: pd.DataFrame, named: bool) -> None:
    """Pair rows that have changed by their ids, file names or other columns; else by place."""
    for name in _shared(old, new, kinds.ID) + _shared(old, new, kinds.STEM):
        likely.add(old[name].to_numpy(), new[name].to_numpy())
    if likely.count == min(len(old), len(new)):
        return
    if found := _identifier(old, new, _shared(old, new, kinds.COLUMN)):
        likely.add(found.old, found.new)
    if not named or (not likely.count and _rows_in_order(old, new)):
        if _length(old) == _length(new) and _stayed(likely, old, new):
            likely.add(_places(old), _places(new))
        likely.add_between(np.ones(len(old), np.uint64), np.ones(len(new), np.uint64))


def match(old: pd.DataFrame, new: pd.DataFrame, ids_count_rows: bool, dropped: BoolArray) -> Match:
    """Match two tables of evidence. Ids that only count the rows give way to other evidence.

    `dropped` marks the old rows that a verdict has taken out of the exports.
    """
    named, alike = bool(_shared(old, new, kinds.ID)), np.zeros(len(old), bool)
    if _shared(old, new, kinds.INPUT):
        same = _by_input(old, new, named, dropped)
    else:
        same, alike = _without_inputs(old, new, named, ids_count_rows)
    likely = same.copy()
    for name in _shared(old, new, kinds.WORDS):
        likely.add(old[name].to_numpy(), new[name].to_numpy(), "as many")
    respelt = likely.count > same.count
    _add_likely(likely, old, new, named)
    if alike.any() and _stayed(same, old, new):
        likely.add(np.where(alike, _places(old), np.uint64(0)), _places(new))
    # A source that is mostly new may hold other items, or the same ones written in another way.
    unrecognised = 2 * same.count < min(len(old), len(new))
    in_doubt = ~same.old_paired & (likely.old_paired | alike | unrecognised)
    changed = in_doubt & (likely.old_paired | (not named) | ids_count_rows)
    many = changed.all() or changed.sum() > max(2, len(old) / 100)
    others = np.where(same.old_of < 0, likely.old_of, -1)
    return Match(same.old_of, others, in_doubt, bool(many or respelt or alike.any()))
