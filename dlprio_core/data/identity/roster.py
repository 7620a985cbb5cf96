"""A split's items as they were last seen, each under a key that it keeps for good."""

import io
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import BoolArray, IntArray
from dlprio_core.core.files import array_key, digest
from dlprio_core.data.identity import evidence as kinds
from dlprio_core.data.identity.matching import Pairs, lasting, match, signature

OWN = ["key", "fingerprint", "first_id", "first_input", "row", "family", "doubted", "successor"]


@dataclass(frozen=True)
class Rows:
    """A source's present state."""

    ids: pd.Index
    hashes: pd.Index
    fingerprints: IntArray
    """What each item's would be, if it were new."""
    evidence: pd.DataFrame


@dataclass(frozen=True)
class Roster:
    """`entries` has the split's rows in order, then the items that have gone. Its columns:

    `key`, by which the log names the item, and `fingerprint`, by which audits and versions do;
    `first_id` and `first_input`, digests by which a log of database 3 does; `row`, or -1;
    `family`, a fingerprint that the entries of one item share if it was kept through a change;
    `doubted`, if it went in a way that nobody has decided on; `successor`, the fingerprint of the
    entry that has its id or place, or 0; and the evidence.
    """

    entries: pd.DataFrame

    @classmethod
    def first(cls, rows: Rows) -> "Roster":
        entries = _new_entries(rows, np.arange(len(rows.ids)), None)
        entries["first_id"] = kinds.of_texts(rows.ids)
        return cls(pd.concat([entries, rows.evidence], axis=1))

    @classmethod
    def load(cls, content: bytes) -> "Roster":
        return cls(pd.read_parquet(io.BytesIO(content)))

    def content(self) -> bytes:
        return bytes(self.entries.to_parquet(compression="zstd", index=False))

    @cached_property
    def present(self) -> pd.DataFrame:
        return self.entries.iloc[: int((self.entries["row"] >= 0).sum())]

    @cached_property
    def keys(self) -> pd.Index:
        return self._all_keys[: len(self.present)]

    @cached_property
    def fingerprints(self) -> IntArray:
        return np.asarray(self.present["fingerprint"].to_numpy(), np.int64)

    @cached_property
    def population(self) -> str:
        """A key of which item is in which row."""
        return array_key(self.fingerprints)

    @cached_property
    def _all_keys(self) -> pd.Index:
        return pd.Index(self.entries["key"], dtype=object)

    @cached_property
    def _rows(self) -> IntArray:
        """Each entry's row, or else its family's; and a last -1, for no entry."""
        rows, gone = self.entries["row"].to_numpy().copy(), self.entries.iloc[len(self.present) :]
        if len(gone):
            kin = self.present.drop_duplicates("family").set_index("family")["row"]
            rows[len(self.present) :] = kin.reindex(gone["family"], fill_value=-1)
        return np.r_[rows, -1]

    def entries_of(self, ids: pd.Series, keys: pd.Series) -> IntArray:
        """Return the entry of each record of the log, or -1.

        Database 3 stored the input's hash, or nothing, where the key now is. That is the key of an
        input that has no copy; other records go by the id that the item had when first seen.
        """
        stored = keys.to_numpy(dtype=object)
        found: IntArray = self._all_keys.get_indexer(pd.Index(stored, dtype=object))
        if (left := found < 0).any():
            firsts = self.entries[self.entries["first_id"] != 0].drop_duplicates("first_id")
            places = pd.Index(firsts["first_id"]).get_indexer(kinds.of_texts(ids[left]))
            then = np.append(firsts["first_input"].to_numpy(), np.uint64(0))[places]
            hashes = kinds.of_texts(stored[left])
            fits = (then == hashes) | (then == 0) | (hashes == 0)
            found[left] = np.where(fits, np.r_[firsts.index, -1][places], -1)
        return found

    def locate(self, ids: pd.Series, keys: pd.Series) -> IntArray:
        return self._rows[self.entries_of(ids, keys)]

    def rows_of_keys(self, keys: Collection[str]) -> IntArray:
        """Return today's row of each key, or of the one key that starts so; else -1."""
        length = max(map(len, keys), default=0)
        starts = pd.Series(self._rows[:-1], index=self._all_keys.str[:length])
        lone = starts[~starts.index.duplicated(keep=False)]
        return np.asarray(lone.reindex(list(keys), fill_value=-1).to_numpy(), np.int64)

    @cached_property
    def _all_fingerprints(self) -> pd.Index:
        return pd.Index(self.entries["fingerprint"])

    def rows_of(self, fingerprints: IntArray) -> IntArray:
        return self._rows[self._all_fingerprints.get_indexer(fingerprints)]

    @cached_property
    def doubted(self) -> BoolArray:
        """Which entries await a decision, on themselves or on the last of their family."""
        families = self.entries["family"]
        return np.asarray(families.isin(families[self.entries["doubted"]]) & (self._rows[:-1] < 0))

    @cached_property
    def successors(self) -> IntArray:
        """Today's row of the item that has taken each entry's id or place, or -1."""
        own = pd.Series(self.rows_of(self.entries["successor"].to_numpy()))
        return np.where(self.doubted, own.groupby(self.entries["family"]).transform("max"), -1)

    def have_same_words(self, entries: IntArray) -> bool:
        """Return whether these entries' successors are texts that differ only in spelling."""
        if kinds.WORDS not in self.entries:
            return False
        words, rows = self.entries[kinds.WORDS].to_numpy(), self.successors[entries]
        return bool((words[entries] == words[rows])[rows >= 0].all())

    def decided(self, keep: bool) -> "Roster":
        """Take each successor for the item that it replaced, if `keep`; else end every doubt."""
        entries, kept = self.entries, keep & (self.successors >= 0)
        merged = entries["family"].to_numpy()[self.successors[kept]]
        into = pd.Series(merged, index=entries["family"][kept]).groupby(level=0).first()
        places = into.index.get_indexer(entries["family"])
        families = np.where(places >= 0, np.r_[into.to_numpy(), 0][places], entries["family"])
        left = entries["doubted"] & keep & ~kept
        return Roster(entries.assign(family=families, doubted=left, successor=0))

    def following(self, rows: Rows, used: BoolArray, dropped: BoolArray) -> tuple["Roster", bool]:
        """Return the roster of the source's new state, and whether the change is sweeping.

        Of the items that have gone, it remembers the `used` entries, which the log names.
        `dropped` marks those that a verdict has taken out of the exports.
        """
        old, count = self.entries, len(self.present)
        counted = kinds.ID in rows.evidence and kinds.counts_rows(rows.ids)
        found = match(self.present.drop(columns=OWN), rows.evidence, counted, dropped[:count])
        was = _with_returned(old.iloc[count:], rows.evidence, found.same, counted)
        known, fresh = np.flatnonzero(was >= 0), np.flatnonzero(was < 0)
        parts = [old.loc[was[known], OWN].set_index(known), _new_entries(rows, fresh, old)]
        present = pd.concat(parts).sort_index().assign(doubted=False, successor=0)
        present = pd.concat([present.assign(row=present.index), rows.evidence], axis=1)
        if kinds.INPUT in old and kinds.INPUT not in present:  # its files may only be out of reach
            present[kinds.INPUT] = np.append(old[kinds.INPUT].to_numpy(), np.uint64(0))[was]

        successors, doubted = old["successor"].to_numpy().copy(), old["doubted"].to_numpy().copy()
        replacing = np.flatnonzero(found.likely >= 0)
        successors[found.likely[replacing]] = present["fingerprint"].to_numpy()[replacing]
        doubted[:count] = found.in_doubt
        # An item that was replaced twice is offered to the latest in line.
        through = pd.Index(old["fingerprint"]).get_indexer(old["successor"])
        again = (through >= 0) & (successors[through] != 0)
        successors[again] = successors[through[again]]
        gone = old.assign(row=-1, successor=successors, doubted=doubted)
        needed = used | (successors != 0) | old["family"].duplicated(keep=False)
        gone = gone[needed & ~np.isin(old.index, was)]
        entries = _stacked(present, gone)
        return Roster(entries), found.sweeping and bool(entries["doubted"].any())

    def unrecognised(self) -> "Roster":
        """Put it in doubt that a first roster's rows are those that database 3 knew by number."""
        earlier = self.entries[OWN].assign(row=-1, doubted=True)
        renewed = (~self.fingerprints).astype(np.int64)
        earlier = earlier.assign(key=[digest(key.encode()) for key in self.keys], successor=renewed)
        now = self.entries.assign(fingerprint=renewed, family=renewed, first_id=np.uint64(0))
        return Roster(_stacked(now, earlier))

    def with_replaced(self, hashes: list[str], rows: IntArray) -> "Roster":
        """Add inputs that a log of database 3 names, and the rows that now have their ids."""
        fingerprints = np.array([_fingerprint(name) for name in hashes], np.int64)
        gone = pd.DataFrame({"key": hashes, "fingerprint": fingerprints, "family": fingerprints})
        gone = gone.assign(row=-1, doubted=True, successor=self.fingerprints[rows])
        gone[kinds.INPUT] = kinds.of_texts(hashes)
        return Roster(_stacked(self.entries, gone[~gone["fingerprint"].isin(self.fingerprints)]))


def _stacked(*tables: pd.DataFrame) -> pd.DataFrame:
    """Put tables one below the other, with 0 for the digests that one lacks."""
    names = list(dict.fromkeys(name for table in tables for name in table))
    filled = [table.reindex(columns=names, fill_value=np.uint64(0)) for table in tables]
    whole = pd.concat([table for table in filled if len(table)], ignore_index=True)
    return whole[[name for name in names if name in OWN or whole[name].any()]]


def _with_returned(
    gone: pd.DataFrame, new: pd.DataFrame, same: IntArray, counted: bool
) -> IntArray:
    """Add to the matched rows those that are items which had gone."""
    own = [kinds.INPUT] if counted else [kinds.INPUT, kinds.ID]
    shared, other = [name for name in own if name in gone and name in new], lasting(gone, new)
    attempts = [shared, shared[:1]] if shared else [other, *([name] for name in other)]
    pairs = Pairs(len(gone), int((same < 0).sum()))
    for names in filter(None, attempts):
        marks = signature(new, names)
        # A column alone may hold ranks or counts, which a new row inherits from one that has gone.
        is_cell = len(names) == 1 and len(other) > 1 and names[0].startswith(kinds.COLUMN)
        if shared or (pd.Index(marks).is_unique and not is_cell):
            pairs.add(signature(gone, names), marks[same < 0], "any" if shared else "unique")
    was = same.copy()
    was[same < 0] = np.r_[gone.index, -1][pairs.old_of]
    return was


def _fingerprint(key: str) -> int:
    return int.from_bytes(bytes.fromhex(key[:16]), "little", signed=True)


def _new_entries(rows: Rows, fresh: IntArray, old: pd.DataFrame | None) -> pd.DataFrame:
    """Make entries whose keys follow from the items alone, as far as that keeps them apart."""
    table, ids = rows.evidence.iloc[fresh], rows.ids[fresh]
    if kinds.INPUT in table:
        keys = rows.hashes[fresh].tolist()
        clashes = rows.hashes.duplicated(keep=False)[fresh]
    else:
        marks = ids if kinds.ID in table else signature(table, lasting(table, table)).tolist()
        keys = [digest(str(mark).encode(errors="surrogatepass")) for mark in marks]
        clashes = pd.Index(keys, dtype=object).duplicated()
    fingerprints = rows.fingerprints[fresh].copy()
    if old is not None:
        clashes |= pd.Index(keys, dtype=object).isin(old["key"])
    taken = {*keys, *([] if old is None else old["key"])} if clashes.any() else set()
    for place in np.flatnonzero(clashes).tolist():
        while keys[place] in taken:
            keys[place] = digest(f"{keys[place]} {fresh[place]}".encode())
        taken.add(keys[place])
    if old is not None:
        # A row number's fingerprint may be that of an item which has gone and been forgotten.
        unsafe = clashes | np.isin(fingerprints, old["fingerprint"])
        if kinds.INPUT not in table and kinds.ID not in table:
            unsafe[:] = True
        fingerprints[unsafe] = [_fingerprint(keys[p][16:]) for p in np.flatnonzero(unsafe)]
    none = np.zeros(len(fresh), np.uint64)
    values = {
        "key": pd.Series(keys, index=fresh, dtype=object),
        "fingerprint": fingerprints,
        "first_id": table[kinds.ID].to_numpy() if kinds.ID in table else none,
        "first_input": table[kinds.INPUT].to_numpy() if kinds.INPUT in table else none,
        "row": fresh,
        "family": fingerprints,
        "doubted": False,
        "successor": 0,
    }
    return pd.DataFrame(values, index=fresh)
