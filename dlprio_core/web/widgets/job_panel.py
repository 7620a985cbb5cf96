"""Showing a job while it runs."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import key_of
from dlprio_core.core.progress import duration
from dlprio_core.core.task import tasks
from dlprio_core.jobs.runner import Job, JobRunner
from dlprio_core.signals.mutants import MUTANTS, expected_seconds
from dlprio_core.signals.scanning import is_pending, signals_of
from dlprio_core.signals.store import Signal
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import markup

SCANS = ("scan", "demo")


def _title(job: Job) -> str:
    """Name a job, since a page may show one that another page started."""
    known = signals_of(*tasks().values())
    signals = " and ".join(known[name].title for name in job.arguments.get("signals", ()))
    return f"Computing the {signals}" if signals else job.kind.title


def watch(
    runner: JobRunner, ready: Callable[[], bool] = lambda: False, cancel: bool = True, key: str = ""
) -> None:
    """Show the current job's progress, time left and Cancel.

    Rerun the page when that job ends or makes room for others, or when `ready`. The `key` tells
    apart two of these on one page.
    """
    job = runner.current
    # With the job in its key, a double click on Cancel cannot reach the next job.
    _progress(runner, job, runner.busy, ready, f"cancel-{job.uid}-{key}" if job and cancel else "")


@st.fragment(run_every=1)
def _progress(
    runner: JobRunner, job: Job | None, busy: bool, ready: Callable[[], bool], cancel_key: str
) -> None:
    if job is None or (runner.current, runner.busy) != (job, busy) or ready():
        st.rerun()
    with markup.row():
        text = " · ".join(filter(None, (_title(job), str(job.tracker))))
        markup.bar(text, job.tracker.share if job.tracker.total else None)
        if cancel_key and st.button("Cancel", cancel_key, icon=":material/close:"):
            runner.cancel(job)
            st.rerun()
    if waiting := runner.unfinished[1:]:
        markup.muted(f"Paused until this is done: {'; '.join(map(_title, waiting))}.")


def outcome(runner: JobRunner, *names: str, **arguments: Any) -> None:
    """Say why the last of a page's own jobs ended early, if it did."""
    if (job := runner.last(*names, **arguments)) is None:
        return
    if job.error:
        markup.notice(job.error, "error")
    elif job.cancelled:
        kept = "The work done so far is kept, and the next run carries on from it."
        markup.notice(f"Cancelled. {kept}")


def scan_button(server: Server, label: str = "Scan", **options: Any) -> None:
    st.button(label, icon=":material/radar:", on_click=server.scan, **options)


def await_scan(server: Server, purpose: str, ready: Callable[[], bool] = lambda: False) -> None:
    """Show the job that is running, or else offer a scan."""
    with st.container(border=True):
        if server.work.busy or server.is_scanning:
            watch(server.work, ready)
        else:
            outcome(server.work, *SCANS)
            markup.muted(purpose)
            scan_button(server, type="primary")


def _trains_mutants(server: Server) -> bool:
    asked = (job.arguments.get("signals", ()) for job in server.work.unfinished)
    return any(MUTANTS.name in names for names in asked) or (server.is_demo and server.is_scanning)


def offer_mutants(server: Server, split: str) -> None:
    """Offer to train DFauLo's mutants, with the expected time, if they could be trained now."""
    try:
        signals = server.session.signals
        if not is_pending(signals, MUTANTS, split) or _trains_mutants(server):
            return
        time = duration(expected_seconds(signals, split))
    except DlprioError:
        return
    outcome(server.work, "compute", signals=[MUTANTS.name])
    with markup.row():
        markup.muted(
            f"DFauLo fine-tunes three copies of your model to find more faults. That takes about "
            f"{time} here, and review goes on meanwhile."
        )
        if st.button("Train the mutants", icon=":material/science:"):
            server.start("compute", signals=[MUTANTS.name], split=split)
            st.rerun()


def run_once(server: Server, name: str, order: dict[str, Any], ready: Callable[[], bool]) -> None:
    """Start a job as soon as the worker takes it, and show it. After a failure, ask first."""
    job = server.work.last(name, **order)
    failed = job is not None and bool(job.cancelled or job.error)
    with st.container(border=True):
        if failed:
            outcome(server.work, name, **order)
        if not failed or st.button("Try again", f"again-{key_of(order)}"):
            server.start(name, **order)
            if (current := server.work.current) and current is not server.work.find(name, **order):
                markup.muted("This waits for another job to finish:")
            watch(server.work, ready, key=key_of(order))


def ensure(server: Server, signal: Signal[Any], split: str) -> bool:
    """Return whether the signal is there. If not, have it computed, and show how that goes."""
    signals = server.session.signals
    if signals.lookup(signal, split) is not None:
        return True
    if reason := signals.obstacle(signal, split):
        markup.notice(f"The {split} split can have no {signal.title}: {reason}.")
        return False
    order = {"signals": [signal.name], "split": split}
    run_once(server, "compute", order, lambda: signals.lookup(signal, split) is not None)
    return False


def offer(server: Server, signal: Signal[Any], split: str, label: str, **options: Any) -> None:
    """Draw a button that has the signal computed; or, once it has been pressed, how that goes."""
    is_asked = server.work.last("compute", signals=[signal.name], split=split)
    if is_asked or st.button(label, **options):
        ensure(server, signal, split)
