"""The classes as engineers have added, renamed and merged them, beside those of the sources."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray

BELOW_ALL = 15.0
"""No model has an output for an added class, so its logit lies this far under the lowest."""


class ClassEdit(NamedTuple):
    """Turns the classes `names` into the one class `into`. With no names, it adds that class."""

    names: tuple[str, ...]
    into: str


@dataclass(frozen=True)
class ClassMap:
    source: list[str]
    """The classes of the sources and the model, in the order of its outputs."""
    names: list[str]
    """The project's classes."""
    places: list[int]
    """Where each class of `source` is in `names`."""

    @classmethod
    def of(cls, source: list[str], edits: Iterable[ClassEdit] = ()) -> "ClassMap":
        """Apply the edits in turn. What a source has already taken over is not done twice."""
        names, now = source, source
        for edit in edits:
            moved = dict.fromkeys(edit.names, edit.into)
            now = [moved.get(name, name) for name in now]
            added = [] if edit.names else [edit.into]
            names = list(dict.fromkeys([*(moved.get(name, name) for name in names), *added]))
        place = {name: position for position, name in enumerate(names)}
        return cls(source, names, [place[name] for name in now])

    @cached_property
    def members(self) -> list[list[int]]:
        """For each of the project's classes, the positions in `source` of those that it holds."""
        members: list[list[int]] = [[] for _ in self.names]
        for position, place in enumerate(self.places):
            members[place].append(position)
        return members

    @cached_property
    def regroups(self) -> bool:
        """Whether more than names has changed."""
        return self.places != list(range(len(self.names)))

    @property
    def key(self) -> object:
        """What a result depends on, if it holds classes by position. A renaming leaves it valid."""
        return (self.source, self.places, len(self.names)) if self.regroups else self.source

    @cached_property
    def renamed(self) -> dict[str, str]:
        """The present name of each class of `source`."""
        return dict(zip(self.source, (self.names[place] for place in self.places), strict=True))

    @cached_property
    def homes(self) -> dict[str, int]:
        """Number the classes as a source does: a merged one as a member, an added one after all."""
        free, homes = count(len(self.source)), {}
        for name, members in zip(self.names, self.members, strict=True):
            namesakes = [member for member in members if self.source[member] == name]
            homes[name] = (namesakes or members)[0] if members else next(free)
        return homes

    def widened(self, aliases: Mapping[str, str]) -> "ClassMap":
        """Return the map for a source that also uses the added classes, and these other names."""
        added = {name: name for name, home in self.homes.items() if home >= len(self.source)}
        more = {k: v for k, v in (added | dict(aliases)).items() if k not in self.source}
        places = [self.names.index(name) for name in more.values()]
        return ClassMap([*self.source, *more], self.names, [*self.places, *places])

    def narrowing(self, wide: "ClassMap") -> "ClassMap":
        """Return the map from a widened source back to this one, in which added classes are -1."""
        known = len(self.source)
        homes = (self.homes[self.names[place]] for place in wide.places[known:])
        places = [*range(known), *(home if home < known else -1 for home in homes)]
        return ClassMap(wide.source, self.source, places)

    def indices(self, in_source: IntArray) -> IntArray:
        """Return the project's class for each position in `source`. -1 stays -1."""
        return np.array([*self.places, -1])[in_source]

    def are_added(self, indices: IntArray) -> BoolArray:
        """Mark the project's classes for which a model has no output."""
        return np.isin(indices, [place for place, own in enumerate(self.members) if not own])

    def logits(self, own: FloatArray) -> FloatArray:
        """Convert a model's (items, source) logits. A merged class has its members' probability."""
        return merged_logits(own, self.members) if self.regroups else own


def merged_logits(own: FloatArray, members: Sequence[Sequence[int]]) -> FloatArray:
    logits = np.array(own[:, [group[0] if group else 0 for group in members]])
    with np.errstate(invalid="ignore"):
        for place, group in enumerate(members):
            if not group:
                logits[:, place] = own.min(axis=1) - BELOW_ALL
            elif len(group) > 1:
                logits[:, place] = np.logaddexp.reduce(own[:, group], axis=1)
    return logits
