"""Classification: each item belongs to one class."""

from dlprio_core.tasks.classification.task import Classification

TASK = Classification()
