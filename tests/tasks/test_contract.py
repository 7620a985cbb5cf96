"""What every task must do, from reading to export; and a toy task that does it from one file."""

import json
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import dlprio_core as dp
from dlprio_core.core.labels import Labels
from dlprio_core.core.queue_kinds import FAILURES, FAULTS
from dlprio_core.core.task import OutputForm, Task, tasks
from dlprio_core.data.label_format import LabelFormat
from dlprio_core.ranking.baselines import random_ranker
from dlprio_core.ranking.contract import Ranker, Ranking, Reasons
from dlprio_core.ranking.registry import QueueSupport, queues_of, rankers_of, why_unavailable
from dlprio_core.review.batches.adjudication import Adjudication
from dlprio_core.review.batches.events import apply_events
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.batches.tiles import batch_view
from dlprio_core.review.storage.store import new_uid
from dlprio_core.session import Session
from dlprio_core.signals.losses import LOSSES
from dlprio_core.signals.outputs import OUTPUTS

# The toy task: an item has any number of tags, written as "a+c".


class TagSets(Labels):
    def texts(self):
        joined = ["+".join(np.array(self.classes)[row]) or "none" for row in self.values]
        return np.where(self.present, np.array(joined, object), None)

    def parse(self, texts):
        sets = [set(text.split("+")) - {"none"} if text else {"?"} for text in texts]
        values = np.array([[tag in tags for tag in self.classes] for tags in sets], bool)
        present = np.array([tags <= set(self.classes) for tags in sets], bool)
        return TagSets(values.reshape(len(sets), len(self.classes)), present, self.classes)

    def encode(self, answer):
        (text,) = self.parse([answer if isinstance(answer, str) else None]).texts()
        if text is None:
            raise dp.DlprioError(f"{answer!r} is not a set of tags.")
        return text


class Sigmoids(OutputForm):
    def scores(self, outputs):
        return np.asarray(outputs, np.float32)

    def losses(self, outputs, targets):
        return np.logaddexp(0, np.where(targets, -outputs, outputs)).mean(axis=1)

    def training_loss(self, outputs, targets):
        return (outputs.exp().log1p() - outputs * targets).mean()


class Tagging(Task):
    name, title, plugin = "toy", "tagging", __name__
    answer_kind, outputs_name = "toy", "toy_logits"

    def output_form(self, outputs=None):
        return Sigmoids()

    def predictions(self, scores, classes):
        return TagSets(scores > 0, np.ones(len(scores), bool), classes)


class TagFormat(LabelFormat):
    def labels(self, split, classes):
        nothing = TagSets(np.zeros((0, len(classes)), bool), np.zeros(0, bool), classes)
        cells = split.items["label"].fillna("")
        return nothing.parse([nothing.encode(cell) if cell else None for cell in cells])


def explain(evidence, scores, method):
    reasons = Reasons(["The model says {predicted}."], np.zeros((len(scores), 0)))
    return Ranking(scores, None, reasons.of, method)


def toy_queue(kind, score, *requires):
    rank = lambda evidence: evidence.explained(score(evidence), "fused")  # noqa: E731
    ranker = Ranker("fused", "Fused", "a toy", kind, rank, (OUTPUTS, *requires))
    return QueueSupport(explain, [ranker, random_ranker(kind)], interim=ranker)


FORMAT = TagFormat()
QUEUES = {
    FAILURES: toy_queue(FAILURES, lambda evidence: -np.abs(evidence.scores).min(axis=1)),
    FAULTS: toy_queue(FAULTS, lambda evidence: evidence.signal(LOSSES), LOSSES),
}

# A sample of each task, in which the model knows the truth and four given labels are wrong.

COUNT, WRONG = 60, ["i0", "i1", "i2", "i3"]
IDS = [f"i{row}" for row in range(COUNT)]


@dataclass
class Sample:
    classes: list[str]
    labels: list[str]
    """Three different ones."""
    scores: list[list[float]]
    """For each label, outputs that predict it."""
    impossible: object

    def truth(self, item, shift=0):
        return self.labels[(IDS.index(item) + shift) % 3]

    def given(self, item):
        return self.truth(item, shift=item in WRONG)


SAMPLES = {
    "classification": Sample(["a", "b", "c"], ["a", "b", "c"], (5 * np.eye(3)).tolist(), "d"),
    "regression": Sample([], ["1.5", "20", "-7"], [[1.5], [20], [-7]], [1, 2]),
    "detection": Sample(
        ["a", "b", "c"],
        ['[["a",0,0,10,10]]', '[["b",20,20,40,40]]', '[["c",50,0,90,30]]'],
        [[0, 0, 10, 10, 0.9, 0], [20, 20, 40, 40, 0.9, 1], [50, 0, 90, 30, 0.9, 2]],
        '[["a",0,0]]',
    ),
    "multilabel": Sample(
        ["a", "b", "c"], ['["a","c"]', "[]", '["b"]'], [[5, -5, 5], [-5] * 3, [-5, 5, -5]], "d"
    ),
    "spans": Sample(
        ["a", "b", "c"],
        ['[["a",0,3]]', '[["b",4,8]]', '[["c",9,11]]'],
        [[0, 3, 0, 0.9, 1], [4, 8, 1, 0.9, 1], [9, 11, 2, 0.9, 1]],
        '[["d",0,3]]',
    ),
    "toy": Sample(
        ["a", "b", "c"], ["a+c", "none", "b"], [[5, -5, 5], [-5] * 3, [-5, 5, -5]], "a+d"
    ),
}


@pytest.fixture(params=[*tasks(), "toy"])
def task(request, monkeypatch):
    monkeypatch.setitem(tasks(), "toy", Tagging())
    return tasks()[request.param]


@pytest.fixture
def sample(task):
    return SAMPLES[task.name]


@pytest.fixture
def create(task, sample, tmp_path):
    scores = np.array(sample.scores, np.float32)[np.arange(COUNT) % 3]
    scores += np.random.default_rng(0).normal(0, 0.01, scores.shape)
    np.savez(tmp_path / "outputs.npz", ids=IDS, **{task.outputs_name: scores})
    table = pd.DataFrame({"id": IDS, "text": [f"the text of {item}" for item in IDS]})
    table.assign(label=list(map(sample.given, IDS))).to_csv(tmp_path / "labels.csv", index=False)

    def create(name="p", **sources):
        outputs, labels = tmp_path / "outputs.npz", tmp_path / "labels.csv"
        sources = sources or {"train": outputs, "train_labels": labels, "pool": outputs}
        settings = {"task": task.name, "classes": sample.classes, "embedder": "none"}
        return dp.Project.create(tmp_path / name, **settings, **sources)

    return create


@pytest.fixture
def project(create):
    project = create()
    project.scan()
    return project


@pytest.fixture
def opened(project, tmp_path):
    return Session(tmp_path / "p")


def corrected(project, out):
    project.export(out)
    return pd.read_csv(out / "corrected-labels.csv", dtype=str).query("split == 'train'")


def test_labels_read_back_as_they_are_written_and_differ_only_from_others(task, sample, opened):
    given = opened.dataset.labels("train")
    assert list(given.texts()) == list(map(sample.given, IDS))
    assert not given.differs(given.parse(given.texts())).any()
    truth = given.parse(list(map(sample.truth, IDS)))
    assert list(np.array(IDS)[given.differs(truth)]) == WRONG
    assert [given.encode(task.decode(text)) for text in sample.labels] == sample.labels
    assert list(given.take(np.array([-1, 4])).texts()) == [None, sample.labels[1]]
    unlabelled = opened.dataset.labels("pool")
    assert not unlabelled.present.any() and not unlabelled.differs(given).any()


def test_every_method_ranks_repeatably_with_no_verdict_and_with_one(task, sample, project, opened):
    ranked = []
    for kind in queues_of(task):
        for name, ranker in rankers_of(kind, task).items():
            if ranker.slow or why_unavailable(opened.signals, kind.splits[0], ranker):
                continue
            queue = project.queue(kind.name, name)
            first = queue.ranking()
            assert first.equals(dp.Project.open(opened.folder).queue(kind.name, name).ranking())
            assert np.isfinite(first["score"]).all() and first["score"].is_monotonic_decreasing
            assert first[["predicted", "suggested", "reason"]].map(bool).all(axis=None)
            item = first["id"].iloc[-1]
            queue.record({item: sample.truth(item)}, "ana")
            assert set(queue.ranking()["id"]) == set(first["id"]) - {item}
            ranked.append(name)
    assert {"fused", "random"} <= set(ranked)


def test_wrong_labels_come_first_are_corrected_and_exported(task, sample, project, tmp_path):
    queue = project.queue("faults")
    assert sorted(queue.next_batch("ana")["id"][:4]) == WRONG
    answers = {item: task.decode(sample.truth(item)) for item in IDS[:10]}
    queue.record(answers | {"i10": dp.UNUSABLE, "i11": dp.UNSURE}, "ana")
    assert queue.estimate().found == 5
    stored = dp.Project.open(tmp_path / "p").verdicts().set_index("id")["answer"]
    assert dict(stored) == answers | {"i10": dp.UNUSABLE, "i11": dp.UNSURE}
    table = corrected(project, tmp_path / "out").set_index("id")
    assert dict(table["label"]) == {item: sample.truth(item) for item in IDS if item != "i10"}
    assert list(table.index[table["status"] == "corrected"]) == WRONG
    assert "Faults found" in project.report().read_text()


def test_an_impossible_answer_is_refused_with_all_the_others(sample, project):
    with pytest.raises(dp.DlprioError, match='Item "i1"'):
        project.queue("faults").record({"i0": sample.labels[0], "i1": sample.impossible}, "ana")
    assert project.verdicts().empty


def test_the_grid_gets_a_batch_and_its_answers_are_stored(task, sample, project, opened):
    batches = RankedBatches(opened.queue(FAULTS))
    batch = batches.open_batch("ana", None)
    first = json.loads(json.dumps(batch_view(batches, batch)))["items"][0]
    assert first["claim"] == sample.given(first["id"])
    entry = {"position": 0, "kind": task.answer_kind, "value": sample.truth(first["id"])}
    event = {"uid": new_uid(), "batch": batch.uid, "kind": "answer", "entries": [entry]}
    assert apply_events(opened.store, [event], "ana") == [None]
    assert project.queue("faults").estimate().found == 1
    assert batch_view(batches, batch)["actions"][0]["entries"] == [entry]


def test_annotators_who_agree_settle_an_item_and_others_dispute_it(sample, project, opened):
    opened.set({"team": {"overlap": 2}})
    queue = project.queue("faults")
    queue.record({"i0": sample.truth("i0"), "i1": sample.truth("i1")}, "ana")
    queue.record({"i0": sample.truth("i0"), "i1": sample.truth("i1", shift=2)}, "ben")
    assert queue.estimate().found == 1
    disputes = Adjudication(opened.signals, opened.store, "train")
    (item,) = batch_view(disputes, disputes.open_batch("eve"))["items"]
    assert item["id"] == "i1" and item["suggested"] not in (None, item["claim"])


def test_exported_verdicts_go_into_another_project(sample, project, create, tmp_path):
    project.queue("faults").record({item: sample.truth(item) for item in IDS[:6]}, "ana")
    project.export(tmp_path / "log.csv", "verdicts")
    other = create("other")
    assert other.import_verdicts(tmp_path / "log.csv") == 6
    assert other.import_verdicts(tmp_path / "log.csv") == 0
    assert list(corrected(other, tmp_path / "out")["label"]) == list(map(sample.truth, IDS))


def test_a_table_comes_back_with_only_its_wrong_labels_changed(sample, create, tmp_path):
    project = create(train=tmp_path / "labels.csv")
    fixes = pd.DataFrame({"id": WRONG, "label": list(map(sample.truth, WRONG))})
    fixes.to_csv(tmp_path / "fixes.csv", index=False)
    assert project.import_verdicts(tmp_path / "fixes.csv") == 4
    (written,) = project.export(tmp_path / "out", "manifest")
    expected = pd.read_csv(tmp_path / "labels.csv", dtype=str)
    assert pd.read_csv(written, dtype=str).equals(
        expected.assign(label=list(map(sample.truth, IDS)))
    )


def test_a_replay_against_the_truth_finds_the_wrong_labels(sample, opened, tmp_path):
    truth = pd.DataFrame({"id": IDS, "label": list(map(sample.truth, IDS))})
    truth.to_csv(tmp_path / "truth.csv", index=False)
    result = opened.simulate("faults", truth=tmp_path / "truth.csv", methods=["fused"])
    assert result.table()[["faults", "found", "rauc"]].values.tolist() == [[4, 4, 1]]


def test_answers_on_the_pool_give_the_accuracy_if_the_task_has_failures(
    task, sample, create, tmp_path
):
    project = create(pool=tmp_path / "outputs.npz")
    if FAILURES not in queues_of(task):
        with pytest.raises(dp.DlprioError, match="only the faults queue"):
            project.queue("failures")
        return
    project.queue("failures").record({item: sample.given(item) for item in IDS}, "ana")
    assert project.queue("failures").estimate().found == 4
    assert project.accuracy().value == pytest.approx(56 / 60)


def test_a_source_with_an_impossible_label_is_refused(sample, create, tmp_path):
    table = pd.read_csv(tmp_path / "labels.csv", dtype=str)
    table.loc[5, "label"] = str(sample.impossible)
    table.to_csv(tmp_path / "labels.csv", index=False)
    with pytest.raises(dp.DlprioError, match=re.escape(str(sample.impossible))):
        create().scan()
