"""One's own verdicts, to look at again and change."""

from dlprio_core.web.pages.team import own

own.draw()
