"""How good the model is, how much is still unfound, and whether to go on."""

from dlprio_core.web.pages import overview

overview.draw()
