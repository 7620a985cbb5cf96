"""Near-copies with conflicting labels, and leaks between the splits."""

from dlprio_core.web import duplicates

duplicates.draw()
