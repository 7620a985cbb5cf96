"""The pool items that the model most likely gets wrong."""

from dlprio_core.web import review

review.draw("failures")
