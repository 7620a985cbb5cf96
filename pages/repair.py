"""What the corrected labels are worth to the model."""

from dlprio_core.web import repair

repair.draw()
