"""Review results as tables under the user's own ids."""

import io
import zipfile

import numpy as np
import pandas as pd

from dlprio_core.core.answers import KINDS
from dlprio_core.core.errors import DlprioError, NotReadyError
from dlprio_core.core.settings import FINDS, SPLITS
from dlprio_core.data.exported import FINGERPRINT, SNAPSHOT, fingerprints
from dlprio_core.data.split import Split
from dlprio_core.data.tables import to_csv
from dlprio_core.exchange.snapshots import snapshots
from dlprio_core.insights.duplicates import groups_to_review
from dlprio_core.ranking.contract import NO_ANSWER
from dlprio_core.review.claims import given_names, predicted_names
from dlprio_core.review.findings import is_dropped, is_failure, is_fault
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import Ledger
from dlprio_core.signals.workspace import Workspace

COLUMNS = [
    "split",
    "id",
    "label",
    "given_label",
    "predicted",
    "status",
    "fault",
    "failure",
    "origin",
    "note",
    FINGERPRINT,
    SNAPSHOT,
]
LOG_COLUMNS = ["split", "id", "annotator", "kind", "answer", "origin", "time", "current", "ruling"]
LOG_COLUMNS += [FINGERPRINT, SNAPSHOT]
NOTE_COLUMNS = ["split", "id", "annotator", "note", FINGERPRINT]
OTHER_NOTES = "other-notes.csv"
DROPPED = ("unusable", "ambiguous", "wrong")
UNSETTLED = ("pending", "disputed")


def items_of(workspace: Workspace, store: Store, name: str) -> pd.DataFrame:
    split, labels = workspace.split(name), workspace.labels(name)
    ledger, classes = Ledger.read(workspace, store, name), workspace.classes
    answers = ledger.answers
    outputs = workspace.find("outputs", name, compute=bool((answers != NO_ANSWER).any()))
    rows, predicted = np.arange(len(split)), np.full(len(split), -1)
    guesses = np.full(len(split), None, dtype=object)
    if outputs is not None:
        sound = rows[np.logical_not(outputs.get("broken", np.zeros(len(split), bool)))]
        guesses[sound] = predicted_names(workspace, name, sound)
        if not workspace.regression:
            predicted[sound] = outputs["logits"].argmax(axis=1)[sound]
    status = np.select(
        [answers == NO_ANSWER, *(answers == code for code in KINDS), labels < 0, answers == labels],
        ["unreviewed", *KINDS.values(), "labelled", "confirmed"],
        "corrected",
    ).astype(object)
    for state in UNSETTLED:
        status[ledger.rows_in(state)] = state
    origin, note, latest = np.full((3, len(split)), "", dtype=object)
    origin[ledger.decided["row"].to_numpy()] = ledger.decided["origin"].to_numpy()
    last = ledger.log[ledger.log["row"] >= 0].drop_duplicates("row", keep="last")
    latest[last["row"].to_numpy()] = last["uid"].to_numpy()
    notes = store.notes(name)
    notes = notes.assign(row=split.locate(notes["item_id"], notes["input_hash"]))
    notes = notes.drop_duplicates(["row", "annotator"], keep="last").query(
        "row >= 0 and text != ''"
    )
    note[notes["row"].to_numpy()] = notes["text"].to_numpy()
    given = given_names(workspace, name, rows)
    corrected = np.where(is_dropped(answers), np.array(None), given)
    for verdict in ledger.decided.itertuples():
        if verdict.code >= 0 and verdict.code != labels[verdict.row]:
            is_class = verdict.kind == "class"
            corrected[verdict.row] = classes[verdict.code] if is_class else verdict.value
    texts = [np.where(pd.isna(names), "", names) for names in (corrected, given, guesses)]
    values = [
        name,
        split.ids.to_numpy(),
        *texts,
        status,
        is_fault(answers, labels),
        is_failure(answers, predicted) & (predicted >= 0),
        origin,
        note,
        fingerprints(split.keys),
        snapshots(status, texts[0], latest, workspace.regression),
    ]
    return pd.DataFrame(dict(zip(COLUMNS, values, strict=True)))


def _named(records: pd.DataFrame, split: Split | None) -> pd.DataFrame:
    """Add each record's `id` and fingerprint: today's, or as stored if its item is out of reach."""
    ids, keys = records["item_id"], records["input_hash"]
    if split is not None:
        rows = split.locate(ids, keys)
        ids = ids.where(rows < 0, split.ids.to_numpy()[rows])
        keys = keys.where(rows < 0, split.keys.to_numpy()[rows])
    return records.assign(**{"id": ids, FINGERPRINT: fingerprints(keys)})


def _ledger(workspace: Workspace, store: Store, name: str) -> Ledger | None:
    """Return the split's ledger, unless its source is out of reach."""
    try:
        return Ledger.read(workspace, store, name)
    except NotReadyError:
        raise
    except DlprioError:
        return None


def _log(workspace: Workspace, store: Store, name: str) -> pd.DataFrame:
    ledger = _ledger(workspace, store, name)
    log = _named(ledger.log, ledger.split) if ledger else _named(store.verdicts(name), None)
    said = ["id", FINGERPRINT, "annotator"]
    current = ledger.current if ledger else log.drop_duplicates(said, keep="last")
    times = pd.to_datetime(log["at"].astype(float), unit="s").dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    are_values = bool(log["kind"].isin(("values", "wrong")).any())
    added = {
        "answer": log["value"],
        "time": times,
        "current": log.index.isin(current.index),
        "ruling": log.groupby(said)["ruling"].cummax(),
        SNAPSHOT: snapshots(log["kind"], log["value"], log["uid"], are_values),
    }
    return log.assign(split=name, **added)[LOG_COLUMNS]


def _notes(workspace: Workspace, store: Store, name: str) -> pd.DataFrame:
    """Return each annotator's latest note on each item."""
    stored = store.notes(name)
    ledger = None if stored.empty else _ledger(workspace, store, name)
    notes = _named(stored, ledger.split if ledger else None)
    notes = notes.drop_duplicates(["id", FINGERPRINT, "annotator"], keep="last")
    return notes.assign(split=name, note=notes["text"])[notes["text"] != ""][NOTE_COLUMNS]


def verdict_log(workspace: Workspace, store: Store) -> pd.DataFrame:
    return pd.concat([_log(workspace, store, name) for name in (*SPLITS, FINDS)])


def duplicate_groups(workspace: Workspace, store: Store) -> pd.DataFrame:
    return groups_to_review(workspace, store).drop(columns=["row", "reviewed"])


def all_items(workspace: Workspace, store: Store) -> pd.DataFrame:
    if not workspace.split_names:
        raise DlprioError("This project has no data yet, so there is nothing to export.")
    return pd.concat([items_of(workspace, store, name) for name in workspace.split_names])


def tables(workspace: Workspace, store: Store) -> dict[str, pd.DataFrame]:
    """Return each file of an export by its name. OTHER_NOTES is only of use if it has rows."""
    items = all_items(workspace, store)
    judged = items.drop(columns=["fault", "failure"])
    labelled = judged["label"] != ""
    failed = items["failure"] & (items["split"] == "pool")
    listed = judged["status"].isin([*KINDS.values(), *UNSETTLED])
    notes = pd.concat([_notes(workspace, store, name) for name in (*SPLITS, FINDS)])
    said = ["split", FINGERPRINT, "note"]
    shown = judged.loc[(labelled | listed) & (judged["note"] != ""), said]
    is_shown = pd.MultiIndex.from_frame(notes[said]).isin(list(shown.itertuples(index=False)))
    return {
        "corrected-labels.csv": judged[labelled].drop(columns="predicted"),
        "confirmed-failures.csv": judged[failed].drop(columns=["given_label", "status"]),
        # Its label comes last: mostly empty, it is where an item can be given one again.
        "dropped-and-unsure.csv": judged.loc[listed, [*judged.columns.drop("label"), "label"]],
        "verdicts.csv": verdict_log(workspace, store),
        OTHER_NOTES: notes[~is_shown],
    }


def detached_count(workspace: Workspace, store: Store) -> int:
    """Count the verdicts that only the log holds, since their item or class has gone."""
    return sum(len(Ledger.read(workspace, store, name).detached) for name in workspace.split_names)


def offered(workspace: Workspace, store: Store) -> dict[str, pd.DataFrame]:
    """Return the `tables` that are of use."""
    whole = tables(workspace, store)
    return {name: table for name, table in whole.items() if name != OTHER_NOTES or len(table)}


def csv_bytes(table: pd.DataFrame) -> bytes:
    """UTF-8. Where the text needs it, a byte order mark tells a spreadsheet so."""
    text = to_csv(table.columns, table.itertuples(index=False))
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def zip_bytes(files: dict[str, pd.DataFrame]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, table in files.items():
            archive.writestr(name, csv_bytes(table))
    return buffer.getvalue()
