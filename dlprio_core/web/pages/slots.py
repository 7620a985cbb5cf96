"""What a task adds to the Overview, Items and Regions pages."""

from collections.abc import Callable
from typing import NamedTuple

from dlprio_core.browsing.catalogue import Catalogue
from dlprio_core.core.plugins import ListSlot, Slot
from dlprio_core.insights.rates import Rates
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.web.server.state import Server


class PartsView(NamedTuple):
    """Shows the parts of a split's labels, such as boxes, in place of its items."""

    title: str
    draw: Callable[[Server, Catalogue], None]


class RegionsView(NamedTuple):
    title: str
    draw: Callable[[Server, Rates], None]
    of_models: bool = False
    """It is only for a queue that judges the model."""


OVERVIEW_SLOT = Slot[Callable[[ReviewQueue], None]]("views", "OVERVIEW")
PARTS_SLOT = Slot[PartsView]("views", "PARTS")
VIEWS_SLOT = ListSlot[RegionsView]("views", "VIEWS")
