import numpy as np
import pytest

import dlprio_core as dp
from dlprio_core.core.arrays import unit_rows
from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.numerics import kernel
from dlprio_core.session import Session
from dlprio_core.signals.mutants import MUTANTS
from tests.samples import write_npz


def blobs(count, seed=0, classes=4):
    generator = np.random.default_rng(seed)
    truth = np.arange(count) % classes
    return 5 * np.eye(classes, 16)[truth] + generator.normal(size=(count, 16)), truth


def review(queue, answer):
    ids = queue.next_batch(annotator="ana")["id"]
    queue.record({item: answer(int(item)) for item in ids}, annotator="ana")
    return np.array(list(map(int, ids)))


def test_leave_one_out_equals_really_leaving_each_item_out(monkeypatch):
    monkeypatch.setattr(kernel, "RIDGES", (0.3,))
    vectors = unit_rows(blobs(25)[0])
    targets = vectors[:20, :2] - vectors[:20, :2].mean(axis=0)
    found = kernel.KernelRidge(vectors, np.arange(20), 0).left_out(targets)
    gram = np.exp(-0.7 * np.square(vectors[:, None] - vectors).sum(axis=2))
    for row in range(25):
        rest = np.setdiff1d(np.arange(20), [row])
        slopes = np.linalg.solve(gram[np.ix_(rest, rest)] + 0.3 * np.eye(len(rest)), targets[rest])
        np.testing.assert_allclose(found[row], gram[row, rest] @ slopes, atol=5e-3)


def test_labels_that_the_model_learnt_by_heart_are_still_found(tmp_path):
    vectors, truth = blobs(600)
    labels = np.where(np.arange(600) % 25 == 0, (truth + 1) % 4, truth)
    logits = 9 * np.eye(4)[labels] + np.random.default_rng(1).normal(0, 0.5, (600, 4))
    train = write_npz(tmp_path / "t.npz", logits=logits, embeddings=vectors, labels=labels)
    top = dp.Project.create(tmp_path / "p", train).queue("faults").ranking().head(48)
    top = top[top["id"].astype(int) % 25 == 0]
    assert len(top) == 24 and (top["suggested"].astype(int) == truth[top["id"].astype(int)]).all()
    assert top["reason"].str.match(r"Wrong label\? \d+ of its 20 nearest items are").mean() > 0.8


def test_the_first_batch_meets_a_foreign_cluster_and_the_next_clears_it(tmp_path):
    vectors, truth = blobs(2400)
    foreign = np.arange(0, 120, 4)
    vectors[foreign] = 0.4 * vectors[foreign] + 4 * np.eye(16)[9]
    labels = np.where(np.arange(2400) % 9 == 8, (truth + 1) % 4, truth)
    labels[foreign] = 0
    train = write_npz(tmp_path / "t.npz", embeddings=vectors, labels=labels)
    queue = dp.Project.create(tmp_path / "p", train).queue("faults")
    reasons = queue.ranking().set_index("id")["reason"]

    def answer(row):
        return dp.UNUSABLE if row in foreign else str(truth[row])

    first = review(queue, answer)
    met = np.intersect1d(first, foreign)
    assert any(reasons[str(row)].startswith(("A spot check", "It lies further")) for row in met)
    assert not reasons.str.contains("Foreign").any()  # nothing has shown yet that any input is
    confirmed = np.setdiff1d(foreign, first)[:3]  # one verdict leaves the odds at about even
    queue.record({str(row): dp.UNUSABLE for row in confirmed}, annotator="ana")
    later = queue.ranking()
    called = later["id"][later["reason"].str.startswith("Foreign or unusable input?")].astype(int)
    assert len(called) > 10 and called.isin(foreign).mean() > 0.8
    assert (labels[first] != truth[first]).mean() > 0.8 * 0.9  # a tenth are audit items
    assert np.isin(foreign, np.r_[first, confirmed, review(queue, answer)]).all()


def test_probabilities_alone_learn_which_mistakes_the_labellers_make(tmp_path):
    generator = np.random.default_rng(0)
    truth = np.arange(3000) % 6
    labels = np.where((truth < 2) & (generator.random(3000) < 0.4), 1 - truth, truth)
    logits = 2.5 * np.eye(6)[truth] + generator.normal(size=(3000, 6))
    train = write_npz(tmp_path / "t.npz", logits=logits, labels=labels)
    queue = dp.Project.create(tmp_path / "p", train).queue("faults")
    unlearnt = queue.ranking()["id"][200:400].astype(int)
    review(queue, lambda row: str(truth[row]))
    learnt = queue.ranking()["id"][:200].astype(int)
    assert (labels != truth)[learnt].mean() > 0.1 + (labels != truth)[unlearnt].mean()


def test_a_one_way_mistake_that_the_model_has_learnt_is_found_before_any_verdict(tmp_path):
    generator = np.random.default_rng(0)
    truth = np.arange(3000) % 6
    labels = np.where((truth == 0) & (generator.random(3000) < 0.35), 1, truth)
    logits = 4 * np.eye(6)[truth] + generator.normal(size=(3000, 6))
    logits[truth == 0, 1] = logits[truth == 0, 0] - 0.6  # as 35 to 65
    logits[truth > 3, 4:] = 4 + generator.normal(0, 0.6, (1000, 2))  # two classes that look alike
    train = write_npz(tmp_path / "t.npz", logits=logits, labels=labels)
    top = dp.Project.create(tmp_path / "p", train).queue("faults").ranking()["id"][:150].astype(int)
    assert (labels != truth)[top].mean() > 0.8


def test_a_labelled_test_set_is_judged_with_trains_help(tmp_path):
    (known, labels), (new, truth) = blobs(400), blobs(12, seed=1)
    train = write_npz(tmp_path / "t.npz", embeddings=known, labels=labels)
    pool = write_npz(tmp_path / "pool.npz", embeddings=new, labels=[2, *truth[1:]])
    queue = dp.Project.create(tmp_path / "p", train, pool).queue("faults", split="pool")
    first = queue.ranking().iloc[0]
    assert (first["id"], first["suggested"]) == ("0", "0") and "20 nearest" in first["reason"]
    queue.record({"0": "0"}, annotator="ana")
    assert (queue.estimate().found, len(queue.ranking())) == (1, 11)


def test_the_mutants_are_taken_in_when_they_are_there(colours):
    queue = Session(colours).queue(FAULTS)
    evidence = queue.fitter.evidence(queue.verdicts().answers)[0]
    with_mutants = queue.ranker.rank(evidence).scores
    del evidence.signals[MUTANTS]
    evidence.memory.clear()
    without = queue.ranker.rank(evidence).scores
    assert with_mutants != pytest.approx(without)
    for scores in (with_mutants, without):
        assert sorted(np.argsort(-scores)[:15]) == list(range(0, 150, 10))
