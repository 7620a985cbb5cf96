"""One queue at work: which items wait, in what order, and who holds which batch."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray, log_softmax, pick
from dlprio_core.numerics.variety import varied
from dlprio_core.ranking.contract import NO_ANSWER, Kept, Ranker, Ranking, is_open
from dlprio_core.ranking.fitting import Fit, Fitter
from dlprio_core.review.audits import draws, exposure, yields
from dlprio_core.review.claims import Names, class_names, given_names, predicted_names
from dlprio_core.review.findings import is_failure, is_fault
from dlprio_core.review.queues.composing import Composition, compose
from dlprio_core.review.queues.leases import Leases, served_items
from dlprio_core.review.recording import record
from dlprio_core.review.storage.store import Batch, Origin, Store, new_uid
from dlprio_core.review.verdicts import Ledger
from dlprio_core.signals import space as spaces
from dlprio_core.signals.workspace import Workspace

DEFAULT_SPLITS = {"failures": "pool", "faults": "train"}


@dataclass(frozen=True)
class Selection:
    """Items to which an engineer keeps a queue's batches, such as a region."""

    title: str
    members: BoolArray


class Desk:
    def __init__(
        self, workspace: Workspace, store: Store, queue: str, split: str, ranker: Ranker
    ) -> None:
        self.workspace, self.store, self.ranker = workspace, store, ranker
        self.queue, self.split = queue, split
        self.fitter = Fitter(workspace, queue, split, ranker, self.labels, workspace.rankings)
        self.audit_seed, self.team = workspace.settings.seed, workspace.settings.team
        self._kept: dict[str, tuple[object, Any]] = {}

    def ledger(self) -> Ledger:
        return Ledger.read(self.workspace, self.store, self.split, self.team)

    def kept(self, name: str, compute: Callable[[], Kept], *also: object) -> Kept:
        """Computed again only after a verdict, a new batch, new outputs, or a change in `also`.

        A page is drawn anew at every click, and must not take longer for a larger split.
        """
        outputs = self.workspace.signal_key("outputs", self.split)
        batches = self.store.rows("SELECT count(*) FROM batches")
        batches += self.store.rows("SELECT * FROM models")
        state = self.store.revision(), batches, self.workspace.split(self.split), outputs, also
        kept = self._kept.get(name)
        if kept is None or kept[0] != state:
            kept = self._kept[name] = state, compute()
        result: Kept = kept[1]
        return result

    def labels(self) -> IntArray:
        return self.workspace.labels(self.split)

    def predicted(self) -> IntArray:
        return self.workspace.predicted(self.split)

    def sound(self) -> BoolArray:
        """The items whose outputs are numbers."""
        broken = self.workspace.signal("outputs", self.split).get("broken")
        return np.ones(len(self.labels()), bool) if broken is None else ~broken

    def eligible(self) -> BoolArray:
        """Failures are sought among unlabelled items, and faults among labelled ones."""
        labelled = self.labels() >= 0
        return (labelled if self.queue == "faults" else ~labelled) & self.sound()

    def waiting(self) -> BoolArray:
        return self.eligible() & (self.ledger().answers == NO_ANSWER)

    def claims(self) -> IntArray:
        return self.labels() if self.queue == "faults" else self.predicted()

    def known(self) -> IntArray:
        """Each item's answer, or NO_ANSWER. For failures, a given label serves as one."""
        answers = self.ledger().answers
        given = self.labels() if self.queue == "failures" else NO_ANSWER
        return np.where(is_open(answers), given, answers)

    def chances(self, ranking: Ranking) -> FloatArray:
        """Each item's probability of being a find: the ranker's, or else the model's own."""
        if ranking.chances is not None:
            return np.clip(ranking.chances, 0, 1, dtype=np.float64)
        return self.own_chances()

    def own_chances(self) -> FloatArray:
        if self.workspace.regression:
            return np.zeros(len(self.labels()))
        logits = self.workspace.signal("outputs", self.split)["logits"]
        return 1 - np.exp(pick(log_softmax(logits), self.claims()), dtype=np.float64)

    def is_find(self, rows: IntArray, answers: IntArray) -> BoolArray:
        if self.queue == "faults":
            return is_fault(answers, self.labels()[rows])
        return is_failure(answers, self.predicted()[rows]) if len(rows) else np.zeros(0, bool)

    def history(self) -> pd.DataFrame:
        """The reviewed items in the order of their verdicts, with whether each was a `find`."""
        ledger = self.ledger()
        decided = ledger.decided[~ledger.decided["row"].isin(ledger.rows_in("disputed"))]
        return decided.assign(
            find=self.is_find(decided["row"].to_numpy(), decided["code"].to_numpy())
        )

    def ranked(self) -> tuple[IntArray, Fit]:
        """The rows that wait for a verdict, most suspicious first."""
        fit, rows = self.fitter.fit(self.ledger().answers), np.flatnonzero(self.waiting())
        return rows[np.argsort(-fit.ranking.scores[rows], kind="stable")], fit

    def _label_names(self, rows: IntArray) -> Names:
        if self.workspace.regression:
            return given_names(self.workspace, self.split, rows)
        return class_names(self.workspace, self.labels()[rows])

    def table(self, rows: IntArray, ranking: Ranking) -> pd.DataFrame:
        workspace = self.workspace
        predicted = predicted_names(workspace, self.split, rows)
        labels = self._label_names(rows)
        suggested = predicted
        if not workspace.regression:
            suggested = class_names(workspace, ranking.suggested[rows])
        why, names = ranking.reasons(rows), zip(predicted, labels, suggested, strict=True)
        reasons = [
            why.words(place, predicted=p, label=label, suggested=s)
            for place, (p, label, s) in enumerate(names)
        ]
        texts = {"predicted": predicted, "label": labels, "suggested": suggested, "reason": reasons}
        table = pd.DataFrame(
            {"id": self.ledger().split.ids.to_numpy()[rows], **texts}, dtype=object
        )
        table.insert(1, "score", ranking.scores[rows].astype(np.float64))
        return table

    def model_version(self) -> str:
        return self.workspace.model_version(self.split)

    def items(self, batch: Batch) -> pd.DataFrame:
        return served_items(self.store, self.workspace.split(self.split), batch)

    def unanswered(self, batch: Batch) -> pd.DataFrame:
        items = self.items(batch)
        rows = items["row"].to_numpy()
        return items[self.ledger().awaits(batch.annotator, rows) & self.eligible()[rows]]

    def held_batch(self, annotator: str) -> Batch | None:
        """The annotator's batch, unless the model or the classes have changed under it."""
        batches = self.store.batches(self.queue, self.split)
        held = [b for b in batches if b.annotator == annotator and b.state != "closed"]
        if not held or held[-1].model_version != self.model_version():
            return None
        items = self.items(held[-1])
        rows = items["row"].to_numpy()
        predicted = predicted_names(self.workspace, self.split, rows)
        claims = {"predicted": predicted, "label": self._label_names(rows)}
        same = all((items[name].to_numpy() == now).all() for name, now in claims.items())
        return held[-1] if len(items) and same else None

    def open_batch(
        self, annotator: str, replacing: Batch | None, only: Selection | None = None
    ) -> Batch | None:
        """Lease the next batch in place of the one that the annotator holds. None if none waits.

        If another tab has replaced that batch meanwhile, its batch is the answer.
        """
        rows, fit = self.ranked()
        rows, chances = (
            rows if only is None else rows[only.members[rows]],
            self.chances(fit.ranking),
        )
        share = 0 if only else self.audit_share()
        if self.split == "pool":
            exposure.meet_own(self.workspace, self.store)
        with self.store.transaction():
            held = self.held_batch(annotator)
            if held and (replacing is None or held.uid != replacing.uid):
                return held
            now, earlier = time.time(), self.store.batches(self.queue, self.split)
            leases = Leases(self.store, self.ledger(), earlier, annotator, self.team.lease_minutes)
            begun, fresh = self._free(rows, annotator, leases.leased)
            if not len(begun) + len(fresh):
                return None
            made = self._compose(begun, fresh, chances, share, earlier)
            leases.take(made.rows)
            batch = Batch(
                uid=new_uid(),
                queue=self.queue,
                split=self.split,
                annotator=annotator,
                method=self.ranker.name,
                ranked_by=fit.ranking.method,
                fitted_on=fit.verdicts,
                model_version=self.model_version(),
                note=fit.ranking.note,
                opened_at=now,
                touched_at=now,
                state="open",
                selection=only.title if only else "",
                blind=self.team.blind,
            )
            split = self.workspace.split(self.split)
            items = self.table(made.rows, fit.ranking).assign(
                input_hash=split.keys.to_numpy()[made.rows],
                draw_probability=made.probabilities,
                audit=made.audit,
                chance=chances[made.rows],
            )
            self.store.add_batch(batch, items.rename(columns={"id": "item_id"}))
            if made.audited:
                draws.save(self.store, batch.uid, split, made.drawable, made.frame)
            return batch

    @property
    def measuring(self) -> bool:
        """Whether batches serve only to measure the model's accuracy."""
        return self.queue == "failures" and self.workspace.settings.review.mode == "measure"

    def audit_share(self) -> float:
        settings = self.workspace.settings.review
        if self.measuring:
            return 1.0
        if settings.audit_share != "auto":
            return settings.audit_share
        lately = 10 + 10 * yields.RECENT // settings.batch_size
        where = (self.store, self.ledger(), self.queue, self.workspace.classes)
        return yields.audit_share(yields.served_items(*where, lately), self.model_version())

    def _free(
        self, ranked: IntArray, annotator: str, leased: IntArray
    ) -> tuple[IntArray, IntArray]:
        """Of the ranked rows, those that this annotator may have: the begun, and the untouched.

        The begun come oldest first, so that an audit item gets its further opinions too.
        """
        ledger = self.ledger()
        free = np.zeros(len(ledger.split), bool)
        free[ranked] = True
        free &= ledger.wanted() > np.bincount(leased, minlength=len(free))
        begun = pd.unique(np.r_[ledger.current["row"].to_numpy(), leased])
        begun = begun[free[begun]]
        free[begun] = False
        return begun[ledger.awaits(annotator, begun)], ranked[free[ranked]]

    def _compose(
        self,
        begun: IntArray,
        ranked: IntArray,
        chances: FloatArray,
        share: float,
        earlier: list[Batch],
    ) -> Composition:
        """A batch that takes in all that waits leaves nothing to estimate, and needs no audit."""
        settings = self.workspace.settings.review
        begun = begun[: settings.batch_size]
        size = settings.batch_size - len(begun)
        count = settings.audits(share * size / settings.batch_size) if len(ranked) > size else 0
        top = self._first(ranked, size - count) if count < size else ranked[:0]
        stream = [self.audit_seed, len(earlier), len(ranked), self.queue == "faults", 0xA0D17]
        drawable, generator = np.sort(ranked[~np.isin(ranked, top)]), np.random.default_rng(stream)
        made = compose(np.r_[begun, top], drawable, chances, count, self.measuring, generator)
        made.probabilities[np.isin(made.rows, begun)] = 0
        return replace(made, audited=count > 0 or bool(share and size >= len(ranked) > 0))

    def _first(self, ranked: IntArray, size: int) -> IntArray:
        """A batch from the top of the ranking."""
        workspace, wanted = self.workspace, self.ranker.varied and len(ranked) > size
        # Unlike items can have like logits, so those cannot show what is a copy.
        if not wanted or spaces.origin(workspace, self.split)[1] == workspace.scores:
            return ranked[:size]
        space = workspace.find("space", self.split)
        if space is None:
            return ranked[:size]
        return varied(ranked, size, space["vectors"], float(space["copy_radius"][0]))

    def monitor_verdicts(self) -> IntArray | None:
        boxes = self.workspace.find("boxes", self.split) if self.queue == "failures" else None
        return None if boxes is None else boxes["verdicts"]

    def record(
        self,
        answers: Mapping[str, object],
        annotator: str,
        origin: Origin = "person",
        batch: str | None = None,
    ) -> None:
        record(self.workspace, self.store, self.split, answers, annotator, origin, batch)
