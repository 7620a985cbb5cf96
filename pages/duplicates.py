"""Near-copies with conflicting labels, and leaks between the splits."""

from dlprio_core.web.pages import duplicates

duplicates.draw()
