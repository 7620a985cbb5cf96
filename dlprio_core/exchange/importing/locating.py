"""Locating the item that a file means. Its content wins over its id, above all a row number."""

import unicodedata
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import digest
from dlprio_core.data.identity.evidence import counts_rows
from dlprio_core.data.joining import matcher
from dlprio_core.data.modalities import images
from dlprio_core.data.modalities.contents import Packed
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.split import Split
from dlprio_core.exchange.importing.statement import Mention, Statement, quoted, refusal

Place = tuple[str, int]
"""A split's name, and a row."""


class Location(NamedTuple):
    places: list[Place]
    by_number: bool
    """Nothing but a row number says so."""


class Locator:
    """Locates items in one split."""

    def __init__(self, split: Split, items: Sequence[Mention]) -> None:
        self.split = split
        keys = list({item.key for item in items if item.key})
        self._row_of_key = dict(zip(keys, split.roster.rows_of_keys(keys).tolist(), strict=True))

    @cached_property
    def _positional(self) -> bool:
        """Its ids are row numbers, even if the source writes them out."""
        return self.split.numbered or counts_rows(self.split.ids)

    @cached_property
    def _row_of_name(self) -> Callable[[str], int]:
        return matcher(list(self.split.ids), self.split.paths)

    @cached_property
    def _rows_of_hash(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(self.split.hashes):
            rows.setdefault(name, []).append(row)
        return rows

    def _hash(self, item: Mention) -> str:
        """Return the hash of the input that the file itself holds, or ""."""
        inputs = self.split.inputs
        if isinstance(inputs, Texts) and item.text:
            forms = item.text, unicodedata.normalize("NFC", item.text)
            written, composed = (digest(form.encode(errors="replace")) for form in forms)
            return written if written in self._rows_of_hash else composed
        if inputs is None or item.content is None:
            return ""
        content = item.content()
        file = images.EncodedImages(Packed.of([content]))
        if isinstance(inputs, images.ArrayImages) and not file.examine(0).problem:
            return digest(np.asarray(file.open(0)).tobytes())
        return digest(content)

    def _by_key(self, item: Mention) -> int:
        """Return the row of its key; or of its id, where one side has no content to differ."""
        row = self._row_of_key[item.key]
        if row >= 0 or self._positional:
            return row
        of_id_alone = digest(item.id.encode(errors="surrogatepass")).startswith(item.key)
        return self._row_of_name(item.id) if self.split.inputs is None or of_id_alone else -1

    def _holds_text(self, row: int, text: str) -> bool:
        """Return whether the text is the item's, or one of the columns that make that up."""
        inputs = self.split.inputs
        return isinstance(inputs, Texts) and f"\n{text}\n" in f"\n{inputs.text(row).strip()}\n"

    def row_of(self, item: Mention) -> tuple[int, bool]:
        """Return the item's row or -1, and whether nothing but a row number says so."""
        if item.key:
            return self._by_key(item), False
        name = item.id.removesuffix(".0") if self._positional else item.id  # 4.0 is row 4
        by_id = self._row_of_name(name) if name else -1
        has_path = bool(item.path) and item.path != item.id
        by_path = self._row_of_name(item.path) if has_path else -1
        path_wins = by_id < 0 or (self._positional and bool(self.split.paths))
        row = by_path if by_path >= 0 and path_wins else by_id
        if wanted := self._hash(item):
            if copies := self._rows_of_hash.get(wanted):
                return min(copies, key=lambda copy: abs(copy - row)), False
            if self._positional and not (row >= 0 and self._holds_text(row, item.text)):
                return -1, False
            return row, False
        if self._positional and self.split.paths and (by_path >= 0 or (item.is_task and has_path)):
            return by_path, False
        return row, self._positional


def locate(splits: Sequence[Split], statements: Sequence[Statement]) -> list[Location]:
    """Return where each statement's item is, in the splits that it may be in."""
    locators, located = [Locator(split, [s.item for s in statements]) for split in splits], []
    for item in (statement.item for statement in statements):
        asked = [locator for locator in locators if item.split in (None, locator.split.name)]
        found = [(locator.split.name, *locator.row_of(item)) for locator in asked]
        places = [(name, row) for name, row, _ in found if row >= 0]
        located.append(Location(places, any(by_number for _, _, by_number in found)))
    return located


def has_gone(statement: Statement, location: Location) -> bool:
    """Return whether the file surely means an item that was exported, and is no longer there."""
    item = statement.item
    return not location.places and bool(item.key or item.is_task or item.content)


def not_one_item(statement: Statement, location: Location, names: Sequence[str]) -> DlprioError:
    item = statement.item
    if location.places:
        problem = f"{item.name} is in both train and the pool. Say which with split (--split)."
    elif item.text and item.id and not location.by_number:
        problem = (
            f"{item.name}, with the text {quoted(item.text)}, is not one item of "
            f"{' or '.join(names)}. To go by the ids alone, remove the column of texts."
        )
    else:
        problem = f"{item.name} is not one item of {' or '.join(names)}."
    return refusal(statement.where, problem)
