"""The classes: which overlap, and adding, merging and describing them."""

from dlprio_core.web.pages import classes

classes.draw()
