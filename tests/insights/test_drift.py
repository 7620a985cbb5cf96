import json
import shutil

import numpy as np
import pytest

import dlprio_core as dp
from dlprio_core.cli import main
from dlprio_core.numerics.shift import shift
from tests.samples import CLASSES, clustered, coloured, write_net, write_npz


def write_pool(path, count, odd=0):
    """The same first items whatever the count. The last `odd` ones come from elsewhere."""
    arrays = {name: values[:count] for name, values in clustered(900, 1)[0].items()}
    arrays["embeddings"][count - odd :, 8] += 7
    return write_npz(path, ids=np.arange(count).astype(str), **arrays)


def test_added_items_are_held_against_train_and_the_audited_pool(tmp_path, capsys):
    arrays, truth = clustered(400, 0)
    train, pool = write_npz(tmp_path / "t.npz", labels=truth, **arrays), tmp_path / "pool.npz"
    project = dp.Project.create(tmp_path / "p", train, write_pool(pool, 400))
    project.scan()
    assert project.drift().headline == "The pool's 400 items show no difference from train."
    project.queue("failures").next_batch("ana")
    write_pool(pool, 600, odd=40)
    project.scan()
    project.scan()  # which adds nothing, and so forgets nothing
    drift = dp.Project.open(tmp_path / "p").drift()
    assert drift.headline == "The 200 new items differ from train and from the audited pool."
    assert 25 <= len(drift.ids) <= 55 and np.mean(np.array(drift.ids, int) >= 560) > 0.8
    assert main(["status", str(tmp_path / "p"), "--json"]) == 0
    out, err = capsys.readouterr()
    assert [row["drift"] for row in json.loads(out)] == [True, None] and drift.headline in err
    assert drift.headline in project.report().read_text()

    arrays = dict(np.load(pool))
    more = {
        name: np.concatenate([values, values[:1] + 1])
        for name, values in arrays.items()
        if name != "ids"
    }
    write_npz(pool, ids=np.arange(601).astype(str), **more)
    project.scan()
    assert project.drift().headline.startswith("The 201 new items differ")


def test_a_replaced_pool_says_that_nothing_was_compared(tmp_path):
    pool = write_npz(tmp_path / "pool.npz", **clustered(100, 0)[0])
    project = dp.Project.create(tmp_path / "p", pool=pool)
    project.scan()
    assert project.drift() is None
    write_npz(pool, **clustered(100, 1)[0])
    project.scan()
    assert "have replaced all earlier ones" in project.drift().headline


def test_like_items_seldom_raise_an_alarm_and_a_crowded_class_does():
    def vectors(count, seed):
        return clustered(count, seed)[0]["embeddings"]

    assert (
        sum(shift(vectors(300, seed), vectors(150, 99 + seed)).differs for seed in range(40)) <= 2
    )
    arrays, truth = clustered(900, 1)
    assert shift(vectors(300, 0), arrays["embeddings"][truth == 0]).differs


@pytest.mark.slow
def test_a_cache_that_has_lost_the_models_features_asks_for_a_scan(tmp_path):
    truth = np.arange(30) % 3
    pool = write_npz(tmp_path / "pool.npz", images=coloured(truth), classes=CLASSES)
    dp.Project.create(tmp_path / "p", None, pool, write_net(tmp_path), embedder="none").scan()
    shutil.rmtree(tmp_path / "p/cache/signals/outputs")
    with pytest.raises(dp.DlprioError, match="needs a scan"):
        dp.Project.open(tmp_path / "p").drift()
