"""Reviewing the tests that guided testing generated. The grid shows each beside its seed."""

from typing import Any

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import BoolArray
from dlprio_core.core.settings import GENERATED
from dlprio_core.review.batches.leases import Leases, new_batch, open_batch_of, serve_unranked
from dlprio_core.review.batches.source import BatchSource, Manner
from dlprio_core.review.displays import displays
from dlprio_core.review.storage.store import Batch, Store
from dlprio_core.signals.store import SignalStore
from dlprio_core.traces.traced_model import traced_signals

REASON = "Made from its seed by: {}. That may have changed its class."


class GeneratedTests(BatchSource):
    name, page = GENERATED, "traces"
    manner = Manner(
        "failure", confirms="suggested", confirm_words="The rest keep their seed's class"
    )
    has_predictions = False

    def __init__(self, signals: SignalStore, store: Store, split: str = GENERATED) -> None:
        super().__init__(signals, store, split)
        self.tests = signals.dataset.reread(GENERATED)

    @classmethod
    def of(cls, signals: SignalStore, store: Store) -> "GeneratedTests | None":
        """Return the project's generated tests, or None if there are none yet."""
        exist = (signals.dataset.folder / GENERATED / "metadata.jsonl").exists()
        return cls(signals, store) if exist else None

    @property
    def _model_key(self) -> str:
        return traced_signals(self.signals).model.key

    def extras(self, rows: list[int], batch: Batch) -> list[dict[str, Any]]:
        return [{"seed": self.seed_display(row)} for row in rows]

    def own(self) -> BoolArray:
        """Mark the tests of today's model. Another's predictions say nothing of this one."""
        return (self.tests.metadata["model"] == self._model_key).to_numpy()

    def table(self) -> pd.DataFrame:
        """List today's tests by row. An `outcome` is "failure" if the prediction is wrong, "label
        changed" if it is right, "no class", or "open"."""
        answers, facts = self.verdicts().answers, self.tests.metadata
        names = np.where(answers.labels.present, answers.labels.texts(), "")
        cases = answers.open, answers.dropped, names == facts["predicted"]
        outcome = np.select(cases, ["open", "no class", "label changed"], "failure")
        known = facts[["seed_split", "seed", "seed_class", "predicted", "mutations"]]
        table = pd.DataFrame({"id": self.tests.ids, **known, "answer": names, "outcome": outcome})
        return table[self.own()]

    def seed(self, row: int) -> tuple[str, int] | None:
        """Return the split and row of a test's seed, unless it has gone."""
        facts = self.tests.metadata.iloc[row]
        if facts["seed_split"] not in self.dataset.split_names:
            return None
        there = self.dataset.split(facts["seed_split"]).row_of_hash(facts["seed_hash"])
        return None if there is None else (facts["seed_split"], there)

    def seed_display(self, row: int) -> dict[str, Any] | None:
        if (seed := self.seed(row)) is None:
            return None
        (display,) = displays(self.dataset, seed[0], [seed[1]])
        return display | {"split": seed[0], "label": self.tests.metadata["seed_class"][row]}

    def held_batch(self, annotator: str) -> Batch | None:
        held = open_batch_of(self.store, self.tests, GENERATED, annotator)
        return held if held and held.model_version == self._model_key else None

    def open_batch(self, annotator: str) -> Batch | None:
        """Lease a batch of unjudged tests. Those nearest to their seeds come first."""
        with self.store.transaction():
            settings, verdicts = self.signals.settings, self.verdicts()
            earlier, free = self.store.batches(GENERATED, GENERATED), verdicts.answers.missing
            free &= self.own()
            leases = Leases(self.store, verdicts, earlier, annotator, settings.team.lease_minutes)
            free[leases.leased] = False
            rows = np.flatnonzero(free)[: settings.review.batch_size]
            leases.take(rows)
            if not len(rows):
                return None
            facts = self.tests.metadata.iloc[rows]
            items = facts.assign(
                item_id=self.tests.ids[rows],
                input_hash=self.tests.keys[rows],
                suggested=facts["seed_class"],
                reason=facts["mutations"].map(REASON.format),
                label=None,
            )
            batch = new_batch(GENERATED, GENERATED, annotator, "guided", facts["model"].iloc[0])
            return serve_unranked(self.store, batch, items)


BATCH_SOURCES = [GeneratedTests]
