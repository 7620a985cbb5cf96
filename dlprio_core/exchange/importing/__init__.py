"""Taking in labels and verdicts from a table or another tool: all or nothing, and once."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from dlprio_core.core.errors import DlprioError
from dlprio_core.exchange.importing import edits, locating, reading, storing
from dlprio_core.exchange.importing.edits import Claim
from dlprio_core.exchange.importing.history import History, action_numbers
from dlprio_core.exchange.importing.locating import Location
from dlprio_core.exchange.importing.shifts import check_unmoved
from dlprio_core.exchange.importing.statement import Statement, refusal
from dlprio_core.exchange.importing.storing import Answer
from dlprio_core.exchange.importing.vocabulary import Vocabulary
from dlprio_core.review.names import known_name
from dlprio_core.review.storage.store import Store
from dlprio_core.signals.store import SignalStore

log = logging.getLogger("dlprio")
ANNOTATOR = "imported"
_TO_STORE = ("answer", "edit", "copy")
_LEFT_OUT = {
    "gone": "answer(s) were left out, since their items have gone or changed",
    "emptied": 'edited row(s) give no answer, and were left out; "unusable" drops an item',
    "overtaken": "row(s) are as they were exported, so their items keep their later verdicts",
}
Located = list[tuple[Claim, Location]]


@dataclass(frozen=True)
class Imported:
    added: int
    already_there: int
    notices: list[str]
    """What was not imported, and why; and what was guessed."""


def _claim(statement: Statement, words: Vocabulary, actions: dict[str, int]) -> Claim:
    row = statement.exported
    if row is None:
        return Claim("answer", statement)
    if row.snapshot:
        return edits.by_snapshot(statement, row, row.snapshot, words, actions)
    return edits.by_columns(statement, row, words)


def _check_located(claims: Located, names: Sequence[str]) -> None:
    """Refuse an answer that fits no item or two, unless its item was there and has gone."""
    wanted = [(claim.statement, location) for claim, location in claims if claim.role in _TO_STORE]
    for statement, location in wanted:
        if len(location.places) != 1 and not locating.has_gone(statement, location):
            raise locating.not_one_item(statement, location, names)
    if wanted and not any(location.places for _, location in claims):
        first = wanted[0][0]
        raise refusal(
            first.where,
            f"{first.item.name} has gone from {' and '.join(names)}, or its input has changed; and "
            "so has every other item in the file. Put them back and scan. To give the "
            "answers to whatever has those ids now, import a table of just id and label.",
        )


def _with_history(claims: Located, histories: dict[str, History], words: Vocabulary) -> Located:
    """Settle the rows of an export without snapshots, whose own cells left it open."""
    settled = []
    for claim, location in claims:
        exported = claim.statement.exported
        is_open = claim.role == "copy" and exported and not exported.snapshot
        if is_open and len(location.places) == 1:
            ((name, row),) = location.places
            claim = edits.by_history(claim, row, histories[name], words)
        settled.append((claim, location))
    return settled


def _answers(
    store: Store, claims: Located, words: Vocabulary, annotator: str | None
) -> dict[str, list[Answer]]:
    """Return each split's answers, one for each annotator and item."""
    latest: dict[str, dict[tuple[str, int], Answer]] = defaultdict(dict)
    spelt = cache(partial(known_name, store))
    for claim, location in claims:
        if claim.role not in _TO_STORE or not location.places:
            continue
        statement, ((name, row),) = claim.statement, location.places
        who = spelt(annotator or statement.annotator or ANNOTATOR)
        answer = Answer(who, row, words.stored(statement, name), claim)
        earlier = latest[name].get((who, row), answer)
        if earlier.said != answer.said and earlier.claim.statement.where != statement.where:
            raise DlprioError(
                f"{earlier.claim.statement.where} and {statement.where.place} give "
                f"{statement.item.name} different answers from {who}. Keep one."
            )
        latest[name][who, row] = answer
    return {name: list(answers.values()) for name, answers in latest.items()}


def _why_left_out(
    claim: Claim, location: Location, histories: dict[str, History], words: Vocabulary
) -> str:
    """Return a key of _LEFT_OUT, or "" if the project says what the row says."""
    statement = claim.statement
    if claim.role in _TO_STORE:
        return "" if location.places else "gone"
    if claim.role == "emptied":
        return "emptied"
    if len(location.places) != 1 or not statement.exported or statement.exported.in_log:
        return ""
    ((name, row),) = location.places
    now, shown = histories[name].consensus.get(row), statement.choices[0]
    is_open = now is None or now[0] == "unsure"
    return "" if is_open or words.meaning(shown, statement.special, name) == now else "overtaken"


def _notices(claims: Located, histories: dict[str, History], words: Vocabulary) -> list[str]:
    left_out: dict[str, list[Statement]] = {}
    for claim, location in claims:
        if why := _why_left_out(claim, location, histories, words):
            left_out.setdefault(why, []).append(claim.statement)
    return [
        f"{1 + len(rest):,} {_LEFT_OUT[why]}. The first is {one.item.name}, in {one.where.place}."
        for why, (one, *rest) in left_out.items()
    ]


def import_answers(
    signals: SignalStore, store: Store, path: Path, split: str | None, annotator: str | None
) -> Imported:
    """Store the file's answers that are news. Of dlprio's own exports, those are the edits."""
    dataset, words = signals.dataset, Vocabulary(signals.dataset, store)
    encoding = dataset.settings.encoding
    names, statements = dataset.split_names, reading.read(path, encoding, words)
    if split:
        names, statements = [split], [s for s in statements if s.item.split in (None, split)]
    if not statements:
        raise DlprioError(f"{path} holds no answers.")
    places = locating.locate([dataset.split(name) for name in names], statements)
    actions, histories = action_numbers(store), {n: History(dataset, store, n) for n in names}
    claims = [(_claim(s, words, actions), f) for s, f in zip(statements, places, strict=True)]
    check_unmoved(signals, claims, histories, words)
    claims = _with_history(claims, histories, words)
    _check_located(claims, names)
    notices = _notices(claims, histories, words)
    by_split = _answers(store, claims, words, annotator)
    notices += reading.guesses(path, encoding)
    added, known = 0, sum(claim.role == "repeat" for claim, _ in claims)
    with store.transaction():  # reviewers wait for this part alone, so it reads the log afresh
        actions = action_numbers(store)
        for name, answers in by_split.items():
            history = History(dataset, store, name)
            new = [answer for answer in answers if storing.is_news(answer, history, actions)]
            storing.append(new, dataset, name, store)
            added, known = added + len(new), known + len(answers) - len(new)
    for notice in notices:
        log.warning("%s", notice)
    return Imported(added, known, notices)
