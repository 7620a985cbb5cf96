import io
import os
import sqlite3
import threading
import time
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from argon2 import PasswordHasher

import dlprio_core as dp
from dlprio_core.cli import main, serving
from dlprio_core.exchange.backup import serving_lock
from dlprio_core.team.accounts import Account, Accounts
from dlprio_core.team.attempts import Attempts
from dlprio_core.web.server.roots import Roots

PASSWORD = "correct horse"


@pytest.fixture(autouse=True)
def cheap_hashes(monkeypatch):
    """The same algorithm, without the cost that is its purpose."""
    monkeypatch.setattr("dlprio_core.team.accounts._HASHER", PasswordHasher(1, 64, 1))


@pytest.fixture
def accounts(session):
    return Accounts(session.store)


@pytest.fixture
def run(session, monkeypatch, capsys):
    def command(line, typed=PASSWORD):
        monkeypatch.setattr("sys.stdin", io.StringIO(f"{typed}\r\n"))
        code = main([str(session.folder) if word == "P" else word for word in line.split()])
        return code, "".join(capsys.readouterr())

    return command


def test_accounts_are_managed_from_the_command_line(run, accounts):
    assert run("user add P Maria")[0] == run("user add P ana")[0] == 0
    assert run("user list P")[1] == "name,role\nMaria,engineer\nana,annotator\n"
    assert accounts.verify(" maria", PASSWORD) == Account("Maria", "engineer")
    assert accounts.verify("ana", "wrong") is accounts.verify("nobody", PASSWORD) is None
    stored = accounts.store.path.read_bytes()
    assert b"$argon2id$" in stored and PASSWORD.encode() not in stored
    for line, typed, message in (
        ("user add P ANA", PASSWORD, 'an account "ana" already'),
        ("user add P bo", "short", "needs 8 to"),
        ("user remove P maria", "", "only engineer"),
        ("user role P maria annotator", "", "only engineer"),
        ("user password P anna", PASSWORD, 'Did you mean "ana"'),
    ):
        code, said = run(line, typed)
        assert code == 2 and message in said
    assert run("user role P ana engineer")[0] == run("user remove P maria")[0] == 0
    assert accounts.all() == [Account("ana", "engineer")]


@pytest.mark.parametrize(
    "line", ["user password P ana", "user sign-out P ana", "user remove P ana"]
)
def test_a_sign_in_can_be_revoked(run, accounts, line):
    secret = accounts.sign_in(ana := accounts.add("ana", PASSWORD), 1)
    assert (
        accounts.signed_in(secret) == ana
        and secret.encode() not in accounts.store.path.read_bytes()
    )
    run(line)
    assert accounts.signed_in(secret) is None


def test_a_sign_in_expires(accounts, monkeypatch):
    secret, now = accounts.sign_in(accounts.add("ana", PASSWORD), 2), time.time()
    for seconds, holds in ((7000, True), (7300, False)):
        monkeypatch.setattr(time, "time", lambda seconds=seconds: now + seconds)
        assert bool(accounts.signed_in(secret)) == holds


def test_failed_attempts_bar_a_stranger_for_a_while_and_not_the_owner(monkeypatch):
    attempts, now = Attempts(), time.monotonic()
    assert [bool(attempts.begin("ana", "stranger")) for _ in range(6)] == [False] * 5 + [True]
    assert attempts.begin("ANA ", "stranger")
    for _ in range(60):
        assert not attempts.begin("ana", "home")
        attempts.succeeded("ana", "home")
    assert sum(not attempts.begin(str(name), "stranger") for name in range(40)) == 25
    monkeypatch.setattr(time, "monotonic", lambda: now + 1000)
    assert not attempts.begin("ana", "stranger")


def test_another_address_is_served_only_with_an_account(run, monkeypatch):
    served = []
    monkeypatch.setattr(serving.os, "execv", lambda _, call: served.extend(call))
    monkeypatch.setattr(serving.os, "environ", dict(os.environ))
    monkeypatch.setattr(serving, "_is_free", lambda *_: True)
    code, said = run("serve P --host 0.0.0.0")
    assert (code, served) == (2, []) and "dlprio user add" in said
    run("user add P ana")
    assert run("serve P --host 0.0.0.0")[0] == 0 and "--server.address=0.0.0.0" in served


def test_paths_stay_under_the_allowed_roots(tmp_path):
    (inside := tmp_path / "data").mkdir()
    (inside / "link").symlink_to(tmp_path)
    roots = Roots([inside])
    assert roots.path(f'"{inside}/a"') == f"{inside}/a" and Roots([]).path("/x") == "/x"
    assert roots.code("spec", "timm:resnet18") and roots.code("spec", f"{inside}/n.py:build")
    for path in (f"{inside}/../x", f"{inside}/link/x", f"{inside}-more"):
        with pytest.raises(dp.DlprioError, match="outside the allowed"):
            roots.path(path)
    for spec in (f"{tmp_path}/n.py:build", f"{tmp_path}/model.pt", f"hf:{tmp_path}"):
        with pytest.raises(dp.DlprioError, match="outside the allowed"):
            roots.code("spec", spec)


def test_a_backup_taken_amid_writes_restores_whole_actions(small, run, accounts, tmp_path):
    secret = accounts.sign_in(accounts.add("ana", PASSWORD), 1)
    (note := tmp_path / "small/uploads/x/net.py").parent.mkdir(parents=True)
    note.write_text("kept")
    queue, stop = small.queue("failures"), threading.Event()

    def write(count=0):
        while not stop.is_set():
            queue.record(dict.fromkeys("abcd", "cat"), str(count := count + 1))

    queue.record(dict.fromkeys("abcd", "dog"), "first")
    (writer := threading.Thread(target=write)).start()
    codes = [run(f"backup P --out {tmp_path}/{n}.zip")[0] for n in (1, 2, 3, 3)]
    stop.set()
    writer.join()
    assert codes == [0, 0, 0, 2] and (tmp_path / "3.zip").stat().st_mode & 0o077 == 0
    assert run(f"restore {tmp_path}/again {tmp_path}/3.zip")[0] == 0
    again = dp.Project.open(tmp_path / "again")
    restored = again.verdicts()
    assert len(restored) >= 4 and set(restored.groupby("annotator").size()) == {4}
    assert restored.equals(small.verdicts().head(len(restored)))
    assert (tmp_path / "again/uploads/x/net.py").read_text() == "kept"
    copy = Accounts(again._session.store)
    assert (
        copy.verify("ana", PASSWORD) and not copy.signed_in(secret) and accounts.signed_in(secret)
    )


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_restoring_over_a_project_needs_force_and_keeps_what_was_there(small, run, tmp_path):
    run(f"backup P --out {tmp_path}/b.zip")
    small.queue("failures").record({"a": "cat"}, "ana")
    before = (tmp_path / "small/review.sqlite").read_bytes()
    assert run(f"restore P {tmp_path}/b.zip")[0] == 2 and len(small.verdicts()) == 1
    with serving_lock(tmp_path / "small"):
        assert "Stop it first" in run(f"restore P {tmp_path}/b.zip --force")[1]
    assert run(f"restore P {tmp_path}/b.zip --force")[0] == 0 and small.verdicts().empty
    assert next(tmp_path.glob("small/before-restore-*/review.sqlite")).read_bytes() == before


@pytest.mark.parametrize("spoilt", ["newer dlprio", "not a whole backup", "damaged", "has no"])
def test_a_bad_backup_changes_nothing(session, run, tmp_path, spoilt):
    database = Path(tmp_path / "copy.sqlite")
    database.write_bytes(session.store.path.read_bytes())
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("PRAGMA user_version = 999")
    with zipfile.ZipFile(backup := tmp_path / "b.zip", "w") as archive:
        archive.writestr(
            "review.sqlite", database.read_bytes()[: 5000 if spoilt == "damaged" else None]
        )
        archive.writestr("other" if spoilt == "has no" else "project.toml", "")
    if spoilt == "not a whole backup":
        backup.write_bytes(backup.read_bytes()[:-100])
    before = files(session.folder)
    for line in (f"restore P {backup} --force", f"restore {tmp_path}/new {backup}"):
        code, said = run(line)
        assert code == 2 and spoilt in said
    assert files(session.folder) == before and not (tmp_path / "new").exists()
