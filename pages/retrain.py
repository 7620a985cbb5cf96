"""Train a model on every label so far."""

from dlprio_core.web.pages import retrain

retrain.draw()
