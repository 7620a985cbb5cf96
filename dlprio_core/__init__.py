"""dlprio finds what a model gets wrong, and what its labels get wrong.

The names below are the whole public Python API; every submodule is internal. See docs/api.md.
"""

from dlprio_core.errors import DlprioError
from dlprio_core.project import Project
from dlprio_core.review.answers import Special as _Special

UNUSABLE = _Special.UNUSABLE
AMBIGUOUS = _Special.AMBIGUOUS
UNSURE = _Special.UNSURE
WRONG = _Special.WRONG

__all__ = ["AMBIGUOUS", "UNSURE", "UNUSABLE", "WRONG", "DlprioError", "Project"]
