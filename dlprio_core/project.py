"""The public face of a project."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dlprio_core.analysis import exports
from dlprio_core.errors import DlprioError
from dlprio_core.review.fitting import why_unavailable
from dlprio_core.review.queue import Queue
from dlprio_core.session import PathLike, Session, source_changes


class Project:
    """A folder of settings, verdicts and a cache. Get one from `create` or `open`."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def __repr__(self) -> str:
        return f"Project.open({str(self._session.folder)!r})"

    @classmethod
    def create(
        cls,
        path: PathLike,
        train: PathLike | None = None,
        pool: PathLike | None = None,
        model: str | None = None,
        weights: PathLike | None = None,
        embedder: str | None = None,
        *,
        classes: Sequence[str] | None = None,
        task: str = "auto",
        tokenizer: str | None = None,
        loss: str | None = None,
        device: str | None = None,
    ) -> "Project":
        """Make a project in the folder `path`, reading the sources and trying the model."""
        changes = source_changes(path, train, pool, model, weights, tokenizer, loss) | {
            "task": task
        }
        changes |= {"embedder": {"name": embedder}} if embedder else {}
        changes |= {} if classes is None else {"classes": list(classes)}
        return cls(Session.create(path, changes, device=device))

    @classmethod
    def open(cls, path: PathLike, *, device: str | None = None) -> "Project":
        return cls(Session(path, device=device))

    def scan(self, *, mutants: bool = False) -> None:
        """Read the sources again and compute the signals. `mutants` adds the slow ones."""
        self._session.scan(mutants)

    def queue(self, name: str, method: str = "fused", split: str | None = None) -> Queue:
        """The "failures" queue over the pool, or the "faults" queue over train or the pool."""
        desk = self._session.desk(name, split, method)
        if reason := why_unavailable(desk.workspace, desk.split, desk.ranker):
            raise DlprioError(f"The method {desk.ranker.name} is unavailable: {reason}.")
        return Queue(lambda: self._session.desk(name, split, method))

    def verdicts(self) -> pd.DataFrame:
        """Each annotator's current answer for each item: split, id, annotator, answer."""
        return self._session.verdicts()

    def export(self, out: PathLike, format: str = "csv", *, overwrite: bool = False) -> list[Path]:
        """Write corrected labels and confirmed failures to a folder, or to one .csv file."""
        session = self._session
        return exports.export(
            session.workspace, session.store, Path(out).expanduser(), format, overwrite
        )
