"""Entity spans: each text has any number of marked parts, each of one class."""

from dlprio_core.tasks.spans.task import SpanTask

TASK = SpanTask()
