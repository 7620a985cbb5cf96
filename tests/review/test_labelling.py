import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import hypergeom

import dlprio_core as dp
from dlprio_core.cli import main
from dlprio_core.insights.labelling import labelling_outlook
from dlprio_core.numerics.precision import _allowed_errors, lowest_confidence
from dlprio_core.review.batches.adjudication import Adjudication
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.batches.tiles import batch_view
from dlprio_core.session import Session
from dlprio_core.signals.class_names import as_words
from tests.samples import write_npz

NAMES = np.array(["ant", "bee", "cat", "dog"])


def blobs(count, seed=0, apart=4.0, shares=None):
    generator = np.random.default_rng(seed)
    truth = generator.choice(4, count, p=shares)
    return apart * np.eye(4, 12)[truth] + generator.normal(size=(count, 12)), truth


class Pile:
    """A pool with nothing but vectors and the names of its classes."""

    def __init__(self, folder, count=1500, batch=50, review=(), **options):
        self.vectors, self.truth = blobs(count, **options)
        self.folder, self.source = folder / "p", folder / "pool.npz"
        self.write(self.vectors)
        self.project = dp.Project.create(self.folder, pool=self.source, classes=NAMES.tolist())
        self.session = Session(self.folder)
        self.session.set({"review": {"batch_size": batch, **dict(review)}})
        self.queue = self.project.queue("labels")

    def write(self, vectors):
        write_npz(self.source, embeddings=vectors, ids=np.arange(len(vectors)).astype(str))

    def answer(self, ids):
        self.queue.record({i: str(NAMES[self.truth[int(i)]]) for i in ids}, "ana")

    def label(self, batches=1):
        for _ in range(batches):
            batch = self.queue.next_batch("ana")
            self.answer(batch["id"])
        return batch

    def audit(self):
        batches = RankedBatches(self.session.labelling())
        batch = batches.open_batch("ana", batches.held_batch("ana"), share=1)
        self.answer(batches.items(batch)["item_id"])

    def audit_ids(self):
        return {i for (i,) in self.session.store.rows("SELECT item_id FROM served WHERE audit")}

    def right(self):
        return (self.project.items("pool")["predicted"] == NAMES[self.truth]).to_numpy()


def test_a_pile_with_class_names_alone_is_covered_and_then_predicted(tmp_path):
    pile = Pile(tmp_path, batch=12, shares=[0.49, 0.47, 0.02, 0.02], apart=12)
    assert pile.project.items("pool")["predicted"].isna().all()
    first = pile.label()
    assert first["predicted"].isna().all() and len(first) == 12
    assert set(pile.truth[first["id"].astype(int)]) == {0, 1, 2, 3}
    assert pile.right().mean() > 0.99
    assert pile.project.probabilities("pool").argmax(axis=1).tolist() == pile.truth.tolist()
    with pytest.raises(dp.DlprioError, match="Label some items first"):
        pile.project.queue("failures")


def test_a_pool_without_classes_asks_for_them(tmp_path):
    source = write_npz(tmp_path / "pool.npz", embeddings=blobs(30)[0])
    with pytest.raises(dp.DlprioError, match="needs the names of the classes"):
        dp.Project.create(tmp_path / "p", pool=source).queue("labels")


def test_later_batches_are_close_calls_set_out_by_class(tmp_path):
    pile = Pile(tmp_path, apart=3, review={"audit_share": 0})
    pile.label()
    wrong, batch = ~pile.right(), pile.queue.next_batch("ana")
    assert wrong[batch["id"].astype(int)].mean() > 3 * wrong.mean()
    assert batch["predicted"].is_monotonic_increasing
    pile.answer(batch["id"][:30])  # the head moves, and the batch stays
    assert pile.queue.next_batch("ana")["id"].tolist() == batch["id"][30:].tolist()
    assert not set(pile.queue.next_batch("bo")["id"]) & set(batch["id"])


def test_a_class_with_one_label_is_sought_out(tmp_path):
    pile = Pile(
        tmp_path, 3000, apart=6, shares=[0.33, 0.33, 0.335, 0.005], review={"audit_share": 0}
    )
    rare = np.flatnonzero(pile.truth == 3)
    pile.answer(map(str, [rare[0], *np.flatnonzero(pile.truth < 3)[:90]]))
    assert (pile.truth[pile.label()["id"].astype(int)] == 3).sum() >= 7  # by chance, 0.25


def test_the_head_starts_as_the_model_and_outgrows_it(tmp_path):
    vectors, truth = blobs(600, apart=6)
    logits = 3 * np.eye(4)[np.where(truth == 3, 0, truth)]
    pool = write_npz(tmp_path / "pool.npz", embeddings=vectors, logits=logits, classes=NAMES)
    queue = dp.Project.create(tmp_path / "p", pool=pool).queue("labels")

    def said_of_dogs():
        ranking = queue.ranking()
        return ranking["predicted"][truth[ranking["id"].astype(int)] == 3]

    assert set(said_of_dogs()) == {"ant"}
    queue.record({str(row): str(NAMES[truth[row]]) for row in range(100)}, "ana")
    assert (said_of_dogs() == "dog").mean() > 0.95


def test_audit_items_are_never_learnt_and_give_the_curve(tmp_path):
    pile = Pile(tmp_path, apart=2.5)
    pile.label(3)
    pile.audit()
    audits = np.array(sorted(map(int, pile.audit_ids())))
    curve, before = pile.project.learning_curve(), pile.right()
    assert len(audits) == 65 and curve["labels"].tolist() == [45, 90, 135]
    assert curve["accuracy"].iloc[-1] == pytest.approx(before[audits].mean())
    assert curve["accuracy_low"].iloc[-1] < before.mean() < curve["accuracy_high"].iloc[-1]
    pile.queue.record(dict.fromkeys(map(str, audits), "ant"), "ana")
    assert (pile.right() == before).all()


def test_unsure_audits_are_not_right_and_new_items_must_be_audited_too(tmp_path):
    pile = Pile(tmp_path, apart=9)
    pile.label()
    pile.audit()
    assert pile.project.learning_curve()["accuracy_low"].iloc[-1] > 0.93
    pile.queue.record(dict.fromkeys(sorted(pile.audit_ids())[:25], dp.UNSURE), "ana")
    assert pile.project.learning_curve()["accuracy_low"].iloc[-1] < 0.5
    pile.answer(pile.audit_ids())
    pile.write(np.vstack([pile.vectors, blobs(1500, seed=1, apart=0)[0]]))
    pile.project.scan()
    assert pile.project.accept_labels(0.8) == 0
    assert not (pile.project.learning_curve()["accuracy_low"] > 0.6).any()


def test_the_advice_is_to_stop_once_labels_change_nothing(tmp_path, capsys):
    pile, advice = Pile(tmp_path, apart=9), []
    for _ in range(3):
        advice.append(labelling_outlook(pile.session.labelling()).advice)
        pile.label()
    assert advice == ["start", "continue", "stop"]
    assert main(["status", str(pile.folder), "--json"]) == 0
    row = json.loads(capsys.readouterr().out)[-1]
    assert (row["queue"], row["reviewed"], row["audited"], row["accuracy"]) == (
        "labels",
        150,
        15,
        1,
    )
    assert "Learning curve" in pile.project.report().read_text()


def test_accepted_labels_are_the_models_everywhere_and_give_way_to_a_person(tmp_path):
    pile = Pile(tmp_path, batch=100, apart=2.8)
    project = pile.project
    pile.label(2)
    assert project.accept_labels(0.9) == 0  # twenty audit items cannot show that
    pile.audit()
    before, count = project.verdicts(), project.accept_labels(0.9)
    items = project.items("pool")
    taken = items[items["status"] == "model-labelled"]
    assert len(taken) == count > 600 and pile.right()[taken.index].mean() >= 0.9
    assert (taken["label"] == taken["predicted"]).all() and project.verdicts().equals(before)
    assert not set(pile.queue.ranking()["id"]) & set(taken["id"])

    project.merge_classes(["ant"], into="wasp")
    pile.queue.record({taken["id"].iloc[0]: dp.UNUSABLE}, "ana")
    project.export(tmp_path / "all.csv")
    table = pd.read_csv(tmp_path / "all.csv", dtype=str).set_index("id").loc[taken["id"]]
    assert table["status"].iloc[0] == "unusable"
    assert set(table["origin"][1:] + table["status"][1:]) == {"modelmodel-labelled"}
    assert table["label"][1:].tolist() == taken["label"][1:].replace("ant", "wasp").tolist()
    other = dp.Project.create(tmp_path / "q", pool=pile.source, classes=project.classes)
    assert project.import_verdicts(tmp_path / "all.csv") == 0
    assert other.import_verdicts(tmp_path / "all.csv") == 301

    project.export(tmp_path / "next", "training-set")
    lines = pd.read_json(tmp_path / "next/data.jsonl", lines=True, dtype=str)
    assert lines["labelled_by"].value_counts().to_dict() == {"model": count - 1, "person": 180}
    assert not set(lines["source_id"]) & pile.audit_ids()
    project.withdraw_labels()
    assert "model-labelled" not in set(project.items("pool")["status"])


def test_the_allowed_errors_are_the_most_that_pass():
    audited, others = np.array([10, 80, 300, 300]), np.array([500, 5000, 40, 3])

    def slowly(n, m):
        passing = [e for e in range(n) if hypergeom.cdf(e, n + m, e + m // 10 + 1, n) <= 0.025]
        return max(passing, default=-1)

    assert _allowed_errors(audited, others, 0.9, 0.025).tolist() == list(
        map(slowly, audited, others)
    )


def test_a_precision_just_out_of_reach_is_seldom_vouched_for():
    generator, misses, taken = np.random.default_rng(0), 0, 0
    for _ in range(100):
        sure, luck = generator.random((2, 1200))
        right = luck < 0.88
        bar = lowest_confidence(sure[:200], right[:200], sure[200:], 0.9)
        misses += bar < np.inf and right[200:][sure[200:] >= bar].mean() < 0.9
        taken += lowest_confidence(sure[:200], right[:200], sure[200:], 0.75) == -np.inf
    assert misses <= 5 and taken >= 90


def test_a_dispute_can_be_settled_without_any_model(tmp_path):
    pile = Pile(tmp_path, 60)
    pile.session.set({"team": {"overlap": 2}})
    pile.queue.record({"3": "ant"}, "ana")
    pile.queue.record({"3": "bee"}, "bo")
    disputes = Adjudication(pile.session.ready(), pile.session.store, "pool")
    (tile,) = batch_view(disputes, disputes.open_batch("cy"))["items"]
    assert (tile["id"], tile["claim"], tile["reason"]) == ("3", None, "ana: ant; bo: bee.")


def test_only_names_that_say_something_are_read():
    names = ["top_up_failed", "SciTech", "Sci/Tech", "7", "class_3", "B"]
    assert list(map(as_words, names)) == ["top up failed", "Sci Tech", "Sci Tech", "", "", ""]


def test_items_labelled_without_audits_leave_no_holes_in_the_sample(tmp_path):
    pile = Pile(tmp_path, batch=300, review={"audit_share": 0})
    pile.label(2)
    pile.session.set({"review": {"batch_size": 60, "audit_share": "auto"}})
    pile.audit()
    assert labelling_outlook(pile.session.labelling()).audited == 60


def test_the_command_accepts_at_its_default_precision(tmp_path):
    pile = Pile(tmp_path, batch=200, apart=12, review={"audit_share": 0.5})
    pile.label()
    assert main(["accept", str(pile.folder)]) == 0
