"""What a scan does first, what it leaves out, and starting on what it has reached."""

from collections import Counter

import numpy as np
import pytest
from PIL import Image

import dlprio_core as dp
from dlprio_core.core.queue_kinds import FAILURES, FAULTS
from dlprio_core.data.modalities import images
from dlprio_core.monitors.signals.violations import VIOLATIONS
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.batches.tiles import batch_view
from dlprio_core.review.queues.early import EarlyQueue
from dlprio_core.review.recording import record
from dlprio_core.session import Session
from dlprio_core.signals import early
from dlprio_core.signals.encoders import running
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.tasks.classification.signals.stability import STABILITY
from tests.samples import CLASSES, coloured, write_images, write_net, write_npz
from tests.signals.test_encoders import LABELS, Hub, source


@pytest.fixture
def folder(tmp_path):
    truth = np.arange(40) % 3
    train = write_npz(tmp_path / "train.npz", images=coloured(truth), labels=truth, classes=CLASSES)
    pool = write_npz(tmp_path / "pool.npz", images=coloured(np.arange(1500) // 500, seed=1))
    dp.Project.create(tmp_path / "p", train, pool, write_net(tmp_path), embedder="none")
    return tmp_path / "p"


def scan_until(folder, wanted, after=0, **options):
    """Scan, and stop once the step has done so many items. Returns the steps, in order."""
    steps = {}

    def progress(step, done, total, phase=None):
        steps[step] = True
        if step == wanted and done >= after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Session(folder, progress).scan(**options)
    return list(steps)


@pytest.mark.parametrize(("first", "expected"), [("", "pool"), ("train", "train")])
def test_the_model_runs_first_on_the_split_that_is_waited_for(folder, first, expected):
    steps = scan_until(folder, "Taking a first look at " + expected, first=first)
    assert next(step for step in steps if step.startswith("Running")).endswith(expected)


def test_only_the_closest_calls_are_transformed_and_relations_wait_to_be_asked_for(folder):
    session = Session(folder)
    session.scan()
    scores = np.sort(session.signals.get(OUTPUTS, "pool").scores, axis=1)
    closest = np.argsort(scores[:, -1] - scores[:, -2], kind="stable")[:300]
    assert set(session.signals.get(STABILITY, "pool").rows) == set(closest)
    assert session.signals.lookup(VIOLATIONS, "pool") is None
    session.set({"relations": {"use": ["brightness"]}})
    session.scan()
    assert len(session.signals.lookup(VIOLATIONS, "pool").broken) == 1500


def test_a_scan_decodes_each_image_once(tmp_path, monkeypatch):
    names = [f"{name}/{number}.png" for name in CLASSES for number in range(15)]
    files = write_images(tmp_path / "files", names)
    project = dp.Project.create(tmp_path / "p", files, model=write_net(tmp_path), embedder="none")
    decoded, opened = Counter(), images.opened
    monkeypatch.setattr(images, "opened", lambda bytes: decoded.update([bytes]) or opened(bytes))
    project.scan()
    # A few are also run as the model is loaded, to see whether it has changed.
    assert len(decoded) == 45 and np.median(list(decoded.values())) == 1


def test_a_kept_image_is_read_as_its_file_is(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (900, 1000, 3), np.uint8)
    turned = Image.Exif()
    turned[274] = 6
    (files := tmp_path / "files").mkdir()
    Image.fromarray(pixels).save(files / "large.jpg")
    Image.fromarray(pixels[:20, :30]).save(files / "turned.jpg", exif=turned)
    clear = tuple(pixels[0, 0].tolist())
    Image.fromarray(pixels[:20, :30]).save(files / "clear.png", transparency=clear)
    Image.fromarray(pixels[:20, :30, 0]).save(files / "grey.png")
    session = Session.create(tmp_path / "p", {"pool": {"source": str(files)}})
    inputs = session.dataset.split("pool").inputs

    def read():
        ways = [(None, "upright"), (None, "torchvision"), ((16, 16), None), (None, None)]
        return [a.tobytes() for way in ways for a in inputs.pixels(np.arange(4), 3, *way)]

    with inputs.read_repeatedly():
        first, again = read(), read()
    assert first == again == read()


def early_batch(folder, kind):
    session = Session(folder, passive=True)
    queue = EarlyQueue.of(session.queue(kind))
    batch = RankedBatches(queue).open_batch("ana", None)
    return session, queue, batch, batch_view(session.batch_source(batch), batch)["items"]


def test_review_starts_on_what_is_scanned_and_goes_on_when_the_scan_ends(folder, monkeypatch):
    scan_until(folder, "Running the model on pool", 500)
    assert EarlyQueue.of(Session(folder, passive=True).queue(FAILURES)) is None  # not a minute yet
    monkeypatch.setattr(early, "FIRST_SECONDS", 0)
    scan_until(folder, "Running the model on pool", 1000)
    session, queue, batch, tiles = early_batch(folder, FAILURES)
    scanned, rows = queue.outputs().sound, [int(tile["id"]) for tile in tiles]
    assert len(rows) == 200 and scanned[rows].all() and not scanned.all()
    assert len(set(np.flatnonzero(scanned) // 500)) > 1  # although the source is sorted
    assert not session.store.served(batch.uid)["audit"].any()
    record(session.signals, session.store, "pool", {tiles[0]["id"]: "red"}, "ana")

    project = dp.Project.open(folder)
    project.scan()
    assert EarlyQueue.of(session.queue(FAILURES)) is None
    rest = project.queue("failures").next_batch("ana")
    assert list(rest["id"]) == [tile["id"] for tile in tiles[1:]]
    assert list(rest["predicted"]) == [CLASSES[row // 500] for row in rows[1:]]
    assert project.queue("failures").estimate().remaining is None


def test_a_stand_in_ranks_what_is_embedded_so_far(tmp_path, monkeypatch):
    hub = Hub()
    hub.clarity = dict.fromkeys(hub.clarity, 6)
    monkeypatch.setattr(running, "load", hub.load)
    monkeypatch.setattr(early, "FIRST_SECONDS", 0)
    monkeypatch.setattr(early, "FEWEST_ITEMS", 500)
    changes = {"train": {"source": str(source(tmp_path, 960))}, "embedder": {"minutes": 0}}
    folder = Session.create(tmp_path / "p", changes).folder
    scan_until(folder, "Embedding train", 600)
    session, _, batch, tiles = early_batch(folder, FAULTS)
    first = np.array([int(tile["id"]) for tile in tiles[:40]])
    assert (LABELS[first] != first % 3).all()
    Session(folder).scan()
    assert RankedBatches(session.queue(FAULTS)).held_batch("ana").uid == batch.uid
