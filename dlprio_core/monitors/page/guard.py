"""Making a guard's file, and saying what it does."""

import streamlit as st

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import key_of
from dlprio_core.monitors.guard.saved import Saved
from dlprio_core.monitors.guard_export.summary import summary
from dlprio_core.monitors.running import running_split
from dlprio_core.session import Session
from dlprio_core.web.server.state import Server
from dlprio_core.web.widgets import job_panel, markup

USE = """import dlprio_core as dp

guard = dp.Guard("guard.safetensors", model, police=0.1, log="flagged")
result = guard(given)  # .prediction, .verdict, .reason"""
USE_ON_OUTPUTS = """import dlprio_core as dp

guard = dp.Guard("guard.safetensors", model)
results = guard(batch)  # each with .prediction, .verdict, .reason"""


def _state(session: Session) -> str:
    """Return a key of all that the guard rests on, so that a stale file is never offered."""
    signals = session.signals
    splits = [split.key for split in signals.dataset.splits]
    settings = signals.settings.model_dump()
    return key_of(settings, signals.model.key, splits, session.store.revision())


def draw(server: Server) -> None:
    markup.muted(
        "A guard for production code has limits of its own, set to a budget of false alarms. "
        "Its monitor verdicts are not those of the boxes on this page."
    )
    st.code(USE if running_split(server.session.signals) else USE_ON_OUTPUTS)
    out, job = server.session.dataset.cache / "guard.safetensors", server.work.last("guard")
    state = _state(server.session)
    ours = job is not None and st.session_state.get("guarded") == state
    if job and ours and job.running:
        job_panel.watch(server.work)
        return
    if job and ours and not (job.error or job.cancelled):
        try:
            paragraphs = summary(Saved.load(out))
        except DlprioError:  # the cache may be deleted or damaged at any time
            paragraphs = []
        for paragraph in paragraphs:
            markup.muted(paragraph)
        if paragraphs:
            st.download_button("Download", out.read_bytes(), out.name, type="primary")
            return
    if ours:
        job_panel.outcome(server.work, "guard")
    if st.button("Make the file", disabled=server.work.busy):
        st.session_state["guarded"] = state
        out.unlink(missing_ok=True)
        server.start("guard", out=str(out))
        st.rerun()
