import time
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dlprio_core as dp
from dlprio_core.cli import main
from dlprio_core.core.answers import Said
from dlprio_core.core.queue_kinds import FAILURES, FAULTS
from dlprio_core.core.settings import TeamSettings
from dlprio_core.exchange.results import items_of, tables
from dlprio_core.insights.outlook import outlook
from dlprio_core.review.batches.adjudication import Adjudication
from dlprio_core.review.batches.events import apply_events
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.batches.tiles import batch_view
from dlprio_core.review.consensus import tally
from dlprio_core.review.storage.store import RULING, Action, Verdict, new_uid
from dlprio_core.review.verdicts import SplitVerdicts
from dlprio_core.session import Session
from dlprio_core.team import agreement
from tests.samples import clustered, write_npz

ADAPTIVE = {"overlap": 3, "adaptive": True}
THREE_OF_FIVE = {"overlap": 5, "quorum": 3}


def outcome(said, **rules):
    """`said` has a letter per opinion: ? is unsure, and a capital was foreseen by the ranker."""
    codes = [Said.UNSURE if letter == "?" else ord(letter.lower()) for letter in said]
    foreseen = [letter.isupper() for letter in said]
    opinions = pd.DataFrame({"row": 0, "vote": codes, "ruling": False, "foreseen": foreseen})
    opinions = opinions.assign(verdict=opinions.index, imported=False)
    (line,) = tally(opinions, TeamSettings(**rules)).itertuples()
    if line.state == "pending":
        return line.wanted
    return said[line.verdict].lower() if line.state == "settled" else line.state


@pytest.mark.parametrize(
    ("said", "rules", "expected"),
    [
        ("a", {}, "a"),
        ("?", {}, "unsure"),
        ("?a", {}, "a"),
        ("ab", {}, "disputed"),
        ("ba", {"ties": "first"}, "b"),
        ("aa", {"overlap": 3}, 1),
        ("A", {"overlap": 3}, 2),
        ("abb", {"overlap": 3}, "b"),
        ("abc", {"overlap": 3}, "disputed"),
        ("??a", {"overlap": 3}, "disputed"),
        ("?cb", {"overlap": 3, "ties": "first"}, "c"),
        ("aabcd", {"overlap": 5}, "a"),
        ("aabcd", THREE_OF_FIVE, "disputed"),
        ("ababa", THREE_OF_FIVE, "a"),
        ("a", ADAPTIVE, 1),
        ("A", ADAPTIVE, "a"),
        ("aa", ADAPTIVE, "a"),
        ("bA", ADAPTIVE, 1),
        ("bAc", ADAPTIVE, "disputed"),
        ("bAb", ADAPTIVE, "b"),
        ("??", ADAPTIVE, "unsure"),
        ("aba", ADAPTIVE | {"overlap": 5}, 1),
        ("A", ADAPTIVE | THREE_OF_FIVE, 2),
        ("aaba", ADAPTIVE | THREE_OF_FIVE, "a"),
        ("abcd", ADAPTIVE | THREE_OF_FIVE, "disputed"),
    ],
)
def test_opinions_settle_an_item_or_ask_for_more(said, rules, expected):
    assert outcome(said, **rules) == expected


@given(st.text("abc", min_size=3, max_size=3))
def test_stopping_early_without_the_ranker_gives_the_majority_of_three(said):
    results = (outcome(said[:count], **ADAPTIVE, ties="first") for count in (1, 2, 3))
    assert next(r for r in results if isinstance(r, str)) == Counter(said).most_common(1)[0][0]


def test_a_quorum_beyond_the_overlap_is_refused(session):
    with pytest.raises(dp.DlprioError, match=r"team.quorum is 3. It cannot be more than"):
        session.set({"team": {"overlap": 2, "quorum": 3}})


@pytest.fixture
def queue(small, session):
    session.set({"review": {"batch_size": 2}})
    return small.queue("failures", method="deepgini")


def ids(queue, annotator):
    return "".join(queue.next_batch(annotator)["id"])


def exported(session):
    items = items_of(session.signals, session.store, "pool").set_index("id")
    return {name: (item["status"], item["label"]) for name, item in items.iterrows()}


def answer(session, batch, position, value, **more):
    entries = [{"position": position, "kind": "class", "value": value}]
    event = {"uid": new_uid(), "batch": batch.uid, "kind": "answer", "entries": entries}
    assert apply_events(session.store, [event], batch.annotator, **more) == [None]


def test_an_item_is_leased_as_often_as_opinions_are_wanted_and_never_twice_to_one(queue, session):
    session.set({"team": {"overlap": 2}})
    assert [ids(queue, who) for who in "pqr"] == ["ca", "ca", "db"]
    queue.record({"c": "cat", "a": "dog"}, "p")
    assert (ids(queue, "p"), ids(queue, "q"), ids(queue, "s")) == ("db", "ca", "")
    assert exported(session)["a"] == ("pending", "") and queue.estimate().found == 0
    queue.record({"c": "dog", "a": "dog"}, "q")
    assert (exported(session)["a"], exported(session)["c"]) == (
        ("labelled", "dog"),
        ("disputed", ""),
    )
    assert "".join(queue.ranking()["id"]) == "db" and queue.estimate().found == 1
    assert list(tables(session.signals, session.store)["dropped-and-unsure.csv"]["id"]) == ["c"]


def test_only_a_foreseen_answer_spares_a_second_opinion(queue, session):
    """The model is 96% sure that b is a dog, and only 80% sure of d."""
    session.set({"team": ADAPTIVE, "review": {"batch_size": 4}})
    assert (ids(queue, "p"), ids(queue, "q")) == ("cadb", "")
    queue.record({"d": "unusable", "b": "dog"}, "p")
    assert ids(queue, "q") == "d"
    queue.record({"b": "cat"}, "p")
    assert ids(queue, "r") == "b"


def test_a_lapsed_batch_is_its_owners_until_somebody_else_gets_its_items(queue, monkeypatch):
    first, now = ids(queue, "p"), time.time()
    monkeypatch.setattr(time, "time", lambda: now + 4000)
    assert ids(queue, "p") == first == "ca"
    monkeypatch.setattr(time, "time", lambda: now + 8000)
    assert (ids(queue, "q"), ids(queue, "p")) == ("ca", "db")


def test_the_grid_gets_nobody_elses_answer_or_note_and_blind_nothing_of_the_model(session):
    session.set({"team": {"overlap": 2, "blind": True}})
    batches = RankedBatches(session.queue(FAILURES, None, "deepgini"))
    first, second = batches.open_batch("p", None), batches.open_batch("q", None)
    answer(session, first, 0, "dog")
    note = {"uid": new_uid(), "batch": first.uid, "kind": "note", "text": "a dog"}
    apply_events(session.store, [note], "p")
    own, other = batch_view(batches, first), batch_view(batches, second)
    assert (len(own["actions"]), own["items"][0]["note"]) == (2, "a dog")
    assert other["actions"] == [] and len(other["items"]) == 4
    assert not any(item.pop("badges") for item in other["items"])
    assert not any(item.pop("likely") for item in other["items"])
    assert {v for item in other["items"] for v in item.values()} == {*"abcd", *range(4), "", None}
    assert [item["id"] for item in batch_view(batches, first, revisit=True)["items"]] == ["c"]
    faults = RankedBatches(session.queue(FAULTS, None, "loss"))
    item = batch_view(faults, faults.open_batch("p", None))["items"][0]
    assert item["claim"] == item["label"] == "cat" and item["predicted"] is item["reason"] is None


def test_ties_and_unsure_go_to_an_engineer_whose_ruling_outranks_later_opinions(queue, session):
    queue.record({"a": "dog", "b": dp.UNSURE, "c": "cat"}, "p")
    queue.record({"a": "cat"}, "q")
    disputes = Adjudication(session.signals, session.store, "pool")
    batch = disputes.open_batch("eve")
    shown = [
        (i["id"], i["claim"], i["suggested"], i["reason"])
        for i in batch_view(disputes, batch)["items"]
    ]
    assert shown == [("a", "cat", "dog", "p: dog; q: cat."), ("b", "dog", "cat", "p: unsure.")]
    assert disputes.open_batch("another engineer") is None
    answer(session, batch, 0, "dog")
    queue.record({"a": "cat"}, "r")
    assert exported(session)["a"] == ("labelled", "dog") and disputes.waiting().tolist() == [1]


@pytest.mark.parametrize("change", ["answer", "undo", "withdraw", "reinstate", "elsewhere"])
def test_an_answer_is_a_ruling_only_over_the_opinions_that_were_shown(queue, session, change):
    folder, store = str(session.folder), session.store
    queue.record({"a": "cat"}, "gone")
    main(["user", "withdraw", folder, "gone"])
    queue.record({"a": "dog"}, "p")
    queue.record({"a": "cat"}, "q")
    disputes = Adjudication(session.signals, store, "pool")
    batch, last = disputes.open_batch("eve"), store.verdicts("pool")["uid"].iloc[-1]
    {
        "answer": lambda: queue.record({"a": "dog"}, "q"),
        "undo": lambda: store.append(Action(new_uid(), "undo", "q", undoes=last)),
        "withdraw": lambda: main(["user", "withdraw", folder, "q"]),
        "reinstate": lambda: main(["user", "withdraw", folder, "gone", "--undo"]),
        "elsewhere": lambda: queue.record({"b": "dog"}, "q"),
    }[change]()
    answer(session, batch, 0, "unusable")
    assert (exported(session)["a"][1] == "unusable") == (change == "elsewhere")
    assert ["a", "eve", "unusable"] in session.verdicts().iloc[:, 1:].to_numpy().tolist()


def test_a_late_change_of_a_ruling_does_not_outrank_an_unseen_one(queue, session):
    queue.record({"a": dp.UNSURE}, "p")
    batch = Adjudication(session.signals, session.store, "pool").open_batch("eve")
    answer(session, batch, 0, "dog")
    key = session.dataset.split("pool").keys[0]
    session.store.append(
        Action(new_uid(), RULING, "fay"), [Verdict("pool", "a", key, "class", "cat")]
    )
    answer(session, batch, 0, "unusable")
    assert exported(session)["a"] == ("labelled", "cat")


def test_the_ruling_of_a_former_engineer_is_kept_as_an_opinion(queue, session):
    queue.record({"a": "dog"}, "p")
    queue.record({"a": "cat"}, "q")
    batch = Adjudication(session.signals, session.store, "pool").open_batch("eve")
    answer(session, batch, 0, "unusable", may_rule=False)
    assert exported(session)["a"] == ("disputed", "") and len(session.verdicts()) == 3


def test_withdrawing_takes_out_only_what_was_said_before_and_can_be_undone(small, queue, session):
    queue.record({"a": "dog", "c": "cat"}, "p")
    queue.record({"d": "dog"}, "q")
    assert main(["user", "withdraw", str(session.folder), "p"]) == 0
    assert "".join(queue.ranking()["id"]) == "cab"
    queue.record({"a": "cat"}, "p")
    assert small.verdicts()[["id", "answer"]].to_numpy().tolist() == [["d", "dog"], ["a", "cat"]]
    assert main(["user", "withdraw", str(session.folder), "p", "--undo"]) == 0
    assert sorted(small.verdicts()["id"]) == ["a", "c", "d"] and exported(session)["a"][1] == "cat"
    assert main(["user", "withdraw", str(session.folder), "nobody"]) == 2


def test_audits_get_their_opinions_and_count_only_then(tmp_path):
    arrays, truth = clustered(400, seed=0)
    project = dp.Project.create(tmp_path / "p", pool=write_npz(tmp_path / "pool.npz", **arrays))
    Session(tmp_path / "p").set(
        {"team": ADAPTIVE, "review": {"batch_size": 100, "audit_share": 0.5}}
    )
    queue, known = project.queue("failures", "deepgini"), []
    for annotator in "pq":
        queue.record({i: str(truth[int(i)]) for i in queue.next_batch(annotator)["id"]}, annotator)
        known.append(queue.estimate())
    failures = (arrays["logits"].argmax(axis=1) != truth).sum()
    assert known[0].remaining is None
    assert known[1].low <= failures - known[1].found <= known[1].high


def test_alpha_is_krippendorffs_own_example():
    """Four observers and twelve units, in "Computing Krippendorff's Alpha-Reliability" (2011)."""
    table = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    said = [(unit, int(v)) for row in table for unit, v in enumerate(row) if v != "."]
    assert agreement.krippendorff_alpha(*np.array(said).T) == pytest.approx(0.743, abs=5e-4)
    assert agreement.krippendorff_alpha(np.array([0, 0, 1]), np.array([5, 5, 2])) is None


def test_agreement_counts_only_items_that_somebody_else_answered(queue, session):
    queue.record({"a": "dog", "b": "dog", "c": "cat", "d": dp.UNSURE}, "p")
    queue.record({"a": "dog", "b": "cat"}, "q")
    queue.record({"b": "cat"}, "r")
    said = agreement.opinions([SplitVerdicts.read(session.dataset, session.store, "pool")])
    people = agreement.people(said)[["name", "verdicts", "unsure", "agreement", "compared"]]
    assert people.to_numpy().tolist() == [
        ["p", 4, 0.25, 0.5, 2],
        ["q", 2, 0, 1, 2],
        ["r", 1, 0, 1, 1],
    ]
    assert agreement.team_alpha(said) == (pytest.approx(1 - 4 * 2 / 12), 2)


def test_throughput_leaves_out_pauses():
    times = np.r_[0, 10, 10, 20, 5000, 5010]
    assert agreement._per_hour(times) == pytest.approx(4 / 30 * 3600)


@pytest.mark.parametrize("overlap", [1, 2])
def test_an_edited_export_corrects_and_an_unedited_one_adds_nothing(
    small, session, tmp_path, overlap
):
    session.set({"team": {"overlap": overlap}})
    for annotator in "pq"[:overlap]:
        small.queue("failures").record({"a": "dog", "b": "cat"}, annotator)
    small.export(tmp_path / "out")
    table = tmp_path / "out/corrected-labels.csv"
    assert small.import_verdicts(table) == 0
    table.write_text(table.read_text().replace("pool,a,dog", "pool,a,cat"))
    assert small.import_verdicts(table) == 1 and exported(session)["a"] == ("labelled", "cat")


def test_a_ruling_keeps_its_authors_opinion_follows_their_later_answer_and_is_imported(
    small, queue, session, tmp_path
):
    queue.record({"a": "dog"}, "p")
    queue.record({"a": "cat"}, "eve")
    batch = Adjudication(session.signals, session.store, "pool").open_batch("eve")
    answer(session, batch, 0, "dog")
    queue.record({"a": "unusable"}, "eve")
    assert exported(session)["a"] == ("labelled", "unusable") and len(small.verdicts()) == 2
    said = agreement.opinions([SplitVerdicts.read(session.dataset, session.store, "pool")])
    assert agreement.team_alpha(said) == (0, 1)
    (log,) = small.export(tmp_path / "out", "verdicts")
    other = dp.Project.create(tmp_path / "other", pool=tmp_path / "pool.npz")
    other.import_verdicts(log)
    assert exported(other._session)["a"] == ("labelled", "unusable")


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [(5, 5000, "disputed"), (5, 5.5, "corrected"), (5, dp.WRONG, "corrected"), (20, 5, "disputed")],
)
def test_corrections_of_values_must_be_alike(tmp_path, first, second, status):
    train = write_npz(tmp_path / "t.npz", targets=[20.0, 1.5], predictions=[6.0, 1.5])
    project = dp.Project.create(tmp_path / "p", train)
    for annotator, said in (("p", first), ("q", second)):
        project.queue("faults", "loss").record({"0": said}, annotator)
    item = items_of(project._session.signals, project._session.store, "train").iloc[0]
    assert item["status"] == status and (float(item["label"]) < 6) == (status == "corrected")


@pytest.mark.parametrize(("careless", "advice"), [(False, "continue"), (True, "adjudicate")])
def test_overlap_keeps_audits_and_never_calls_disputes_clean(tmp_path, careless, advice):
    arrays, truth = clustered(400, seed=0)
    project = dp.Project.create(tmp_path / "p", pool=write_npz(tmp_path / "pool.npz", **arrays))
    project._session.set({"team": {"overlap": 2}, "review": {"batch_size": 50}})
    queue, seen = project.queue("failures"), []
    for annotator in "pq":
        batch = queue.next_batch(annotator)
        said = (
            batch["predicted"] if careless and annotator == "q" else truth[batch["id"].astype(int)]
        )
        queue.record(dict(zip(batch["id"], map(str, said), strict=True)), annotator)
        seen.append(outlook(project._session.queue(FAILURES)))
    assert [one.advice for one in seen] == ["wait", advice] and seen[0].status.pending == 50
    if not careless:
        assert seen[1].yields[["ranked", "audit"]].to_numpy().tolist() == [[45, 5]]
        assert seen[1].audited == 5


def test_a_model_that_is_quite_sure_spares_a_second_opinion(tmp_path):
    pool = write_npz(tmp_path / "pool.npz", logits=40 * np.eye(3, dtype="f4")[np.arange(9) % 3])
    project = dp.Project.create(tmp_path / "p", pool=pool, embedder="none")
    project._session.set({"team": ADAPTIVE})
    queue = project.queue("failures", "deepgini")
    batch = queue.next_batch("p")
    queue.record(dict(zip(batch["id"], batch["predicted"], strict=True)), "p")
    assert queue.next_batch("q").empty and project.accuracy().value == 1
