from dlprio_core.review.batches.adjudication import Adjudication, outdated_rulings
from dlprio_core.review.batches.events import apply_events
from dlprio_core.review.storage.store import new_uid


def test_only_the_changed_item_of_a_selection_is_no_ruling_and_one_undo_covers_all(small, session):
    queue = small.queue("failures")
    for name, said in (("bo", "cat"), ("cy", "dog")):
        queue.record(dict.fromkeys("abc", said), name)
    disputes = Adjudication(session.signals, session.store, "pool")
    batch, seen = disputes.open_batch("eve"), session.store.revision()
    queue.record({"b": "cat"}, "cy")
    entries = [{"position": place, "kind": "class", "value": "dog"} for place in range(3)]
    event = {"uid": new_uid(), "batch": batch.uid, "kind": "answer", "entries": entries}
    for _ in range(2):
        assert apply_events(session.store, [event | {"seen": seen}], "eve") == [None]
    assert disputes.verdicts().answers.words()[:3] == ["dog", "cat", "dog"]
    assert outdated_rulings(session.store, batch) == {event["uid"]: [1]}
    undo = {"uid": new_uid(), "batch": batch.uid, "kind": "undo", "undoes": event["uid"]}
    apply_events(session.store, [undo], "eve")
    assert "eve" not in set(small.verdicts()["annotator"])
