"""What a verdict can say."""

from collections.abc import Sequence
from enum import Enum

import numpy as np

from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.data.targets import parse, spell, widened
from dlprio_core.ranking.contract import AMBIGUOUS_CODE, UNSURE_CODE, UNUSABLE_CODE, WRONG_CODE


class Special(Enum):
    """An answer that is not a class. It equals no string, so no class name can collide with it."""

    UNUSABLE = "unusable"
    AMBIGUOUS = "ambiguous"
    UNSURE = "unsure"
    WRONG = "wrong"

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__


UNUSABLE, AMBIGUOUS, UNSURE, WRONG = Special
Answer = str | Special | float | Sequence[float]
CODES = {
    "unusable": UNUSABLE_CODE,
    "ambiguous": AMBIGUOUS_CODE,
    "unsure": UNSURE_CODE,
    "wrong": WRONG_CODE,
}
KINDS = {code: kind for kind, code in CODES.items()}


def encode(answer: object, classes: Sequence[str], item_id: str) -> tuple[str, str]:
    """An answer as it is stored: its kind, and the class name if it is a class."""
    if answer is Special.WRONG:
        raise DlprioError(f'Item "{item_id}": WRONG is for a regression. Name the right class.')
    if isinstance(answer, Special):
        return answer.value, ""
    if not isinstance(answer, str):
        raise DlprioError(
            f'Item "{item_id}": {answer!r} is not a class name. Give the name as text, never an '
            "index; or UNUSABLE, AMBIGUOUS or UNSURE."
        )
    if answer not in classes:
        raise DlprioError(
            f'Item "{item_id}": "{answer}" is not one of the {len(classes)} classes.'
            + did_you_mean(answer, classes)
        )
    return "class", str(answer)


def encode_values(answer: object, width: int, item_id: str) -> tuple[str, str]:
    """A regression's answer as it is stored. Values may be numbers, or a label's own text."""
    if isinstance(answer, str) and answer == Special.WRONG.value:
        answer = Special.WRONG
    if isinstance(answer, Special):
        return answer.value, ""
    try:
        array = np.ravel(parse(answer) or [] if isinstance(answer, str) else np.asarray(answer))
    except ValueError:
        array = np.zeros(0)
    if array.dtype.kind not in "fiu" or len(array) != width or not np.isfinite(array).all():
        raise DlprioError(
            f'Item "{item_id}": {answer!r} is not {width} number(s). Give the right values, or '
            "WRONG, UNUSABLE or UNSURE."
        )
    return "values", spell(widened(array))


def decode(kind: str, value: str) -> Answer:
    if kind == "values":
        values = parse(value) or []
        return values[0] if len(values) == 1 else values
    return value if kind == "class" else Special(kind)


def from_code(code: int, classes: Sequence[str]) -> Answer:
    return classes[code] if code >= 0 else Special(KINDS[code])
