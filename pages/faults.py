"""The labelled items that are most likely mislabelled or unusable."""

from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.web.pages import review

review.draw(FAULTS)
