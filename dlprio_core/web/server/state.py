"""What the web process holds: the open project, and the job runners that work for it."""

import os
import sys
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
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
from dlprio_core.core.queue_kinds import FAILURES, FAULTS, QUEUE_KINDS, QueueKind
from dlprio_core.exchange.backup import serving_lock
from dlprio_core.jobs.runner import Job, JobRunner, cores
from dlprio_core.review.batches.ranked import RankedBatches, Selection
from dlprio_core.review.queues.availability import first_queue, searchable_splits
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.review.storage.store import FILE_NAME, Batch, Store
from dlprio_core.session import Session, unranked_sources
from dlprio_core.signals.mutants import MUTANTS
from dlprio_core.signals.scanning import needs_scan
from dlprio_core.team.accounts import Account, Accounts, sole_engineer
from dlprio_core.team.attempts import Attempts
from dlprio_core.web.server import launching
from dlprio_core.web.server.admission import Admission
from dlprio_core.web.server.roots import Roots

DEFAULT_FOLDER = "dlprio-project"


class Server:
    def __init__(self, folder: Path, device: str | None, roots: Sequence[Path] = ()) -> None:
        self.folder, self.device = folder.expanduser().resolve(), device
        self._roots, self.attempts, self.admission = roots, Attempts(), Admission()
        self._accounts: Accounts | None = None
        self._serving: FileLock | None = None
        self.drawn_for: dict[str, Account] = {}
        """Whose each of Streamlit's sessions is."""
        spare = 1 if cores() > 2 else 0
        self.work = JobRunner(cores() - spare, niceness=19, warm=False)
        self.refits = JobRunner(max(1, cores() // 4), niceness=2, warm=True)
        self._selections: dict[tuple[str, str], tuple[str, Selection]] = {}
        self.chosen_splits: dict[QueueKind, str] = {}
        """The split that a queue searches, where an engineer has chosen one."""
        self._session: Session | None = None
        self._refitted: object = None
        self._lock = threading.RLock()

    def exists(self) -> bool:
        return (self.folder / settings.FILE_NAME).exists()

    def has_data(self) -> bool:
        return self.exists() and bool(self.session.dataset.split_names)

    @property
    def session(self) -> Session:
        with self._lock:
            if self._session is None:
                if not self.exists():
                    raise DlprioError("There is no project yet. Load data on the Project page.")
                self._session = Session(self.folder, device=self.device, passive=True)
            return self._session

    @property
    def accounts(self) -> Accounts:
        """The accounts need no settings, so a slip in `project.toml` cannot affect who gets in."""
        accounts = self._accounts
        if accounts is None or accounts.store.path.parent != self.folder:
            accounts = self._accounts = Accounts(Store(self.folder))
        return accounts

    def has_accounts(self) -> bool:
        return (self.folder / FILE_NAME).exists() and self.accounts.exist()

    @property
    def cookie_name(self) -> str:
        """Cookies ignore ports, so each project on a machine needs a name of its own."""
        return f"dlprio-{key_of(self.folder)[:12]}"

    def sign_in_hours(self) -> float:
        with suppress(DlprioError):
            return self.session.settings.team.sign_in_hours
        return settings.TeamSettings().sign_in_hours

    def account(self, cookies: Mapping[str, str]) -> Account | None:
        """Whose browser this is. Without accounts, whoever is let in is the engineer."""
        return self.signed_in(cookies) if self.has_accounts() else sole_engineer()

    def signed_in(self, cookies: Mapping[str, str]) -> Account | None:
        return self.accounts.signed_in(cookies.get(self.cookie_name, ""))

    @property
    def visitor(self) -> Account:
        """For whom the page is being drawn."""
        if (account := self.account(st.context.cookies)) is None:
            raise DlprioError("You are signed out. Reload the page to sign in.")
        return account

    @property
    def annotator(self) -> str:
        return self.visitor.name

    @property
    def roots(self) -> Roots:
        return Roots([self.folder, *self._roots] if self._roots or self.has_accounts() else [])

    @property
    def token(self) -> str:
        """Names this project in URLs, so that a tab left open on another cannot write to it."""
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
        for runner in (self.work, self.refits):
            runner.cancel()
            runner.job = None

    def switch(self, folder: Path) -> None:
        """Open another project, making it if the folder has none."""
        folder = folder.expanduser().resolve()
        if folder != self.folder and self.has_accounts():
            raise DlprioError("A team's server keeps to its project. Start another for another.")
        if not (folder / settings.FILE_NAME).exists():
            Session.create(folder, {})
        session = Session(folder, device=self.device, passive=True)
        with self._lock:
            self.stop_jobs()
            self.folder, self._session, self._refitted = folder, session, None
            self._selections, self.chosen_splits = {}, {}
            self.claim()

    def reset_demo(self) -> None:
        with self._lock:
            self.refits.cancel()
            demo.reset(self.session)
            self._session = self._refitted = self._accounts = None
            self._selections = {}

    def start(self, name: str, **arguments: Any) -> None:
        self.work.start(name, self.folder, self.device, **arguments)

    def scan(self) -> None:
        self.start("demo" if self.is_demo else "scan")

    def needs_scan(self) -> bool:
        if self.is_demo and not (demo.is_built(self.folder) and demo.has_lstm(self.folder)):
            return True
        try:
            return needs_scan(self.session.signals, [MUTANTS] if self.is_demo else [])
        except NotReadyError:
            return True

    def refit(self, queue: ReviewQueue) -> Job | None:
        """Have the worker bring a slow ranker up to date, once per state of the project."""
        with self._lock, suppress(NotReadyError):
            state = (queue, queue.store.revision())
            if not queue.ranker.slow:
                return None
            cold = self.refits.job is None
            if state != self._refitted and (
                not queue.fitter.is_current(queue.verdicts().answers) or cold
            ):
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
        """Return the split that a queue searches: the chosen one, or else the first that it can."""
        dataset, chosen = self.session.dataset, self.chosen_splits.get(kind, "")
        searchable = searchable_splits(dataset, kind)
        present = [split for split in kind.splits if split in dataset.split_names]
        return chosen if chosen in searchable else [*searchable, *present, *kind.splits][0]

    def selection(self, queue: ReviewQueue) -> Selection | None:
        """What the queue's new batches keep to. It lapses when the split's items change."""
        key, kept = self._selections.get((queue.name, queue.split), ("", None))
        return kept if key == queue.dataset.split(queue.split).inputs_key else None

    def select(self, queue: ReviewQueue, only: Selection | None) -> None:
        """Serve these items from now on, in place of the batch in hand."""
        self._selections.pop((queue.name, queue.split), None)
        if only:
            key = queue.dataset.split(queue.split).inputs_key
            self._selections[queue.name, queue.split] = key, only
        self.next_batch(queue, RankedBatches(queue).held_batch(self.annotator))

    def next_batch(
        self, queue: ReviewQueue, replacing: Batch | None, who: str = ""
    ) -> Batch | None:
        return RankedBatches(queue).open_batch(
            who or self.annotator, replacing, self.selection(queue)
        )

    def landing_page(self) -> str:
        visitor = self.visitor
        if not self.has_data():
            return "project" if visitor.is_engineer else FAILURES.name
        batch = self.session.store.latest_batch(visitor.name)
        if batch and batch.queue in QUEUE_KINDS:
            return batch.queue
        if not visitor.is_engineer or (self.is_demo and not batch):
            return self.first_queue().name
        return (
            unranked_sources()[batch.queue].page if batch and batch.state == "open" else "project"
        )


@cache
def current() -> Server:
    """`streamlit run app.py -- PROJECT` names the project; the `dlprio` command sets a variable."""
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
    token: str | None = server.admission.token
    with suppress(DlprioError):
        if server.has_accounts():
            token = None
    with launching.announced(token):
        yield
    server.stop_jobs()
