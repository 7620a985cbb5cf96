"""Review results as tables under the user's own ids."""

import io
import zipfile

import numpy as np
import pandas as pd

from dlprio_core.core.answers import SPECIAL_KINDS
from dlprio_core.core.errors import DlprioError, NotReadyError
from dlprio_core.core.labels import Labels, LabelTexts
from dlprio_core.core.memo import Memo
from dlprio_core.core.queue_kinds import FAILURES, FAULTS
from dlprio_core.core.settings import GENERATED, SPLITS
from dlprio_core.core.task import task_of_log
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.exported import FINGERPRINT, SNAPSHOT, fingerprints
from dlprio_core.data.label_format import label_format
from dlprio_core.data.split import Split
from dlprio_core.data.tables import to_csv
from dlprio_core.exchange.snapshots import snapshots
from dlprio_core.ranking.registry import queues_of
from dlprio_core.review import fitting_classes
from dlprio_core.review.labelling.accepted import model_labels
from dlprio_core.review.statuses import UNSETTLED, corrected, statuses
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.store import SignalStore

LOG_COLUMNS = ["split", "id", "annotator", "kind", "answer", "origin", "time", "current", "ruling"]
LOG_COLUMNS += [FINGERPRINT, SNAPSHOT]
NOTE_COLUMNS = ["split", "id", "annotator", "note", FINGERPRINT]
OTHER_NOTES = "other-notes.csv"
PREVIEW_ROWS = 1000


def _cells(labels: Labels) -> LabelTexts:
    return np.where(labels.present, labels.texts(), "")


def items_of(signals: SignalStore, store: Store, name: str, by_model: bool = False) -> pd.DataFrame:
    """List a split's results. Only a format that marks them may have the labels `by_model`."""
    verdicts = SplitVerdicts.read(signals.dataset, store, name)
    split, given, answers = verdicts.split, verdicts.given, verdicts.answers
    outputs = signals.lookup(OUTPUTS, name, compute=not answers.missing.all())
    nothing = given.only(np.zeros(len(split), bool))
    predicted = outputs.predictions.only(outputs.sound) if outputs else nothing
    accepted = model_labels(store, verdicts) if by_model else nothing
    status = np.asarray(statuses(verdicts, accepted), object)
    origin, note, latest = np.full((3, len(split)), "", dtype=object)
    origin[verdicts.decided["row"].to_numpy()] = verdicts.decided["origin"].to_numpy()
    origin[accepted.present] = "model"
    last = verdicts.log[verdicts.log["row"] >= 0].drop_duplicates("row", keep="last")
    latest[last["row"].to_numpy()] = last["uid"].to_numpy()
    notes = store.notes(name)
    notes = notes.assign(row=split.locate(notes["item_id"], notes["input_hash"]))
    notes = notes.drop_duplicates(["row", "annotator"], keep="last")
    notes = notes.query("row >= 0 and text != ''")
    note[notes["row"].to_numpy()] = notes["text"].to_numpy()
    label, task = _cells(corrected(verdicts).or_else(accepted)), signals.dataset.task
    columns = {
        "split": name,
        "id": split.ids.to_numpy(),
        "label": label,
        "given_label": _cells(given),
        "predicted": _cells(predicted),
        "status": status,
        "fault": FAULTS.finds(answers, given),
        "failure": FAILURES.finds(answers, predicted) & (FAILURES in queues_of(task)),
        "origin": origin,
        "note": note,
        FINGERPRINT: fingerprints(split.keys),
        SNAPSHOT: snapshots(status, label, latest, label_format(task)),
    }
    return pd.DataFrame(columns)


def _named(records: pd.DataFrame, split: Split | None) -> pd.DataFrame:
    """Add each record's `id` and fingerprint: today's, or as stored if its item is out of reach."""
    ids, keys = records["item_id"], records["input_hash"]
    if split is not None:
        rows = split.locate(ids, keys)
        ids = ids.where(rows < 0, split.ids.to_numpy()[rows])
        keys = keys.where(rows < 0, split.keys.to_numpy()[rows])
    return records.assign(**{"id": ids, FINGERPRINT: fingerprints(keys)})


def _verdicts_of(dataset: Dataset, store: Store, name: str) -> SplitVerdicts | None:
    """Return the split's verdicts, unless its source is out of reach."""
    try:
        return SplitVerdicts.read(dataset, store, name)
    except NotReadyError:
        raise
    except DlprioError:
        return None


def _log(dataset: Dataset, store: Store, name: str) -> pd.DataFrame:
    verdicts = _verdicts_of(dataset, store, name)
    log = _named(verdicts.log, verdicts.split) if verdicts else _named(store.verdicts(name), None)
    said = ["id", FINGERPRINT, "annotator"]
    current = verdicts.current if verdicts else log.drop_duplicates(said, keep="last")
    times = pd.to_datetime(log["at"].astype(float), unit="s").dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    form = label_format(task_of_log(set(log["kind"])))
    added = {
        "answer": log["value"],
        "time": times,
        "current": log.index.isin(current.index),
        "ruling": log.groupby(said)["ruling"].cummax(),
        SNAPSHOT: snapshots(log["kind"], log["value"], log["uid"], form),
    }
    return log.assign(split=name, **added)[LOG_COLUMNS]


def _notes(dataset: Dataset, store: Store, name: str) -> pd.DataFrame:
    """Return each annotator's latest note on each item."""
    stored = store.notes(name)
    verdicts = None if stored.empty else _verdicts_of(dataset, store, name)
    notes = _named(stored, verdicts.split if verdicts else None)
    notes = notes.drop_duplicates(["id", FINGERPRINT, "annotator"], keep="last")
    return notes.assign(split=name, note=notes["text"])[notes["text"] != ""][NOTE_COLUMNS]


def verdict_log(signals: SignalStore, store: Store) -> pd.DataFrame:
    return pd.concat([_log(signals.dataset, store, name) for name in (*SPLITS, GENERATED)])


def all_items(signals: SignalStore, store: Store) -> pd.DataFrame:
    if not signals.dataset.split_names:
        raise DlprioError("This project has no data yet, so there is nothing to export.")
    return pd.concat(
        [items_of(signals, store, name, by_model=True) for name in signals.dataset.split_names]
    )


def _fits(dataset: Dataset, store: Store, items: pd.DataFrame) -> list[str]:
    """List for each of these items the classes that "several fit" named, parted by " | "."""
    each = {
        name: fitting_classes.by_row(store, SplitVerdicts.read(dataset, store, name))
        for name in dataset.split_names
    }
    return [" | ".join(each[name].get(row, ())) for row, name in items["split"].items()]


def tables(signals: SignalStore, store: Store) -> dict[str, pd.DataFrame]:
    """Return each file of an export by its name. OTHER_NOTES is only of use if it has rows."""
    items = all_items(signals, store)
    judged = items.drop(columns=["fault", "failure"])
    labelled = judged["label"] != ""
    failed = items["failure"] & (items["split"] == "pool")
    listed = judged["status"].isin([*SPECIAL_KINDS, *UNSETTLED])
    notes = pd.concat([_notes(signals.dataset, store, name) for name in (*SPLITS, GENERATED)])
    said = ["split", FINGERPRINT, "note"]
    shown = judged.loc[(labelled | listed) & (judged["note"] != ""), said]
    is_shown = pd.MultiIndex.from_frame(notes[said]).isin(list(shown.itertuples(index=False)))
    dropped = judged.loc[listed, judged.columns.drop("label")]
    if any(fits := _fits(signals.dataset, store, dropped)):
        dropped = dropped.assign(fits=fits)
    return {
        "corrected-labels.csv": judged[labelled].drop(columns="predicted"),
        "confirmed-failures.csv": judged[failed].drop(columns=["given_label", "status"]),
        # Its label comes last: mostly empty, it is where an item can be given one again.
        "dropped-and-unsure.csv": dropped.assign(label=judged["label"].to_numpy()[listed]),
        "verdicts.csv": verdict_log(signals, store),
        OTHER_NOTES: notes[~is_shown],
    }


def detached_count(dataset: Dataset, store: Store) -> int:
    """Count the verdicts that only the log holds, since their item or class has gone."""
    every = (SplitVerdicts.read(dataset, store, name) for name in dataset.split_names)
    return sum(len(verdicts.detached) for verdicts in every)


def offered(signals: SignalStore, store: Store) -> dict[str, pd.DataFrame]:
    """Return the `tables` that are of use."""
    whole = tables(signals, store)
    return {name: table for name, table in whole.items() if name != OTHER_NOTES or len(table)}


def _changes_first(table: pd.DataFrame) -> pd.DataFrame:
    if "status" not in table:
        return table.head(PREVIEW_ROWS).copy()
    changed = table["status"].isin(("corrected", "labelled")).to_numpy()
    return table.iloc[(~changed).argsort(kind="stable")[:PREVIEW_ROWS]]


def previews(signals: SignalStore, store: Store, memo: Memo) -> dict[str, tuple[int, pd.DataFrame]]:
    """Return by file its number of rows, and the first of them with changed labels ahead."""

    def compute() -> dict[str, tuple[int, pd.DataFrame]]:
        return {name: (len(t), _changes_first(t)) for name, t in offered(signals, store).items()}

    splits = [
        (split.key, signals.key(OUTPUTS, split.name), signals.lookup(OUTPUTS, split.name) is None)
        for split in signals.dataset.splits
    ]
    return memo.get("previews", (signals, store.uid, store.revision(), splits), compute)


def csv_bytes(table: pd.DataFrame) -> bytes:
    """Encode a table in UTF-8, with a byte order mark where a spreadsheet needs to be told."""
    text = to_csv(table.columns, table.itertuples(index=False))
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def zip_bytes(files: dict[str, pd.DataFrame]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, table in files.items():
            archive.writestr(name, csv_bytes(table))
    return buffer.getvalue()
