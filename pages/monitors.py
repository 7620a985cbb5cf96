"""Monitor boxes and metamorphic relations: what they say, and how far to trust them."""

from dlprio_core.monitors import page

page.draw()
