import sqlite3
from contextlib import closing

import numpy as np
import pytest

import dlprio_core as dp
from dlprio_core.cli import main
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.insights.outlook import outlook
from dlprio_core.insights.wording import counts, shares
from dlprio_core.review.audits.estimates import Estimates
from dlprio_core.review.audits.estimator import Interval
from dlprio_core.review.batches.ranked import RankedBatches, Selection
from dlprio_core.review.batches.tiles import batch_view
from dlprio_core.review.storage import schema
from dlprio_core.session import Session
from tests.samples import NET, clustered, write_images, write_net, write_npz

ARRAYS, TRUTH = clustered(3000, seed=0)
PREDICTED = ARRAYS["logits"].argmax(axis=1)
FAILS = TRUTH != PREDICTED


def write_pool(folder, rows, **more):
    arrays = {name: array[rows] for name, array in ARRAYS.items()}
    return write_npz(folder / "pool.npz", ids=np.arange(3000)[rows].astype(str), **arrays, **more)


@pytest.fixture
def project(tmp_path):
    return dp.Project.create(tmp_path / "p", pool=write_pool(tmp_path, np.s_[:2000]))


def truly(row):
    return str(TRUTH[row])


def review(project, batches=1, answer=truly, method="deepgini"):
    queue = project.queue("failures", method)
    for _ in range(batches):
        queue.record({i: answer(int(i)) for i in queue.next_batch("ana")["id"]}, "ana")
    return queue


def seen(project):
    return outlook(project._session.queue(FAILURES))


def test_a_batch_is_the_top_of_a_pure_ranking_with_a_tenth_of_audits_hidden_in_it(project):
    public, queue = project.queue("failures", "deepgini"), project._session.queue(FAILURES)
    ranking, batch = public.ranking(), public.next_batch("ana")
    assert public.ranking().equals(ranking) and list(batch) == list(ranking)
    held = RankedBatches(queue).held_batch("ana")
    served = queue.store.served(held.uid).astype({"audit": bool})
    assert list(batch["id"][~served["audit"]]) == list(ranking["id"][:180])
    assert list(served["draw_probability"][served["audit"]]) == pytest.approx([20 / 1820] * 20)
    assert 0 < served["audit"][:100].sum() < 20
    assert not {"audit", "chance", "score"} & set(
        batch_view(RankedBatches(queue), held)["items"][0]
    )
    assert public.estimate().remaining is None and project.accuracy() is None


def test_the_estimates_see_failures_that_the_ranker_cannot(project):
    estimate, accuracy = review(project, 4).estimate(), project.accuracy()
    left = FAILS[:2000].sum() - estimate.found
    assert all(type(n) is float for n in (estimate.remaining, estimate.low, estimate.high))
    assert 50 < estimate.low <= left <= estimate.high < 400
    assert accuracy.low == pytest.approx(1 - (estimate.found + estimate.high) / 2000)
    assert accuracy.value == pytest.approx(1 - (estimate.found + estimate.remaining) / 2000)


@pytest.mark.slow
def test_once_all_is_reviewed_the_figures_are_exact(project):
    estimate = review(project, 10).estimate()
    assert (estimate.found, estimate.high) == (FAILS[:2000].sum(), 0)
    assert project.accuracy() == Interval(*[pytest.approx(1 - FAILS[:2000].mean())] * 3)
    assert seen(project).advice == "done"


def test_without_audits_nothing_is_estimated(project):
    project._session.set({"review": {"audit_share": 0}})
    assert review(project, 2).estimate().high is None and project.accuracy() is None


def test_answering_only_the_mistakes_gives_no_estimate_and_says_why(project):
    queue = project.queue("failures")
    queue.record({i: truly(int(i)) for i in queue.next_batch("ana")["id"] if FAILS[int(i)]}, "ana")
    assert queue.estimate().remaining is None
    assert "passed over" in seen(project).because


def test_a_batch_that_ends_early_counts_as_far_as_it_went(project):
    public = project.queue("failures", "deepgini")
    public.record({i: truly(int(i)) for i in public.next_batch("ana")["id"][:100]}, "ana")
    queue = project._session.queue(FAILURES)
    audits = queue.store.served(RankedBatches(queue).held_batch("ana").uid)["audit"]
    assert Estimates(queue).audited == audits[:100].sum()
    assert (
        public.estimate().low
        <= FAILS[:2000].sum() - public.estimate().found
        <= public.estimate().high
    )


@pytest.mark.slow
def test_unusable_items_do_not_count_towards_accuracy(project):
    review(project, 6, lambda row: dp.UNUSABLE if row % 2 else truly(row))
    accuracy = project.accuracy()
    assert accuracy.low <= 1 - FAILS[:2000:2].mean() <= accuracy.high
    review(project, 4, lambda row: dp.UNUSABLE if row % 2 else truly(row))
    assert project.accuracy().value == pytest.approx(1 - FAILS[:2000:2].mean())


@pytest.mark.slow
def test_audits_survive_a_reordering_and_never_vouch_for_new_items(project, tmp_path):
    before = review(project, 3).estimate()
    write_pool(tmp_path, np.arange(2000)[::-1])
    project.scan()
    assert project.queue("failures").estimate() == before
    write_pool(tmp_path, np.s_[:])
    project.scan()
    assert project.queue("failures").estimate().high == pytest.approx(before.high + 1000)
    after = review(project, 4).estimate()
    assert after.low <= FAILS.sum() - after.found <= after.high < 700


def test_measuring_draws_the_whole_batch_and_narrows_the_interval(project):
    project._session.set({"review": {"mode": "measure"}})
    review(project, 2, method="fused")
    state = seen(project)
    assert (state.audited, state.advice) == (400, "measure")
    assert state.accuracy.low <= 1 - FAILS[:2000].mean() <= state.accuracy.high
    assert state.accuracy.high - state.accuracy.low < 0.08


def test_a_selection_is_served_alone_and_leaves_the_estimates_sound(project):
    review(project, 2)
    queue, before = project._session.queue(FAILURES), project.queue("failures").estimate()
    only = Selection("odd", FAILS[:2000] & (np.arange(2000) % 2 == 1))
    batches = RankedBatches(queue)
    items = batches.items(batches.open_batch("bo", None, only))
    assert only.members[items["row"]].all() and not items["audit"].any()
    project.queue("failures").record({i: truly(int(i)) for i in items["item_id"]}, "bo")
    after = project.queue("failures").estimate()
    assert after.found + after.high == pytest.approx(before.found + before.high)
    assert list(seen(project).yields["selection"]) == ["", "", "odd"]


@pytest.mark.slow
def test_the_advice_follows_the_yield(project, tmp_path):
    assert seen(project).advice == "start"
    review(project, method="fused")
    assert seen(project).advice == "continue"
    clean = dp.Project.create(tmp_path / "clean", pool=tmp_path / "pool.npz")
    review(clean, 1, lambda row: str(PREDICTED[row]))
    assert seen(clean).advice == "audit" and "is 80% audit items" in seen(clean).because
    assert seen(clean).figures[2][1] == "up to 300"
    review(clean, 1, lambda row: str(PREDICTED[row]))
    assert (seen(clean).headline, seen(clean).audited) == ("This looks nearly clean.", 180)
    assert clean.queue("failures").estimate().high <= 0.02 * 2000
    hidden = dp.Project.create(tmp_path / "hidden", pool=tmp_path / "pool.npz")
    surest = set(map(int, hidden.queue("failures", "deepgini").ranking()["id"][-600:]))
    review(hidden, 2, lambda row: str((PREDICTED[row] + (row in surest)) % 4))
    assert seen(hidden).advice == "switch"


@pytest.mark.slow
def test_no_advice_to_stop_rests_on_another_model_or_on_fewer_items(project, tmp_path):
    review(project, 2, lambda row: str(PREDICTED[row]))
    assert seen(project).advice == "clean"
    before = project.accuracy().value
    write_pool(tmp_path, np.s_[:])
    project.scan()
    assert (seen(project).advice, seen(project).because[:11]) == ("start", "1,000 items")
    assert project.accuracy().value < before
    write_npz(tmp_path / "pool.npz", ids=np.arange(2000), logits=2 * ARRAYS["logits"][:2000])
    project.scan()
    assert (seen(project).advice, seen(project).because[:15]) == ("start", "The predictions")


def test_no_advice_to_stop_while_the_top_batch_is_open(project):
    project.queue("failures", "deepgini").next_batch("bo")
    review(project, 1, lambda row: str(PREDICTED[row]))
    assert seen(project).advice == "wait"


def test_one_unsure_item_leaves_the_accuracy_within_one_item(small):
    answers = {"a": "cat", "b": "dog", "c": "cat", "d": dp.UNSURE}
    small.queue("failures").record(answers, "ana")
    assert tuple(vars(small.accuracy()).values()) == pytest.approx((0.7, 0.6, 0.8))


def test_outputs_that_are_nan_count_as_wrong(tmp_path):
    write_images(tmp_path / "pool", ["red/a.png", "green/b.png", "blue/c.png", "blue/d.png"])
    hook = "net.register_forward_hook(lambda m, i, o: o / (o.argmax(1, True) != 1) * 0 + o)"
    model = write_net(tmp_path, NET.replace("return net", f"{hook}\n    return net"))
    project = dp.Project.create(tmp_path / "p", None, tmp_path / "pool", model, None, "none")
    assert project.accuracy().value == 0.75


def test_figures_are_rounded_outwards():
    assert counts(Interval(1234.5, 871.2, 2210.9)) == ("1,200", "800 to 2,300")
    assert shares(Interval(0.9123, 0.89991, 0.92001)) == ("91.2%", "89.9% to 92.1%")


def test_a_labelled_pool_has_an_exact_accuracy_that_verdicts_correct(tmp_path):
    pool = write_npz(tmp_path / "t.npz", logits=np.eye(2)[[0, 0, 1, 1, 1]], labels=[0, 1, 1, 0, 0])
    project = dp.Project.create(tmp_path / "p", pool=pool)
    assert main(["status", str(tmp_path / "p"), "--fail-under", "0.4"]) == 0
    assert seen(project).figures[1][:2] == ("Failures found", "3")
    project.queue("faults", split="pool").record({"1": "0", "3": dp.UNUSABLE}, "ana")
    assert project.accuracy() == Interval(0.75, 0.75, 0.75)


def test_batches_from_before_audits_stay_whole(project, tmp_path, monkeypatch):
    for name in ("review.sqlite", "review.id"):
        (tmp_path / "p" / name).unlink()
    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:1])
        path = Session(tmp_path / "p").store.path
    with closing(sqlite3.connect(path)) as old, old:
        old.execute(
            "INSERT INTO batches VALUES ('b', 'failures', 'pool', 'ana', 'fused', 'fused', 0, '', "
            "'', 0, 0, 'closed')"
        )
        old.execute("INSERT INTO served VALUES ('b', 0, '7', '', 0.5, '0', NULL, '1', 'why', 1)")
    reopened = dp.Project.open(tmp_path / "p")
    reopened.queue("failures").record({"7": "1"}, "ana")
    assert list(seen(reopened).yields["ranked"]) == [1]
    assert review(reopened).estimate().high > 0


@pytest.mark.parametrize("mend", ["delete", "correct"])
def test_values_called_wrong_still_count_after_the_source_is_mended(tmp_path, mend):
    generator, ids = np.random.default_rng(0), np.array([f"i{row}" for row in range(300)])
    arrays = {"ids": ids, "targets": generator.random(300), "predictions": generator.random(300)}
    np.savez(tmp_path / "train.npz", **arrays)
    project = dp.Project.create(tmp_path / "p", tmp_path / "train.npz", embedder="none")
    project._session.set({"review": {"batch_size": 90, "audit_share": 0.5}})
    queue = project.queue("faults", "loss")
    batch = queue.next_batch("ana")
    wrong = np.isin(ids, batch["id"][::3])
    answers = dict(zip(batch["id"], batch["label"], strict=True))
    queue.record(answers | dict.fromkeys(ids[wrong].tolist(), dp.WRONG), "ana")
    before = queue.estimate().remaining
    if mend == "delete":
        arrays = {name: array[~wrong] for name, array in arrays.items()}
    else:
        arrays["targets"][wrong] += 1
    np.savez(tmp_path / "train.npz", **arrays)
    project.scan(detach=True)
    after = project.queue("faults", "loss").estimate().remaining
    assert before > 40 and after == pytest.approx(before, rel=0.1)
