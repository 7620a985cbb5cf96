"""What the default guard flags on new data, whatever its project has."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.special import softmax
from scipy.stats import binom

import dlprio_core as dp
from dlprio_core.cli import main
from dlprio_core.monitors.guard import budget
from tests.monitors.test_guard import LEFT_NET, POOL, built, halves
from tests.samples import CLASSES, coloured, write_net, write_npz

WIDTH = 48


def drawn(count, seed, classes=10, noise=1.3):
    """A linear model's logits and features, with the truth. Less noise is for learnt items."""
    generator, truth = np.random.default_rng(seed), np.arange(count) % classes
    features = 4 * np.eye(classes, WIDTH)[truth] + noise * generator.normal(size=(count, WIDTH))
    return {"logits": logits_of(features, classes), "features": features, "labels": truth}


def logits_of(features, classes=10):
    return 2 * features[:, :classes]


def without(arrays, *names):
    return {name: array for name, array in arrays.items() if name not in names}


def exported(folder, train, pool=None):
    return dp.Project.create(folder / "p", train, pool).export_guard(folder / "guard")


def verdicts(file, features, classes=10):
    guard = dp.Guard(file, lambda given: (logits_of(given, classes), given))
    return np.array([result.verdict for result in guard(features)])


def shares(file, classes=10):
    """Of new correct predictions, those rejected and those not accepted; and the failures flagged,
    less those that a softmax threshold with the same false alarms flags."""
    new = drawn(10_000, 9, classes)
    found, sureness = verdicts(file, new["features"], classes), softmax(new["logits"], 1).max(1)
    right, flagged = new["logits"].argmax(axis=1) == new["labels"], found != "accept"
    unsure = sureness < np.quantile(sureness[right], flagged[right].mean())
    lead = flagged[~right].mean() - unsure[~right].mean()
    return (found == "reject")[right].mean(), flagged[right].mean(), lead


@pytest.mark.parametrize(
    ("classes", "count", "lacking", "least"),
    [(10, 1000, (), 0.06), (37, 3700, (), 0.06), (10, 1000, ("labels", "features"), 0.03)],
)
def test_a_pool_sets_limits_that_hold_on_new_data(tmp_path, classes, count, lacking, least):
    train = without(drawn(count, 0, classes, noise=0.5), *lacking[1:])
    file = exported(tmp_path, train, without(drawn(2000, 1, classes), *lacking))
    rejected, not_accepted, lead = shares(file, classes)
    assert 0 < rejected <= 0.02 and least < not_accepted <= 0.1 and lead > -0.05


@pytest.mark.parametrize("wrong_labels", [0, 0.3])
def test_failures_in_train_tell_how_many_an_unlabelled_pool_holds(tmp_path, wrong_labels):
    train, pool = drawn(10_000, 0), without(drawn(4000, 1), "labels")
    changed = np.random.default_rng(0).random(10_000) < wrong_labels
    train["labels"] = (train["labels"] + changed) % 10
    rejected, not_accepted, lead = shares(exported(tmp_path, train, pool))
    assert rejected <= 0.02 and 0.06 < not_accepted <= 0.1 and lead > -0.05


@pytest.mark.parametrize(
    ("count", "noise", "pooled"),
    [(1000, 1.3, 0), (1000, 1.0, 0), (1000, 1.0, 100), (60, 1.3, 0), (10, 1.3, 0), (10, 1.3, 10)],
)
def test_the_budget_holds_with_no_pool_to_speak_of(tmp_path, count, noise, pooled):
    train = drawn(count, 0, noise=noise)
    train["logits"] = train["logits"] + 2 * (noise < 1.3) * np.eye(10)[train["labels"]]
    file = exported(tmp_path, train, drawn(pooled, 1) if pooled else None)
    rejected, not_accepted, lead = shares(file)
    assert rejected <= 0.02 and 0 < not_accepted <= 0.1
    assert lead > -0.05 or noise < 1.3  # a learnt train split hides where the budget is best spent


def test_a_train_split_that_was_not_learnt_by_heart_is_trusted_further(tmp_path):
    rejected, not_accepted, lead = shares(exported(tmp_path, drawn(5000, 0)))
    assert rejected <= 0.02 and 0.04 < not_accepted <= 0.1 and lead > -0.05


def test_wrong_labels_do_not_make_a_learnt_train_split_look_like_new_data(tmp_path):
    train = without(drawn(2000, 0, noise=1.0), "features")
    train["logits"] = train["logits"] + 5 * np.eye(10)[train["labels"]]
    train["labels"][::10] = 1
    assert shares(exported(tmp_path, train))[1] <= 0.1


def test_training_items_drawn_to_one_spot_leave_room_up_to_the_boundary(tmp_path):
    generator, labels = np.random.default_rng(0), np.arange(600) % 2
    logits = 8 * np.eye(2)[labels] + generator.normal(0, 0.01, (600, 2))
    guard = dp.Guard(exported(tmp_path, {"logits": logits, "labels": labels}), np.array)
    found = [result.verdict for result in guard([[6, 2], [4.1, 3.9], [20, 12]])]
    assert found == ["accept", "uncertain", "reject"]


def test_a_pool_alone_serves_for_both_the_boxes_and_the_limits(tmp_path):
    rejected, not_accepted, _ = shares(exported(tmp_path, None, without(drawn(1000, 1), "labels")))
    assert 0 < rejected <= 0.02 and 0.02 < not_accepted <= 0.1


def test_foreign_inputs_are_rejected_though_the_model_is_sure_of_them(tmp_path, caplog):
    file, foreign = exported(tmp_path, drawn(1000, 0), drawn(1000, 1)), drawn(400, 2)["features"]
    assert verdicts(file, foreign).size and "rejected" not in caplog.text
    foreign[:, 10:] *= 2.5  # no logit changes
    assert (verdicts(file, foreign) == "reject").mean() > 0.95
    assert caplog.text.count("of the last 400 inputs") == 1


@pytest.mark.parametrize("lacking", [(), ("features",)])
def test_copies_of_training_items_in_the_pool_do_not_count(tmp_path, lacking):
    train, new = without(drawn(2000, 0, noise=0.5), *lacking), drawn(500, 1)
    pool = {name: np.concatenate([train[name], new[name]]) for name in train}
    rejected, not_accepted, _ = shares(exported(tmp_path, train, pool))
    assert rejected <= 0.02 and not_accepted <= 0.1


@pytest.mark.parametrize("reviewed", ["learnt", "taken out"])
def test_a_pool_whose_doubtful_items_have_gone_sets_no_limits(tmp_path, capsys, reviewed):
    pool, ids = without(drawn(1500, 1), "features"), np.arange(1500).astype(str)
    truth, path = pool.pop("labels"), write_npz(tmp_path / "pool.npz", ids=ids, **pool)
    project = dp.Project.create(tmp_path / "p", without(drawn(1000, 0), "features"), path)
    queue, doubtful = project.queue("failures", "deepgini"), []
    for _ in range(2):
        doubtful += (rows := queue.next_batch(annotator="ana")["id"].astype(int).tolist())
        queue.record({str(row): str(truth[row]) for row in rows}, annotator="ana")
    pool["logits"][doubtful, truth[doubtful]] += 15
    kept = np.setdiff1d(np.arange(1500), doubtful if reviewed == "taken out" else [])
    write_npz(path, ids=ids[kept], logits=pool["logits"][kept])
    assert main(["scan", str(tmp_path / "p"), "--detach"]) == 0
    assert main(["monitor", "export", str(tmp_path / "p")]) == 0
    assert "not known, since the pool's reviewed items" in capsys.readouterr().err
    rejected, not_accepted, _ = shares(tmp_path / "p/guard.safetensors")
    assert rejected <= 0.02 and not_accepted <= 0.1


def test_verdicts_take_unusable_items_out_of_the_calibration(tmp_path):
    pool = without(drawn(1000, 1), "labels")
    pool["features"][:50, 10:] *= 2.5
    project = dp.Project.create(tmp_path / "p", drawn(1000, 0), pool)
    before = verdicts(project.export_guard(tmp_path / "guard"), pool["features"][:50])
    project.queue("failures").record(dict.fromkeys(map(str, range(50)), dp.UNUSABLE), "ana")
    after = verdicts(project.export_guard(tmp_path / "guard"), pool["features"][:50])
    assert (before == "reject").mean() < 0.3 and (after == "reject").all()


def test_relations_share_the_budget_unless_they_are_named(tmp_path, capsys):
    def brittle(count, seed):
        """One in five breaks under `dilation`, which no training item does."""
        images = halves(np.arange(count) % 3, seed)
        images[::5, :, :5] = POOL[0, :, :5]
        return images

    train = {"images": halves(np.arange(90) % 3, 0), "labels": np.arange(90) % 3}
    folder, model = tmp_path / "p", write_net(tmp_path, LEFT_NET)
    dp.Project.create(folder, train, {"images": brittle(300, 1)}, model, None, "none")

    def export(use):
        with (folder / "project.toml").open("a") as settings:
            settings.write(use)
        assert main(["monitor", "export", str(folder)]) == 0
        results = dp.Guard(folder / "guard.safetensors", built(LEFT_NET)[0])(brittle(500, 2))
        return np.mean([r.verdict != "accept" for r in results]), capsys.readouterr().err

    not_accepted, said = export("")
    assert not_accepted <= 0.1 and "Left out, to keep to the budget" in said
    assert "rejects at most 2% and fails to accept at most 10%" in said
    not_accepted, said = export('[relations]\nuse = ["dilation"]')
    assert not_accepted >= 0.2 and "over the budget" in said and "at most" not in said


def test_a_project_with_no_correct_prediction_is_refused_by_name(tmp_path):
    with pytest.raises(dp.DlprioError, match="every item is a known failure"):
        exported(tmp_path, {"logits": np.eye(3), "labels": [1, 2, 0]})


def test_logits_near_a_boundary_are_not_taken_for_probabilities(tmp_path):
    guard = dp.Guard(exported(tmp_path, without(drawn(300, 0, 2), "features")), np.array)
    assert guard([[0.1, 0.88]])[0].probabilities == pytest.approx(softmax([0.1, 0.88]))


def test_the_file_holds_no_item(tmp_path):
    labels = np.r_[np.arange(98) % 2, 2]  # one class has a single item
    images = coloured(labels)
    train, model = {"images": images, "labels": labels, "classes": CLASSES}, write_net(tmp_path)
    file = dp.Project.create(tmp_path / "p", train, None, model, None, "none").export_guard(
        tmp_path / "guard"
    )
    features = images.mean(axis=(1, 2)) / 255
    vectors = np.r_[features, 8 * features[:, ::-1]]
    for array in load_file(file).values():
        assert np.abs(array[:, None] - vectors).max(axis=2).min() > 1e-5
    assert not any(image.tobytes()[:24] in file.read_bytes() for image in images)


@pytest.mark.parametrize("count", [43, 44, 227, 228, 2000])
@pytest.mark.parametrize("share", [0.02, 0.1])
def test_the_allowance_is_the_largest_that_a_greater_share_would_rarely_give(count, share):
    allowance = budget.allowed(count, share)
    assert binom.cdf(allowance, count, share) <= 0.01 < binom.cdf(allowance + 1, count, share)
    assert (allowance >= 0) == (count >= budget.fewest_for(share))
