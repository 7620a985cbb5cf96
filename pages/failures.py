"""The pool items that the model most likely gets wrong."""

from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.web.pages import review

review.draw(FAILURES)
