"""Review results as tables under the user's own ids."""

import io
import zipfile

import numpy as np
import pandas as pd

from dlprio_core.analysis.duplicates import groups_to_review
from dlprio_core.data.tables import to_csv
from dlprio_core.errors import DlprioError, NotReadyError
from dlprio_core.rankers.base import NO_ANSWER
from dlprio_core.review.answers import KINDS
from dlprio_core.review.claims import given_names, predicted_names
from dlprio_core.review.findings import is_dropped, is_failure, is_fault
from dlprio_core.review.ledger import Ledger
from dlprio_core.review.store import Store
from dlprio_core.settings import FINDS, SPLITS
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
]
LOG_COLUMNS = ["split", "id", "annotator", "kind", "answer", "origin", "time", "current", "ruling"]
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
    origin, note = np.full((2, len(split)), "", dtype=object)
    origin[ledger.decided["row"].to_numpy()] = ledger.decided["origin"].to_numpy()
    notes = store.notes(name)
    noted = split.locate(notes["item_id"], notes["input_hash"])
    note[noted[noted >= 0]] = notes["text"].to_numpy()[noted >= 0]
    given = given_names(workspace, name, rows)
    corrected = np.where(is_dropped(answers), np.array(None), given)
    for verdict in ledger.decided.itertuples():
        if verdict.code >= 0 and verdict.code != labels[verdict.row]:
            is_class = verdict.kind == "class"
            corrected[verdict.row] = classes[verdict.code] if is_class else verdict.value
    values = [
        name,
        split.ids.to_numpy(),
        *(np.where(pd.isna(names), "", names) for names in (corrected, given, guesses)),
        status,
        is_fault(answers, labels),
        is_failure(answers, predicted) & (predicted >= 0),
        origin,
        note,
    ]
    return pd.DataFrame(dict(zip(COLUMNS, values, strict=True)))


def _log(workspace: Workspace, store: Store, name: str) -> pd.DataFrame:
    """Under today's ids; or as stored, if the split's source is out of reach."""
    try:
        ledger = Ledger.read(workspace, store, name)
        log, current = ledger.log, ledger.current.index
        ids = log["item_id"].where(log["row"] < 0, ledger.split.ids.to_numpy()[log["row"]])
    except NotReadyError:
        raise
    except DlprioError:
        log = store.verdicts(name)
        ids = log["item_id"]
        current = log.drop_duplicates(["item_id", "annotator"], keep="last").index
    times = pd.to_datetime(log["at"].astype(float), unit="s").dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    log = log.assign(ruling=log.groupby(["item_id", "annotator"])["ruling"].cummax())
    added = {"id": ids, "answer": log["value"], "time": times, "current": log.index.isin(current)}
    return log.assign(split=name, **added)[LOG_COLUMNS]


def verdict_log(workspace: Workspace, store: Store) -> pd.DataFrame:
    return pd.concat([_log(workspace, store, name) for name in (*SPLITS, FINDS)])


def duplicate_groups(workspace: Workspace, store: Store) -> pd.DataFrame:
    return groups_to_review(workspace, store).drop(columns=["row", "reviewed"])


def all_items(workspace: Workspace, store: Store) -> pd.DataFrame:
    if not workspace.split_names:
        raise DlprioError("This project has no data yet, so there is nothing to export.")
    return pd.concat([items_of(workspace, store, name) for name in workspace.split_names])


def tables(workspace: Workspace, store: Store) -> dict[str, pd.DataFrame]:
    """Each file of an export by its name."""
    items = all_items(workspace, store)
    judged = items.drop(columns=["fault", "failure"])
    return {
        "corrected-labels.csv": judged[judged["label"] != ""].drop(columns="predicted"),
        "confirmed-failures.csv": judged[items["failure"] & (items["split"] == "pool")].drop(
            columns=["given_label", "status"]
        ),
        "dropped-and-unsure.csv": judged[judged["status"].isin([*KINDS.values(), *UNSETTLED])].drop(
            columns="label"
        ),
        "verdicts.csv": verdict_log(workspace, store),
    }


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
