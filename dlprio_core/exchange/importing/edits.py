"""Telling what was edited in a row of dlprio's own export from what only repeats the project."""

from dataclasses import dataclass, replace
from typing import Literal

from dlprio_core.core.answers import DROPPED, SPECIAL_KINDS
from dlprio_core.exchange.importing.history import History
from dlprio_core.exchange.importing.statement import Exported, Statement, quoted, refusal
from dlprio_core.exchange.importing.vocabulary import Vocabulary
from dlprio_core.exchange.snapshots import STATUSES, Snapshot, label_mark
from dlprio_core.review.statuses import MODEL_LABELLED, UNSETTLED

Role = Literal["answer", "edit", "copy", "repeat", "emptied", "nothing"]
"""Someone's own answer; a change to an export; an export's verdict that is from another project,
or from this one; a label that was only deleted; or a row that holds no verdict."""
_OPEN = ("unreviewed", MODEL_LABELLED, *UNSETTLED)


@dataclass(frozen=True, slots=True)
class Claim:
    role: Role
    statement: Statement
    since: int = 0
    """For an edit, the last action in the log that its export knew of for the item."""


def _saying(role: Role, statement: Statement, word: str, special: bool = False) -> Claim:
    return Claim(role if word else "nothing", replace(statement, choices=(word,), special=special))


def _as_it_stands(role: Role, statement: Statement, status: str | None, label: str) -> Claim:
    """Return the verdict that a row shows. A status such as "unusable" outranks its label."""
    if status in SPECIAL_KINDS:
        return _saying(role, statement, status, special=True)
    if status in _OPEN:
        return _saying("nothing", statement, label)
    given = statement.item.given if status == "confirmed" else None
    return _saying(role, statement, label or given or "")


def _label_was_edited(
    statement: Statement, row: Exported, then: Snapshot, words: Vocabulary
) -> bool:
    label = row.label or ""
    if words.format.numeric and label == statement.item.given:
        # However far a spreadsheet has rounded the two, they were equal and still are.
        return then.status == "corrected" or (then.status in DROPPED and bool(label))
    forms = label, words.as_exported(label)
    return then.label not in (label_mark(form, words.format) for form in forms)


def by_snapshot(
    statement: Statement, row: Exported, then: Snapshot, words: Vocabulary, actions: dict[str, int]
) -> Claim:
    """Compare a row with what it said when it was exported."""
    label, status = words.as_exported(row.label or ""), row.status or then.status
    if status not in STATUSES:
        problem = f"{quoted(status)} is no status. Use {', '.join(SPECIAL_KINDS)}."
        raise refusal(statement.where, problem)
    new_label, new_status = _label_was_edited(statement, row, then, words), status != then.status
    if new_label and label and new_status and status in SPECIAL_KINDS and label != status:
        changes = f'its label was changed to {quoted(label)}, and its status to "{status}"'
        raise refusal(statement.where, f"{changes}. Keep one.")
    if new_status and (status in SPECIAL_KINDS or not (new_label and label)):
        claim = _as_it_stands("edit", statement, status, label)
    elif new_label:
        claim = _saying("edit", statement, label)
    elif row.current and then.action:
        is_from_here = then.action in actions
        return _as_it_stands("repeat" if is_from_here else "copy", statement, status, label)
    else:
        return _saying("nothing", statement, label)
    role: Role = "edit" if claim.role == "edit" else "emptied"
    return replace(claim, role=role, since=actions.get(then.action, 0))


def _shows_new_label(label: str, given: str | None, status: str | None) -> bool:
    """Return whether no export could have had this label beside this status and given label."""
    if not label or given is None or status == MODEL_LABELLED:
        return False
    if status == "corrected":
        return label == given
    return status in (*_OPEN, *SPECIAL_KINDS, "confirmed") and label != given


def by_columns(statement: Statement, row: Exported, words: Vocabulary) -> Claim:
    """Judge a row that has no snapshot, as far as its own cells allow.

    A "copy" is only provisional, until `by_history` has seen it.
    """
    label, given = words.as_exported(row.label or ""), statement.item.given
    if not row.current:
        return _saying("nothing", statement, "")
    if _shows_new_label(label, given and words.as_exported(given), row.status):
        return _saying("edit", statement, label)
    # No verdict went into a row that has no origin, so any status that it shows was typed.
    return _as_it_stands("edit" if row.origin == "" else "copy", statement, row.status, label)


def by_history(claim: Claim, row: int, history: History, words: Vocabulary) -> Claim:
    """Settle what `by_columns` left open, by whether an export could have shown this verdict."""
    statement, name = claim.statement, history.verdicts.split.name
    exported, answer = statement.exported, words.stored(statement, name)
    assert exported is not None
    who = statement.annotator if exported.in_log else None
    if history.has_heard(row, answer, who, exported.origin):
        if exported.status in DROPPED and exported.label and not exported.in_log:
            return _saying("edit", statement, words.as_exported(exported.label))
        return replace(claim, role="repeat")
    if exported.status is None and exported.origin is None:  # labels alone, reviewed or not
        given = history.given[row]
        unchanged = given is not None and words.meaning(given, False, name) == answer
        return replace(claim, role="nothing" if unchanged else "edit")
    return replace(claim, role="edit") if history.knows(row) and not exported.in_log else claim
