import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import dlprio_core as dp
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.review.batches.choices import pinned_classes
from dlprio_core.review.batches.events import apply_events
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.batches.tiles import batch_view
from dlprio_core.review.storage import schema
from dlprio_core.review.storage.store import Store


@pytest.fixture
def send(session):
    """Send grid events about ana's batch, whose items are c, a, d, b."""
    batch = RankedBatches(session.queue(FAILURES, None, "deepgini")).open_batch("ana", None)

    def post(*events):
        full = [{"batch": batch.uid, **event} for event in events]
        return apply_events(session.store, full, "ana")

    post.batch = batch
    return post


def answer(uid, position, value):
    entries = [{"position": position, "kind": "class", "value": value}]
    return {"uid": uid * 8, "kind": "answer", "entries": entries}


def current(session):
    return dict(session.verdicts()[["id", "answer"]].to_numpy().tolist())


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def test_undo_restores_the_previous_verdict_and_replays_change_nothing(session, send):
    events = [answer("1", 0, "cat"), answer("2", 0, "dog")]
    send(*events)
    assert current(session) == {"c": "dog"}
    events.append({"uid": "3" * 8, "kind": "undo", "undoes": "2" * 8})
    for _ in range(2):
        assert send(*events) == [None] * 3
        assert current(session) == {"c": "cat"}
    assert sql(session.store.path, "SELECT count(*) FROM actions") == [(3,)]


def test_events_sent_by_several_tabs_at_once_are_stored_once(session, send):
    events = [answer(str(position), position, "cat") for position in range(4)]
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda _: send(*events), range(8)))
    assert sql(session.store.path, "SELECT count(*) FROM verdicts") == [(4,)]


def test_a_bad_event_is_refused_alone(session, send):
    bad = [answer("1", 9, "cat"), {"uid": "2" * 8, "kind": "undo", "undoes": "y" * 8}, {"uid": 3}]
    refusals = send(*bad, {**answer("4", 0, "cat"), "batch": "x" * 8}, answer("5", 1, "dog"))
    assert [refusal is None for refusal in refusals] == [False] * 4 + [True]
    assert current(session) == {"a": "dog"}


def test_the_view_of_a_batch_resumes_answers_and_notes_and_hides_scores(session, send):
    send(answer("1", 1, "dog"), {"uid": "2" * 8, "kind": "note", "position": 1, "text": "blurry"})
    view = batch_view(RankedBatches(session.queue(FAILURES)), send.batch)
    assert view["actions"] == [
        {"uid": "1" * 8, "own": True, "entries": answer("", 1, "dog")["entries"]},
        {"uid": "2" * 8, "own": True, "entries": [], "noted": 1, "before": ""},
    ]
    assert [item["note"] for item in view["items"]] == ["", "blurry", "", ""]
    assert "score" not in view["items"][0]


def test_a_digit_key_means_the_class_of_that_name_first():
    assert pinned_classes(["x", "1", "y"], ["y"], []) == ["y", "1", "x", *[None] * 7]


@pytest.mark.parametrize("change", ["DELETE FROM verdicts", "UPDATE actions SET annotator = 'bo'"])
def test_the_log_is_append_only(session, send, change):
    send(answer("1", 0, "cat"))
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        sql(session.store.path, change)


def test_a_migration_is_all_or_nothing(session, send, monkeypatch):
    send(answer("1", 0, "cat"))
    released, before = list(schema.MIGRATIONS), session.store.path.read_bytes()
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, ["CREATE TABLE extra (a)"], ["NONSENSE"]])
    with pytest.raises(dp.DlprioError, match="syntax error"):
        Store(session.folder)
    assert session.store.path.read_bytes() == before
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, ["CREATE TABLE extra (a)"]])
    Store(session.folder)
    assert sql(session.store.path, "PRAGMA user_version") == [(len(released) + 1,)]
    assert current(session) == {"c": "cat"}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: sql(path, "PRAGMA user_version = 999"), "newer dlprio"),
        (lambda path: sql(path, "PRAGMA application_id = 1"), "another program"),
        (lambda path: path.write_bytes(b"not a database" * 100), "cannot be used"),
    ],
)
def test_a_database_that_we_cannot_read_is_refused_untouched(session, spoil, message):
    spoil(session.store.path)
    before = session.store.path.read_bytes()
    with pytest.raises(dp.DlprioError, match=message):
        dp.Project.open(session.folder)
    assert session.store.path.read_bytes() == before


def test_confirming_the_rest_never_overwrites_another_tabs_answer(session, send):
    entries = [*answer("", 0, "cat")["entries"], *answer("", 1, "cat")["entries"]]
    rest = {"uid": "2" * 8, "kind": "answer", "entries": entries, "only_unanswered": True}
    send(answer("1", 0, "dog"), rest)
    assert current(session) == {"c": "dog", "a": "cat"}


def test_an_answer_in_a_renamed_class_is_kept(small, session, send, tmp_path):
    assert send(answer("1", 0, "kitten")) == [None]
    (tmp_path / "pool.npz").unlink()
    (path,) = dp.Project.open(session.folder).export(tmp_path / "out", "verdicts")
    assert "pool,c,ana,class,kitten" in path.read_text()
