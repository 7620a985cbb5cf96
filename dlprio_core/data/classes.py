"""Class names, and their positions in the project's one list of classes."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from dlprio_core.core.errors import DlprioError
from dlprio_core.data.split import Split

BITS = {"0": "0", "1": "1", "false": "0", "true": "1"}


def spelling(label: str) -> str:
    """Return what two spellings of one class share: `Cat` and `cat `, `3` and `3.0`."""
    folded = unicodedata.normalize("NFKC", label).strip().casefold()
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", folded)


def is_index(label: str) -> bool:
    return re.fullmatch(r"0|[1-9]\d{0,8}", label) is not None


def are_bits(cells: Iterable[str]) -> bool:
    """Return whether cells hold only 0 and 1, or False and True, where they hold anything."""
    values = set(cells) - {""}
    return bool(values) and all(spelling(value) in BITS for value in values)


def without(words: Sequence[str], cells: Iterable[str | None]) -> list[str]:
    """Empty the cells that hold one of the words, in any spelling."""
    absent = set(map(spelling, words))
    return ["" if not cell or (absent and spelling(cell) in absent) else cell for cell in cells]


@lru_cache(8)
def _lookups(classes: tuple[str, ...]) -> tuple[dict[str, int], dict[str, int], bool]:
    """Return the positions by name and by spelling, and whether any name is a number."""
    exact = {name: position for position, name in enumerate(classes)}
    loose = {spelling(name): position for name, position in exact.items()}
    if len(classes) == 2 and are_bits(classes):  # False is 0, and True is 1
        bits = {BITS[word]: position for word, position in loose.items() if word}
        loose = {word: bits[bit] for word, bit in BITS.items() if bit in bits} | loose
    return exact, loose, any(map(is_index, classes))


def positions(names: Iterable[str], classes: Sequence[str]) -> dict[str, int]:
    """Return each name's position: by its exact name, else another spelling, else as an index."""
    exact, loose, numbers_are_names = _lookups(tuple(classes))
    found = {}
    for name in names:
        if name in exact or spelling(name) in loose:
            found[name] = exact[name] if name in exact else loose[spelling(name)]
        elif is_index(name) and not numbers_are_names and int(name) < len(classes):
            found[name] = int(name)
    return found


def column_order(split: Split, classes: Sequence[str]) -> list[int]:
    """Return, for each of `classes`, its column in the outputs that the split brings."""
    found = positions(split.classes, classes)
    columns = {found[name]: column for column, name in enumerate(split.classes) if name in found}
    if split.classes and (len(columns) != len(classes) or len(split.classes) != len(classes)):
        raise DlprioError(
            f"{split.source} has outputs for {', '.join(split.classes[:12])}, but the project's "
            f"classes are {', '.join(classes[:12])}. Give both the same names."
        )
    return [columns.get(position, position) for position in range(len(classes))]
