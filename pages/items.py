"""Browse, search and answer any item."""

from dlprio_core.web.pages import items

items.draw()
