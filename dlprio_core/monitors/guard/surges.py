"""Noticing that a guard flags far more than it was calibrated to."""

import logging
import threading

log = logging.getLogger("dlprio")
WINDOW, SURGE = 200, 0.25


class Surges:
    """Warns once per surge of rejections. It cannot refuse: a flood of foreign inputs, which the
    guard is there to reject, looks the same as another model that hides behind its outputs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seen, self._rejected, self._surging = 0, 0, False

    def add(self, seen: int, rejected: int) -> None:
        with self._lock:
            self._seen, self._rejected = self._seen + seen, self._rejected + rejected
            if self._seen < WINDOW:
                return
            surging = self._rejected > SURGE * self._seen
            if surging and not self._surging:
                log.warning(
                    "The guard rejected %d of the last %d inputs. They are unlike the project's, "
                    "or the model is not the one that the guard was exported with.",
                    self._rejected,
                    self._seen,
                )
            self._seen, self._rejected, self._surging = 0, 0, surging
