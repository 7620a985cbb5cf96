"""A folder of the inputs that a guard flagged. It is a source: give it as a project's pool."""

import json
import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dlprio_core.core.errors import describe
from dlprio_core.core.files import digest, write_atomically
from dlprio_core.monitors.encoding import SUFFIXES, encoded
from dlprio_core.monitors.guard.saved import Saved

log = logging.getLogger("dlprio")


class FlaggedLog:
    """Files are named for their content, so an input is kept once, whoever meets it."""

    def __init__(self, folder: Path, saved: Saved, most: int) -> None:
        from filelock import FileLock

        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.saved, self.suffix = folder, saved, SUFFIXES[saved.modality]
        self._room = most - sum(1 for _ in folder.glob(f"*{self.suffix}"))
        self._threads, self._processes = threading.Lock(), FileLock(folder / ".lock")

    def add(self, raw: Callable[[], Any], facts: dict[str, str]) -> None:
        """Log an input. This never raises: a full disk must not cost the caller its result."""
        if self._room <= 0:
            return
        try:
            content = encoded(raw(), self.saved.modality, self.saved.rate)
            name = digest(content) + self.suffix
            now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
            line = json.dumps({"file_name": name, **facts, "logged_at": now})
            with self._threads, self._processes:
                if self._room <= 0 or (self.folder / name).exists():
                    return
                write_atomically(self.folder / name, content)
                with (self.folder / "metadata.jsonl").open("a", encoding="utf-8") as index:
                    index.write(f"{line}\n")
                self._room -= 1
                if not self._room:
                    log.warning("%s is full, so no more inputs are logged.", self.folder)
        except Exception as error:
            log.warning("A flagged input could not be logged: %s", describe(error))
