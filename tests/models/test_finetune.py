import copy

import numpy as np
import pytest
import torch

import dlprio_core as dp
from dlprio_core.core.settings import MutantSettings
from dlprio_core.models.training import finetune
from dlprio_core.models.training.objective import Objective
from dlprio_core.session import Session
from dlprio_core.signals.outputs import OUTPUTS
from tests.samples import coloured, write_net, write_npz

pytestmark = pytest.mark.slow

HEAD_FIRST = """
from torch import nn
class build(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Sequential(nn.Dropout(0.3), nn.Linear(4, 3))
        self.body = nn.Sequential(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4), nn.AdaptiveAvgPool2d(1))
    def forward(self, x):
        return self.head(self.body(x).flatten(1))
"""


@pytest.fixture
def tune(tmp_path):
    labels = np.arange(24) % 3
    train = write_npz(tmp_path / "t.npz", images=coloured(labels), labels=labels)
    dp.Project.create(tmp_path / "p", train, model=write_net(tmp_path, HEAD_FIRST))
    signals = Session(tmp_path / "p").signals
    objective = Objective(signals.get(OUTPUTS, "train").form)
    training_set = finetune.TrainingSet(
        signals.dataset.split("train"), np.arange(24), labels, objective
    )

    def run(report=lambda done: None, **settings):
        chosen = MutantSettings(**{"epochs": 2, "batch_size": 8} | settings)
        path = tmp_path / "checkpoint.safetensors"
        tuned = finetune.fine_tune(signals.model.network(), training_set, chosen, 0, path, report)
        path.unlink()
        return tuned.module.state_dict()

    run.original = copy.deepcopy(signals.model.network().module.state_dict())
    return run


@pytest.mark.parametrize("optimiser", ["sgd", "adamw"])
def test_an_interrupted_run_resumes_to_the_same_weights(tune, optimiser):
    whole, reports = tune(optimiser=optimiser), []

    def interrupt(done):
        if done == 32:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tune(interrupt, optimiser=optimiser)
    torch.testing.assert_close(tune(reports.append, optimiser=optimiser), whole)
    assert reports == [40, 48]


def test_a_run_saves_itself_as_it_goes(tune, tmp_path, monkeypatch):
    monkeypatch.setattr(finetune, "CHECKPOINT_SECONDS", 0)
    saved = []
    tune(lambda done: saved.append((tmp_path / "checkpoint.safetensors").exists()), epochs=1)
    assert saved == [False, True, True]


def test_only_the_layers_that_run_last_change(tune):
    tuned = tune(last_layers=1)
    changed = {name for name in tuned if not torch.equal(tuned[name], tune.original[name])}
    assert changed == {"head.1.weight", "head.1.bias"}


def test_adams_first_step_moves_each_weight_by_the_learning_rate(tune):
    tuned = tune(optimiser="adam", learning_rate=0.25, epochs=1, batch_size=24)
    moved = (tuned["head.1.bias"] - tune.original["head.1.bias"]).abs()
    np.testing.assert_allclose(moved.cpu(), 0.25, rtol=1e-3)
