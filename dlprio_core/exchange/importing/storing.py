"""Adding imported answers to the log, each once, and edits so that they take effect."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from dlprio_core.core.answers import CODES
from dlprio_core.data.targets import value_code
from dlprio_core.exchange.importing.edits import Claim
from dlprio_core.exchange.importing.history import History
from dlprio_core.exchange.importing.vocabulary import Stored
from dlprio_core.review.audits import exposure
from dlprio_core.review.storage.store import RULING, Action, Store, Verdict, new_uid
from dlprio_core.review.verdicts import Ledger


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
    """Whether to store it. What was imported last time never undoes the reviews since."""
    own, agreed = (answer.annotator, answer.row), history.consensus.get(answer.row) == answer.said
    said, action = history.imported.get(own, (None, ""))
    if said == answer.said and actions[action] > answer.claim.since:
        return False
    if not answer.is_consensus:
        return history.standing.get(own) != answer.said
    return not agreed or (answer.claim.role == "edit" and history.standing.get(own) != answer.said)


def _outvoted(answers: Sequence[Answer], ledger: Ledger, classes: list[str]) -> set[int]:
    """Return the rows on which these answers, as mere opinions, would not be the consensus."""
    targets, positions = ledger.split.given.get("targets"), {c: i for i, c in enumerate(classes)}

    def code(answer: Answer) -> int:
        kind, value = answer.said
        if kind == "values" and targets is not None:
            return value_code(value, targets[answer.row])
        return positions[value] if kind == "class" else CODES[kind]

    opinions = pd.DataFrame(
        [(a.annotator, a.row, *a.said, code(a)) for a in answers],
        columns=["annotator", "row", "kind", "value", "code"],
    ).assign(origin="imported", ruling=False, foreseen=False)
    log = pd.concat([ledger.log[opinions.columns], opinions], ignore_index=True)
    decided = replace(ledger, log=log).decided
    won = set(zip(decided["row"], zip(decided["kind"], decided["value"], strict=True), strict=True))
    return {answer.row for answer in answers if (answer.row, answer.said) not in won}


def append(answers: Sequence[Answer], ledger: Ledger, classes: list[str], store: Store) -> None:
    """Store one split's answers. A consensus is a ruling wherever one more vote would not do."""
    final, split = [answer for answer in answers if answer.is_consensus], ledger.split
    ruled = {answer.row for answer in final}
    if final and ledger.team.overlap == 1:
        ruled = _outvoted(final, ledger, classes)
    actions: dict[tuple[str, str, bool], list[Verdict]] = {}
    for answer in answers:
        rules = answer.claim.statement.ruling or (answer.is_consensus and answer.row in ruled)
        verdict = Verdict(split.name, split.ids[answer.row], split.keys[answer.row], *answer.said)
        elsewhere = answer.claim.role == "copy" and answer.claim.statement.exported is not None
        kind = RULING if rules else "answer"
        actions.setdefault((answer.annotator, kind, elsewhere), []).append(verdict)
    for (annotator, kind, elsewhere), verdicts in actions.items():
        store.append(Action(new_uid(), kind, annotator, "imported"), verdicts)
        if elsewhere:
            exposure.note_given_earlier(store, store.revision())
