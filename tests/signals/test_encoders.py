"""The trial of encoders and the second look, with made-up encoders that read an item's number."""

import shutil
from collections import Counter

import numpy as np
import pytest
import torch

import dlprio_core as dp
from dlprio_core.cli import main
from dlprio_core.core.progress import Phase
from dlprio_core.models.embedders import LoadError
from dlprio_core.models.embedders.base import Embedder
from dlprio_core.session import Session
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.encoders import running, trial
from dlprio_core.signals.encoders.candidates import Encoder
from dlprio_core.signals.encoders.choice import PATH, encoder_of
from dlprio_core.signals.scanning import can_refine, needs_scan
from dlprio_core.tasks.classification.signals.second_look import shared_out
from tests.samples import write_npz

COUNT = 480
TRUTH = np.arange(2 * COUNT) % 3
LABELS = np.where(np.arange(2 * COUNT) % 10 == 0, (TRUTH + 1) % 3, TRUTH)
USUAL = Encoder("timm:resnet18.a1_in1k", 64)
CONVNEXT, VIT = "timm:convnext_tiny.fb_in22k", "hf:google/vit-base-patch16-224"


class MadeUp(Embedder):
    """Its vectors show an item's class by `clarity` standard deviations."""

    def __init__(self, encoder, clarity, seen):
        noise = np.random.default_rng(len(encoder.name)).normal(size=(len(TRUTH), 8))
        self.table = torch.tensor(clarity * np.eye(3, 8)[TRUTH] + noise)
        self.encoder, self.seen = encoder, seen

    def vectors(self, inputs, rows):
        self.seen[self.encoder] += len(rows)
        return self.table[inputs.array[rows, 0, :2, 0].astype(int) @ [256, 1]]


class Hub:
    def __init__(self):
        self.clarity, self.seconds, self.seen = {USUAL.name: 1.2}, {}, Counter()

    def load(self, signals, encoder):
        if encoder.name not in self.clarity:
            raise LoadError(encoder.name, "no network")
        self.last = encoder
        return MadeUp(encoder, self.clarity[encoder.name], self.seen)


@pytest.fixture
def hub(monkeypatch):
    made = Hub()
    monkeypatch.setattr(running, "load", made.load)
    monkeypatch.setattr(trial, "_seconds_per_item", lambda *_: made.seconds.get(made.last, 0.01))
    return made


def source(folder, count=COUNT):
    images = np.random.default_rng(0).integers(0, 255, (2 * COUNT, 4, 4), np.uint8)[:count]
    images[:, 0, 0], images[:, 0, 1] = np.divmod(np.arange(count), 256)
    return write_npz(folder / "train.npz", images=images, labels=LABELS[:count])


def embedded(folder, **embedder):
    changes = {"train": {"source": str(source(folder))}, "embedder": embedder}
    session = Session.create(folder / "p", changes)
    session.signals.get(EMBEDDINGS, "train")
    return session


def test_the_check_shows_the_trial_and_the_scan_keeps_to_its_choice(hub, tmp_path, capsys):
    hub.clarity[CONVNEXT] = 5
    main(["init", str(tmp_path / "p"), "--train", str(source(tmp_path))])
    said = capsys.readouterr().err
    assert "The embedder is convnext_tiny.fb_in22k, by a trial on 150 of your labels" in said
    assert "could not be loaded (no network)" in said
    hub.seen.clear()
    Session(tmp_path / "p").signals.get(EMBEDDINGS, "train")
    assert hub.seen == {Encoder(CONVNEXT, 160): COUNT - 150}


def test_the_choice_outlives_the_cache_and_more_data(hub, tmp_path):
    hub.clarity[CONVNEXT] = 5
    session = embedded(tmp_path)
    hub.clarity[USUAL.name] = 9
    shutil.rmtree(session.folder / "cache")
    source(tmp_path, COUNT + 50)
    Session(session.folder).signals.get(EMBEDDINGS, "train")
    assert encoder_of(Session(session.folder).dataset) == Encoder(CONVNEXT, 160)


def test_an_encoder_that_is_no_better_does_not_take_the_usual_ones_place(hub, tmp_path):
    hub.clarity = {USUAL.name: 6, CONVNEXT: 6}
    assert encoder_of(embedded(tmp_path).dataset) == USUAL


def test_an_encoder_gets_the_largest_size_that_the_budget_allows(hub, tmp_path):
    hub.clarity[CONVNEXT], hub.seconds[Encoder(CONVNEXT, 160)] = 5, 61 / COUNT
    assert encoder_of(embedded(tmp_path, minutes=1).dataset) == Encoder(CONVNEXT, 128)
    assert Encoder(CONVNEXT, 96) not in hub.seen


@pytest.mark.parametrize("settings", [{"minutes": 0}, {"size": 64}, {"name": USUAL.name}])
def test_a_user_who_has_chosen_gets_no_trial(hub, tmp_path, settings):
    hub.clarity[CONVNEXT] = 5
    session = embedded(tmp_path, **settings)
    assert set(hub.seen) == {USUAL}
    assert not can_refine(session.signals)


def test_items_that_are_embedded_already_keep_their_encoder(hub, tmp_path):
    hub.clarity[CONVNEXT] = 5
    session = embedded(tmp_path, minutes=0)
    session.set({"embedder": {"minutes": 15}})
    session.signals.get(EMBEDDINGS, "train")
    assert hub.seen == {USUAL: COUNT}


@pytest.mark.parametrize("change", [lambda text: text[:40], lambda text: text.replace("tiny", "x")])
def test_a_record_that_is_damaged_or_names_another_encoder_is_made_again(hub, tmp_path, change):
    hub.clarity[CONVNEXT] = 5
    session = embedded(tmp_path)
    record = session.folder / PATH
    whole = record.read_text()
    record.write_text(change(whole))
    Session(session.folder).signals.get(EMBEDDINGS, "train")
    assert record.read_text() == whole


def precision(project):
    wrong = (LABELS != TRUTH)[project.queue("faults").ranking()["id"].astype(int)]
    return wrong[: wrong.sum()].mean()


@pytest.mark.slow
def test_a_second_look_at_the_doubtful_labels_finds_more_and_resumes(hub, tmp_path):
    hub.clarity[VIT], hub.seconds[Encoder(VIT, 224)] = 6, 15 * 60 / 300
    project = dp.Project.create(tmp_path / "p", train=source(tmp_path))
    project.scan()
    before = precision(project)
    assert set(hub.seen) == {USUAL}

    def stop(step, done, total, phase=Phase.COMPUTING):
        if done and total == 300 and phase == Phase.REFINING:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Session(tmp_path / "p", stop).refine()
    hub.seconds.clear()  # the machine is quicker now, but the plan stands
    project.scan(second_look=True)
    assert 300 <= hub.seen[Encoder(VIT, 224)] < 300 + 150
    assert precision(project) > before + 0.2
    assert not can_refine(Session(tmp_path / "p").signals)


def test_the_budget_goes_to_the_best_encoders_that_fit():
    assert shared_out([0.1, 0.1, 0.02, 0.04], 6000, 900) == (6000, [0, 2])
    assert shared_out([0.5, 0.02], 6000, 900) == (1800, [0])


def test_a_second_look_that_cannot_load_waits_for_the_next_scan(hub, tmp_path):
    session = embedded(tmp_path)
    session.scan()
    session.refine()
    assert not can_refine(session.signals) and not needs_scan(session.signals)
    hub.clarity[VIT] = 6
    session.refine()
    assert hub.seen[Encoder(VIT, 224)] == COUNT
