import shutil
import time

import pytest

import dlprio_core as dp
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.batches.tiles import batch_view
from dlprio_core.session import Session
from tests.samples import clustered, write_images, write_net, write_npz


def answers(project):
    return {row.id: row.answer for row in project.verdicts().itertuples()}


@pytest.fixture
def queue(small, session):
    session.set({"review": {"batch_size": 2}})
    return small.queue("failures", method="deepgini")


def test_a_lease_comes_back_until_it_is_answered(queue):
    assert list(queue.next_batch(annotator="ana")["id"]) == ["c", "a"]
    assert list(queue.next_batch(annotator="bo")["id"]) == ["d", "b"]
    assert queue.next_batch(annotator="cy").empty
    assert len(queue.ranking()) == 4
    queue.record({"c": "cat"}, annotator="ana")
    left = queue.next_batch(annotator="ana")
    assert left.to_dict("records") == queue.ranking().head(1).to_dict("records")
    assert left["label"][0] is None


def test_an_abandoned_lease_returns(queue, monkeypatch):
    queue.next_batch(annotator="ana")
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert list(queue.next_batch(annotator="bo")["id"]) == ["c", "a"]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"b": "dgo"}, 'Did you mean "dog"'),
        ({"b": 1}, "never an index"),
        ({"b": None}, "not a class name"),
        ({"nobody": "cat"}, 'no item "nobody"'),
        ({7: "cat"}, "must be text"),
    ],
)
def test_record_is_all_or_nothing(small, queue, bad, message):
    with pytest.raises(dp.DlprioError, match=message):
        queue.record({"a": "cat", **bad}, annotator="ana")
    assert small.verdicts().empty


def test_a_later_answer_replaces_only_that_annotators_own(small, queue):
    for annotator, answer in (("ana", "cat"), ("bo", "cat"), ("ana", "dog")):
        queue.record({"a": answer}, annotator=annotator)
    assert small.verdicts().to_numpy().tolist() == [
        ["pool", "a", "bo", "cat"],
        ["pool", "a", "ana", "dog"],
    ]


def test_the_commonest_answer_decides_and_unsure_yields(queue):
    for annotator, answer in zip("pqrstu", ["dog", "dog", "cat", *[dp.UNSURE] * 3], strict=True):
        queue.record({"a": answer}, annotator=annotator)
    assert queue.estimate().found == 1


def test_special_answers_never_collide_with_a_class(small, queue):
    given = {"a": "unusable", "b": dp.UNUSABLE, "c": dp.AMBIGUOUS, "d": dp.UNSURE}
    queue.record(given, annotator="ana")
    assert answers(small) == given
    assert queue.ranking().empty
    estimate = queue.estimate()
    assert (estimate.found, estimate.remaining, estimate.low, estimate.high) == (
        1,
        None,
        None,
        None,
    )


def test_unusable_and_ambiguous_training_items_are_faults(small):
    faults = small.queue("faults")
    faults.record({"v": "cat", "w": "dog", "x": dp.AMBIGUOUS, "y": dp.UNSURE}, annotator="ana")
    assert faults.estimate().found == 2
    assert list(small.queue("faults", split="pool").ranking()["id"]) == ["e"]


def test_verdicts_outlive_a_model(small, queue, tmp_path):
    queue.next_batch(annotator="ana")
    queue.record({"a": "dog"}, annotator="ana")
    assert queue.estimate().found == 1
    probs = [[0.1, 0.8, 0.1], [0.4, 0.3, 0.3], [0.9, 0.05, 0.05]]
    write_npz(tmp_path / "pool.npz", ids=list("abc"), probs=probs)
    small.scan()
    assert (answers(small), queue.estimate().found) == ({"a": "dog"}, 0)
    assert list(queue.next_batch(annotator="ana")["id"]) == ["b", "c"]


def test_verdicts_are_readable_when_the_sources_have_gone(small, queue, tmp_path):
    queue.record({"a": "dog"}, annotator="ana")
    (tmp_path / "pool.npz").unlink()
    assert answers(dp.Project.open(tmp_path / "small")) == {"a": "dog"}


def test_a_verdict_follows_its_input_and_never_slides(tmp_path):
    data = write_images(tmp_path / "data", ["red/a.png", "red/b.png", "green/c.png", "blue/d.png"])
    project = dp.Project.create(tmp_path / "p", data, None, write_net(tmp_path), None, "none")
    given = {"red/a.png": "blue", "red/b.png": "green", "green/c.png": "red"}
    project.queue("faults").record(given, annotator="ana")
    original = (data / "red/b.png").read_bytes()
    (data / "red/a.png").rename(data / "blue/moved.png")
    write_images(data, ["red/0.png", "red/a.png", "red/b.png"], seed=5)
    project.scan()
    assert answers(project) == {"blue/moved.png": "blue", "green/c.png": "red"}
    (data / "red/b.png").write_bytes(original)
    moved = dp.Project.open(shutil.move(tmp_path / "p", tmp_path / "elsewhere"))
    assert answers(moved)["red/b.png"] == "green"


def test_what_was_served_is_recorded(queue, session):
    queue.next_batch(annotator="ana")
    (batch,) = session.store.batches("failures", "pool")
    assert (batch.annotator, batch.ranked_by, len(batch.model_version)) == ("ana", "deepgini", 20)
    served = session.store.served(batch.uid)[["item_id", "suggested", "draw_probability"]]
    assert served.to_numpy().tolist() == [["c", "dog", 1.0], ["a", "dog", 1.0]]


def test_the_app_serves_the_last_ranking_until_the_worker_has_refitted(tmp_path):
    arrays, truth = clustered(80, seed=0)
    project = dp.Project.create(tmp_path / "p", pool=write_npz(tmp_path / "pool.npz", **arrays))
    Session(tmp_path / "p").set({"testrank": {"epochs": 5}})
    worker = project.queue("failures", method="testrank")
    queue = Session(tmp_path / "p", passive=True).queue(FAILURES, None, "testrank")

    def served():
        rows, fit = queue.ranked()
        return len(rows), fit.ranking.method, fit.verdicts

    worker.record({str(row): str(truth[row]) for row in range(40)}, annotator="ana")
    assert served() == (40, "deepgini", 0)
    worker.ranking()
    worker.record({"40": "0"}, annotator="ana")
    assert served() == (39, "testrank", 40)
    worker.ranking()
    assert served() == (39, "testrank", 41)


def test_an_answer_that_arrives_while_a_batch_is_read_keeps_its_tile(queue, session, monkeypatch):
    queue.next_batch(annotator="ana")
    batches = RankedBatches(session.queue(FAILURES, method="deepgini"))
    batch, read = batches.held_batch("ana"), batches.verdicts

    def read_and_then_answer():
        verdicts = read()
        queue.record({"c": "cat"}, annotator="ana")
        return verdicts

    monkeypatch.setattr(batches, "verdicts", read_and_then_answer)
    assert [item["id"] for item in batch_view(batches, batch)["items"]] == ["c", "a"]
