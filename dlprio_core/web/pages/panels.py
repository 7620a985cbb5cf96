"""What a task adds to the Overview and Items pages."""

from collections.abc import Callable
from typing import NamedTuple

from dlprio_core.browsing.catalogue import Catalogue
from dlprio_core.core.plugins import Slot
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.web.server.state import Server


class PartsView(NamedTuple):
    """Shows the parts of a split's labels, such as boxes, in place of its items."""

    title: str
    draw: Callable[[Server, Catalogue], None]


OVERVIEW_SLOT = Slot[Callable[[ReviewQueue], None]]("views", "OVERVIEW")
PARTS_SLOT = Slot[PartsView]("views", "PARTS")
