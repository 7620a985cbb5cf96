"""What a verdict can say."""

from collections.abc import Sequence
from enum import Enum

from dlprio_core.errors import DlprioError, did_you_mean
from dlprio_core.rankers.base import AMBIGUOUS_CODE, UNSURE_CODE, UNUSABLE_CODE


class Special(Enum):
    """An answer that is not a class. It equals no string, so no class name can collide with it."""

    UNUSABLE = "unusable"
    AMBIGUOUS = "ambiguous"
    UNSURE = "unsure"

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__


Answer = str | Special
CODES = {"unusable": UNUSABLE_CODE, "ambiguous": AMBIGUOUS_CODE, "unsure": UNSURE_CODE}
KINDS = {code: kind for kind, code in CODES.items()}


def encode(answer: object, classes: Sequence[str], item_id: str) -> tuple[str, str]:
    """An answer as it is stored: its kind, and the class name if it is a class."""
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


def decode(kind: str, value: str) -> Answer:
    return value if kind == "class" else Special(kind)


def from_code(code: int, classes: Sequence[str]) -> Answer:
    return classes[code] if code >= 0 else Special(KINDS[code])
