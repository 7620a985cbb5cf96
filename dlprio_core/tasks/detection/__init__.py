"""Object detection: each image has any number of boxes, each of one class."""

from dlprio_core.tasks.detection.task import Detection

TASK = Detection()
