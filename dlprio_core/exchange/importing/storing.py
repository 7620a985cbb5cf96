"""Adding imported answers to the log, each once, and edits so that they take effect."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from dlprio_core.data.dataset import Dataset
from dlprio_core.exchange.importing.edits import Claim
from dlprio_core.exchange.importing.history import History
from dlprio_core.exchange.importing.vocabulary import Stored
from dlprio_core.review.audits import exposure
from dlprio_core.review.storage.store import RULING, Action, Store, Verdict, new_uid
from dlprio_core.review.verdicts import SplitVerdicts


class Answer(NamedTuple):
    annotator: str
    row: int
    said: Stored
    claim: Claim

    @property
    def is_consensus(self) -> bool:
        """It says what the item is, and not just what one annotator thinks."""
        exported = self.claim.statement.exported
        return exported is not None and not exported.in_log


def is_news(answer: Answer, history: History, actions: dict[str, int]) -> bool:
    """Decide whether to store it. What was imported last time never undoes the reviews since."""
    own, agreed = (answer.annotator, answer.row), history.consensus.get(answer.row) == answer.said
    said, action = history.imported.get(own, (None, ""))
    if said == answer.said and actions[action] > answer.claim.since:
        return False
    if not answer.is_consensus:
        return history.standing.get(own) != answer.said
    return not agreed or (answer.claim.role == "edit" and history.standing.get(own) != answer.said)


def _outvoted(answers: Sequence[Answer], dataset: Dataset, name: str, store: Store) -> set[int]:
    """Return the rows on which these answers, as mere opinions, would not be the consensus."""
    split = dataset.split(name)
    opinions = pd.DataFrame(
        [(a.annotator, split.ids[a.row], split.keys[a.row], *a.said) for a in answers],
        columns=["annotator", "item_id", "input_hash", "kind", "value"],
        dtype=object,
    ).assign(origin="imported", ruling=False, at=time.time())
    log = pd.concat([store.verdicts(name)[opinions.columns], opinions], ignore_index=True)
    decided = SplitVerdicts.of(dataset, store, name, dataset.settings.team, log).decided
    won = set(zip(decided["row"], zip(decided["kind"], decided["value"], strict=True), strict=True))
    return {answer.row for answer in answers if (answer.row, answer.said) not in won}


def append(answers: Sequence[Answer], dataset: Dataset, name: str, store: Store) -> None:
    """Store one split's answers. A consensus is a ruling wherever one more vote would not do."""
    final, split = [answer for answer in answers if answer.is_consensus], dataset.split(name)
    ruled = {answer.row for answer in final}
    if final and dataset.settings.team.overlap == 1:
        ruled = _outvoted(final, dataset, name, store)
    actions: dict[tuple[str, str, bool], list[Verdict]] = {}
    for answer in answers:
        rules = answer.claim.statement.ruling or (answer.is_consensus and answer.row in ruled)
        verdict = Verdict(split.name, split.ids[answer.row], split.keys[answer.row], *answer.said)
        elsewhere = answer.claim.role == "copy"
        kind = RULING if rules else "answer"
        actions.setdefault((answer.annotator, kind, elsewhere), []).append(verdict)
    for (annotator, kind, elsewhere), stored in actions.items():
        store.append(Action(new_uid(), kind, annotator, "imported"), stored)
        if elsewhere:
            exposure.note_given_earlier(store, store.revision())
