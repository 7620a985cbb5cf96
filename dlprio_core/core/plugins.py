"""How tasks and features add their parts to code that does not import them.

A plug-in is a package: one of `tasks/`, or one of FEATURES. Code that takes parts declares a Slot,
and a plug-in fills it by defining that name in that module. A module is imported only when its slot
is read, so a command loads no page. A plug-in that is a single module defines every name there.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Generic, TypeVar

FEATURES = ("dlprio_core.monitors", "dlprio_core.traces")

Part = TypeVar("Part")


@dataclass(frozen=True)
class Slot(Generic[Part]):
    """The value called `name` in a plug-in's `module`."""

    module: str
    name: str

    def of(self, plugin: str) -> Part | None:
        """Return what the plug-in has put in this slot, or None if nothing."""
        home = import_module(plugin)
        if hasattr(home, "__path__"):
            if find_spec(f"{plugin}.{self.module}") is None:
                return None
            home = import_module(f"{plugin}.{self.module}")
        return getattr(home, self.name, None)


class ListSlot(Slot[Sequence[Part]]):
    """A slot to which each plug-in may add any number of parts."""

    def parts(self, *tasks: str) -> list[Part]:
        """Return the parts of these tasks' plug-ins, followed by those of every feature."""
        return [part for plugin in (*tasks, *FEATURES) for part in self.of(plugin) or ()]
