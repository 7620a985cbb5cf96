"""What the corrected labels are worth to the model."""

from dlprio_core.web.pages import repair

repair.draw()
