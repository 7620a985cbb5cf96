"""Starting, ordering and cancelling jobs from the web process."""

import threading
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from dlprio_core.core.progress import Phase, Tracker
from dlprio_core.jobs.kinds import JobKind, job_kinds
from dlprio_core.jobs.process import WorkerProcess

PAUSE_SECONDS = 15.0
"""After this long without a key, the annotators are taken to have stopped."""
REMEMBERED = 50


@dataclass(eq=False)
class Job:
    kind: JobKind
    arguments: dict[str, Any]
    folder: Path
    device: str | None
    interruptible: bool
    """A job that is started later goes first, and this one resumes afterwards."""
    uid: str = field(default_factory=lambda: uuid4().hex)
    tracker: Tracker = field(default_factory=Tracker)
    error: str | None = None
    cancelled: bool = False
    ended: threading.Event = field(default_factory=threading.Event)

    @property
    def name(self) -> str:
        return self.kind.name

    @property
    def running(self) -> bool:
        """Whether it has yet to end, even if it now waits for another."""
        return not self.ended.is_set()

    @property
    def order(self) -> dict[str, Any]:
        where = {"folder": str(self.folder), "device": self.device}
        return {"job": self.name, **where, "with": self.arguments}


class JobRunner:
    """Runs one job at a time in a worker process, and interrupts a long job for a newer one.

    A `warm` one keeps its process, and so its imports, from job to job. Any other starts afresh,
    and so sees edits to the user's model code.

    An interrupted worker ends. One that merely slept would keep its memory, and the locks on the
    cache that the newer job may need.
    """

    def __init__(self, threads: int, niceness: int, warm: bool) -> None:
        self.threads, self.niceness, self.warm = threads, niceness, warm
        self.job: Job | None = None
        """The one whose outcome is of interest: the last to be started, cancelled or to fail."""
        self.unfinished: tuple[Job, ...] = ()
        """In the order of their turns."""
        self._started: deque[Job] = deque(maxlen=REMEMBERED)
        self.worker: WorkerProcess | None = None
        self._on_worker: Job | None = None
        self._lock, self._keyed = threading.Lock(), threading.Event()

    @property
    def current(self) -> Job | None:
        """The job whose turn it is."""
        return next(iter(self.unfinished), None)

    @property
    def busy(self) -> bool:
        """Whether no other job can start now."""
        return (job := self.current) is not None and not job.interruptible

    def find(self, name: str, **arguments: Any) -> Job | None:
        """Return an unfinished job of this name that has these arguments, if there is one."""
        named = (job for job in self.unfinished if job.name == name)
        return next((job for job in named if arguments.items() <= job.arguments.items()), None)

    def last(self, *names: str, **arguments: Any) -> Job | None:
        """Return the latest job of one of these names that has these arguments, ended or not."""
        named = (job for job in reversed(tuple(self._started)) if job.name in names)
        return next((job for job in named if arguments.items() <= job.arguments.items()), None)

    def start(self, name: str, folder: Path, device: str | None, **arguments: Any) -> Job | None:
        """Start a job, and return it; or return None if it must wait, or is under way already."""
        kind = job_kinds()[name]
        job = Job(kind, arguments, folder, device, kind.is_long(arguments))
        with self._lock:
            twin = self.find(name, **arguments)
            if self.busy or (twin and job.interruptible):
                return None
            if twin:  # a scan that is only refining would miss what has changed since it began
                self._drop(twin)
            if kind.outdates_others or kind.resumes:  # what failed before may work after this
                self._started = deque(self.unfinished[::-1], REMEMBERED)
            self._started.append(job)
            self.job, self.unfinished = job, (job, *self.unfinished)
            self._advance()
        return job

    def cancel(self, job: Job) -> None:
        """End one job, and go on with the others. What it had finished stays in the cache."""
        with self._lock:
            if job in self.unfinished:
                self.job, job.cancelled = job, True
                self._drop(job)
                if self.worker and job is self._on_worker:
                    self.worker.process.kill()
        job.ended.wait(5)

    def stop(self) -> None:
        """End every job and the worker, and forget them."""
        with self._lock:
            job, worker, self.worker, self.job = self._on_worker, self.worker, None, None
            self._started.clear()
            for each in self.unfinished:
                each.cancelled = True
            self._drop(*self.unfinished)
        if worker and job:
            worker.process.kill()
            job.ended.wait(5)
        elif worker:
            worker.close()

    def give_way(self) -> None:
        """Someone is reviewing. Were the worker always last, any other program would starve it."""
        if self.unfinished:
            self._keyed.set()

    def _drop(self, *jobs: Job) -> None:
        self.unfinished = tuple(job for job in self.unfinished if job not in jobs)
        for job in jobs:
            if job is not self._on_worker:
                job.ended.set()

    def _advance(self) -> None:
        """Put the current job on the worker, or first have the one that is there make room."""
        if (job := self.current) is None or job is self._on_worker:
            return
        if self._on_worker:
            if self.worker:
                self.worker.interrupt()
            return
        if self.worker is None or not self.worker.alive:
            self.worker = WorkerProcess(self.threads, self.niceness)
        self._on_worker, over = job, threading.Event()
        threading.Thread(target=self._run, args=(self.worker, job, over), daemon=True).start()
        threading.Thread(target=self._defer, args=(self.worker, over), daemon=True).start()

    def _defer(self, worker: WorkerProcess, over: threading.Event) -> None:
        while not over.is_set():
            if self._keyed.wait(1):
                worker.set_session_niceness(self.niceness)
                while self._keyed.is_set() and not over.is_set():
                    self._keyed.clear()
                    over.wait(PAUSE_SECONDS)
                worker.set_session_niceness(0)

    def _report(
        self, job: Job, step: str, done: int, total: int, phase: Phase = Phase.COMPUTING
    ) -> None:
        job.tracker(step, done, total, phase)
        if phase == Phase.REFINING and job.kind.resumes and not job.interruptible:
            with self._lock:
                job.interruptible = True
                # Somebody asked for the jobs that it interrupted, so they go first.
                self.unfinished = tuple(sorted(self.unfinished, key=lambda other: other is job))
                self._advance()

    def _run(self, worker: WorkerProcess, job: Job, over: threading.Event) -> None:
        error = worker.run(job.order, partial(self._report, job))
        with self._lock:
            over.set()
            if not self.warm or worker.interrupted or job.cancelled:
                worker.close()
            self._on_worker = None
            if job not in self.unfinished:
                job.ended.set()
            elif not error:
                self._drop(*self.unfinished if job.kind.outdates_others else [job])
            elif not worker.interrupted:
                self.job, job.error = job, error
                self._drop(job)
            self._advance()
