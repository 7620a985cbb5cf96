"""Starting, watching and cancelling jobs from the web process."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dlprio_core.core.progress import Tracker

PAUSE_SECONDS = 15.0
"""After this long without a key, the annotators are taken to have stopped."""


@dataclass
class Job:
    name: str
    arguments: dict[str, Any]
    tracker: Tracker = field(default_factory=Tracker)
    error: str | None = None
    cancelled: bool = False
    ended: threading.Event = field(default_factory=threading.Event)

    @property
    def running(self) -> bool:
        return not self.ended.is_set()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _set_session_niceness(process: "subprocess.Popen[str]", niceness: int) -> None:
    """Linux shares the processor among sessions first, and only then by a process's niceness."""
    if process.poll() is None:
        with suppress(OSError):
            Path(f"/proc/{process.pid}/autogroup").write_text(str(niceness))


class JobRunner:
    """Runs one job at a time in a worker process.

    A `warm` one keeps its process, and so its imports, from job to job. Any other starts afresh,
    and so sees edits to the user's model code.
    """

    def __init__(self, threads: int, niceness: int, warm: bool) -> None:
        self.threads, self.niceness, self.warm = threads, niceness, warm
        self.job: Job | None = None
        self._process: subprocess.Popen[str] | None = None
        self._lock, self._keyed = threading.Lock(), threading.Event()

    @property
    def busy(self) -> bool:
        return self.job is not None and self.job.running

    def start(self, name: str, folder: Path, device: str | None, **arguments: Any) -> Job | None:
        """Start a job, and return it; or return None if another is running."""
        with self._lock:
            if self.busy:
                return None
            if self._process is None or self._process.poll() is not None:
                self._process = self._spawn()
            self.job = job = Job(name, arguments)
            order = {"job": name, "folder": str(folder), "device": device, "with": arguments}
            threading.Thread(
                target=self._run, args=(self._process, job, order), daemon=True
            ).start()
            threading.Thread(target=self._defer, args=(self._process, job), daemon=True).start()
            return job

    def give_way(self) -> None:
        """Someone is reviewing. Were the worker always last, any other program would starve it."""
        if self.busy:
            self._keyed.set()

    def _defer(self, process: "subprocess.Popen[str]", job: Job) -> None:
        while job.running:
            if self._keyed.wait(1):
                _set_session_niceness(process, self.niceness)
                while self._keyed.is_set() and job.running:
                    self._keyed.clear()
                    job.ended.wait(PAUSE_SECONDS)
                _set_session_niceness(process, 0)

    def cancel(self) -> None:
        """Kill the worker. What it had finished stays in the cache."""
        with self._lock:
            job, process, self._process = self.job, self._process, None
            if job and job.running:
                job.cancelled = True
        if process:
            process.kill()
            process.wait()
        if job:
            job.ended.wait(5)

    def _spawn(self) -> "subprocess.Popen[str]":
        budget = {"OMP_NUM_THREADS": str(self.threads)}  # which OpenBLAS reads too
        # Idle threads must sleep, not spin, or they take the cores from the page.
        environment = {"OMP_WAIT_POLICY": "PASSIVE", **budget, **os.environ}
        package = Path(__file__).parents[2]
        start = f"import sys; sys.path.append({str(package)!r}); from {__package__}.worker import *"
        return subprocess.Popen(
            [sys.executable, "-P", "-c", f"{start}; main()", str(self.niceness)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            encoding="utf-8",
            start_new_session=True,  # Ctrl-C is the server's; the worker ends with its pipe
        )

    def _run(self, process: "subprocess.Popen[str]", job: Job, order: dict[str, Any]) -> None:
        assert process.stdin and process.stdout
        with suppress(OSError):  # a worker that has died is reported below
            print(json.dumps(order), file=process.stdin, flush=True)
        finished = False
        while not finished and (line := process.stdout.readline()).endswith("\n"):
            reply = json.loads(line)
            if finished := "finished" in reply:
                job.error = reply["error"]
            else:
                job.tracker(*reply["progress"])
        if not finished or not self.warm:
            process.kill()
            code = process.wait()
            for pipe in (process.stdin, process.stdout):
                with suppress(OSError):
                    pipe.close()
            if not finished and not job.cancelled:
                job.error = f"The worker stopped (exit code {code}), perhaps for lack of memory."
        job.ended.set()
