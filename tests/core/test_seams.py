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


def test_a_project_tries_its_model_again_once_the_cache_is_deleted(folder, tmp_path):
    opened, out = dp.Project.open(folder), tmp_path / "labels.csv"
    opened.queue("faults", "loss").record({"red/a.png": "blue"}, "ana")
    uses = {
        "ranking": lambda project: project.queue("faults", "loss").ranking().to_csv(),
        "verdicts": lambda project: project.verdicts().to_csv(),
        "accuracy": lambda project: project.accuracy(),
        "export": lambda project: project.export(out, overwrite=True)[0].read_text(),
        "import": lambda project: project.import_verdicts(out),
    }
    for name, use in uses.items():
        expected = use(opened)
        for project in (opened, dp.Project.open(folder)):
            shutil.rmtree(folder / "cache")
            assert use(project) == expected, name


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
