"""The limit on failed sign-ins."""

import threading
import time

from dlprio_core.review.names import folded

WINDOW_SECONDS = 15 * 60
LIMITS = {"both": 5, "address": 30, "name": 50}
"""The name's own limit is the highest, so that one stranger cannot lock its owner out."""


class Attempts:
    def __init__(self) -> None:
        self._failed: dict[tuple[str, ...], list[float]] = {}
        self._lock = threading.Lock()

    @staticmethod
    def _keys(name: str, address: str) -> list[tuple[str, ...]]:
        name = folded(name)[:100]
        return [("both", name, address), ("address", address), ("name", name)]

    def begin(self, name: str, address: str) -> float:
        """Return the seconds to wait; or 0, and count the attempt failed until it `succeeded`.

        Counting first keeps attempts made side by side within the limit too.
        """
        now, keys = time.monotonic(), self._keys(name, address)
        with self._lock:
            self._failed = {
                key: recent
                for key, times in self._failed.items()
                if (recent := [at for at in times if now - at < WINDOW_SECONDS])
            }
            full = [key for key in keys if len(self._failed.get(key, ())) >= LIMITS[key[0]]]
            if full:
                return max(self._failed[key][0] + WINDOW_SECONDS - now for key in full)
            for key in keys:
                self._failed.setdefault(key, []).append(now)
            return 0

    def succeeded(self, name: str, address: str) -> None:
        both, *others = self._keys(name, address)
        with self._lock:
            self._failed.pop(both, None)
            for key in others:
                del self._failed.get(key, [])[-1:]
