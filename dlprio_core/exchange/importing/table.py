"""Reading any table of id and label, dlprio's own exports among them."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from dlprio_core.core.answers import SPECIAL_KINDS
from dlprio_core.core.settings import GENERATED, SPLITS
from dlprio_core.data import columns
from dlprio_core.data.exported import FINGERPRINT, SNAPSHOT, key_in
from dlprio_core.data.label_format import LabelFormat
from dlprio_core.data.tables import Rows
from dlprio_core.data.truth import TRUTH_COLUMNS, answer_table
from dlprio_core.exchange.importing.statement import (
    Exported,
    Mention,
    Statement,
    Where,
    quoted,
    refusal,
)
from dlprio_core.exchange.snapshots import STATUSES, Snapshot, as_status

_OWN = "split status kind origin predicted current ruling leakopen".split()
_PATHS, _TEXTS = (columns.NAMES[role].split() for role in ("input", "text"))
_LABELS = {*columns.NAMES["label"].split(), *TRUTH_COLUMNS} - {"givenlabel"}
_ORIGINS = ("person", "imported", "simulated")
Named = dict[str, str]
"""A row's cells, by their columns' plain names."""


def is_read(name: str) -> bool:
    others = (*_OWN, *TRUTH_COLUMNS, *columns.ANNOTATOR, FINGERPRINT, SNAPSHOT)
    return columns.is_known(name) or columns.plain(name) in others


def first_cell(named: Named, names: Iterable[str]) -> str:
    return next(filter(None, map(named.get, names)), "")


def mention(item_id: str, named: Named) -> Mention:
    """Return what a row says about which item it means."""
    split = named.get("split", "").casefold()
    return Mention(
        item_id,
        split if split in (*SPLITS, GENERATED) else None,
        key_in(named.get(FINGERPRINT, "")),
        first_cell(named, _PATHS),
        first_cell(named, _TEXTS),
        given=named.get("givenlabel"),
        predicted=named.get("predicted", ""),
    )


def _exported(label: str, named: Named, where: Where, has_snapshots: bool) -> Exported | None:
    """Return the row as one of dlprio's own, if it is."""
    status, origin = named.get("status", named.get("kind")), named.get("origin")
    status, origin = status and as_status(status.casefold()), origin and origin.casefold()
    snapshot = Snapshot.read(named.get(SNAPSHOT, ""))
    in_log = "status" not in named and bool(status)
    if has_snapshots:
        for name, read in ((FINGERPRINT, key_in), (SNAPSHOT, Snapshot.read)):
            if named.get(name) and not read(named[name]):
                problem = f"the {name} {quoted(named[name])} is damaged. Restore it, or empty it."
                raise refusal(where, problem)
    if snapshot and not _LABELS & named.keys():
        raise refusal(where, 'the column "label" has been removed or renamed. Put it back.')
    has_status = status in STATUSES and (not in_log or origin in _ORIGINS)
    of_failures, of_duplicates = origin in _ORIGINS and "predicted" in named, "leakopen" in named
    if not (snapshot or has_status or of_failures or of_duplicates):
        return None
    current = named.get("current", "").casefold() != "false"
    said = label if _LABELS & named.keys() else None
    return Exported(said, status, origin, snapshot, in_log, current)


def statements(path: Path, rows: Rows, form: LabelFormat) -> Iterator[Statement]:
    body = list(answer_table(path, rows))
    labels = [label for _, _, label, _ in body]
    has_snapshots = any(Snapshot.read(named.get(SNAPSHOT, "")) for *_, named in body)
    for (line, item_id, written, named), label in zip(body, form.tidy_column(labels), strict=True):
        if named.get("givenlabel") == written:
            named["givenlabel"] = label
        where, item = Where(path, f"row {line}"), mention(item_id, named)
        who = first_cell(named, columns.ANNOTATOR) or None
        ruling = named.get("ruling", "").casefold() == "true"
        if exported := _exported(label, named, where, has_snapshots):
            yield Statement(where, item, (), who, ruling=ruling, exported=exported)
        elif named.get("current", "").casefold() != "false":
            kind = named["kind"] if named.get("kind") in SPECIAL_KINDS else ""
            if kind or label:
                yield Statement(where, item, (kind or label,), who, bool(kind), ruling)
