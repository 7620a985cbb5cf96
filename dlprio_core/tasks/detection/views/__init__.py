"""What detection adds to the Overview and Items pages."""

from dlprio_core.tasks.detection.views import crops, overview
from dlprio_core.web.pages.slots import PartsView

OVERVIEW = overview.draw
PARTS = PartsView("One class's boxes", crops.draw)
