"""One ranked queue: which items wait, what is claimed and known of each, and their order."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import pandas as pd

from dlprio_core.core.answers import Answers
from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.core.files import key_of
from dlprio_core.core.labels import Labels
from dlprio_core.core.memo import Memo
from dlprio_core.ranking.contract import Ranker, Ranking
from dlprio_core.ranking.fitting import Fit, Fitter, rankings_folder
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.signals.outputs import OUTPUTS, Outputs, model_version
from dlprio_core.signals.store import SignalStore

Kept = TypeVar("Kept")


class ReviewQueue:
    """A kind of queue over one split, ranked by one method."""

    is_whole = True
    """Every item of the split has been scanned."""
    claims_move = False
    """Its claims change with every verdict, which must not end a batch."""

    def __init__(self, signals: SignalStore, store: Store, split: str, ranker: Ranker) -> None:
        self.signals, self.dataset, self.settings = signals, signals.dataset, signals.settings
        self.store, self.split, self.ranker = store, split, ranker
        self.kind, self.name = ranker.queue, ranker.queue.name
        self.fitter = Fitter(signals, split, ranker, self.given, rankings_folder(self.dataset))
        self.audit_seed, self.team = self.settings.seed, self.settings.team
        self._memo = Memo()

    def _all_verdicts(self) -> SplitVerdicts:
        return SplitVerdicts.read(self.dataset, self.store, self.split, self.team)

    def verdicts(self) -> SplitVerdicts:
        """Return the verdicts that bear on this queue. To drop a leak is to find no fault."""
        verdicts = self._all_verdicts()
        return verdicts.on_labels if self.kind.dropped_are_finds else verdicts

    def kept(self, name: str, compute: Callable[[], Kept], *also: object) -> Kept:
        """Compute something again only after a verdict, a batch, new outputs or a change in `also`.

        A page is drawn anew at every click, and must not take longer for a larger split.
        """
        batches = self.store.rows("SELECT count(*) FROM batches")
        log = self.store.revision(), batches, self.store.rows("SELECT * FROM models")
        data = self.dataset.split(self.split), self.signals.key(OUTPUTS, self.split)
        return self._memo.get(name, (log, data, also), compute)

    def model_version(self) -> str:
        return model_version(self.signals, self.split)

    def early_version(self) -> str:
        """Return what stands for the model in a batch that was served midway through its scan."""
        classes, given = self.dataset.class_map.key, self.given().key()
        return key_of(self.model_version(), classes, given, "early")

    def outputs(self) -> Outputs:
        return self.signals.get(OUTPUTS, self.split)

    def given(self) -> Labels:
        return self.dataset.labels(self.split)

    def claims(self) -> Labels:
        """Return what each item's tile puts forward."""
        return self.given() if self.kind.claim == "label" else self.outputs().predictions

    def eligible(self) -> BoolArray:
        """Mark the items that this queue serves."""
        return (self.given().present == self.kind.serves_labelled) & self.outputs().sound

    def waiting(self) -> BoolArray:
        unanswered = self.verdicts().answers.missing & ~self._all_verdicts().dropped_copies
        return self.eligible() & unanswered

    def known(self) -> Answers:
        """Return each item's answer, where it has one that settles anything."""
        given = self.given()
        return self.verdicts().answers.or_else(given.only(given.present & self.kind.judges_model))

    def finds(self, answers: Answers, rows: IntArray | None = None) -> BoolArray:
        """Mark the finds among the answers about these rows, or about the whole split."""
        if not len(answers):
            return np.zeros(0, bool)
        return self.kind.finds(answers, self.claims() if rows is None else self.claims().take(rows))

    def with_finds(self, said: pd.DataFrame, verdicts: SplitVerdicts) -> pd.DataFrame:
        """Add to some lines of the verdicts' log whether each is a `find`."""
        return said.assign(find=self.finds(verdicts.answers_in(said), said["row"].to_numpy()))

    def history(self) -> pd.DataFrame:
        """Return the reviewed items in the order of their verdicts, marking each `find`."""
        verdicts = self.verdicts()
        decided = verdicts.decided[~verdicts.decided["row"].isin(verdicts.rows_in("disputed"))]
        return self.with_finds(decided, verdicts)

    def fit(self) -> Fit:
        return self.fitter.fit(self.verdicts().answers)

    def ranked(self) -> tuple[IntArray, Fit]:
        """Return the rows that wait for a verdict, most suspicious first."""
        fit, rows = self.fit(), np.flatnonzero(self.waiting())
        return rows[np.argsort(-fit.ranking.scores[rows], kind="stable")], fit

    def audit_order(self) -> IntArray | None:
        """Return the rows to audit next, unless each batch draws its own."""
        return None

    def audit_share(self) -> float | None:
        """Return the share of audit items in a batch, unless the yield is to decide that."""
        return None

    def arranged(self, rows: IntArray) -> IntArray:
        """Return a batch's rows in the order in which to show them."""
        return rows

    def chances(self, ranking: Ranking | None = None) -> FloatArray:
        """Return each item's probability of being a find: the ranker's, or else the model's own."""
        if ranking and ranking.chances is not None:
            return np.clip(ranking.chances, 0, 1, dtype=np.float64)
        return self.dataset.task.chances_wrong(self.outputs().scores, self.claims())
