"""The public face of a project."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dlprio_core import notebook
from dlprio_core.browsing import arrays, summary
from dlprio_core.browsing.catalogue import Catalogue
from dlprio_core.browsing.finding import rows_of
from dlprio_core.browsing.view import View
from dlprio_core.configuring import source_changes
from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.queue_kinds import FAILURES, queue_kind
from dlprio_core.core.settings import SPLITS, Loader
from dlprio_core.insights import duplicates, regions
from dlprio_core.insights.classes import overlap
from dlprio_core.insights.drift import Drift
from dlprio_core.insights.labelling import labelling_outlook
from dlprio_core.insights.rates import Rates
from dlprio_core.learning import rounds
from dlprio_core.learning.rounds import Round
from dlprio_core.models.loading.spec import OBJECTS
from dlprio_core.monitors.jobs import export_guard
from dlprio_core.open_project import PathLike
from dlprio_core.ranking.registry import DEFAULT_METHOD, check_available
from dlprio_core.review import class_editing, class_notes
from dlprio_core.review.audits.accuracy import Accuracy
from dlprio_core.review.audits.estimator import Interval
from dlprio_core.review.labelling import accepted, accepting
from dlprio_core.review.public import Queue
from dlprio_core.review.storage import unfinished
from dlprio_core.session import Session
from dlprio_core.signals.outputs import uses_stand_in
from dlprio_core.team.accounts import own_name
from dlprio_core.traces.chain import Chain
from dlprio_core.traces.jobs import build_traces
from dlprio_core.traces.traced_model import public_chain


class Project:
    """A folder of settings, verdicts and a cache. Get one from `create` or `open`."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def __repr__(self) -> str:
        return f"Project.open({str(self._session.folder)!r})"

    def _repr_html_(self) -> str:
        return summary.as_html(self._session)

    @classmethod
    def create(
        cls,
        path: PathLike,
        train: Any = None,
        pool: Any = None,
        model: Any = None,
        weights: PathLike | None = None,
        embedder: str | None = None,
        *,
        classes: Sequence[str] | None = None,
        task: str = "auto",
        train_labels: PathLike | None = None,
        pool_labels: PathLike | None = None,
        train_predictions: PathLike | None = None,
        pool_predictions: PathLike | None = None,
        class_folder: str = "auto",
        unlabelled: Sequence[str] = (),
        encoding: str = "",
        sheet: str = "",
        pool_sheet: str = "",
        size: int | Sequence[int] = (),
        mean: float | Sequence[float] = (),
        std: float | Sequence[float] = (),
        transform: Any = None,
        loader: Loader | None = None,
        pixel_range: float | Sequence[float] = (),
        feature_layer: str = "",
        weights_key: str = "",
        output: str | int = "",
        pair: str = "auto",
        tokenizer: Any = None,
        loss: Any = None,
        trust: bool = False,
        device: str | None = None,
    ) -> "Project":
        """Make a project in the folder `path`, reading the sources and trying the model.

        A split is a path, a torch Dataset or a dict of arrays. Code is a spec or the live object.
        """
        given = {"train": train, "pool": pool, "model": model, "weights": weights, "loss": loss}
        given |= {"train_labels": train_labels, "pool_labels": pool_labels}
        given |= {"train_predictions": train_predictions, "pool_predictions": pool_predictions}
        given |= {"transform": transform, "tokenizer": tokenizer}
        with unfinished.creating(path) as root:
            if (own := root / OBJECTS).exists():
                raise DlprioError(f"{root} has `{OBJECTS}` of its own. Choose another folder.")
            kept, named = notebook.keep(given, own, any(map(np.size, (size, mean, std))))
            changes = source_changes(root, kept)
            changes |= {"task": task, "unlabelled": unlabelled, "encoding": encoding}
            changes["train"]["class_folder"] = changes["pool"]["class_folder"] = class_folder
            changes["train"]["sheet"], changes["pool"]["sheet"] = sheet, pool_sheet or sheet
            changes["model"] |= {"size": size, "mean": mean, "std": std, "trust": trust}
            changes["model"] |= {"feature_layer": feature_layer}
            changes["model"]["loader"] = loader or notebook.loader_of(train, pool)
            for split in SPLITS:
                changes[split]["pixel_range"] = pixel_range
            changes["model"] |= {"weights_key": weights_key, "output": output, "pair": pair}
            changes["classes"] = named if classes is None else list(classes)
            changes |= {"embedder": {"name": embedder}} if embedder else {}
            return cls(Session.create(root, changes, device=device))

    @classmethod
    def open(cls, path: PathLike, *, device: str | None = None) -> "Project":
        return cls(Session(path, device=device))

    def scan(
        self,
        *,
        mutants: bool = False,
        keep_by_id: bool = False,
        detach: bool = False,
        held_out: bool = False,
        second_look: bool = False,
    ) -> None:
        """Read the sources again and compute the signals. `mutants` adds the slow ones.

        If a change would detach verdicts, `keep_by_id` keeps them and `detach` lets them go.
        `held_out` vouches that the model was not trained on any verdict on the pool.
        `second_look` has another encoder check the doubtful labels, as the app does by itself.
        """
        self._session.decide(keep_by_id, detach)
        self._session.scan(mutants)
        if held_out:
            self._session.vouch()
        if second_look:
            self._session.refine()

    def queue(self, name: str, method: str = "fused", split: str | None = None) -> Queue:
        """Return the pool's "failures" or "labels" queue, or the "faults" queue of a split."""
        kind = queue_kind(name)
        queue = self._session.queue(kind, split, method)
        check_available(queue.signals, queue.split, queue.ranker)
        return Queue(lambda: self._session.queue(kind, split, method))

    def verdicts(self) -> pd.DataFrame:
        """Return each annotator's current answer for each item: split, id, annotator, answer."""
        return self._session.verdicts()

    def items(
        self,
        split: str = "train",
        *,
        search: str | None = None,
        like: str | None = None,
        meaning: str | None = None,
    ) -> pd.DataFrame:
        """Return id, input, label, given_label, predicted and status, then the metadata.

        They come in the source's order. With `search` (words), `meaning` (a description) or `like`
        (an id), the best match comes first.
        """
        if search and meaning:
            raise DlprioError("Give `search` or `meaning`, not both.")
        by, like = "meaning" if meaning else "words", "" if like is None else like
        catalogue = Catalogue(self._session, split)
        view = View.of(search=meaning or search or "", by=by, like=like)
        return catalogue.table(rows_of(catalogue, view))

    def embeddings(self, split: str = "train") -> FloatArray:
        """Return a vector for each item, in the source's order."""
        return arrays.embeddings(self._session.ready(), split)

    def probabilities(self, split: str = "train") -> FloatArray:
        """Return (items, classes), in the source's order and that of `classes`."""
        return arrays.probabilities(self._session, split)

    def duplicates(self) -> pd.DataFrame:
        """Return the near-copies, a row for each, with their `group`."""
        return duplicates.listed(self._session.settled(), self._session.store)

    def regions(self) -> pd.DataFrame:
        """Return the groups of similar items in which failures or faults are commonest."""
        return regions.table(map(Rates.of, self._session.queues(DEFAULT_METHOD)))

    @property
    def classes(self) -> list[str]:
        return list(self._session.ready().dataset.classes)

    def class_overlap(self) -> pd.DataFrame:
        """Return pairs `a` and `b`, with the `share` of their items that pass for the other one."""
        return overlap(self._session.settled(), self._session.store)[["a", "b", "share"]]

    def add_class(self, name: str) -> None:
        class_editing.add(self._session.settled(), self._session.store, name, own_name())

    def merge_classes(self, names: Sequence[str], into: str) -> None:
        """Make one class of these, or rename one. Verdicts, labels and outputs follow."""
        class_editing.merge(self._session.settled(), self._session.store, names, into, own_name())

    def undo_class_change(self) -> None:
        """Undo the latest addition, renaming or merge that still stands."""
        class_editing.undo(self._session.settled(), self._session.store, own_name())

    def describe_class(self, name: str, description: str) -> None:
        """Set the text that the grid shows when somebody chooses this class."""
        dataset, store = self._session.settled().dataset, self._session.store
        class_notes.describe(dataset, store, name, description, own_name())

    def accuracy(self) -> Interval | None:
        """Return the model's accuracy on the pool: `value`, and the 95% interval `low` to `high`.

        None until there are audit verdicts that the model cannot have learnt, unless every item's
        class is known.
        """
        queue = self._session.queue(FAILURES)
        if uses_stand_in(queue.dataset, "pool"):
            raise DlprioError("This project has no model, only a stand-in, and so no accuracy.")
        return Accuracy.of(queue).interval()

    def learning_curve(self) -> pd.DataFrame:
        """Return the head's `accuracy` on the audit items, with its interval, by `labels`."""
        return labelling_outlook(self._session.labelling()).curve.copy()

    def accept_labels(self, precision: float = 0.95) -> int:
        """Accept the head's labels where the audits show this precision. Returns how many."""
        offer = accepting.accept(self._session.labelling(), precision, own_name())
        if not offer.count:
            logging.getLogger("dlprio").warning("%s", offer.words)
        return offer.count

    def withdraw_labels(self) -> None:
        """Take back the labels that were accepted."""
        accepted.withdraw(self._session.store, own_name())

    def train(self, *, epochs: int | None = None, control: bool = False) -> Round:
        """Fine-tune a copy of the model, or else the embedder with a head, and store the round.

        `control` trains another on train as it was given, to show what the verdicts are worth.
        """
        return self._session.train(epochs, control)

    def rounds(self) -> pd.DataFrame:
        """Return a row for each stored round."""
        return rounds.table(self._session.folder, self._session.settings)

    def adopt(self, round: Round | int | None) -> None:
        """Make a round the project's model, and scan. None goes back to the one before any."""
        self._session.adopt(round.number if isinstance(round, Round) else round)

    def drop(self, round: Round | int) -> None:
        """Delete a round. If it is adopted, the project goes back first."""
        self._session.drop(round.number if isinstance(round, Round) else round)

    def drift(self) -> Drift | None:
        """Return whether the items that came last differ; None with nothing to compare."""
        return self._session.drift()

    def report(self, out: PathLike | None = None) -> Path:
        """Write one HTML file of the results, by default `report.html` in the project."""
        return self._session.report(out)

    def chain(self, k: int | None = None, m: int | None = None) -> Chain:
        """Return the recurrent model as a Markov chain, built now if need be."""
        return public_chain(build_traces(self._session, k, m))

    def export_guard(self, out: PathLike) -> Path:
        """Calibrate the runtime monitors, and save them for a `Guard`."""
        export_guard(self._session, out)
        return Path(out).expanduser()

    def export(
        self,
        out: PathLike,
        format: str | None = None,
        *,
        overwrite: bool = False,
        split: str | None = None,
        queue: str | None = None,
        top: int | None = None,
    ) -> list[Path]:
        """Write the results as tables, as corrected data, or as Label Studio tasks."""
        return self._session.export(out, format, overwrite, split, queue, top)

    def import_verdicts(
        self, file: PathLike, *, split: str | None = None, annotator: str | None = None
    ) -> int:
        """Take in a table of id and label, or a Label Studio export. Returns how many were new."""
        return self._session.import_answers(file, split, annotator).added
