"""The labelled items that are most likely mislabelled or unusable."""

from dlprio_core.web import review

review.draw("faults")
