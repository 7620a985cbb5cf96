"""The views that classification adds to the Regions page."""

from dlprio_core.tasks.classification.views import confusions, distances
from dlprio_core.web.pages.slots import RegionsView

VIEWS = [
    RegionsView("Confusions", confusions.draw),
    RegionsView("Kinds of mistake", distances.draw, of_models=True),
]
