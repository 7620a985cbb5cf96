import numpy as np
import pytest

import dlprio_core as dp
from dlprio_core.core.arrays import log_softmax
from dlprio_core.numerics.variety import MOST_COPIES
from dlprio_core.ranking.blending import blend
from dlprio_core.session import Session
from dlprio_core.simulation.metrics import atrc
from dlprio_core.tasks.classification.guesses import trust, unseen
from dlprio_core.tasks.classification.guesses.sources import MIRRORED, MODEL, SHIFTED
from dlprio_core.tasks.classification.signals.second_guesses import SECOND_GUESSES
from tests.samples import clustered, write_npz


def make(folder, train=None, new=None, drop=(), count=800):
    """A project on `clustered` data with these arrays replaced, and the pool's truth."""
    (known, labels), (asked, truth) = clustered(1500, seed=0), clustered(count, seed=1)
    paths = [
        write_npz(folder / f"{name}.npz", **{k: v for k, v in arrays.items() if k not in drop})
        if name not in drop
        else None
        for name, arrays in (
            ("train", {**known, "labels": labels, **(train or {})}),
            ("pool", {**asked, **(new or {})}),
        )
    ]
    return dp.Project.create(folder / "p", *paths), truth


def failed(ranking, truth):
    return truth[ranking["id"].astype(int)] != ranking["predicted"].astype(int).to_numpy()


def score(project, truth, method="fused"):
    return atrc(failed(project.queue("failures", method=method).ranking(), truth))


def test_a_second_guess_finds_confident_failures_before_any_verdict(tmp_path):
    project, truth = make(tmp_path)
    assert score(project, truth) > 0.95 > 0.5 > score(project, truth, "deepgini")
    ranking = project.queue("failures").ranking()
    top = ranking.head(50)
    assert (top["suggested"].astype(int) == truth[top["id"].astype(int)]).mean() > 0.9
    for item in top.head(10).itertuples():
        votes, words = item.reason.split(" ", 1)
        assert words.startswith(f"of its 20 nearest training items are class {item.suggested}. ")
        assert int(votes) > 10
    assert ranking["score"].sum() == pytest.approx(failed(ranking, truth).sum(), rel=0.1)


def test_a_useless_embedder_earns_no_trust_and_gives_no_reason(tmp_path):
    noise = np.random.default_rng(5).normal(size=(2300, 12))
    project, truth = make(tmp_path, {"embeddings": noise[:1500]}, {"embeddings": noise[1500:]})
    assert score(project, truth) >= score(project, truth, "deepgini") - 0.01
    assert not project.queue("failures").ranking()["reason"].str.contains("encoder").any()


def test_train_needs_no_outputs_to_give_a_second_guess(tmp_path):
    known, labels = clustered(1500, seed=0)
    asked, truth = clustered(800, seed=1)
    project = dp.Project.create(
        tmp_path / "p",
        write_npz(tmp_path / "train.npz", embeddings=known["embeddings"], labels=labels),
        write_npz(tmp_path / "pool.npz", **asked),
    )
    assert score(project, truth) > 0.9
    with pytest.raises(dp.DlprioError, match="only one split has the model's outputs"):
        project.queue("failures", method="deepabstraction")


def test_with_no_train_split_verdicts_teach_it_where_the_model_fails(tmp_path):
    project, truth = make(tmp_path, drop=["train"])
    queue = project.queue("failures")
    before = atrc(failed(queue.ranking().query("id.str.len() == 3 and id >= '200'"), truth))
    queue.record({str(row): str(truth[row]) for row in range(200)}, annotator="ana")
    assert score(project, truth) > max(0.85, before + 0.2)
    assert queue.ranking()["reason"].str.contains("similar items already reviewed").any()


@pytest.mark.parametrize("count", [1, 2, 40])
@pytest.mark.parametrize("drop", [[], ["train"], ["train", "embeddings", "features"]])
def test_it_ranks_with_whatever_there_is(tmp_path, count, drop):
    project, truth = make(tmp_path, drop=drop, count=count)
    queue = project.queue("failures")
    assert queue.ranking()["score"].between(0, 1).sum() == count
    queue.record({"0": str(truth[0])}, annotator="ana")
    assert queue.ranking()["score"].between(0, 1).sum() == count - 1


def test_bare_probabilities_give_the_chance_of_another_class(small):
    ranking = small.queue("failures").ranking()
    assert list(ranking["id"]) == list("cadb")
    np.testing.assert_allclose(ranking["score"], [0.63, 0.4, 0.2, 0.04], rtol=0.1)  # `e` teaches


def test_a_thousand_classes_with_one_training_item_each(tmp_path):
    generator = np.random.default_rng(0)
    logits = generator.normal(size=(1100, 1000)) + 8 * np.eye(1000)[np.arange(1100) % 1000]
    train = write_npz(tmp_path / "t.npz", logits=logits[:1000], labels=np.arange(1000))
    project = dp.Project.create(
        tmp_path / "p", train, write_npz(tmp_path / "n.npz", logits=logits[1000:])
    )
    queue = project.queue("failures")
    queue.record({"0": "999", "1": "1"}, annotator="ana")
    assert queue.ranking()["score"].between(0, 1).sum() == 98


def test_costs_put_the_dangerous_mistake_first(small, session):
    rules = [{"predicted": "dog", "cost": 0.5}, {"predicted": "dog", "true": "cat", "cost": 100}]
    before = small.queue("failures").ranking().set_index("id")["score"]
    session.set({"costs": rules})
    ranking = small.queue("failures").ranking()
    assert list(ranking["id"]) == list("bcad")
    assert ranking["score"][0] == pytest.approx(before["b"] * (100 + 0.5) / 2, rel=0.1)
    session.set({"costs": [{"true": "dgo", "cost": 2}]})
    with pytest.raises(dp.DlprioError, match=r'"dgo" is not a class\. Did you mean "dog"'):
        small.queue("failures").ranking()


def test_near_copies_do_not_flood_a_batch_and_are_all_served_in_the_end(tmp_path):
    asked, _ = clustered(800, seed=1)
    noise = np.random.default_rng(0).normal(size=(60, 12))
    asked["embeddings"][:60] = 4 * np.eye(12)[2] + 0.02 * noise
    asked["logits"][:60], asked["features"][:60] = [1, 0, 0.9, 0], [1, 0, 0.9, 0, 0, 0]
    project, truth = make(tmp_path, new=asked)
    project._session.set({"review": {"audit_share": 0}})
    queue, served = project.queue("failures"), []
    assert (queue.ranking()["id"][:200].astype(int) < 60).sum() == 60
    while len(batch := queue.next_batch(annotator="ana")):
        served.append(batch["id"].astype(int))
        queue.record({item: str(truth[int(item)]) for item in batch["id"]}, annotator="ana")
    assert (served[0] < 60).sum() == MOST_COPIES
    assert [len(batch) for batch in served] == [200] * 4


def test_the_blend_recovers_the_weights_that_made_the_labels():
    generator = np.random.default_rng(0)
    guesses = [log_softmax(2 * generator.normal(size=(6000, 4))) for _ in range(3)]
    labels = (0.8 * guesses[0] + 0.3 * guesses[1] + generator.gumbel(size=(6000, 4))).argmax(1)
    table = blend.Table.of(guesses, guesses[0].argmax(axis=1))
    weights, _ = blend.fit(
        table, table.slots(labels), np.ones(6000), np.ones(3), np.eye(3), np.zeros(4)
    )
    np.testing.assert_allclose(weights, [0.8, 0.3, 0], atol=0.04)


def test_a_transform_that_changes_the_class_is_not_trusted():
    generator = np.random.default_rng(0)
    model = 3 * np.eye(4)[np.arange(4000) % 4] + generator.normal(size=(4000, 4))
    shifted = model + 0.5 * generator.normal(size=model.shape)
    mirrored = shifted + 5 * np.outer(model.argmax(axis=1) == 1, np.eye(4)[2])  # every 1 becomes 2
    weights = trust.usual_weights({MODEL: model, SHIFTED: shifted, MIRRORED: mirrored})
    assert weights[1] > 0.5 and weights[2] == 0


def test_a_class_that_is_commoner_in_the_pool_is_noticed():
    labels = np.repeat([0, 1, 2], [4500, 4500, 1000])
    probs = np.eye(3) * 0.7 + 0.1
    shift = unseen.class_shift(probs[labels], labels, probs[np.arange(9000) % 3])
    np.testing.assert_allclose(np.exp(shift), [0.74, 0.74, 3.33], rtol=0.15)


def test_a_model_that_knows_train_by_heart_is_not_taken_at_its_word(tmp_path):
    _, labels = clustered(1500, seed=0)
    perfect = 9 * np.eye(4)[labels] + 0.5 * np.random.default_rng(2).normal(size=(1500, 4))
    _, truth = clustered(800, seed=1)
    shaky = 2.5 * np.eye(4)[truth] + 1.5 * np.random.default_rng(3).normal(size=(800, 4))
    project, _ = make(tmp_path, {"logits": perfect}, {"logits": shaky}, drop=["features"])
    assert score(project, truth) > 0.9 > 0.65 > score(project, truth, "deepgini")
    assert Session(tmp_path / "p").signals.get(SECOND_GUESSES, "pool").trust.weights[0] < 1
