"""A project that builds itself, with no network, from data inside the package."""

import shutil
from itertools import chain, count
from pathlib import Path

import numpy as np

from dlprio_core.core import settings
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import replacing, write_atomically
from dlprio_core.core.progress import Phase
from dlprio_core.data.tables import to_csv
from dlprio_core.demo import data
from dlprio_core.ranking.fitting import rankings_folder
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.review.recording import record
from dlprio_core.review.storage.store import Batch
from dlprio_core.session import Session
from dlprio_core.team.accounts import Accounts

MARKER, OPENING = "DEMO.txt", "This project is dlprio's demo. "
WEIGHTS = "demo/net.safetensors"
LSTM = {"model": "demo/rows.py:Rows", "weights": "demo/rows.safetensors"}
SOURCES = {split: {"source": f"demo/{split}.npz"} for split in settings.SPLITS}


def default_folder() -> Path:
    return Path.home() / ".dlprio" / "demo"


def is_demo(folder: Path) -> bool:
    return (folder / MARKER).exists()


def planted(folder: Path) -> str:
    """Say what was planted in this demo, which an earlier release may have made."""
    return (folder / MARKER).read_text(encoding="utf-8").removeprefix(OPENING).strip()


def is_built(folder: Path) -> bool:
    return (folder / WEIGHTS).exists()


def has_lstm(folder: Path) -> bool:
    return (folder / LSTM["weights"]).exists()


def refuse_other_files(folder: Path, marker: Path) -> None:
    """Raise unless the folder is new or empty, or the marker shows that it is this demo's."""
    if not marker.exists() and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise DlprioError(f"{folder} holds other files. Give the demo a new or empty folder.")


def prepare(folder: Path) -> None:
    """Lay out the demo's folder: everything but the trained model."""
    refuse_other_files(folder, folder / MARKER)
    if (folder / settings.FILE_NAME).exists():
        return
    (folder / "demo").mkdir(parents=True, exist_ok=True)
    (folder / MARKER).write_text(f"{OPENING}{data.PLANTED}\n")
    shutil.copyfile(Path(__file__).with_name("net.py"), folder / "demo" / "net.py")
    for split in settings.SPLITS:
        part = data.load(split)
        truth_file(folder, split)
        with replacing(folder / SOURCES[split]["source"]) as path:
            np.savez(
                path, images=part.images, labels=part.labels, ids=part.ids, classes=data.CLASSES
            )
    model = {"spec": "demo/net.py:build", "weights": WEIGHTS}
    changes = {**SOURCES, "model": model, "embedder": {"name": "none"}}
    settings.save(folder, settings.Settings().changed(changes))


def build(session: Session) -> None:
    """Train the model if that is still to do, scan, and train the mutants and the LSTM."""
    session.progress("Starting PyTorch", 0, 0)
    from dlprio_core.demo import net, rows
    from dlprio_core.demo.training import train

    folder, how = session.folder, (session.signals.device, session.progress)
    if not is_built(folder):
        train(net.build, data.load("train"), folder / WEIGHTS, ("model", 5, 3e-3), *how)
    session.scan(mutants=True)
    if not has_lstm(folder):
        session.progress("Training the demo's LSTM", 0, 0, Phase.REFINING)
        shutil.copyfile(rows.__file__, folder / "demo" / "rows.py")
        train(rows.Rows, data.load("train"), folder / LSTM["weights"], ("LSTM", 12, 1e-2), *how)
        session.set({"traces": LSTM})


def answer_from_truth(queue: ReviewQueue, batch: Batch) -> None:
    """Give the batch's unanswered items their held-back truth, marked as simulated."""
    truth = data.load(batch.split).answers()
    ids = RankedBatches(queue).unanswered(batch)["item_id"]
    answers = {item: truth[item] for item in ids if item in truth}
    signals, store = queue.signals, queue.store
    with store.transaction():
        record(signals, store, queue.split, answers, batch.annotator, "simulated", batch.uid)
        store.touch_batch(batch.uid, "finished")


def truth_file(folder: Path, split: str) -> Path:
    """Write the held-back truth as a table, for a simulation, and return its path."""
    part, path = data.load(split), folder / "demo" / f"{split}-truth.csv"
    rows = [(item, getattr(answer, "value", answer)) for item, answer in part.answers().items()]
    write_atomically(path, to_csv(["id", "label"], rows).encode())
    return path


def next_backup(folder: Path) -> Path:
    """Return a name that no file has, for the log that the next reset sets aside."""
    endings = chain([""], (f"-{number}" for number in count(2)))
    paths = (folder / f"review-before-reset{ending}.sqlite" for ending in endings)
    return next(path for path in paths if not path.exists())


def reset(session: Session) -> None:
    """Start again with no verdicts. The model, its signals and every earlier log stay."""
    if not is_demo(session.folder):
        raise DlprioError("Only the demo can be reset.")
    if Accounts(session.store).exist():
        raise DlprioError("This demo has accounts, which a reset would lose. Remove them first.")
    shutil.rmtree(rankings_folder(session.dataset), ignore_errors=True)
    backup = next_backup(session.folder)
    backup.touch(exist_ok=False)  # so that of two servers, only one can have the name
    session.store.path.replace(backup)
