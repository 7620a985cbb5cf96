"""The people, their agreement, the rules of review, and adjudication."""

from dlprio_core.web.pages import team

team.draw()
