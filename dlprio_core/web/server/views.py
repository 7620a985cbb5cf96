"""The rows of the views that are open, which must not move while somebody answers them."""

import threading
from collections import OrderedDict

from dlprio_core.browsing.catalogue import Catalogue
from dlprio_core.browsing.finding import rows_of
from dlprio_core.browsing.view import View
from dlprio_core.core.arrays import IntArray
from dlprio_core.data.split import Split

MOST_KEPT = 16


class OpenViews:
    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[str, View], tuple[Split, IntArray]] = OrderedDict()
        self._lock = threading.Lock()

    def rows(self, catalogue: Catalogue, view: View, visit: str) -> IntArray:
        """Return the view's rows as they were when this visit began, if that is still known."""
        with self._lock:
            kept = self._kept.get((visit, view))
        if kept is None or kept[0].key != catalogue.split.key:
            kept = catalogue.split, rows_of(catalogue, view)
        with self._lock:
            self._kept[visit, view] = kept
            self._kept.move_to_end((visit, view))
            if len(self._kept) > MOST_KEPT:
                self._kept.popitem(last=False)
        return kept[1]
