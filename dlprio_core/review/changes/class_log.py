"""The edits of the classes, as entries in the log, and what they make of the verdicts' names."""

import json
import math
from typing import Any, NamedTuple

from dlprio_core.core.class_map import ClassEdit
from dlprio_core.review.storage.store import STANDING, Action, Store, new_uid

KIND = "classes"


class LoggedEdit(NamedTuple):
    edit: ClassEdit
    uid: str
    by: str
    at: float
    undone_at: float | None

    @property
    def words(self) -> str:
        names, into = self.edit
        quoted = " and ".join(f'"{name}"' for name in names)
        if not names:
            return f'Added "{into}"'
        if len(names) == 1:
            return f'Renamed {quoted} to "{into}"'
        return f'Merged {quoted} into "{into}"'


def history(store: Store) -> list[LoggedEdit]:
    """Return every edit, oldest first. Withdrawing its author's verdicts does not undo one."""
    undone = "SELECT min(undo.at) FROM actions undo WHERE undo.undoes = actions.uid"
    rows = store.rows(
        f"SELECT text, uid, annotator, at, ({undone}) FROM notes CROSS JOIN actions "
        "ON action = seq WHERE split = '' AND kind = ? ORDER BY seq",
        KIND,
    )
    edits = [json.loads(text) for text, *_ in rows]
    return [
        LoggedEdit(ClassEdit(tuple(edit["names"]), edit["into"]), *row[1:])
        for edit, row in zip(edits, rows, strict=True)
    ]


def standing(store: Store) -> list[LoggedEdit]:
    return [entry for entry in history(store) if entry.undone_at is None]


def edits(store: Store) -> list[ClassEdit]:
    return [entry.edit for entry in standing(store)]


def append(store: Store, edit: ClassEdit, by: str) -> None:
    store.append(Action(new_uid(), KIND, by), notes=[("", "", "", json.dumps(edit._asdict()))])


def _lost(edit: ClassEdit) -> str:
    """Return what a verdict on an added or merged class names once that is undone: no class."""
    return " or ".join(sorted(edit.names)) or f"{edit.into} (no longer a class)"


def at_stake(store: Store, entry: LoggedEdit) -> int:
    """Count the verdicts that undoing this edit would detach."""
    query = (
        "SELECT count(*) FROM actions JOIN verdicts ON action = seq WHERE at >= ? AND value = ? "
        f"AND {STANDING}"
    )
    is_renaming = len(entry.edit.names) == 1
    return 0 if is_renaming else int(store.rows(query, entry.at, entry.edit.into)[0][0])


def as_meant(store: Store, revision: int) -> dict[str, str]:
    """Translate the answers of a grid that was drawn at this revision, if a merge was undone since.

    Their time cannot tell, since the merged class's name may be one of its members' again.
    """
    undone = store.rows(
        "SELECT edit.uid FROM actions undo JOIN actions edit ON edit.uid = undo.undoes "
        "WHERE undo.seq > ?1 AND edit.seq <= ?1 AND edit.kind = ?2",
        revision,
        KIND,
    )
    merges = [entry.edit for entry in history(store) if (entry.uid,) in undone] if undone else []
    return {edit.into: _lost(edit) for edit in merges if len(edit.names) > 1}


def renamings(store: Store) -> list[tuple[float, dict[str, Any]]]:
    """Return what each edit, or its undoing, does to the names in verdicts; and when it came.

    A name goes on being translated until it is given out again, since an open grid may still
    offer it.
    """
    entries = history(store)
    given_out = [(entry.at, entry.edit.into) for entry in entries]
    given_out += [(e.undone_at, name) for e in entries if e.undone_at for name in e.edit.names]

    def until(name: str, since: float) -> float:
        return min((at for at, own in given_out if own == name and at >= since), default=math.inf)

    found: list[tuple[float, dict[str, Any]]] = []
    for edit, _, _, at, undone_at in entries:
        names, into = edit
        if undone_at is None:
            for name in {*names, _lost(edit)} - {into}:
                found.append((at, {"at": until(name, at), "names": {name: into}, "let_go": []}))
            continue
        span = {"since": at, "at": until(into, undone_at)}
        let_go = [into] if len(names) != 1 else []
        found.append((undone_at, span | {"names": {into: _lost(edit)}, "let_go": let_go}))
        if let_go:  # an open grid may yet send such an answer
            found.append((undone_at, {"at": math.inf, "names": {}, "let_go": [_lost(edit)]}))
    return found
