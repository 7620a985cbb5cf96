"""What a task must say of a view that it adds to the Regions page."""

from collections.abc import Callable
from typing import NamedTuple

from dlprio_core.core.plugins import ListSlot
from dlprio_core.insights.rates import Rates
from dlprio_core.web.server.state import Server


class RegionsView(NamedTuple):
    title: str
    draw: Callable[[Server, Rates], None]
    of_models: bool = False
    """It is only for a queue that judges the model."""


VIEWS_SLOT = ListSlot[RegionsView]("views", "VIEWS")
