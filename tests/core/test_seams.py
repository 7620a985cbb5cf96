"""What each part must not reach for, so that tasks and features stay apart."""

import shutil

import grimp
import pytest

import dlprio_core as dp
from dlprio_core.core.errors import NotReadyError
from dlprio_core.core.plugins import FEATURES
from dlprio_core.core.task import tasks
from dlprio_core.models.runner import ModelRunner
from dlprio_core.session import Session
from tests.samples import CLASSES, write_images, write_net


@pytest.fixture
def folder(tmp_path):
    """A project whose outputs come from running its model."""
    data = write_images(tmp_path / "data", ["red/a.png", "green/b.png", "blue/c.png"])
    dp.Project.create(tmp_path / "p", data, data, write_net(tmp_path), embedder="none")
    return tmp_path / "p"


def test_reading_the_classes_never_runs_the_model(folder, monkeypatch):
    monkeypatch.setattr(ModelRunner, "_load", lambda _: pytest.fail("The model was loaded."))
    assert Session(folder).dataset.classes == CLASSES
    shutil.rmtree(folder / "cache")
    with pytest.raises(NotReadyError, match="needs a scan"):
        _ = Session(folder).dataset.classes


@pytest.mark.parametrize("reopened", [False, True])
@pytest.mark.parametrize(
    "use",
    [
        lambda project, out: project.queue("faults", "loss").ranking().to_csv(),
        lambda project, out: project.queue("faults", "loss").record({"red/a.png": "red"}, "bo"),
        lambda project, out: project.verdicts().to_csv(),
        lambda project, out: project.accuracy(),
        lambda project, out: project.report().name,
        lambda project, out: project.export(out, overwrite=True)[0].read_text(),
        lambda project, out: project.import_verdicts(out),
        lambda project, out: project.scan(held_out=True),
    ],
    ids="ranking record verdicts accuracy report export import scan".split(),
)
def test_a_project_tries_its_model_again_once_the_cache_is_deleted(folder, tmp_path, use, reopened):
    project, out = dp.Project.open(folder), tmp_path / "labels.csv"
    project.queue("faults", "loss").record({"red/a.png": "blue"}, "ana")
    project.export(out)
    expected = use(project, out)
    shutil.rmtree(folder / "cache")
    assert use(dp.Project.open(folder) if reopened else project, out) == expected


@pytest.fixture(scope="module")
def imports():
    return grimp.build_graph("dlprio_core", cache_dir=None)


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize(
    "module",
    [
        "dlprio_core.ranking",
        "dlprio_core.review.batches",
        *(f"{task.plugin}.rankers" for task in tasks().values()),
    ],
)
def test_the_default_rankers_and_the_grids_view_import_no_feature(imports, module, feature):
    assert not imports.find_shortest_chains(module, feature)
