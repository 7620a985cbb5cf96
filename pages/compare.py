"""How each method would have done, on items whose truth is known."""

from dlprio_core.web.pages import compare

compare.draw()
