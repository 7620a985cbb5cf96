"""Policing functions from metamorphic relations (Hoang et al. 2018), for any callable."""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from dlprio_core.core.errors import DlprioError

Pair = tuple[Any, Any]
"""An input, and the output that the program gave for it."""


def equal(first: Any, second: Any) -> bool:
    """Compare any values, arrays and tensors too, nested or not. NaN equals itself."""
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(equal(first[k], second[k]) for k in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(equal, first, second))
    if hasattr(first, "shape") and hasattr(second, "shape") and first.shape != second.shape:
        return False
    same = (first == second) | ((first != first) & (second != second))
    return bool(same.all() if hasattr(same, "all") else same)


@dataclass(frozen=True)
class Relation:
    """If `manipulate` turns one input into another, `holds(output, follow_up_output)` must be true.

    `manipulate` returns None for an input to which the relation does not apply. `moves(input,
    output)` gives what the output should become, if it does not simply stay.
    """

    name: str
    manipulate: Callable[..., Any]
    holds: Callable[[Any, Any], bool] = equal
    moves: Callable[[Any, Any], Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not all(map(callable, (self.manipulate, self.holds))):
            raise DlprioError("A Relation takes a name, then functions: `manipulate` and `holds`.")

    def kept(self, given: Any, output: Any, follow_up: Any) -> bool:
        return bool(self.holds(self.moves(given, output) if self.moves else output, follow_up))


@dataclass(frozen=True)
class Violation:
    """At least one pair of the `error_set` is wrong. Nothing here can say which."""

    relation: str
    error_set: tuple[Pair, Pair]
    """The original pair, then the follow-up."""


@dataclass(frozen=True)
class Event:
    """The paper's `normal` or `error`. `relation` and `error_set` are the first violation's."""

    output: Any
    violations: tuple[Violation, ...] = ()

    @property
    def kind(self) -> Literal["normal", "error"]:
        return "error" if self.violations else "normal"

    @property
    def relation(self) -> str | None:
        return self.violations[0].relation if self.violations else None

    @property
    def error_set(self) -> tuple[Pair, ...]:
        return self.violations[0].error_set if self.violations else ()


def checked(relations: "Relation | Iterable[Relation]") -> list[Relation]:
    listed = list(relations) if isinstance(relations, Iterable) else [relations]
    for relation in listed:
        if not isinstance(relation, Relation):
            raise DlprioError(f"{relation!r} is not a Relation. Use dp.Relation or dp.relation.")
    if len({relation.name for relation in listed}) < len(listed):
        raise DlprioError("Two relations have the same name. Give each its own.")
    return listed


def _copied(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except (TypeError, RuntimeError, copy.Error):  # such as a handle, or a tensor with a history
        return value


def police(
    program: Callable[..., Any], relations: Relation | Iterable[Relation]
) -> Callable[..., Event]:
    """Wrap a program, so that each call also runs its follow-up inputs and returns an Event.

    With several arguments, the input is their tuple: `manipulate` takes them and returns a tuple.
    Keywords go to every run unchanged. The program runs once per input, so it may be random.
    """
    listed = checked(relations)

    def policed(*arguments: Any, **keywords: Any) -> Event:
        def run(given: Any) -> Any:
            # On copies, so that a program that changes or reuses its data cannot forge a pair.
            parts = [given] if len(arguments) == 1 else given
            return _copied(program(*_copied(parts), **keywords))

        original = arguments[0] if len(arguments) == 1 else arguments
        output, violations = run(original), []
        for relation in listed:
            if (follow_up := relation.manipulate(*_copied(arguments))) is not None:
                other = run(follow_up)
                if not relation.kept(original, output, other):
                    pairs = (original, output), (follow_up, other)
                    violations.append(Violation(relation.name, pairs))
        return Event(output, tuple(violations))

    return policed
