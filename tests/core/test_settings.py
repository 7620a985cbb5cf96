import pytest

import dlprio_core as dp
from dlprio_core.core.files import key_of
from dlprio_core.core.settings import Settings


def test_saving_keeps_a_users_comments(session):
    path = session.folder / "project.toml"
    path.write_text(path.read_text() + "\n[review]\nbatch_size = 7  # small screens\n")
    path.write_text(path.read_text() + '\n[[costs]]\ntrue = "cat"  # dear\ncost = 5\n')
    session.set({"review": {"pinned": ["dog"]}, "seed": 3})
    assert "batch_size = 7  # small screens" in path.read_text()
    assert "# dear" in path.read_text()
    settings = session.settings
    assert (settings.review.batch_size, settings.review.pinned, settings.seed) == (7, ["dog"], 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[review]\nbatch_size = 0", "review.batch_size is 0"),
        ("[review]\nbach_size = 5", '"review.bach_size" is not a setting'),
        ("[review", "not valid TOML"),
        ("format = 99", "newer dlprio"),
    ],
)
def test_a_bad_setting_is_named(session, text, message):
    (session.folder / "project.toml").write_text(text)
    with pytest.raises(dp.DlprioError, match=message):
        dp.Project.open(session.folder)


def test_a_refused_change_leaves_the_project_working(small, session, tmp_path):
    before = (session.folder / "project.toml").read_text()
    (tmp_path / "bad.npz").write_text("no")
    with pytest.raises(dp.DlprioError, match=r"not an \.npz file"):
        session.configure({"pool": {"source": str(tmp_path / "bad.npz")}})
    assert (session.folder / "project.toml").read_text() == before
    assert len(small.queue("failures").ranking()) == 4


def test_create_never_overwrites_a_project(session):
    with pytest.raises(dp.DlprioError, match="a project already"):
        dp.Project.create(session.folder)


def test_stating_a_default_changes_no_cache_key():
    assert key_of(Settings().model_dump()) == key_of(Settings().changed({}).model_dump())
