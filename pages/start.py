"""What to do next."""

from dlprio_core.web.pages import start

start.draw()
