import gc
import os

import numpy as np
import pytest
from hypothesis import settings

import dlprio_core as dp
from dlprio_core.session import Session
from tests.samples import CLASSES, coloured, write_net, write_npz

os.environ["DLPRIO_ANNOTATOR"] = "ana"
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


def pytest_configure():
    # With torch and its like loaded, the collector's usual pace takes a tenth of the tests' time.
    gc.set_threshold(50_000, 20, 20)


def pytest_collection_modifyitems(items):
    """Put the long files first, so that no process is left to run one alone at the end."""
    marked = {
        mark: {item.path for item in items if item.get_closest_marker(mark)}
        for mark in ("ray", "browser", "slow")
    }
    items.sort(key=lambda item: [item.path not in paths for paths in marked.values()])


def pytest_collection_finish():
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture
def small(tmp_path):
    """Outputs alone. By Gini impurity the pool runs c, a, d, b; `e` came with a label."""
    probs = [
        [0.6, 0.3, 0.1],
        [0.02, 0.96, 0.02],
        [0.3, 0.33, 0.37],
        [0.1, 0.1, 0.8],
        [0.4, 0.3, 0.3],
    ]
    shared = {"probs": probs, "classes": ["cat", "dog", "unusable"]}
    train = write_npz(tmp_path / "train.npz", ids=list("vwxyz"), labels=[0, 0, 2, 1, -1], **shared)
    pool = write_npz(tmp_path / "pool.npz", ids=list("abcde"), labels=[-1] * 4 + [0], **shared)
    return dp.Project.create(tmp_path / "small", train=train, pool=pool)


@pytest.fixture
def session(small, tmp_path):
    return Session(tmp_path / "small")


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """A scanned project with a real model and mutants. Every tenth training label is wrong.

    Shared, so copy it before recording anything.
    """
    folder = tmp_path_factory.mktemp("colours")
    truth = np.arange(150) % 3
    labels = np.where(np.arange(150) % 10 == 0, (truth + 1) % 3, truth)
    train = write_npz(folder / "train.npz", images=coloured(truth), labels=labels, classes=CLASSES)
    pool = write_npz(folder / "pool.npz", images=coloured(truth[:60], seed=1))
    project = dp.Project.create(folder / "p", train, pool, write_net(folder), embedder="none")
    Session(folder / "p").set({"testrank": {"epochs": 30}})
    project.scan(mutants=True)
    return folder / "p"


@pytest.fixture
def load(tmp_path):
    """Read a source as a project's train split."""
    made = []

    def read(path, classes=(), **columns):
        made.append(tmp_path / f"project{len(made)}")
        changes = {"train": {"source": str(path), **columns}, "classes": list(classes)}
        return Session.create(made[-1], changes).signals

    return read
