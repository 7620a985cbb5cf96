"""Results that are kept until what they were computed from changes."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Result = TypeVar("Result")


class Memo:
    """Holds one result under each name, with the state that it was computed in."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[object, Any]] = {}

    def get(self, name: Hashable, state: object, compute: Callable[[], Result]) -> Result:
        """Return the kept result if its state equals this one, and else compute it afresh."""
        kept = self._kept.get(name)
        if kept is None or kept[0] != state:
            kept = self._kept[name] = state, compute()
        result: Result = kept[1]
        return result
