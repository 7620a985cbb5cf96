import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import dlprio_core as dp
from dlprio_core.cli import main
from dlprio_core.review import class_notes
from dlprio_core.review.audits import versions
from dlprio_core.review.batches.events import apply_events
from dlprio_core.session import Session
from dlprio_core.signals.losses import LOSSES
from tests.samples import CLASSES, coloured, write_net, write_npz

PROBS = {"v": [0.4, 0.3, 0.3, 0], "w": [0.1, 0.8, 0.1, 0], "x": [0, 0, 1, 0], "y": [0, 0, 0, 1]}


def write_table(path, labels="abcd"):
    table = pd.DataFrame(PROBS.values(), columns=[f"prob_{name}" for name in "abcd"])
    table.assign(id=list(PROBS), label=list(labels)).to_csv(path, index=False)
    return path


@pytest.fixture
def project(tmp_path):
    return dp.Project.create(tmp_path / "p", write_table(tmp_path / "train.csv"))


def column(project, name):
    return "".join(cell or "-" for cell in project.items()[name])


def manifest(project, tmp_path):
    (out,) = project.export(tmp_path / "out.csv", "manifest", overwrite=True)
    return "".join(pd.read_csv(out)["label"].astype(str))


def test_a_merge_carries_verdicts_labels_and_outputs_and_can_be_undone(project, tmp_path):
    project.queue("faults").record({"y": "b", "w": "c"}, "ana")
    project.merge_classes(["b", "c"], into="m")
    project = dp.Project.open(tmp_path / "p")
    project.scan()
    assert project.classes == ["a", "m", "d"]
    assert [column(project, n) for n in ("given_label", "label", "predicted")] == [
        *("ammd", "ammm", "mmmd")
    ]
    np.testing.assert_allclose(project.probabilities()[0], [0.4, 0.6, 0], atol=1e-6)
    assert list(project.items()["status"]) == ["unreviewed", "confirmed", "unreviewed", "corrected"]
    assert manifest(project, tmp_path) == "ammm"
    project.undo_class_change()
    assert (column(project, "predicted"), manifest(project, tmp_path)) == ("abcd", "accb")


def test_a_verdict_on_a_merged_class_says_nothing_once_that_is_split_again(project, caplog):
    project.merge_classes(["c"], into="b")
    project.queue("faults").record({"v": "b"}, "ana")
    project.undo_class_change()
    assert project.verdicts().empty
    assert "1 verdict(s) on train are left out" in caplog.text
    project.queue("faults").record({"y": "b"}, "ana")
    assert column(project, "label") == "abcb"
    project.merge_classes(["b", "c"], into="m")
    assert column(project, "label") == "mmmm"


def test_verdicts_and_descriptions_follow_a_name_that_no_other_class_can_take(project, tmp_path):
    project.queue("faults").record({"x": "a"}, "ana")
    project.describe_class("a", "The first.")
    project.merge_classes(["a"], into="t")
    session = Session(tmp_path / "p")
    assert class_notes.descriptions(session.dataset, session.store) == {"t": "The first."}
    with pytest.raises(dp.DlprioError, match='"a" became "t"'):
        project.merge_classes(["b"], into="a")
    project.merge_classes(["t"], into="a")
    assert column(project, "label") == "abad"


def test_an_answer_on_a_class_that_is_undone_revives_nothing_and_names_no_other(project):
    project.queue("faults").record({"v": "c"}, "ana")
    project.add_class("1")
    project.queue("faults").record({"v": "1"}, "ana")
    project.undo_class_change()
    assert column(project, "label") == "abcd"
    project.add_class("1")
    assert column(project, "label") == "1bcd"


def test_a_grid_that_still_shows_an_undone_merge_relabels_nothing(project, tmp_path):
    project.merge_classes(["c"], into="b")
    position = list(project.queue("faults").next_batch("ana")["id"]).index("x")
    store = Session(tmp_path / "p").store
    event = {"uid": "late-one", "batch": store.last_batch_uid(), "drawn": store.revision()}
    project.undo_class_change()
    entries = [{"position": position, "kind": "class", "value": "b"}]
    assert apply_events(store, [event | {"kind": "answer", "entries": entries}], "ana") == [None]
    assert column(project, "label") == "abcd" and not store.open_batches()


def test_the_export_can_replace_a_source_whose_outputs_fix_the_classes(project, tmp_path):
    project.merge_classes(["a"], into="z")
    project.add_class("n")
    project.queue("faults").record({"y": "n"}, "ana")
    assert manifest(project, tmp_path) == "zbcn"
    (tmp_path / "out.csv").replace(tmp_path / "train.csv")
    project.scan()
    assert (column(project, "given_label"), column(project, "predicted")) == ("zbcn", "zbcd")
    assert len(project.queue("faults").ranking()) == 3
    with pytest.raises(dp.DlprioError, match="taken this change over"):
        project.undo_class_change()


def test_a_version_that_was_kept_under_a_merge_is_whole_after_its_undoing(tmp_path):
    pool = write_npz(tmp_path / "pool.npz", probs=list(PROBS.values()), classes=list("abcd"))
    project, session = dp.Project.create(tmp_path / "p", pool=pool), Session(tmp_path / "p")
    project.merge_classes(["c"], into="b")
    project.scan()
    assert "".join(versions.stored(session.signals, session.store)[0].predicted.texts()) == "abbd"
    project.undo_class_change()
    assert "".join(versions.stored(session.signals, session.store)[0].predicted.texts()) == "abcd"


def test_an_added_class_takes_verdicts_and_leaves_an_open_batch_alone(project, tmp_path):
    queue = project.queue("faults")
    batch = queue.next_batch("ana")
    project.add_class(" n ")
    queue.record({batch["id"][0]: "n"}, "ana")
    assert list(queue.next_batch("ana")["id"]) == list(batch["id"][1:])
    assert len(Session(tmp_path / "p").store.batches("faults", "train")) == 1
    assert len(queue.ranking()) == 3
    assert project.probabilities()[:, 4].max() < 1e-6
    assert manifest(project, tmp_path).count("n") == 1
    project.undo_class_change()
    assert manifest(project, tmp_path) == "abcd"


def test_an_answer_from_a_grid_that_was_open_during_a_merge_counts(project, tmp_path):
    first = project.queue("faults").next_batch("ana")["id"][0]
    store = Session(tmp_path / "p").store
    project.merge_classes(["a", "b"], into="m")
    event = {"uid": "late-one", "batch": store.last_batch_uid(), "kind": "answer"}
    apply_events(
        store, [event | {"entries": [{"position": 0, "kind": "class", "value": "a"}]}], "ana"
    )
    assert project.verdicts()[["id", "answer"]].to_numpy().tolist() == [[first, "m"]]


def test_the_exported_labels_can_replace_the_source(tmp_path):
    path = tmp_path / "train.csv"
    texts = [f"{word} number {n}" for word in ("ant", "bee", "cow") for n in range(6)]
    pd.DataFrame({"id": range(18), "text": texts, "label": np.repeat(list("abc"), 6)}).to_csv(
        path, index=False
    )
    project = dp.Project.create(tmp_path / "p", path, embedder="none")
    project.queue("faults").record({"17": "a"}, "ana")
    project.merge_classes(["a", "b"], into="m")
    project.add_class("n")
    project.queue("faults").record({"0": "n"}, "ana")
    labels = manifest(project, tmp_path)
    (tmp_path / "out.csv").replace(path)
    project.scan()
    assert (
        column(project, "given_label")
        == column(project, "label")
        == labels
        == "n" + "m" * 11 + "cccccm"
    )


def test_a_table_that_numbers_its_classes_keeps_its_numbers(tmp_path):
    pd.DataFrame({"id": list("vwx"), "text": list("fgh"), "label": [0, 1, 2]}).to_csv(
        tmp_path / "t.csv", index=False
    )
    project = dp.Project.create(
        tmp_path / "p", tmp_path / "t.csv", classes=list("abc"), embedder="none"
    )
    project.merge_classes(["a"], into="b")
    project.merge_classes(["c"], into="z")
    assert manifest(project, tmp_path) == "112"
    project.add_class("n")
    project.add_class("k")
    (tmp_path / "said.csv").write_text("id,label\nv,3")
    project.import_verdicts(tmp_path / "said.csv")
    assert (column(project, "label"), manifest(project, tmp_path)) == ("nbz", "312")


def test_parquet_with_class_names_gains_the_new_ones(tmp_path):
    said = json.dumps(
        {"info": {"features": {"label": {"names": list("abc"), "_type": "ClassLabel"}}}}
    )
    table = pa.table({"text": list("fgh"), "label": [0, 1, 2]}, metadata={"huggingface": said})
    pq.write_table(table, tmp_path / "t.parquet")
    project = dp.Project.create(tmp_path / "p", tmp_path / "t.parquet", embedder="none")
    project.merge_classes(["a", "b"], into="m")
    (out,) = project.export(tmp_path / "out.parquet", "manifest")
    assert (
        "".join(
            Session.create(tmp_path / "q", {"train": {"source": str(out)}})
            .dataset.labels("train")
            .texts()
        )
        == "mmc"
    )


@pytest.mark.parametrize(
    ("names", "into", "message"),
    [
        (["zz"], "m", "not one of the 4 classes"),
        ("ab", "m", "as a list"),
        ([], "m", "as a list"),
        (["a"], " ", "needs a name"),
        (["a"], "a", "has that name already"),
        (["a"], "B", 'would be read as the class "b"'),
        (["a"], "Unsure", "an answer of its own"),
        (list("abcd"), "m", "only one class"),
    ],
)
def test_an_impossible_change_is_refused(project, names, into, message):
    with pytest.raises(dp.DlprioError, match=message):
        project.merge_classes(names, into=into)
    assert project.classes == list("abcd")


def test_a_model_its_own_loss_and_its_guard_follow_a_merge(tmp_path):
    truth = np.arange(90) % 3
    train = write_npz(tmp_path / "train.npz", images=coloured(truth), labels=truth, classes=CLASSES)
    images = coloured(truth, seed=1)
    pool = write_npz(tmp_path / "pool.npz", images=images, labels=truth, classes=CLASSES)
    (tmp_path / "loss.py").write_text("from torch.nn.functional import cross_entropy as loss\n")
    model, loss = write_net(tmp_path), f"{tmp_path / 'loss.py'}:loss"
    project = dp.Project.create(tmp_path / "p", train, pool, model, embedder="none", loss=loss)
    session = Session(tmp_path / "p")
    session.set({"costs": [{"true": CLASSES[0], "cost": 5}], "mutants": {"epochs": 1}})
    project.scan()
    before, accuracy = session.signals.get(LOSSES, "train"), project.accuracy()
    project.merge_classes(CLASSES[:2], into="warm")
    project.add_class("grey")
    project.scan(mutants=True)
    np.testing.assert_allclose(session.signals.get(LOSSES, "train"), before, atol=1e-5)
    assert project.accuracy() == accuracy
    assert project.queue("failures").ranking().empty
    assert set(project.queue("faults", "dfaulo").ranking()["label"]) == {"warm", CLASSES[2]}
    net = session.signals.model.network().module
    guard = dp.Guard(project.export_guard(tmp_path / "g.safetensors"), net)
    results = guard(torch.tensor(images[:3]).numpy())
    assert [result.prediction for result in results] == ["warm", "warm", CLASSES[2]]


def test_overlap_names_the_classes_that_share_their_items(tmp_path):
    labels = np.arange(400) % 4
    vectors = 6 * np.eye(8)[np.where(labels == 3, 1, labels)] + np.random.default_rng(0).normal(
        size=(400, 8)
    )
    source = write_npz(tmp_path / "t.npz", embeddings=vectors, labels=labels, classes=list("abcd"))
    project = dp.Project.create(tmp_path / "p", source)
    overlap = project.class_overlap()
    assert overlap.iloc[0].tolist() == ["b", "d", pytest.approx(0.48, abs=0.05)]
    assert (overlap["share"][1:] < 0.05).all()
    project.merge_classes(["b", "d"], into="b")
    assert (project.class_overlap()["share"] < 0.05).all()


def test_the_command_changes_and_lists_the_classes(project, tmp_path, capsys):
    def listed(*words):
        assert main(["classes", str(tmp_path / "p"), "--json", *words]) == 0
        return {row["class"]: row["train"] for row in json.loads(capsys.readouterr().out)}

    assert listed("--merge", "a, b", "--into", "m") == {"m": 2, "c": 1, "d": 1}
    assert listed("--add", "n") == {"m": 2, "c": 1, "d": 1, "n": 0}
    assert listed("--undo") == {"m": 2, "c": 1, "d": 1}
    assert main(["classes", str(tmp_path / "p"), "--merge", "c"]) == 2


def test_a_class_that_lies_apart_as_a_whole_is_not_taken_for_foreign(tmp_path):
    labels, generator = np.arange(800) % 40, np.random.default_rng(0)
    centres = 2 * np.eye(64)[:40] + 3 * np.eye(64)[63]
    centres[0] = 4 * np.eye(64)[0]
    vectors = centres[labels] + 0.15 * generator.normal(size=(800, 64))
    vectors[1] = generator.normal(size=64)
    source = write_npz(tmp_path / "t.npz", embeddings=vectors, labels=labels)
    ranking = dp.Project.create(tmp_path / "p", source).queue("faults").ranking()
    assert ranking["id"][0] == "1"
    assert ranking["score"][ranking["label"] == "0"].median() < 0.05
