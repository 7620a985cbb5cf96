"""The slow work on traces, which the app leaves to its worker."""

from dlprio_core.jobs.kinds import JobKind
from dlprio_core.session import Session
from dlprio_core.signals.opening import try_model, with_settings
from dlprio_core.signals.store import SignalStore
from dlprio_core.traces import guided_testing, reports
from dlprio_core.traces.fuzzing import Guide
from dlprio_core.traces.signals.state_chain import TRACE_SCORES
from dlprio_core.traces.traced_model import check_traceable, traced_signals


def ready_to_trace(session: Session) -> SignalStore:
    """Return the signals of the traced model, having tried it."""
    try_model(traced := traced_signals(session.signals))
    return traced


def build_traces(session: Session, k: int | None = None, m: int | None = None) -> SignalStore:
    """Build the chain, and return its model's signals. `k` and `m` are saved if they work."""
    changes = {name: value for name, value in (("k", k), ("m", m)) if value is not None}
    traced = traced_signals(with_settings(session.signals, {"traces": changes}))
    traced.model.reload()
    try_model(traced)
    check_traceable(traced)
    for split in traced.dataset.split_names:
        traced.lookup(TRACE_SCORES, split, compute=True)
    if changes:
        session.set({"traces": changes})
    return traced_signals(session.signals)


def fuzz(session: Session, seconds: float, seeds: int, guide: Guide) -> guided_testing.Curve:
    check_traceable(traced := ready_to_trace(session))
    return guided_testing.fuzz(traced, session.store, seconds, seeds, guide)


JOBS = [
    JobKind("traces", build_traces),
    JobKind("fuzz", fuzz, "Guided testing"),
    JobKind("detect", lambda session: reports.detection_table(ready_to_trace(session))),
]
