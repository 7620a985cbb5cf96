"""The scores of `fused` are probabilities, and it gains on a model's own outputs."""

import numpy as np
import pytest
from scipy.special import expit

import dlprio_core as dp
from dlprio_core.ranking.blending.calibration import Calibration, noise_rate
from dlprio_core.simulation.metrics import atrc
from tests.samples import write_npz


def test_the_noise_rate_counts_slips_in_full_and_hard_items_up_to_a_tenth():
    def guesses(*groups):
        return np.log([[label, 1 - label] for label, count in groups for _ in range(count)])

    assert noise_rate(guesses((0.99, 700), (0.01, 300))) == pytest.approx(0.3, abs=0.001)
    assert noise_rate(guesses((0.99, 500), (0.6, 250), (0.4, 250))) == pytest.approx(0.1)
    assert noise_rate(guesses((0.99, 1000))) < 0.001


def test_calibration_keeps_the_order_and_learns_the_tail_from_audits():
    generator = np.random.default_rng(0)
    log_odds = np.sort(generator.normal(-5, 4, 20_000))
    raw = expit(log_odds)
    wrong = generator.random(len(raw)) < expit(np.maximum(log_odds, (log_odds - 1) / 2))
    reviewed = np.zeros(len(raw), bool)
    assert Calibration(raw, reviewed, wrong, 0.3)(raw).mean() == pytest.approx(0.3, abs=0.001)
    reviewed[-3500:] = reviewed[::30] = True
    chances = Calibration(raw, reviewed, wrong, 0.3)(raw)
    assert (np.diff(chances) > 0).all()
    assert raw[~reviewed].sum() < 0.5 * wrong[~reviewed].sum()
    assert chances[~reviewed].sum() == pytest.approx(wrong[~reviewed].sum(), rel=0.2)


@pytest.mark.parametrize("share", [0.02, 0.35])
def test_the_scores_add_up_to_the_wrong_labels(tmp_path, share):
    generator = np.random.default_rng(0)
    truth = generator.integers(0, 4, 800)
    wrong = generator.random(800) < share
    vectors = 5 * np.eye(4, 12)[truth] + generator.normal(size=(800, 12))
    labels = np.where(wrong, (truth + generator.integers(1, 4, 800)) % 4, truth)
    train = write_npz(tmp_path / "train.npz", embeddings=vectors, labels=labels)
    ranking = dp.Project.create(tmp_path / "p", train).queue("faults").ranking()
    assert ranking["score"].sum() == pytest.approx(wrong.sum(), rel=0.2)
    assert not ranking["reason"].str.contains("Foreign").any()


@pytest.mark.parametrize("with_train", [False, True])
def test_features_alone_put_fused_ahead_of_the_models_own_doubt(tmp_path, with_train):
    def arrays(seed):
        generator = np.random.default_rng(seed)
        truth = generator.integers(0, 4, 600)
        features = 4 * np.eye(4, 12)[truth] + generator.normal(size=(600, 12))
        logits = 4 * np.eye(4)[truth] + generator.normal(0, 1.5, (600, 4))
        return {"features": features, "logits": logits}, truth

    (known, labels), (pool, truth) = arrays(0), arrays(1)
    train = write_npz(tmp_path / "train.npz", labels=labels, **known) if with_train else None
    project = dp.Project.create(tmp_path / "p", train, write_npz(tmp_path / "pool.npz", **pool))
    failed = pool["logits"].argmax(axis=1) != truth
    fused, gini = (
        atrc(failed[project.queue("failures", method).ranking()["id"].astype(int)])
        for method in ("fused", "deepgini")
    )
    assert fused > gini + 0.2
