"""Showing a job while it runs."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import key_of
from dlprio_core.core.progress import duration
from dlprio_core.jobs.runner import Job, Lane
from dlprio_core.signals import SIGNALS
from dlprio_core.signals.mutants import expected_seconds
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import markup

BACKGROUND = {
    "demo": "Building the demo",
    "scan": "Scanning",
    "simulate": "Comparing methods",
    "repair": "Repairing",
    "version": "Adding a version",
    "fuzz": "Guided testing",
}


def _title(job: Job) -> str:
    """One worker serves every page, so a page may show a job that another page started."""
    signals = " and ".join(SIGNALS[name].title for name in job.arguments.get("signals", ()))
    return f"Computing the {signals}" if signals else BACKGROUND.get(job.name, "")


@st.fragment(run_every=1)
def watch(lane: Lane, ready: Callable[[], bool] = lambda: False, cancel: bool = True) -> None:
    """Progress, time left and Cancel. The page reloads when the job ends, or when `ready`."""
    job = lane.job
    if job is None or not job.running or ready():
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="center"):
        text = " · ".join(filter(None, (_title(job), str(job.tracker))))
        markup.bar(text, job.tracker.share if job.tracker.total else None)
        if cancel and st.button("Cancel", icon=":material/close:"):
            lane.cancel()
            st.rerun()


def outcome(lane: Lane) -> None:
    """Why the last job ended early, if it did."""
    job = lane.job
    if job and job.error and job.name != "configure":
        markup.notice(job.error, "error")
    elif job and job.cancelled and job.name != "configure":
        markup.notice(
            "Cancelled. The work done so far is kept, and the next run carries on from it."
        )


def offer_mutants(server: Server, split: str) -> None:
    """The expected time of DFauLo's mutants and a button, if they could be trained now."""
    try:
        workspace = server.session.workspace
        if workspace.obstacle("mutants", split) or workspace.find("mutants", split) is not None:
            return
        time = duration(expected_seconds(workspace, split))
    except DlprioError:
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        markup.muted(
            f"DFauLo fine-tunes three copies of your model to find more faults. That takes about "
            f"{time} here, and review goes on meanwhile."
        )
        if st.button("Train the mutants", icon=":material/science:"):
            server.start("compute", signals=["mutants"], split=split)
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


def ensure(server: Server, signal: str, split: str) -> bool:
    """Whether the signal is there. If not, have the worker compute it, and show how that goes."""
    workspace = server.session.workspace
    if workspace.find(signal, split) is not None:
        return True
    if reason := workspace.obstacle(signal, split):
        markup.notice(f"The {split} split can have no {SIGNALS[signal].title}: {reason}.")
        return False
    order = {"signals": [signal], "split": split}
    run_once(server, "compute", order, lambda: workspace.find(signal, split) is not None)
    return False
