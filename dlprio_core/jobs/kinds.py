"""The jobs that a worker can do."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from dlprio_core import demo
from dlprio_core.core.plugins import ListSlot
from dlprio_core.core.queue_kinds import queue_kind
from dlprio_core.insights import preflight
from dlprio_core.session import Session
from dlprio_core.signals.scanning import signals_of


class JobKind(NamedTuple):
    name: str
    run: Callable[..., object]
    """Takes the session, and the job's arguments by name."""
    title: str = ""
    """How a page that did not start it names it."""


JOBS_SLOT = ListSlot[JobKind]("jobs", "JOBS")


def _refit(session: Session, queue: str, split: str, method: str) -> None:
    session.progress("Refitting the ranking", 0, 0)
    ranked = session.queue(queue_kind(queue), split, method)
    ranked.fit()
    for module in ranked.ranker.imports:  # before the first refit that somebody waits for
        import_module(module)


def _configure(session: Session, changes: dict[str, Any]) -> None:
    session.configure(changes)
    preflight.time_embedder(session.signals)


def _compute(session: Session, signals: list[str], split: str) -> None:
    for name in signals:
        session.ready().get(signals_of(session.dataset.task)[name], split)


def _build_demo(session: Session) -> None:
    demo.build(session)
    job_kinds()["traces"].run(session)


def job_kinds() -> dict[str, JobKind]:
    generic = [
        JobKind("configure", _configure),
        JobKind("scan", Session.scan, "Scanning"),
        JobKind("compute", _compute),
        JobKind("refit", _refit),
        JobKind("simulate", Session.simulate, "Comparing methods"),
        JobKind("repair", Session.repair, "Repairing"),
        JobKind("version", Session.add_version, "Adding a version"),
        JobKind("demo", _build_demo, "Building the demo"),
    ]
    return {kind.name: kind for kind in (*generic, *JOBS_SLOT.parts())}
