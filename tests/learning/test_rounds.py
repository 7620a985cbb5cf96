import json
import re
import time

import numpy as np
import pandas as pd
import pytest

import dlprio_core as dp
from dlprio_core.cli import main
from dlprio_core.session import Session
from tests.learning.test_repair import MISLED
from tests.samples import CLASSES, coloured, sentences, write_encoder, write_net, write_npz

pytestmark = pytest.mark.slow
TRUTH = np.arange(240) % 3


def review(project, name, answer):
    ids = project.queue(name).next_batch("ana")["id"]
    project.queue(name).record({each: answer(int(each)) for each in ids}, "ana")
    return set(ids)


def audit_ids(folder):
    return {
        each for (each,) in Session(folder).store.rows("SELECT item_id FROM served WHERE audit")
    }


@pytest.fixture
def reviewed(tmp_path):
    """The model calls green blue. Train has no green, so only the pool can teach that."""
    labels = 2 * (np.arange(20) % 2)
    train = write_npz(tmp_path / "t.npz", images=coloured(labels), labels=labels, classes=CLASSES)
    pool = write_npz(tmp_path / "pool.npz", images=coloured(TRUTH, seed=1))
    model = write_net(tmp_path, MISLED)
    project = dp.Project.create(tmp_path / "p", train, pool, model, embedder="none")
    settings = {
        "training": {"learning_rate": 0.1},
        "review": {"batch_size": 90, "audit_share": 0.5},
    }
    Session(tmp_path / "p").set(settings)
    review(project, "labels", lambda row: CLASSES[TRUTH[row]])
    return project


def test_a_round_learns_the_pools_verdicts_and_is_judged_by_its_audits(reviewed, tmp_path, capsys):
    made, audits = reviewed.train(control=True), audit_ids(tmp_path / "p")
    rows = pd.read_csv(made.folder / "rows.csv", dtype=str).query("split == 'pool'")
    assert set(rows["id"][rows["use"] == "held out"]) == audits
    assert (made.trained, made.held_out, made.revision) == (20 + 45, 45, 1)
    assert made.before == pytest.approx(np.mean([TRUTH[int(each)] != 1 for each in audits]))
    assert made.after == 1 and made.gain == pytest.approx(1 - made.control) and made.gain_low > 0
    assert main(["train", str(tmp_path / "p"), "--control", "--json"]) == 0  # nothing has changed
    assert [row["number"] for row in json.loads(capsys.readouterr().out)] == [1]

    failures = reviewed.queue("failures")
    held = failures.next_batch("bo")
    reviewed.adopt(made)
    assert (reviewed.items("pool")["predicted"] == np.array(CLASSES)[TRUTH]).all()
    assert failures.next_batch("bo").equals(held)
    failures.record({each: CLASSES[TRUTH[int(each)]] for each in held["id"]}, "bo")
    assert reviewed.accuracy().low > 0.9
    assert main(["versions", str(tmp_path / "p"), "--json"]) == 0
    assert [row["may_have_learnt"] for row in json.loads(capsys.readouterr().out)] == [0, 45]

    second = reviewed.train(epochs=1)
    assert (second.base, second.before) == ("round 1", 1)
    reviewed.drop(1)
    assert reviewed.rounds()["number"].tolist() == [2] and not made.folder.exists()
    assert "green" not in set(reviewed.items("pool")["predicted"])
    assert main(["backup", str(tmp_path / "p"), "--out", str(tmp_path / "b.zip")]) == 0
    assert main(["restore", str(tmp_path / "q"), str(tmp_path / "b.zip")]) == 0
    assert dp.Project.open(tmp_path / "q").rounds()["after"].tolist() == [second.after]


def test_an_interrupted_round_resumes_on_its_own_rows(reviewed, tmp_path):
    moment, seen = time.time(), []
    weights = (reviewed.train().path / "model.safetensors").read_bytes()
    reviewed.drop(1)

    def stop_midway(step, done, total, *phase):
        if step == "Fine-tuning":
            seen.append(done / total)
            if len(seen) == 15:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Session(tmp_path / "p", stop_midway).train(moment=moment)
    assert reviewed.rounds().empty
    review(reviewed, "labels", lambda row: "red")
    made = Session(tmp_path / "p", stop_midway).train(moment=moment)
    assert seen == sorted(set(seen)) and made.number == 2
    assert (made.path / "model.safetensors").read_bytes() == weights


def test_without_a_model_the_encoder_is_trained_on_the_classes_as_edited(tmp_path):
    topics = ["food", "sport"] * 60
    pd.DataFrame({"text": sentences(topics)}).to_csv(tmp_path / "texts.csv", index=False)
    options = {"classes": ["meals", "drinks"], "embedder": write_encoder(tmp_path)}
    project = dp.Project.create(tmp_path / "p", pool=tmp_path / "texts.csv", **options)
    with pytest.raises(dp.DlprioError, match="Label a batch first"):
        project.train()
    project.add_class("sport")
    project.merge_classes(["meals", "drinks"], into="food")
    Session(tmp_path / "p").set({"review": {"batch_size": 80, "audit_share": 0.25}})
    review(project, "labels", topics.__getitem__)
    made = project.train(epochs=2)
    assert made.after > 0.9 and json.loads((made.folder / "classes.json").read_text()) == [
        "food",
        "sport",
    ]
    (code,) = re.findall("```python(.*)```", (made.folder / "README.md").read_text(), re.DOTALL)
    project.adopt(made)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(made.folder)
        exec(code, names := {})
    own = names["model"](sentences(topics))
    assert project.classes == ["food", "sport"]
    assert project.items("pool")["predicted"].tolist() == [each["label"] for each in own]
    sure = project.probabilities("pool").max(axis=1)
    assert sure == pytest.approx([each["score"] for each in own], abs=1e-4)
    assert len(project.queue("failures").ranking()) == 40
    project.add_class("music")
    project.queue("labels").record({project.queue("labels").ranking()["id"][0]: "music"}, "ana")
    assert project.train(epochs=1).settings["classes"] == ["meals", "drinks", "sport", "music"]


def test_an_image_encoder_is_trained_and_measured_on_labels_set_aside(tmp_path, monkeypatch):
    import timm

    create = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda name, pretrained=False, **more: create(name, **more)
    )
    train = write_npz(tmp_path / "t.npz", images=coloured(TRUTH), labels=TRUTH, classes=CLASSES)
    project = dp.Project.create(tmp_path / "p", train, embedder="timm:test_resnet")
    made = project.train(epochs=3)
    assert made.trained + made.held_out == 240 and 10 < made.held_out < 40 and made.after == 1
    project.adopt(made)
    assert (project.items()["predicted"] == project.items()["label"]).all()
    project.export(tmp_path / "next", "training-set")
    again = dp.Project.create(tmp_path / "q", tmp_path / "next", embedder="none").items()
    assert (
        again.set_index("source_id")["label"].to_dict()
        == project.items().set_index("id")["label"].to_dict()
    )


def test_outputs_alone_cannot_be_trained_on(small):
    with pytest.raises(dp.DlprioError, match="Export the training set"):
        small.train()


def texts_project(tmp_path, topics, **sources):
    pool = write_npz(
        tmp_path / "pool.npz", texts=[f"{t} {i}" for i, t in enumerate(sentences(topics))]
    )
    options = {"classes": ["food", "sport"], "embedder": write_encoder(tmp_path)}
    return dp.Project.create(tmp_path / "p", pool=pool, **options, **sources)


def test_adopting_a_round_leaves_the_curve_and_model_labels_keep_their_mark(tmp_path):
    topics = ["food", "sport"] * 200
    project = texts_project(tmp_path, topics)
    review(project, "labels", topics.__getitem__)
    curve, accepted = project.learning_curve(), project.accept_labels(0.75)
    project.adopt(made := project.train(epochs=1))
    assert project.learning_curve().equals(curve)
    assert project.train(epochs=1).number == made.number

    (first,) = project.export(tmp_path / "first", "training-set")
    first = first / "data.jsonl" if first.is_dir() else first
    dp.Project.create(tmp_path / "q", first, embedder="none").export(
        tmp_path / "again", "training-set"
    )
    again = pd.read_json(tmp_path / "again/data.jsonl", lines=True)
    assert (again["labelled_by"] == "model").sum() == accepted > 0


def test_a_class_that_the_adopted_round_has_learnt_is_undone_only_after_going_back(tmp_path):
    project = texts_project(tmp_path, ["food", "sport"] * 15)
    project.add_class("music")
    review(project, "labels", lambda row: ["food", "sport", "music"][row % 3])
    project.adopt(project.train(epochs=1))
    with pytest.raises(dp.DlprioError, match=r'"music" would stay a class.*go back'):
        project.undo_class_change()
    assert (project.items("pool")["label"] == "music").any()
    project.adopt(None)
    project.undo_class_change()
    assert project.classes == ["food", "sport"]


def test_a_round_is_never_measured_on_what_the_one_in_use_has_learnt(tmp_path):
    topics = ["food", "sport"] * 200
    train = write_npz(tmp_path / "t.npz", texts=sentences(topics[:80]), labels=topics[:80])
    project = texts_project(tmp_path, topics, train=train)
    Session(tmp_path / "p").set({"review": {"batch_size": 70, "audit_share": 0}})
    review(project, "labels", topics.__getitem__)
    project.adopt(first := project.train(epochs=1))
    review(project, "labels", topics.__getitem__)
    learnt, rows = (
        first.learnt("pool"),
        pd.read_csv(project.train(epochs=1).folder / "rows.csv", dtype=str),
    )
    held = rows.query("use == 'held out' and split == 'pool'")
    assert len(held) >= 2 and not held["key"].isin(learnt).any()
