"""Regression: each item has one or more numbers, which may be landmarks on its image."""

from dlprio_core.tasks.regression.task import Regression

TASK = Regression()
