"""A project of each released format must open whole. Never change one; add the next.

`python -m tests.test_released` writes today's.
"""

import csv
import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest

import dlprio_core as dp
from dlprio_core.core import settings
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.review.batches.adjudication import Adjudication
from dlprio_core.review.batches.events import apply_events
from dlprio_core.review.batches.ranked import RankedBatches
from dlprio_core.review.storage import schema
from dlprio_core.review.storage.store import Store, new_uid
from dlprio_core.session import Session
from dlprio_core.team import withdrawal
from dlprio_core.team.accounts import Accounts
from tests.samples import clustered, write_npz

FORMATS = Path(__file__).with_name("formats")
TODAY = FORMATS / f"settings-{settings.FORMAT}-database-{len(schema.MIGRATIONS)}"


def contents(folder):
    """All that a user would miss."""
    session, project = Session(folder), dp.Project.open(folder)
    project.export(folder / "out")
    accounts, queue = Accounts(session.store), project.queue("failures", "deepgini")
    held = RankedBatches(session.queue(FAILURES)).unanswered(session.store.latest_batch("bo"))
    return {
        "verdicts": project.verdicts().astype(str).to_numpy().tolist(),
        "exports": {p.name: p.read_text().splitlines() for p in sorted(folder.glob("out/*"))},
        "accounts": [asdict(accounts.verify(a.name, "a test password")) for a in accounts.all()],
        "guidelines": session.settings.team.guidelines,
        "withdrawn": sorted(withdrawal.withdrawn(session.store)),
        "held": list(held["item_id"]),
        "audited": queue.estimate().remaining is not None,
        "found": queue.estimate().found,
    }


def write_todays():
    TODAY.mkdir(parents=True)
    arrays, truth = clustered(40, seed=0)
    pool = write_npz(TODAY / "pool.npz", logits=arrays["logits"])
    project, session = dp.Project.create(TODAY, pool=pool), Session(TODAY)
    session.set({"review": {"batch_size": 10, "audit_share": 0.5}, "team": {"guidelines": "Ça va"}})
    for name in ("eve", "ana"):
        Accounts(session.store).add(name, "a test password")
    queue = project.queue("failures", "deepgini")
    first = list(queue.next_batch("ana")["id"])
    queue.record({i: str(truth[int(i)]) for i in first}, "ana")
    queue.record({first[0]: dp.UNUSABLE, first[1]: dp.AMBIGUOUS}, "cy")
    queue.record({first[2]: dp.UNUSABLE}, "careless")
    withdrawal.withdraw(session.store, "careless", "eve")
    queue.record({queue.next_batch("bo")["id"][0]: dp.UNSURE}, "bo")
    batch = Adjudication(session.signals, session.store, "pool").open_batch("eve")
    said = [[{"position": 0, "kind": "class", "value": value}] for value in "01"]
    events = [{"uid": new_uid(), "kind": "answer", "entries": entries} for entries in said]
    events.append({"uid": new_uid(), "kind": "undo", "undoes": events[1]["uid"]})
    events.append({"uid": new_uid(), "kind": "note", "text": "blurred"})
    apply_events(session.store, [{**event, "batch": batch.uid} for event in events], "eve")
    (TODAY / "expected.json").write_text(json.dumps(contents(TODAY), indent=1) + "\n")
    shutil.rmtree(TODAY / "cache")
    shutil.rmtree(TODAY / "out")


@pytest.mark.parametrize("kept", sorted({*FORMATS.glob("*"), TODAY}), ids=lambda path: path.name)
def test_a_project_of_each_released_format_opens_whole(kept, tmp_path):
    expected = json.loads((kept / "expected.json").read_text())
    found = contents(shutil.copytree(kept, tmp_path / "p"))
    then, now = expected.pop("exports"), found.pop("exports")
    assert found == expected and now.keys() == then.keys()
    for name, lines in then.items():  # columns may have been added at the end
        rows = list(csv.reader(lines))
        assert [row[: len(rows[0])] for row in csv.reader(now[name])] == rows


@pytest.mark.parametrize("kept", sorted(FORMATS.glob("*")), ids=lambda path: path.name)
def test_the_tables_that_each_release_exported_still_import(kept, tmp_path):
    project = dp.Project.open(shutil.copytree(kept, tmp_path / "p"))
    exports = json.loads((kept / "expected.json").read_text())["exports"]
    for name, lines in exports.items():
        (tmp_path / name).write_text("\n".join(lines))
        assert project.import_verdicts(tmp_path / name) == 0
    table = tmp_path / "corrected-labels.csv"
    table.write_text(table.read_text().replace("pool,14,3,", "pool,14,1,"))
    assert project.import_verdicts(table) == 1
    assert "pool,14,1," in project.export(tmp_path / "all.csv")[0].read_text()


@pytest.mark.parametrize("version", range(1, len(schema.MIGRATIONS)))
def test_verdicts_survive_every_migration(tmp_path, monkeypatch, version):
    with monkeypatch.context() as then:
        then.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:version])
        with Store(tmp_path).transaction() as connection:
            connection.execute(
                "INSERT INTO actions (uid, kind, annotator, origin, at) "
                "VALUES ('u', 'answer', 'ana', 'person', 1)"
            )
            connection.execute("INSERT INTO verdicts VALUES (1, 'pool', 'a', '', 'class', 'cat')")
    said = Store(tmp_path).verdicts("pool")[["annotator", "item_id", "value"]]
    assert said.to_numpy().tolist() == [["ana", "a", "cat"]]


def test_a_released_project_goes_on_reading_its_text_as_windows_1252(tmp_path):
    table = tmp_path / "train.csv"
    table.write_bytes("id,text,label\n1,Привет всем,да\n2,Доброе утро,нет\n".encode("cp1251"))
    dp.Project.create(folder := tmp_path / "p", table, embedder="none")
    assert Session(folder).dataset.classes == ["да", "нет"]
    file = folder / settings.FILE_NAME
    file.write_text(file.read_text().replace("format = 2", "format = 1"))
    Session(folder).set({"seed": 1})
    assert "format = 2" in file.read_text() and Session(folder).dataset.classes == ["äà", "íåò"]


if __name__ == "__main__":
    write_todays()
