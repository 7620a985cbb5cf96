import json

import numpy as np
import pytest

import dlprio_core as dp
from dlprio_core.cli import main
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.ranking.registry import ranker_named
from dlprio_core.session import Session
from dlprio_core.simulation.comparison import Comparison
from dlprio_core.simulation.metrics import atrc
from dlprio_core.simulation.replay import replay
from dlprio_core.simulation.truth import answers_in, truth_of
from tests.samples import clustered, write_npz


@pytest.fixture
def labelled(tmp_path):
    """A pool that comes with its true labels."""
    arrays, truth = clustered(400, seed=1)
    dp.Project.create(tmp_path / "p", pool=write_npz(tmp_path / "pool.npz", labels=truth, **arrays))
    session = Session(tmp_path / "p")
    session.set({"review": {"batch_size": 20}})
    return session


def test_a_replay_serves_what_live_review_would_and_stores_nothing(labelled, tmp_path):
    arrays, truth = clustered(400, seed=1)
    project = dp.Project.create(tmp_path / "q", pool=write_npz(tmp_path / "bare.npz", **arrays))
    Session(tmp_path / "q").set({"review": {"batch_size": 20, "audit_share": 0}})
    public, live = project.queue("failures"), []
    for _ in range(4):
        live += list(ids := public.next_batch(annotator="ana")["id"])
        public.record({item: str(truth[int(item)]) for item in ids}, annotator="ana")
    queue = labelled.queue(FAILURES)
    hidden = truth_of(queue.dataset, FAILURES, "pool", None, 0)
    result = replay(queue, ranker_named(queue.dataset.task, FAILURES, "fused"), hidden, budget=80)
    assert list(map(str, result.served_rows)) == live + list(public.ranking()["id"])
    assert atrc(result.served) > atrc(result.first)
    assert labelled.store.revision() == 0 and not labelled.store.batches("failures", "pool")


def test_the_command_scores_each_method(small, tmp_path, capsys):
    # By Gini the pool runs c, a, d, b, and the model fails on a and b.
    (tmp_path / "truth.csv").write_text("id,label\na,dog\nb,cat\nc,unusable\nd,2\n")
    line = f"simulate {tmp_path / 'small'} --truth {tmp_path / 'truth.csv'} --json"
    assert main([*line.split(), "--method", "deepgini,random"]) == 0
    rows = {row["method"]: row for row in json.loads(capsys.readouterr().out)}
    assert rows.keys() == {"deepgini", "random"}
    counts = {"found": 1, "reviews": 2, "failures": 2, "items": 4}
    scores = {"atrc": 0.25, "apfd": 0.375, "first_atrc": 0.25}
    assert rows["deepgini"] == {"method": "deepgini", **scores, **counts}


def test_the_result_is_kept_and_goes_stale(labelled):
    table = labelled.simulate("failures", labelled=0.25).table()
    assert set(table["method"]) == {"fused", "deepgini", "entropy", "mcp", "random"}
    assert (table["method"].iloc[0], table["items"].iloc[0]) == ("fused", 300)
    kept = Comparison.load(labelled.queue(FAILURES))
    assert kept.table().equals(table) and kept.is_current(labelled.queue(FAILURES))
    labelled.set({"seed": 1})
    assert not kept.is_current(labelled.queue(FAILURES))


def test_faults_replay_only_the_items_whose_truth_is_known(session, tmp_path):
    (tmp_path / "truth.csv").write_text("w,cat\ny,AMBIGUOUS\nv,cat\nnobody,dog\n")
    (row,) = session.simulate("faults", None, tmp_path / "truth.csv", ["loss"]).table().itertuples()
    assert (row.items, row.faults, row.auc_roc, row.p_at_k) == (3, 1, 0.5, 0)


@pytest.mark.parametrize(
    "text",
    [
        "ID;Label\r\nb;Cat\r\na;dog\r\n",
        "Truth for March\n\nnote,true label,image_id,label\nx,cat,b,dog\nx,dog,a,cat\n",
        "split,id,label,status\ntrain,a,cat,confirmed\npool,a,dog,labelled\npool,b,cat,labelled\n",
        "file,animal\na,1\nb,0\nc,-1\nd,\n",
    ],
)
def test_a_truth_table_is_joined_by_id(session, tmp_path, text):
    (tmp_path / "truth.csv").write_text(text)
    answers = answers_in(tmp_path / "truth.csv", session.dataset, "pool")
    assert answers.words() == ["dog", "cat", None, None, None]


def test_truth_may_be_an_array(labelled, tmp_path):
    truth = np.arange(400) % 4
    np.save(tmp_path / "truth.npy", truth)
    write_npz(tmp_path / "truth.npz", labels=truth[::-1], ids=np.arange(400)[::-1])
    for name in ("truth.npy", "truth.npz"):
        assert (
            answers_in(tmp_path / name, labelled.dataset, "pool").labels.class_indices == truth
        ).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\na,dgo\n", 'item "a": "dgo" is not one of the 3 classes. Did you mean "dog"'),
        ("id,label\na,dog\na,cat\n", 'both "dog" and "cat"'),
        ("id,label\n1,dog\n", 'ids are like "1", and the split\'s ids are like "a"'),
        ("a\nb\n", "needs two columns"),
        ("", "gives a class to no item"),
        ("id,label\na,cat\n", "hold no failures"),
    ],
)
def test_a_bad_truth_file_is_explained(session, tmp_path, text, message):
    (tmp_path / "truth.csv").write_text(text)
    with pytest.raises(dp.DlprioError, match=message):
        session.simulate("failures", truth=tmp_path / "truth.csv")


def test_labels_that_trained_the_stand_in_cannot_serve_as_truth(tmp_path):
    arrays, truth = clustered(60, seed=1)
    pool = write_npz(tmp_path / "pool.npz", labels=truth, embeddings=arrays["embeddings"])
    dp.Project.create(tmp_path / "p", pool=pool)
    with pytest.raises(dp.DlprioError, match="cannot be hidden"):
        Session(tmp_path / "p").simulate("failures")


@pytest.mark.parametrize("header", ["idx,text,label", "text,label"])
def test_a_source_as_its_own_truth_keeps_its_own_ids(tmp_path, header):
    rows = [f"{row + 1},Text number {row},{'ab'[row % 2]}" for row in range(6)]
    rows = [row.split(",", 1)[1] for row in rows] if header.startswith("text") else rows
    (tmp_path / "t.csv").write_text("\n".join([header, *rows]))
    dp.Project.create(tmp_path / "p", tmp_path / "t.csv")
    answers = answers_in(tmp_path / "t.csv", Session(tmp_path / "p").dataset, "train")
    assert answers.words() == ["a", "b"] * 3
