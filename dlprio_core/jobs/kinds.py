"""The jobs that a worker can do."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from dlprio_core import demo
from dlprio_core.core.plugins import ListSlot
from dlprio_core.core.queue_kinds import queue_kind
from dlprio_core.core.task import tasks
from dlprio_core.insights import preflight
from dlprio_core.session import Session
from dlprio_core.signals.meanings import Query, embed_queries
from dlprio_core.signals.mutants import MUTANTS
from dlprio_core.signals.rowwise import RowWise
from dlprio_core.signals.scanning import signals_of


class JobKind(NamedTuple):
    name: str
    run: Callable[..., object]
    """Takes the session, and the job's arguments by name."""
    title: str = ""
    """How a page that did not start it names it."""
    is_long: Callable[[dict[str, Any]], bool] = lambda arguments: False
    """Whether a newer job may interrupt it from the start. Run again, it must carry on."""
    resumes: bool = False
    """A newer job may interrupt it once it has reported `Phase.REFINING`."""
    outdates_others: bool = False
    """If it succeeds, the jobs that it interrupted are of no more use."""


JOBS_SLOT = ListSlot[JobKind]("jobs", "JOBS")


def _refit(session: Session, queue: str, split: str, method: str) -> None:
    session.progress("Refitting the ranking", 0, 0)
    ranked = session.queue(queue_kind(queue), split, method)
    ranked.fit()
    for module in ranked.ranker.imports:  # before the first refit that somebody waits for
        import_module(module)


def _scan(session: Session, first: str = "") -> None:
    session.scan(first=first)
    session.refine()


def _configure(session: Session, changes: dict[str, Any]) -> None:
    session.configure(changes)
    preflight.time_embedder(session.signals)


def _compute(session: Session, signals: list[str], split: str) -> None:
    for name in signals:
        session.ready().get(signals_of(session.dataset.task)[name], split)


def _embed_query(session: Session, query: list[Any]) -> None:
    embed_queries(session.dataset.cache, [Query(*query)], session.signals.device)


def _runs_long(arguments: dict[str, Any]) -> bool:
    known = signals_of(*tasks().values())
    signals = [known[name] for name in arguments["signals"]]
    return any(signal is MUTANTS or isinstance(signal, RowWise) for signal in signals)


def _build_demo(session: Session) -> None:
    demo.build(session)
    job_kinds()["traces"].run(session)


def job_kinds() -> dict[str, JobKind]:
    generic = [
        JobKind("configure", _configure, outdates_others=True),
        JobKind("scan", _scan, "Scanning", resumes=True),
        JobKind("compute", _compute, is_long=_runs_long),
        JobKind("refit", _refit),
        JobKind("query", _embed_query, "Reading the search"),
        JobKind("simulate", Session.simulate, "Comparing methods"),
        JobKind("repair", Session.repair, "Repairing", is_long=lambda arguments: True),
        JobKind("train", Session.train, "Training", is_long=lambda arguments: True),
        JobKind("adopt", Session.adopt, "Changing the model"),
        JobKind("drop", Session.drop, "Dropping the round"),
        JobKind("version", Session.add_version, "Adding a version"),
        JobKind("demo", _build_demo, "Building the demo", resumes=True),
    ]
    return {kind.name: kind for kind in (*generic, *JOBS_SLOT.parts())}
