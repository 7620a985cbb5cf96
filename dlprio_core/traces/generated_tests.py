"""Reviewing what guided testing found. The grid shows each find with its seed beside it."""

from typing import Any

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import BoolArray
from dlprio_core.core.settings import FINDS
from dlprio_core.ranking.contract import NO_ANSWER, is_open
from dlprio_core.review.displays import looks
from dlprio_core.review.queues.leases import Leases, open_batch_of, serve_unranked, served_items
from dlprio_core.review.storage.store import Batch, Store
from dlprio_core.review.verdicts import Ledger
from dlprio_core.signals.workspace import Workspace


def has_finds(workspace: Workspace) -> bool:
    return (workspace.folder / FINDS / "metadata.jsonl").exists()


class Finds:
    def __init__(self, workspace: Workspace, store: Store) -> None:
        self.workspace, self.store = workspace, store
        self.split = workspace.reread(FINDS)

    def ledger(self) -> Ledger:
        return Ledger.read(self.workspace, self.store, FINDS)

    def own(self) -> BoolArray:
        """The finds of today's model. Another's predictions say nothing of this one."""
        return (self.split.metadata["model"] == self.workspace.traced.model_key).to_numpy()

    def table(self) -> pd.DataFrame:
        """By row, today's finds. An `outcome` is "failure" if the prediction is wrong, "label
        changed" if it is right, "no class", or "open"."""
        answers, facts = self.ledger().answers, self.split.metadata
        names = np.array([*self.workspace.classes, ""], dtype=object)[answers.clip(min=-1)]
        cases = is_open(answers), answers < 0, names == facts["predicted"]
        outcome = np.select(cases, ["open", "no class", "label changed"], "failure")
        known = facts[["seed_split", "seed", "seed_class", "predicted", "mutations"]]
        table = pd.DataFrame({"id": self.split.ids, **known, "answer": names, "outcome": outcome})
        return table[self.own()]

    def seed(self, row: int) -> tuple[str, int] | None:
        """Its split and row, unless it has gone."""
        facts = self.split.metadata.iloc[row]
        if facts["seed_split"] not in self.workspace.split_names:
            return None
        found = self.workspace.split(facts["seed_split"]).row_of_hash(facts["seed_hash"])
        return None if found is None else (facts["seed_split"], found)

    def seed_look(self, row: int) -> dict[str, Any] | None:
        if (seed := self.seed(row)) is None:
            return None
        (look,) = looks(self.workspace, seed[0], [seed[1]])
        return look | {"split": seed[0], "label": self.split.metadata["seed_class"][row]}

    def items(self, batch: Batch) -> pd.DataFrame:
        return served_items(self.store, self.split, batch)

    def held_batch(self, annotator: str) -> Batch | None:
        held = open_batch_of(self.store, self.split, FINDS, annotator)
        return held if held and held.model_version == self.workspace.traced.model_key else None

    def open_batch(self, annotator: str) -> Batch | None:
        """Those nearest to their seeds come first."""
        with self.store.transaction():
            settings, ledger = self.workspace.settings, self.ledger()
            earlier, free = self.store.batches(FINDS, FINDS), ledger.answers == NO_ANSWER
            free &= self.own()
            leases = Leases(self.store, ledger, earlier, annotator, settings.team.lease_minutes)
            free[leases.leased] = False
            leases.take(rows := np.flatnonzero(free)[: settings.review.batch_size])
            if not len(rows):
                return None
            facts = self.split.metadata.iloc[rows]
            items = facts.assign(
                item_id=self.split.ids[rows],
                input_hash=self.split.keys[rows],
                suggested=facts["seed_class"],
                reason="Made from its seed by: "
                + facts["mutations"]
                + ". That may have changed its class.",
                label=None,
            )
            model = facts["model"].iloc[0]
            return serve_unranked(self.store, FINDS, FINDS, annotator, items, "guided", model)
