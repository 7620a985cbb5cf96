"""What keeps a review quick after very many verdicts must not change its results."""

import os
import time
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from dlprio_core.core.queue_kinds import FAILURES, FAULTS
from dlprio_core.numerics.threads import one_thread
from dlprio_core.ranking.blending import refit
from dlprio_core.ranking.blending.blend import Table
from dlprio_core.review.batches import tiles
from dlprio_core.review.batches.neighbours import neighbour_groups
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.recording import record
from dlprio_core.review.storage.store import Store
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.session import Session
from tests.samples import clustered, write_npz


@pytest.fixture
def queue(tmp_path):
    given, truth = clustered(1000, seed=0)
    train = write_npz(tmp_path / "x.npz", labels=truth, **given)
    return Session.create(tmp_path / "p", {"train": {"source": str(train)}}).queue(FAULTS)


def answer(queue, answers, annotator):
    record(queue.signals, queue.store, queue.split, answers, annotator)


def test_the_verdicts_are_read_again_after_one_from_anywhere(queue):
    first = queue.verdicts()
    assert SplitVerdicts.read(queue.dataset, queue.store, "train") is first
    answer(Session(queue.dataset.folder).queue(FAULTS), {"7": "2"}, "bo")
    assert queue.verdicts().answers.words()[7] == "2"


def test_a_verdict_that_was_rolled_back_is_forgotten(queue):
    with pytest.raises(ZeroDivisionError), queue.store.transaction():
        answer(queue, {"7": "2"}, "ana")
        assert queue.verdicts().answers.words()[7] == "2"
        raise ZeroDivisionError
    answer(queue, {"8": "1"}, "ana")
    assert queue.verdicts().answers.words()[7:9] == [None, "1"]


def test_neighbours_follow_verdicts_without_reading_the_log_at_each_key(queue, monkeypatch):
    def nearest():
        (group,) = neighbour_groups(queue.signals, queue.store, queue.split, 0, ["1"])
        return [item["id"] for item in group["items"]]

    first, *_ = nearest()
    answer(queue, {first: "2"}, "ana")
    tiles.batch_view(RankedBatches(queue), RankedBatches(queue).open_batch("ana", None))
    assert first not in nearest()
    answer(queue, {str(row): "3" for row in range(1, 801)}, "ana")
    assert min(map(int, nearest())) > 800
    reads, read = [], Store.verdicts
    monkeypatch.setattr(Store, "verdicts", lambda *given: reads.append(1) or read(*given))
    for row in range(801, 861):
        answer(queue, {str(row): "3"}, "ana")
        nearest()
    assert len(reads) == 1


def test_peers_surprise_is_their_cushioned_mean():
    generator, count, classes = np.random.default_rng(0), 60, 15
    guess = np.log(generator.dirichlet(np.ones(classes), count))
    table = Table.of([guess], generator.integers(classes, size=count))
    known = np.where(generator.random(count) < 0.3, generator.integers(classes, size=count), -1)
    peers, rows = generator.integers(count, size=(count, 4)), list(np.flatnonzero(known >= 0))
    probs = generator.dirichlet(np.ones(10), len(rows))
    surprise = refit.surprises(table, probs, known, classes)
    by_class, by_claim = refit.peer_surprise(table, surprise, peers, known)

    def of(peer, name):
        return (known[peer] == name) - probs[rows.index(peer)] @ (table.candidates[peer] == name)

    for item in range(count):
        seen = [peer for peer in peers[item] if known[peer] >= 0]
        sums = [sum(of(peer, name) for peer in seen) for name in table.candidates[item]]
        sums.append(sum(of(peer, table.candidates[peer, 0]) for peer in seen))
        found = [*by_class[item], by_claim[item]]
        np.testing.assert_allclose(found, np.divide(sums, len(seen) + 3), atol=1e-6)


def test_a_thinned_fit_keeps_the_rarer_answers_and_the_totals(monkeypatch):
    monkeypatch.setattr(refit, "MOST_FITTED", 10)
    slots = np.r_[np.zeros(95, int), 1, 2, 1, 3, 1]
    kept, counts = refit.thinned(slots, 4)
    assert list(kept[10:]) == [95, 96, 97, 98, 99] and list(counts) == [9.5] * 10 + [1] * 5
    assert len(refit.thinned(slots, 100)[0]) == 100


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "split"), [(FAILURES, "pool"), (FAULTS, "train")], ids=["failures", "faults"]
)
def test_a_thinned_fit_expects_as_many_finds(tmp_path, monkeypatch, kind, split):
    given, truth = clustered(4000, seed=0)
    labels = {"labels": np.where(np.arange(4000) % 9, truth, 0)} if kind == FAULTS else {}
    source = write_npz(tmp_path / "x.npz", **given, **labels)
    Session.create(tmp_path / "p", {split: {"source": str(source)}})
    answer(Session(tmp_path / "p").queue(kind), {str(i): str(truth[i]) for i in range(3000)}, "ana")
    whole = Session(tmp_path / "p").queue(kind).ranked()[1].ranking.chances[3000:]
    monkeypatch.setattr(refit, "MOST_FITTED", 600)
    thin = Session(tmp_path / "p").queue(kind).ranked()[1].ranking.chances[3000:]
    assert not np.array_equal(thin, whole) and thin.sum() == pytest.approx(whole.sum(), rel=0.1)
    assert np.corrcoef(thin, whole)[0, 1] > 0.98


def test_the_verdicts_follow_a_source_that_was_indexed_again(tmp_path):
    given, truth = clustered(300, seed=0)
    train = write_npz(tmp_path / "x.npz", labels=truth, **given)
    session = Session.create(tmp_path / "p", {"train": {"source": str(train)}})
    session.queue(FAULTS).verdicts()
    os.utime(train, (time.time() + 5,) * 2)
    session.scan()
    assert session.queue(FAULTS).verdicts().split.folder.exists()


def test_a_new_batch_can_settle_items_under_adaptive_overlap(queue):
    session = Session(queue.dataset.folder)
    session.set({"team": {"overlap": 3, "adaptive": True}})
    queue = session.queue(FAULTS)
    answer(queue, {str(row): label for row, label in enumerate(queue.given().texts())}, "ana")
    assert queue.verdicts().decided.empty
    RankedBatches(queue).open_batch("bo", None)
    afresh = Session(session.folder).queue(FAULTS).verdicts()
    assert len(queue.verdicts().decided) == len(afresh.decided) > 0


def test_lagging_verdicts_catch_up_at_the_next_batch_of_any_split(tmp_path):
    given, truth = clustered(300, seed=0)
    train = write_npz(tmp_path / "x.npz", labels=truth, **given)
    pool = write_npz(tmp_path / "y.npz", **given)
    sources = {"train": {"source": str(train)}, "pool": {"source": str(pool)}}
    session = Session.create(tmp_path / "p", sources)
    session.queue(FAULTS).verdicts()
    answer(session.queue(FAULTS), {"7": "2"}, "ana")
    RankedBatches(session.queue(FAILURES)).open_batch("ana", None)
    assert (
        SplitVerdicts.read(session.dataset, session.store, "train", lagging=True).answers.words()[7]
        == "2"
    )


def test_a_refit_takes_one_thread_and_the_last_to_finish_gives_the_others_back(queue):
    def counts():
        return {p["num_threads"] for p in threadpool_info() if "scipy_openblas" in p["prefix"]}

    seen, rank = [], queue.ranker.rank
    queue.fitter.ranker = replace(queue.ranker, rank=lambda e: seen.append(counts()) or rank(e))
    first, second = one_thread(), one_thread()
    pytest.importorskip("scipy.linalg")  # its BLAS must be loaded before the limit is set
    with threadpool_limits(2, "blas"):
        if counts() != {2}:
            pytest.skip("NumPy has no OpenBLAS of its own")
        queue.ranked()
        assert seen == [{1}] and counts() == {2}
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert counts() == {1}
        second.__exit__(None, None, None)
        assert counts() == {2}
