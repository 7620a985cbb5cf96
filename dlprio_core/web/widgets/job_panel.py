"""Showing a job while it runs."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import key_of
from dlprio_core.core.progress import duration
from dlprio_core.core.task import tasks
from dlprio_core.jobs.kinds import job_kinds
from dlprio_core.jobs.runner import Job, JobRunner
from dlprio_core.signals.mutants import MUTANTS, expected_seconds
from dlprio_core.signals.scanning import is_pending, signals_of
from dlprio_core.signals.store import Signal
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import markup


def _title(job: Job) -> str:
    """One worker serves every page, so a page may show a job that another page started."""
    known = signals_of(*tasks().values())
    signals = " and ".join(known[name].title for name in job.arguments.get("signals", ()))
    return f"Computing the {signals}" if signals else job_kinds()[job.name].title


@st.fragment(run_every=1)
def watch(
    runner: JobRunner, ready: Callable[[], bool] = lambda: False, cancel: bool = True
) -> None:
    """Progress, time left and Cancel. The page reloads when the job ends, or when `ready`."""
    job = runner.job
    if job is None or not job.running or ready():
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="center"):
        text = " · ".join(filter(None, (_title(job), str(job.tracker))))
        markup.bar(text, job.tracker.share if job.tracker.total else None)
        if cancel and st.button("Cancel", icon=":material/close:"):
            runner.cancel()
            st.rerun()


def outcome(runner: JobRunner) -> None:
    """Why the last job ended early, if it did."""
    job = runner.job
    if job and job.error and job.name != "configure":
        markup.notice(job.error, "error")
    elif job and job.cancelled and job.name != "configure":
        markup.notice(
            "Cancelled. The work done so far is kept, and the next run carries on from it."
        )


def offer_mutants(server: Server, split: str) -> None:
    """The expected time of DFauLo's mutants and a button, if they could be trained now."""
    try:
        signals = server.session.signals
        if not is_pending(signals, MUTANTS, split):
            return
        time = duration(expected_seconds(signals, split))
    except DlprioError:
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        markup.muted(
            f"DFauLo fine-tunes three copies of your model to find more faults. That takes about "
            f"{time} here, and review goes on meanwhile."
        )
        if st.button("Train the mutants", icon=":material/science:"):
            server.start("compute", signals=[MUTANTS.name], split=split)
            st.rerun()


def run_once(server: Server, name: str, order: dict[str, Any], ready: Callable[[], bool]) -> None:
    """Start a job as soon as the worker is free, and show it. After a failure, ask first."""
    job = server.work.job
    failed = job is not None and bool(job.cancelled or (job.error and job.arguments == order))
    with st.container(border=True):
        if failed:
            outcome(server.work)
        if not failed or st.button("Try again", f"again-{key_of(order)}"):
            if job and job.running and (job.name, job.arguments) != (name, order):
                markup.muted("This waits for another job to finish:")
            server.start(name, **order)
            watch(server.work, ready)


def ensure(server: Server, signal: Signal[Any], split: str) -> bool:
    """Whether the signal is there. If not, have the worker compute it, and show how that goes."""
    signals = server.session.signals
    if signals.lookup(signal, split) is not None:
        return True
    if reason := signals.obstacle(signal, split):
        markup.notice(f"The {split} split can have no {signal.title}: {reason}.")
        return False
    order = {"signals": [signal.name], "split": split}
    run_once(server, "compute", order, lambda: signals.lookup(signal, split) is not None)
    return False
