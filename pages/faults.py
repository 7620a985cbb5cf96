"""The labelled items that are most likely mislabelled or unusable."""

from dlprio_core.web.pages import review

review.draw("faults")
