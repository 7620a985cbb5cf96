"""A lost database, a command that is killed, and what a backup holds and may run."""

import itertools
import os
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import torchvision

import dlprio_core as dp
from dlprio_core.cli import main
from dlprio_core.session import Session
from dlprio_core.signals.outputs import OUTPUTS
from tests.samples import CLASSES, NET, coloured, write_images, write_net, write_npz

ARRAYS = {"ids": ["a", "b"], "classes": ["cat", "dog"], "probs": [[0.9, 0.1], [0.4, 0.6]]}


@pytest.fixture
def run(capsys):
    def command(*words):
        code = main([str(word) for word in words])
        return code, "".join(capsys.readouterr())

    return command


def answers(folder):
    return dp.Project.open(folder).verdicts()["answer"].tolist()


@pytest.fixture
def backed_up(tmp_path, run):
    """A project whose backup says "dog", and which says "cat" itself."""
    project = dp.Project.create(tmp_path / "p", pool=ARRAYS)
    project.queue("failures", "deepgini").record({"a": "dog"}, "ana")
    run("backup", tmp_path / "p", "--out", tmp_path / "b.zip")
    project.queue("failures", "deepgini").record({"a": "cat"}, "ana")
    return tmp_path / "p", tmp_path / "b.zip"


LOSSES = {
    "emptied": lambda file: os.truncate(file, 0),
    "cut to a byte": lambda file: os.truncate(file, 1),
    "halved": lambda file: os.truncate(file, file.stat().st_size // 2),
    "cut by a byte": lambda file: os.truncate(file, file.stat().st_size - 1),
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "deleted": os.remove,
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_lost_database_is_refused_until_it_is_restored(backed_up, run, loss):
    folder, backup = backed_up
    LOSSES[loss](file := folder / "review.sqlite")
    left = file.exists() and file.read_bytes()
    for command in (["status"], ["scan"], ["user", "list"], ["backup", "--out", folder.parent]):
        code, said = run(*command, folder)
        assert code == 2 and "dlprio restore" in said and "afresh" in said
    assert (file.exists() and file.read_bytes()) == left
    assert run("restore", folder, backup, "--force")[0] == 0 and answers(folder) == ["dog"]


@pytest.mark.parametrize("loss", ["emptied", "deleted"])
def test_an_open_project_refuses_a_database_that_is_lost_under_it(small, tmp_path, loss):
    LOSSES[loss](file := tmp_path / "small/review.sqlite")
    with pytest.raises(dp.DlprioError, match="dlprio restore"):
        small.verdicts()
    assert file.exists() == (loss == "emptied")


def test_a_project_starts_afresh_as_the_refusal_says(backed_up):
    folder = backed_up[0]
    (folder / "review.sqlite").unlink(), (folder / "review.id").unlink()
    assert answers(folder) == []


def test_a_released_project_refuses_an_emptied_database(tmp_path):
    released = Path(__file__).parents[1] / "formats" / "settings-1-database-3"
    (shutil.copytree(released, tmp_path / "p") / "review.sqlite").write_bytes(b"")
    with pytest.raises(dp.DlprioError, match="dlprio restore"):
        dp.Project.open(tmp_path / "p")


def test_settings_written_by_hand_get_a_database(tmp_path):
    (folder := tmp_path / "50% of #1?").mkdir()
    write_npz(folder / "pool.npz", **ARRAYS)
    (folder / "project.toml").write_text('[pool]\nsource = "pool.npz"\n')
    dp.Project.open(folder).queue("failures", "deepgini").record({"a": "dog"}, "ana")
    assert answers(folder) == ["dog"]


def test_a_database_set_aside_on_purpose_excuses_no_later_loss(backed_up):
    (backed_up[0] / "review.sqlite").rename(backed_up[0] / "review-before-reset.sqlite")
    assert answers(backed_up[0]) == []
    (backed_up[0] / "review.sqlite").unlink()
    with pytest.raises(dp.DlprioError, match="is missing"):
        answers(backed_up[0])


CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir")
_watchers = []
sys.addaudithook(lambda event, _: _watchers and event in CHANGES and _watchers[0]())


def states_left_by_a_kill(folder, command):
    """Run the command, and return copies of the folder as it was before each change to it."""
    copies, seen, numbers = [], [None], itertools.count()

    def copy():
        _watchers.clear()
        if (names := sorted(folder.rglob("*"))) != seen[-1] and folder.exists():
            seen.append(names)
            copies.append(shutil.copytree(folder, folder.with_name(f"killed{next(numbers)}")))
        _watchers.append(copy)

    _watchers.append(copy)
    try:
        command()
    finally:
        _watchers.clear()
    return copies


def opens(folder):
    try:
        dp.Project.open(folder)
    except dp.DlprioError:
        return False
    return True


@pytest.mark.parametrize("how", ["init", "create"])
@pytest.mark.slow
def test_creating_again_finishes_after_a_kill_at_any_point(tmp_path, run, how):
    source = write_npz(tmp_path / "pool.npz", **ARRAYS)

    def create(folder):
        if how == "create":
            return dp.Project.create(folder, pool=ARRAYS)
        assert run("init", folder, "--pool", source)[0] == 0

    states = states_left_by_a_kill(tmp_path / "p", lambda: create(tmp_path / "p"))
    unfinished = [folder for folder in states if not opens(folder)]
    assert len(unfinished) > 8 and unfinished == states[: len(unfinished)]
    for folder in unfinished:
        create(folder)
        assert len(dp.Project.open(folder).queue("failures", "deepgini").ranking()) == 2
        assert not (folder / ".unfinished").exists()


def test_an_init_that_is_stopped_during_its_last_check_runs_again(tmp_path, run, monkeypatch):
    def stop(_):
        raise KeyboardInterrupt

    line = ("init", tmp_path / "p", "--pool", write_npz(tmp_path / "pool.npz", **ARRAYS))
    with monkeypatch.context() as patch:
        patch.setattr("dlprio_core.insights.preflight.time_embedder", stop)
        assert run(*line)[0] == 130
    assert "run the same `dlprio init`" in run("scan", tmp_path / "p")[1]
    assert run(*line)[0] == 0 and "a project already" in run(*line)[1]


def test_a_refused_init_keeps_what_the_folder_had(backed_up, run):
    folder = backed_up[0]
    (folder / "project.toml").unlink(), shutil.rmtree(folder / "cache")
    before = sorted(folder.rglob("*"))
    assert run("init", folder, "--pool", folder / "missing.npz")[0] == 2
    assert sorted(folder.rglob("*")) == before


def logged(folder):
    """The last answer in a project that has its data. It is quicker than `answers`."""
    session = Session(folder)
    assert (folder / "objects/pool.npz").exists()
    return session.store.verdicts("pool")["value"].iloc[-1]


def test_restoring_again_finishes_after_a_kill_at_any_point(backed_up, run):
    folder, backup = backed_up
    shutil.rmtree(folder / "cache")
    states = states_left_by_a_kill(folder, lambda: run("restore", folder, backup, "--force"))
    between = []
    for state in states:
        try:
            between.append(logged(state))
        except dp.DlprioError as error:
            between.append("refused")
            assert "partly restored" in str(error)
        if between[-2:] == ["cat", "refused"]:
            for command in (["init"], ["backup", "--out", folder.parent]):
                assert "partly restored" in run(*command, state)[1]
        if between[-1] != "dog":
            assert run("restore", state, backup, "--force")[0] == 0 and logged(state) == "dog"
            assert [logged(aside) for aside in state.glob("before-restore-*")] == ["cat"]
    assert [seen for seen, _ in itertools.groupby(between)] == ["cat", "refused", "dog"]


def test_a_backup_says_what_it_holds(tmp_path, run):
    exec(NET, code := {})
    train = torchvision.datasets.ImageFolder(
        write_images(tmp_path / "photos", [f"{name}/a.png" for name in CLASSES])
    )
    pool = {"images": coloured([0, 1, 2])}
    dp.Project.create(tmp_path / "p", train, pool, code["build"](), embedder="none")
    _, held, included, left = run("backup", tmp_path / "p", "--out", tmp_path)[1].splitlines()
    assert "objects/ (3 files)" in held
    assert "pool data (objects/pool.npz), the model (objects/model.pkl)" in included
    assert left == "It does not hold the files that objects/train.parquet names."


class Touching:
    """Leaves a file when it is unpickled."""

    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return Path.touch, (self.file,)


@pytest.fixture
def with_settings(backed_up, tmp_path):
    """Give the backup other settings, and code that leaves the file `ran` when it runs."""

    def make(settings):
        code = f"open({str(tmp_path / 'ran')!r}, 'w').close()\n{NET}"
        torch.save(Touching(tmp_path / "ran"), tmp_path / "model.pkl")
        images = write_npz(tmp_path / "images.npz", images=coloured([0, 1]), ids=["a", "b"])
        head = f'[pool]\nsource = "{images}"\n[embedder]\nname = "none"\n[model]\ntrust = true\n'
        with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
            archive.writestr("review.sqlite", zipfile.ZipFile(backed_up[1]).read("review.sqlite"))
            archive.writestr("project.toml", head + settings.format(here=tmp_path))
            archive.writestr("uploads/x/net.py", code)
            archive.write(tmp_path / "model.pkl", "objects/model.pkl")
        write_net(tmp_path)
        return tmp_path / "code.zip"

    return make


OWN = 'spec = "{here}/net.py:build"\n'


@pytest.mark.parametrize(
    "settings",
    [
        'spec = "objects/model.pkl"',
        'spec = "{here}/model.pkl"',
        'spec = "uploads/x/net.py:build"',
        'spec = "{here}/new/objects/../uploads/x/net.py:build"',
        'spec = "net:build"\nsearch_path = "uploads/x"',
        'spec = "uploads.x.net:build"\nsearch_path = "."',
        'spec = "net:build"\nsearch_path = "{here}/code.zip/uploads/x"',
        OWN + 'transform = "objects/model.pkl"',
        OWN + 'tokenizer = "json:loads"',
    ],
)
def test_restored_code_awaits_trust_but_verdicts_do_not(with_settings, settings, run, tmp_path):
    new = tmp_path / "new"
    assert f"dlprio trust {new}" in run("restore", new, with_settings(settings))[1]
    code, said = run("scan", new)
    assert code == 2 and "dlprio trust" in said
    assert run("export", new, "--format", "verdicts", "--out", tmp_path / "v.csv")[0] == 0
    assert pd.read_csv(tmp_path / "v.csv")["id"].tolist() == ["a"]
    assert not (tmp_path / "ran").exists()


def test_every_setting_that_names_code_awaits_trust(with_settings, run, tmp_path):
    lines = ["loss = %s", "[relations]", "own = %s", "[traces]", "model = %s", "states = %s"]
    named = tuple(f'"uploads/x/net.py:{name}"' for name in "abcd")
    said = run("restore", tmp_path / "new", with_settings(OWN + "\n".join(lines) % named))[1]
    assert all(name.strip('"') in said for name in named) and "net.py:build" not in said
    with pytest.raises(dp.DlprioError, match="dlprio trust"):
        _ = Session(tmp_path / "new").signals.model.loss


def runs(folder):
    return np.shape(Session(folder).signals.get(OUTPUTS, "pool").scores) == (2, 3)


def test_trust_is_given_at_the_restore_or_later(with_settings, run, tmp_path):
    backup = with_settings('spec = "uploads/x/net.py:build"')
    assert "Next: dlprio scan" in run("restore", tmp_path / "now", backup, "--trust")[1]
    assert runs(tmp_path / "now")
    run("restore", tmp_path / "now", backup, "--force")
    assert answers(tmp_path / "now") == ["dog"]
    with pytest.raises(dp.DlprioError, match="dlprio trust"):
        runs(tmp_path / "now")
    assert "uploads/x/net.py:build" in run("trust", tmp_path / "now")[1] and runs(tmp_path / "now")


def test_the_users_own_code_needs_no_trust_after_a_restore(with_settings, run, tmp_path):
    new = tmp_path / "new"
    assert "Next: dlprio scan" in run("restore", new, with_settings(OWN))[1] and runs(new)
    (new / "uploads/later").mkdir()
    Session(new).set({"model": {"spec": write_net(new / "uploads/later")}})
    assert runs(new)
