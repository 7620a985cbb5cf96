"""Where the model fails: a map, regions, slices, confusions and versions."""

from dlprio_core.web.pages import regions

regions.draw()
