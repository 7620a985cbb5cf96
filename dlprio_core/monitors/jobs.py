"""The monitors' slow work, which the app leaves to its worker."""

from pathlib import Path

from dlprio_core.jobs.kinds import JobKind
from dlprio_core.monitors import guard_export
from dlprio_core.monitors.guard.saved import Saved
from dlprio_core.monitors.tried_input import try_input
from dlprio_core.open_project import PathLike
from dlprio_core.session import Session


def export_guard(session: Session, out: PathLike) -> Saved:
    return guard_export.export(session.ready(), session.store, Path(out).expanduser())


JOBS = [
    JobKind("try", lambda session, file: try_input(session.ready(), Path(file))),
    JobKind("guard", export_guard),
]
