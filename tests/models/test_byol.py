import numpy as np
import pytest
import torch

import dlprio_core as dp
from dlprio_core.models.embedders import byol
from dlprio_core.session import Session
from dlprio_core.signals.embeddings import EMBEDDINGS
from tests.samples import coloured, write_npz

pytestmark = pytest.mark.slow


def test_training_lowers_the_loss_and_resumes_from_its_checkpoint(tmp_path, monkeypatch):
    images, losses, loss = coloured(np.arange(32) % 3, side=16), [], byol.Byol.loss

    def watched(model, batch):
        losses.append(loss(model, batch))
        return losses[-1]

    def train(report):
        cpu, path = torch.device("cpu"), tmp_path / "byol.safetensors"
        byol.train_byol(images.__getitem__, 32, 16, 8, 0, cpu, path, report)

    def interrupt(done, total):
        if done == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(byol.Byol, "loss", watched)
    with pytest.raises(KeyboardInterrupt):
        train(interrupt)
    steps = []
    train(lambda done, total: steps.append(done))
    assert steps == [4, 5, 6, 7, 8]
    assert losses[-1] < 0.7 * losses[0]


def test_one_encoder_serves_both_splits(tmp_path):
    images = coloured(np.arange(30) % 3)
    train = write_npz(tmp_path / "train.npz", images=images, labels=np.arange(30) % 3)
    pool = write_npz(tmp_path / "pool.npz", images=images[:9])
    project = dp.Project.create(tmp_path / "p", train, pool, embedder="byol")
    session = Session(tmp_path / "p")
    session.set({"embedder": {"epochs": 2}})
    ranking = project.queue("failures").ranking()
    assert (ranking["predicted"].astype(int) == ranking["id"].astype(int) % 3).all()
    known, new = (session.signals.get(EMBEDDINGS, s) for s in ("train", "pool"))
    np.testing.assert_allclose(new, known[:9], atol=2e-3)
