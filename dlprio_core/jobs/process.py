"""A worker process, as the web process sees it."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from dlprio_core.core.errors import Mend, with_mends
from dlprio_core.core.progress import Progress

GRACE_SECONDS = 3.0
"""How long an interrupted worker has to save its work."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class WorkerProcess:
    """Starts `jobs/worker.py`, and speaks to it in lines of JSON."""

    def __init__(self, threads: int, niceness: int) -> None:
        budget = {"OMP_NUM_THREADS": str(threads)}  # which OpenBLAS reads too
        # Idle threads must soon sleep, or they take the cores from the page. But a short spin
        # bridges the gaps between a model's layers, where waking a thread would cost more.
        waiting = {"OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": "20000"}
        environment = {**waiting, **budget, **os.environ}
        package = Path(__file__).parents[2]
        start = f"import sys; sys.path.append({str(package)!r}); from {__package__}.worker import *"
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"{start}; main()", str(niceness)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            encoding="utf-8",
            start_new_session=True,  # Ctrl-C is the server's; the worker ends with its pipe
        )
        self.interrupted, self._sending = False, threading.Lock()

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def _send(self, message: dict[str, Any]) -> None:
        assert self.process.stdin
        with self._sending, suppress(OSError, ValueError):  # it has died, or been closed
            print(json.dumps(message), file=self.process.stdin, flush=True)

    def run(self, order: dict[str, Any], progress: Progress) -> str | None:
        """Have a job done, and return its error, if it has one. A worker that dies is one."""
        assert self.process.stdout
        self._send(order)
        while (line := self.process.stdout.readline()).endswith("\n"):
            reply: dict[str, Any] = json.loads(line)
            if "finished" in reply:
                mends = (Mend(*mend) for mend in reply["mends"])
                return with_mends(reply["error"], *mends) if reply["error"] else None
            progress(*reply["progress"])
        return f"The worker stopped (exit code {self.close()}), perhaps for lack of memory."

    def interrupt(self) -> None:
        """Have it save its work and end, at its next report. If none comes soon, kill it."""
        if not self.interrupted:
            self.interrupted = True
            self._send({"interrupt": True})
            timer = threading.Timer(GRACE_SECONDS, self.process.kill)
            timer.daemon = True
            timer.start()

    def close(self) -> int:
        """Kill it, and return its exit code."""
        self.process.kill()
        code = self.process.wait()
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            with suppress(OSError):
                pipe.close()
        return code

    def set_session_niceness(self, niceness: int) -> None:
        """Set the niceness by which Linux shares the processor first, before a process's own."""
        if self.alive:
            with suppress(OSError):
                Path(f"/proc/{self.process.pid}/autogroup").write_text(str(niceness))
