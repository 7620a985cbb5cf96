"""What the web process holds: the open project, and the job runners that work for it."""

import os
import sys
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import streamlit as st
from filelock import FileLock

from dlprio_core import demo
from dlprio_core.core import settings
from dlprio_core.core.errors import DlprioError, NotReadyError
from dlprio_core.core.files import key_of
from dlprio_core.core.queue_kinds import FAILURES, FAULTS, QueueKind
from dlprio_core.exchange.backup import serving_lock
from dlprio_core.jobs.process import cores
from dlprio_core.jobs.runner import Job, JobRunner
from dlprio_core.review.queues.availability import first_queue
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.session import Session
from dlprio_core.signals.mutants import MUTANTS
from dlprio_core.signals.scanning import can_refine, needs_scan
from dlprio_core.team.accounts import Account
from dlprio_core.web.server import launching
from dlprio_core.web.server.roots import Roots
from dlprio_core.web.server.scopes import QueueScopes
from dlprio_core.web.server.views import OpenViews
from dlprio_core.web.server.visitors import Visitors

DEFAULT_FOLDER = "dlprio-project"


class Server:
    def __init__(self, folder: Path, device: str | None, roots: Sequence[Path] = ()) -> None:
        self.folder, self.device = folder.expanduser().resolve(), device
        self._roots = roots
        self.visitors, self.views = Visitors(self.folder), OpenViews()
        self._serving: FileLock | None = None
        spare = 1 if cores() > 2 else 0
        self.work = JobRunner(cores() - spare, niceness=19, warm=False)
        self.refits = JobRunner(max(1, cores() // 4), niceness=2, warm=True)
        self.searches = JobRunner(cores(), niceness=0, warm=True)
        """Embeds the words of a search, and so keeps an encoder loaded."""
        self._session: Session | None = None
        self._refitted: object = None
        self._lock = threading.RLock()

    def exists(self) -> bool:
        return (self.folder / settings.FILE_NAME).exists()

    def has_data(self) -> bool:
        return self.exists() and bool(self.session.dataset.split_names)

    def check_has_data(self) -> None:
        if not self.has_data():
            raise DlprioError("This project has no data yet.")

    @property
    def session(self) -> Session:
        with self._lock:
            if self._session is None:
                if not self.exists():
                    raise DlprioError("There is no project yet. Load data on the Project page.")
                self._session = Session(self.folder, device=self.device, passive=True)
            return self._session

    @property
    def visitor(self) -> Account:
        """The person for whom the page is being drawn."""
        if (account := self.visitors.account(st.context.cookies)) is None:
            raise DlprioError("You are signed out. Reload the page to sign in.")
        return account

    @property
    def annotator(self) -> str:
        return self.visitor.name

    @property
    def scopes(self) -> QueueScopes:
        return QueueScopes(self.session)

    @property
    def roots(self) -> Roots:
        confined = self._roots or self.visitors.have_accounts()
        return Roots([self.folder, *self._roots] if confined else [], self.folder)

    @property
    def token(self) -> str:
        """The name of this project in URLs, so that a tab left on another cannot write to it."""
        return key_of(self.folder, self.session.store.uid)

    @property
    def is_demo(self) -> bool:
        return demo.is_demo(self.folder)

    def claim(self) -> None:
        """Mark the project as being served. A second server on it goes without."""
        if self._serving:
            self._serving.release()
        self._serving = serving_lock(self.folder) if self.exists() else None
        with suppress(OSError):
            if self._serving:
                self._serving.acquire()

    def stop_jobs(self) -> None:
        for runner in (self.work, self.refits, self.searches):
            runner.stop()

    def switch(self, folder: Path) -> None:
        """Open another project, making it if the folder has none."""
        folder = folder.expanduser().resolve()
        if folder != self.folder and self.visitors.have_accounts():
            raise DlprioError("A team's server keeps to its project. Start another for another.")
        if not (folder / settings.FILE_NAME).exists():
            Session.create(folder, {})
        session = Session(folder, device=self.device, passive=True)
        with self._lock:
            self.stop_jobs()
            self.folder, self._session, self._refitted = folder, session, None
            self.visitors.open(folder)
            self.claim()

    def reset_demo(self) -> None:
        with self._lock:
            self.refits.stop()
            demo.reset(self.session)
            self._session = self._refitted = None
            self.visitors.open(self.folder)

    def start(self, name: str, **arguments: Any) -> None:
        self.work.start(name, self.folder, self.device, **arguments)

    def scan(self, first: str = "") -> None:
        """Start a scan, with the split whose queue somebody is waiting for."""
        if self.is_demo:
            self.start("demo")
        else:
            self.start("scan", **({"first": first} if first else {}))

    def follow_classes(self) -> None:
        """Have what depends on the classes computed again, now that they have changed."""
        if self.needs_scan():
            if outdated := self.work.find("demo" if self.is_demo else "scan"):
                self.work.cancel(outdated)
            self.scan()

    @property
    def is_scanning(self) -> bool:
        return bool(self.work.find("demo" if self.is_demo else "scan"))

    def needs_scan(self) -> bool:
        if self.is_demo and not (demo.is_built(self.folder) and demo.has_lstm(self.folder)):
            return True
        try:
            return needs_scan(self.session.signals, [MUTANTS] if self.is_demo else [])
        except NotReadyError:
            return True

    def can_refine(self) -> bool:
        with suppress(NotReadyError):
            return can_refine(self.session.signals)
        return False

    def refit(self, queue: ReviewQueue) -> Job | None:
        """Have the worker bring a slow ranker up to date, once per state of the project."""
        if not queue.ranker.slow:
            return None
        with self._lock, suppress(NotReadyError):
            state, cold = (queue, queue.store.revision()), self.refits.job is None
            changed = state != self._refitted
            if changed and (not queue.fitter.is_current(queue.verdicts().answers) or cold):
                where = {"queue": queue.name, "split": queue.split, "method": queue.ranker.name}
                if self.refits.start("refit", self.folder, self.device, **where):
                    self._refitted = state
            return self.refits.job
        return None

    def first_queue(self) -> QueueKind:
        if self.is_demo:  # its sources may not have been read yet
            return FAILURES
        with suppress(DlprioError):
            return first_queue(self.session.dataset)
        return FAULTS

    def split_of(self, kind: QueueKind) -> str:
        return self.scopes.split_of(kind, self.visitor)


@cache
def current() -> Server:
    """Return this process's server. `dlprio` names its project in a variable, a user after `--`."""
    folder = os.environ.get("DLPRIO_PROJECT") or next(iter(sys.argv[1:]), DEFAULT_FOLDER)
    roots = [Path(root) for root in os.environ.get("DLPRIO_ROOTS", "").split(os.pathsep) if root]
    return Server(Path(folder), os.environ.get("DLPRIO_DEVICE") or None, roots)


@asynccontextmanager
async def lifespan(_app: object) -> AsyncIterator[None]:
    server = current()
    server.claim()
    with suppress(DlprioError):  # the pages show it
        if server.is_demo and server.needs_scan():
            server.scan()
    token: str | None = server.visitors.admission.token
    with suppress(DlprioError):
        if server.visitors.have_accounts():
            token = None
    with launching.announced(token):
        yield
    server.stop_jobs()
