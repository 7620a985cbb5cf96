"""The pool's items that are most worth a label."""

from dlprio_core.core.queue_kinds import LABELS
from dlprio_core.web.pages import review

review.draw(LABELS)
