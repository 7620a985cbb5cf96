import numpy as np
import pytest

import dlprio_core as dp
from dlprio_core.insights.duplicates import dismiss, groups_to_review, rule
from dlprio_core.numerics.copies import groups_of, near_pairs
from dlprio_core.session import Session
from dlprio_core.team import rulings
from tests.samples import CLASSES, coloured, write_npz

TRUTH = np.arange(60) % 3


@pytest.fixture
def copied(tmp_path):
    """Train 0 and 1 conflict, 2 and 5 agree, and pool 3 is a brighter copy of train 9."""
    images, new = coloured(TRUTH), coloured(TRUTH[:12], seed=1)
    images[1], images[5], new[3] = images[0], images[2], images[9] + 12
    images[1, 0, 0] += 9
    train = write_npz(tmp_path / "t.npz", images=images, labels=TRUTH, classes=CLASSES)
    pool = write_npz(tmp_path / "pool.npz", images=new)
    return dp.Project.create(tmp_path / "p", train, pool, embedder="none"), Session(tmp_path / "p")


def listed(session):
    table = groups_to_review(session.signals, session.store)
    return (
        table[["group", "split", "id", "conflict", "leak", "conflict_open", "leak_open"]]
        .to_numpy()
        .tolist()
    )


def test_conflicts_and_leaks_are_grouped_and_verdicts_settle_them(copied):
    project, session = copied
    assert listed(session) == [
        [1, "train", "0", True, False, True, False],
        [1, "train", "1", True, False, True, False],
        [2, "train", "9", False, True, False, True],
        [2, "pool", "3", False, True, False, True],
    ]
    first = project.queue("faults").ranking().iloc[0]
    assert first["id"] == "1" and "near-copy of it has another label" in first["reason"]
    project.queue("faults").record({"1": "blue"}, annotator="ana")
    project.queue("faults").record({"9": "blue"}, annotator="ana")
    project.queue("failures").record({"3": "blue"}, annotator="ana")  # which leaves it a leak
    assert [row[-2:] for row in listed(session)] == [[False, False]] * 2 + [[False, True]] * 2
    project.queue("failures").record({"3": dp.UNUSABLE}, annotator="ana")
    assert not any(row[-1] for row in listed(session))


def test_the_groups_export(copied, tmp_path):
    (path,) = copied[0].export(tmp_path / "out", "duplicates")
    assert path.read_text().splitlines()[2] == "1,train,1,green,green,False,True,False,True,False"


def test_given_embeddings_show_copies_too(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(60, 30))
    vectors[7] = vectors[3] + 0.01 * vectors[7]
    dp.Project.create(
        tmp_path / "p", write_npz(tmp_path / "t.npz", embeddings=vectors, labels=TRUTH)
    )
    assert [row[2] for row in listed(Session(tmp_path / "p"))] == ["3", "7"]


def test_not_copies_dissolves_a_group_and_records_no_verdict(copied):
    project, session = copied
    table = groups_to_review(session.signals, session.store)
    dismiss(session.signals, session.store, table[table["leak"]], "ana")
    assert [row[2] for row in listed(session)] == ["0", "1"]
    assert project.verdicts().empty and session.store.notes("train").empty


def test_a_ruling_over_both_splits_is_taken_back_whole_and_once(copied):
    project, session = copied
    signals, store = session.signals, session.store
    project.queue("faults").record({"9": "green"}, annotator="bo")
    table = groups_to_review(signals, store)
    rule(signals, store, table[table["leak"]], "blue", "ana")
    with pytest.raises(dp.DlprioError, match="have changed since they were shown"):
        rule(signals, store, table[table["leak"]], "red", "bo")
    (ruling,) = rulings.standing(store, "3")
    said = rulings.items_of(signals, store, ruling)[["split", "item_id", "said"]]
    assert said.to_numpy().tolist() == [["train", "9", "blue"], ["pool", "3", "blue"]]
    for _ in range(2):
        rulings.take_back(store, ruling, "bo")
    assert project.verdicts().to_numpy().tolist() == [["train", "9", "bo", "green"]]
    assert rulings.standing(store) == [] and store.revision() == 3


@pytest.mark.parametrize("copies", [2, 5, 9])
def test_a_crowd_of_near_copies_does_not_hide_itself(copies):
    vectors = np.random.default_rng(0).normal(size=(100, 40))
    vectors[:copies] = vectors[0] + 0.03 * vectors[:copies]
    assert list(np.flatnonzero(groups_of(near_pairs(vectors), 100) >= 0)) == list(range(copies))


def test_a_leak_that_is_dropped_from_train_is_no_fault_and_is_not_served(copied):
    project, session = copied
    table = groups_to_review(session.signals, session.store)
    leak = table[table["leak"] & (table["split"] == "train")]
    rule(session.signals, session.store, leak, dp.UNUSABLE, "ana")
    queue = project.queue("faults")
    assert queue.estimate().found == 0 and "9" not in set(queue.ranking()["id"])
    assert project.items()["status"][9] == "unusable"
