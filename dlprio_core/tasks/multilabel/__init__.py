"""Multi-label classification: each item has any number of tags."""

from dlprio_core.tasks.multilabel.task import MultiLabel

TASK = MultiLabel()
