"""A set of tags for each item."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dlprio_core.core.arrays import BoolArray
from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.core.labels import Labels, LabelTexts
from dlprio_core.core.literals import compact, literal
from dlprio_core.data.classes import positions

SEPARATORS = ",;|#\n/ "
"""The likeliest first."""
_ENTRY = r"'[^']*'|[\w.]+"


def listed(cell: str) -> list[str] | None:
    """Return the tags of a cell that is a list, as JSON, Python or NumPy writes one.

    An object lists the keys that are true. A row of 0 and 1 is left for the reader to recognise.
    """
    if cell[:1] + cell[-1:] not in ("[]", "()", "{}"):
        return None
    is_numpys = re.fullmatch(r"\[(\s*('[^']*'|[\w.]+(?![\w.])))+\s*\]", cell)
    value = literal(f"[{','.join(re.findall(_ENTRY, cell))}]" if is_numpys else cell)
    if isinstance(value, dict) and all(each in (0, 1) for each in value.values()):
        value = [tag for tag in value if value[tag]]
    if not isinstance(value, list | tuple | set):
        return None
    tags = [str(int(tag)) if tag in (0, 1) else tag for tag in value]
    return [str(t).strip() for t in tags] if all(type(t) in (str, int) for t in tags) else None


def parted(cell: str, separator: str) -> list[str]:
    tags = listed(cell)
    return [tag for tag in map(str.strip, cell.split(separator)) if tag] if tags is None else tags


def text_of(tags: Iterable[str]) -> str:
    return compact(sorted(set(tags)))


@dataclass(frozen=True)
class Tags(Labels):
    """`values` is (items, classes), and true where the item has the tag."""

    def texts(self) -> LabelTexts:
        texts, names = np.full(len(self), None, object), np.array(self.classes, object)
        packed = np.packbits(self.values[self.present], axis=1)
        sets, places = np.unique(packed, axis=0, return_inverse=True)
        each = [text_of(names[bits]) for bits in np.unpackbits(sets, 1, len(names)).astype(bool)]
        texts[self.present] = np.array(each, object)[places.ravel()]
        return texts

    def _indices(self, text: str | None) -> list[int] | None:
        if not isinstance(text, str) or not text.strip():
            return None
        tags = [text] if text in self.classes else listed(text)
        if tags is None:
            tags = list(filter(None, map(str.strip, re.split("[,;|#]", text))))
        known = positions(tags, self.classes)
        return [known[tag] for tag in tags] if known.keys() == set(tags) else None

    def parse(self, texts: Sequence[str | None]) -> Self:
        read = {text: self._indices(text) for text in set(texts)}
        values = np.zeros((len(texts), len(self.classes)), bool)
        for row, text in enumerate(texts):
            values[row, read[text] or []] = True
        return type(self)(
            values, np.array([read[t] is not None for t in texts], bool), self.classes
        )

    def encode(self, answer: object) -> str:
        tags = answer
        if isinstance(answer, str):
            tags = [answer] if answer in self.classes or listed(answer) is None else listed(answer)
        if not isinstance(tags, list | tuple | set | frozenset | np.ndarray):
            raise DlprioError(f"{answer!r} is not a list of tags. If none applies, give [].")
        for tag in map(str, tags):
            if tag not in self.classes:
                hint = did_you_mean(tag, self.classes)
                raise DlprioError(f'"{tag}" is not one of the {len(self.classes)} tags.{hint}')
        return text_of(map(str, tags))

    def differs(self, other: Labels) -> BoolArray:
        return np.asarray(self.present & other.present & (self.values != other.values).any(axis=1))

    def mentions(self, indices: Sequence[int]) -> BoolArray:
        return np.asarray(self.present & self.values[:, list(indices)].any(axis=1))
