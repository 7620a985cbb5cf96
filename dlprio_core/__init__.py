"""dlprio finds what a model gets wrong, and what its labels get wrong.

The names below are the whole public Python API; every submodule is internal. See docs/api.md.
They load on first use, so that production code with a Guard imports no project or store.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dlprio_core.core.answers import AMBIGUOUS, UNSURE, UNUSABLE, WRONG
    from dlprio_core.core.errors import DlprioError
    from dlprio_core.core.shapes import Box, Span
    from dlprio_core.monitors.guard.guard import Guard
    from dlprio_core.monitors.policing import Relation, police
    from dlprio_core.monitors.relations import relation
    from dlprio_core.project import Project
    from dlprio_core.traces.chain import Chain
    from dlprio_core.traces.detector import Detector

__all__ = [
    "AMBIGUOUS",
    "UNSURE",
    "UNUSABLE",
    "WRONG",
    "Box",
    "Chain",
    "Detector",
    "DlprioError",
    "Guard",
    "Project",
    "Relation",
    "Span",
    "police",
    "relation",
]
_HOMES = {
    **dict.fromkeys(("AMBIGUOUS", "UNSURE", "UNUSABLE", "WRONG"), "core.answers"),
    **dict.fromkeys(("Box", "Span"), "core.shapes"),
    "Chain": "traces.chain",
    "Detector": "traces.detector",
    "DlprioError": "core.errors",
    "Guard": "monitors.guard.guard",
    "Project": "project",
    "Relation": "monitors.policing",
    "police": "monitors.policing",
    "relation": "monitors.relations",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
