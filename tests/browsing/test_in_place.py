"""Answers on picked items, and each person's scope."""

import numpy as np
import pandas as pd
import pytest

import dlprio_core as dp
from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.insights.rates import Rates
from dlprio_core.insights.region_names import numbers
from dlprio_core.insights.regions import regions
from dlprio_core.review import history
from dlprio_core.review.audits.estimates import Estimates
from dlprio_core.review.batches.events import apply_events
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.batches.tiles import batch_view
from dlprio_core.session import Session
from dlprio_core.team import rulings
from dlprio_core.team.accounts import Account, Accounts
from dlprio_core.web.server.scopes import QueueScopes
from tests.samples import INTENTS, write_intents


@pytest.fixture
def project(tmp_path):
    return dp.Project.create(tmp_path / "p", write_intents(tmp_path / "t.npz"))


@pytest.fixture
def session(project, tmp_path):
    return Session(tmp_path / "p")


def answer(session, uid, ids, kind="class", value=INTENTS[5], who="eve", rules=True, **more):
    split = session.dataset.split("train")
    entries = [
        {
            "position": 0,
            "id": i,
            "key": split.keys[int(i[1:])],
            "kind": kind,
            "value": value,
            **more,
        }
        for i in ids
    ]
    event = {"uid": uid, "batch": "items:train", "kind": "answer", "entries": entries}
    return apply_events(session.store, [event, event], who, rules)


def test_picked_answers_teach_the_ranker_and_are_no_audits(project, session):
    batch = project.queue("faults").next_batch("ana")
    assert answer(session, "a" * 8, batch["id"]) == [None, None]
    queue = session.queue(FAULTS)
    assert queue.fit().verdicts == len(batch)
    assert Estimates(queue).audited == 0
    assert project.queue("faults").estimate().remaining is None


def test_a_picked_answer_outranks_an_opinion_until_it_is_undone(project, session):
    project.queue("faults").record({"t0": INTENTS[1]}, "ana")
    answer(session, "a" * 8, ["t0"])
    assert project.items()["label"][0] == INTENTS[5]
    assert [ruling.place for ruling in rulings.standing(session.store)] == ["Items"]
    undo = {"uid": "b" * 8, "batch": "items:train", "kind": "undo", "undoes": "a" * 8}
    assert apply_events(session.store, [undo], "max") == ["it undoes nothing of yours"]
    assert apply_events(session.store, [undo], "eve") == [None]
    assert project.items()["label"][0] == INTENTS[1]
    said = history.of_item(session.store, session.dataset.split("train"), 0, session.dataset.task)
    assert [entry[1:] for entry in said] == [
        ("eve", f"ruled: {INTENTS[5]}", False),
        ("ana", f"said: {INTENTS[1]}", True),
    ]


def test_confirming_the_rest_of_a_batch_spares_what_was_fixed_in_place(project, session):
    first = project.queue("faults").next_batch("eve").iloc[0]
    answer(session, "a" * 8, [first["id"]])
    event = {"uid": "b" * 8, "batch": session.store.last_batch_uid(), "only_unanswered": True}
    entries = [{"position": 0, "kind": "class", "value": first["label"]}]
    assert apply_events(session.store, [event | {"kind": "answer", "entries": entries}], "eve") == [
        None
    ]
    assert list(project.verdicts()["answer"]) == [INTENTS[5]]


def test_an_annotator_cannot_answer_outside_a_batch(project, session):
    assert "only an engineer" in answer(session, "a" * 8, ["t0"], rules=False)[0]
    assert project.verdicts().empty


def test_the_classes_that_fit_are_exported_under_their_present_names(project, session, tmp_path):
    answer(session, "a" * 8, ["t0"], "ambiguous", "", fits=INTENTS[:2])
    project.merge_classes([INTENTS[0]], into="broken")
    project.export(tmp_path / "out")
    (fits,) = pd.read_csv(tmp_path / "out" / "dropped-and-unsure.csv")["fits"]
    assert "broken" in fits and INTENTS[1] in fits


def test_a_scope_is_one_engineers_own_and_outlasts_a_restart(session, tmp_path):
    eve, max_, ana = (
        Account("eve", "engineer"),
        Account("max", "engineer"),
        Account("ana", "annotator"),
    )
    QueueScopes(session).keep_to(session.queue(FAULTS), eve, "Five", np.arange(5))
    session = Session(tmp_path / "p")
    scopes, queue = QueueScopes(session), session.queue(FAULTS)
    assert scopes.selection(queue, max_) is None and scopes.selection(queue, ana) is None
    scopes.share(queue, eve)
    batch = scopes.next_batch(queue, ana, None)
    assert batch.selection == "Five"
    assert set(session.store.served(batch.uid)["item_id"]) == {f"t{row}" for row in range(5)}


def test_a_region_keeps_its_name_when_another_overtakes_it(session):
    queue, (first, second, third) = session.queue(FAULTS), np.split(np.arange(120), 3)
    assert numbers(queue, [first, second]) == [1, 2]
    assert numbers(queue, [third, second[3:]]) == [3, 2]
    assert numbers(queue, [first]) == [1]
    assert all(group.title != "Region 1" for group in regions(Rates.of(queue)))


def test_names_that_differ_in_case_are_one_person(project, session):
    project.queue("faults").record({"t0": INTENTS[0]}, "Cy")
    assert Accounts(session.store).add("cy", "correct horse").name == "Cy"
    project.queue("faults").record({"t0": INTENTS[1]}, "CY")
    assert project.verdicts()[["annotator", "answer"]].to_numpy().tolist() == [["Cy", INTENTS[1]]]


def test_a_blind_batch_offers_no_likeliest_classes(project, session):
    def offered(annotator):
        batches = RankedBatches(session.queue(FAULTS))
        return batch_view(batches, batches.open_batch(annotator, None))["items"][0]["likely"]

    assert len(offered("ana")) == 5
    session.set({"team": {"blind": True}})
    assert offered("bo") == []
