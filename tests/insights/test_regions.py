import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import dlprio_core as dp
from dlprio_core.cli import main
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.insights import lasso, slices
from dlprio_core.insights.rates import Rates, rate
from dlprio_core.insights.regions import dense_groups, regions
from dlprio_core.learning import versions
from dlprio_core.numerics.hierarchy import Tree
from dlprio_core.session import Session
from dlprio_core.signals import map as flat
from dlprio_core.tasks.classification import mistakes
from tests.samples import CLASSES, NET, clustered, write_images, write_net, write_npz


def rates_of(project):
    return Rates.of(project._session.queue(FAILURES))


def test_a_planted_weakness_is_the_first_region(tmp_path):
    generator, truth = np.random.default_rng(0), np.arange(2000) % 4
    planted = np.flatnonzero(truth == 3)[:60]
    logits = 5 * np.eye(4)[truth] + generator.normal(size=(2000, 4))
    vectors = 4 * np.eye(4, 12)[truth] + generator.normal(size=(2000, 12))
    logits[planted, 1] += 7
    vectors[planted, 8] += 7
    pool = write_npz(tmp_path / "pool.npz", logits=logits, embeddings=vectors)
    project = dp.Project.create(tmp_path / "p", pool=pool)
    queue = project.queue("failures")
    queue.record({i: str(truth[int(i)]) for i in queue.next_batch("ana")["id"]}, "ana")
    first = regions(rates_of(project))[0]
    assert np.isin(first.rows, planted).mean() > 0.9 and len(first.rows) > 40
    assert first.confusion == ("3", "1")
    assert first.rate.low <= (logits.argmax(axis=1) != truth)[first.rows].mean() <= first.rate.high


def test_scattered_failures_make_no_region():
    generator = np.random.default_rng(0)
    tree = Tree.grow(generator.normal(size=(2000, 8)), 0)
    assert tree.sums(np.ones(2000))[-1] == len(tree.rows(2 * len(tree.merges))) == 2000
    assert dense_groups([tree], (generator.random(2000) < 0.2) * 1.0, np.ones(2000, bool)) == []


def test_only_audits_vouch_for_the_rankers_chances_or_overrule_them():
    chances, first = np.full(500, 0.05), np.arange(500)
    none, known = first < 0, first < 30
    blind = rate(chances, none, none, none)
    assert blind.value == pytest.approx(0.05, abs=0.01) and blind.high > 0.6
    assert rate(chances, known, first < 1, known).high < 0.15
    corrected = rate(chances, known, first < 24, known)
    assert 0.55 < corrected.low < 0.8 < corrected.high
    assert rate(chances, known, first < 24, none).value == pytest.approx(0.095, abs=0.01)


def test_any_other_column_slices_the_results(tmp_path):
    rows = [
        f"{i},{'ab'[i % 4 == 0]},0.9,0.1,{'day' if i % 2 else 'night'},{i / 10}" for i in range(60)
    ]
    (tmp_path / "t.csv").write_text("\n".join(["id,label,prob_a,prob_b,time,speed", *rows]))
    rates = rates_of(dp.Project.create(tmp_path / "p", pool=tmp_path / "t.csv"))
    columns = slices.columns(rates)
    assert list(columns) == ["time", "speed"]
    found = [(g.title, len(g.rows), g.rate.value) for g in slices.slices(rates, columns["time"])]
    assert found == [("night", 30, 0.5), ("day", 30, 0)]
    assert ("0 to 0.9", 10) in [
        (g.title, len(g.rows)) for g in slices.slices(rates, columns["speed"])
    ]


def test_metadata_follows_its_items_from_an_npz_or_a_labels_file(tmp_path):
    logits = [[1, 0], [np.nan, 0], [0, 1]]
    pool = write_npz(
        tmp_path / "a.npz", logits=logits, site=["x", "y", "\udce9"], other=np.ones((3, 2))
    )
    (tmp_path / "l.csv").write_text("id,label,camera\n2,0,left\n0,1,right")
    project = dp.Project.create(tmp_path / "p", pool=pool, pool_labels=tmp_path / "l.csv")
    metadata = project._session.dataset.split("pool").metadata
    assert metadata.to_dict("list") == {"site": ["x", "\\udce9"], "camera": ["right", "left"]}


def test_dates_and_gaps_get_slices_of_their_own():
    cells = pd.Series([f"2026-03-{day:02}" for day in range(1, 31)] + ["", "n/a"])
    names = slices.binned(cells)
    assert list(names[[0, 4, 30, 31]]) == [*["2026-03-01 to 2026-03-05"] * 2, "(empty)", "n/a"]


def test_codes_classes_and_a_frequent_value_are_not_lumped_into_ranges():
    codes = pd.Series([f"{n:03}" for n in range(20)])
    assert slices.binned(codes).nunique() == 20
    assert slices.binned(codes.str.lstrip("0").astype("category")).nunique() == 20
    sparse = slices.binned(pd.Series(["0"] * 90 + [str(1700000000000 + n) for n in range(18)]))
    assert list(sparse[[0, 90]]) == ["0", "1700000000000 to 1700000000002"]


def test_the_distance_ratio_is_the_papers():
    centroids, vectors = np.array([[0.0, 0], [10, 0]]), np.array([[2.0, 0], [5, 3], [8, 0]])
    ratios = mistakes.distance_ratios(vectors, np.zeros(3, int), np.ones(3, int), centroids)
    assert ratios == pytest.approx([0.25, 1, 4])
    placed = mistakes.Mistakes(np.array([7, 8, 9]), ratios, np.array([0.95, 0.5, 0.99]))
    assert (list(placed.kinds), list(placed.confident)) == ([0, 1, 2], [9, 7])


def test_each_method_is_counted_without_the_labels(tmp_path):
    (train, labels), (pool, truth) = clustered(400, seed=1), clustered(500, seed=0)
    train = write_npz(tmp_path / "train.npz", labels=labels, **train)
    labelled = write_npz(tmp_path / "pool.npz", labels=truth, **pool)
    rates = rates_of(dp.Project.create(tmp_path / "p", train, labelled))
    budget, table = mistakes.found_by_method(rates, mistakes.Mistakes.of(rates))
    fails = pool["logits"].argmax(axis=1) != truth
    probs = torch.tensor(pool["logits"]).softmax(1).numpy()
    by_gini = fails[np.argsort((probs**2).sum(axis=1))[: fails.sum()]].sum()
    totals = table.set_index("method").sum(axis=1)
    assert (budget, totals["DeepGini"]) == (fails.sum(), by_gini)
    assert totals["Combined"] > 2 * by_gini
    assert mistakes.confusions(rates).query("true == 3 and claimed == 0")["count"].item() == sum(
        (truth == 3) & (pool["logits"].argmax(axis=1) == 0)
    )


def test_a_lasso_takes_what_lies_inside_a_hollow_shape():
    outline = np.array([[0, 0], [6, 0], [6, 6], [4, 6], [4, 2], [2, 2], [2, 6], [0, 6.0]])
    assert list(lasso.inside(np.array([[1, 5], [3, 5], [3, 1], [5, 5], [7, 1.0]]), outline)) == [
        0,
        2,
        3,
    ]


def test_a_crowded_map_draws_the_reviewed_items_and_a_sample():
    rows = lasso.drawn_rows(np.arange(1000) % 2 == 0, np.arange(1000) < 40, 100)
    assert len(set(rows)) == 100 and set(rows) >= set(range(0, 40, 2)) and not (rows % 2).any()


@pytest.mark.parametrize("count", [1, 9, 12, 400])
def test_the_map_keeps_clusters_apart_beyond_its_sample(count, monkeypatch):
    monkeypatch.setattr(flat, "PROJECTED", 150)
    sides = np.arange(count) % 2
    vectors = 9.0 * sides[:, None] + np.random.default_rng(0).normal(size=(count, 5))
    places = flat.flat_map(vectors.astype(np.float32), 0, lambda *_: None)
    gaps = np.linalg.norm(places[:, None] - places, axis=2) + 1e9 * np.eye(count)
    assert (sides[gaps.argmin(axis=1)] == sides).all()


@pytest.mark.parametrize("count", [1, 5, 400])
def test_the_rough_map_keeps_groups_apart_and_hides_no_item(count):
    sides = np.arange(count) % 4
    vectors = 9.0 * np.eye(4)[sides] + np.random.default_rng(0).normal(size=(count, 4))
    places = flat.rough_map(Tree.grow(vectors, 0))
    assert len(np.unique(places, axis=0)) == count
    if count > 5:
        middles = np.array([places[sides == side].mean(axis=0) for side in range(4)])
        nearest = np.linalg.norm(places[:, None] - middles, axis=2).argmin(axis=1)
        assert (nearest == sides).mean() > 0.95


def test_a_replaced_model_stays_as_a_version(small, session, tmp_path):
    small.scan()  # it predicts cat, dog, unusable, unusable, cat; and `e` is labelled cat
    small.queue("failures").record({"a": "dog", "b": "dog", "c": "cat"}, "ana")
    write_npz(tmp_path / "pool.npz", ids=list("dcba"), probs=np.eye(3)[[0, 1, 0, 1]])
    small.scan()
    shutil.rmtree(tmp_path / "small/cache")
    queue = Session(tmp_path / "small").queue(FAILURES)
    (before, after), own = versions.versions(queue)
    changes = versions.Changes.between(before.predicted, after.predicted, queue.known())
    assert own is after
    assert [list(rows) for rows in vars(changes).values()] == [[3], [2], [1], [0]]


def test_other_weights_or_a_table_join_as_versions(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_images(tmp_path / "pool", ["red/a.png", "green/b.png", "blue/c.png"])
    dp.Project.create("p", pool="pool", model=write_net(tmp_path), embedder="none")
    exec(NET, code := {})
    state = code["build"]().state_dict()
    torch.save(state | {"4.bias": torch.tensor([0, 0, 99.0])}, "red.pt")
    (tmp_path / "v3.csv").write_text("id,label\na.png,blue\nb.png,green")
    settings = (tmp_path / "p/project.toml").read_text()
    assert main("versions p --weights red.pt".split()) == 0
    assert main("versions p --outputs v3.csv --name third".split()) == 0
    lines = [line.rpartition('",')[2] for line in capsys.readouterr().out.splitlines()[-3:]]
    third = "0.333333"
    assert lines == [
        "True,3,1.0,1.0,1.0,0,0,0,0",
        f"False,3,{third},{third},{third},0,2,0,0",
        "False,2,,,,0,1,0,0",
    ]
    assert (tmp_path / "p/project.toml").read_text() == settings
    (tmp_path / "v3.csv").write_text("id,label\na.png,bleu")
    assert main("versions p --outputs v3.csv".split()) == 2
    assert 'Did you mean "blue"' in capsys.readouterr().err
    write_npz(tmp_path / "v4.npz", logits=np.ones((9, 3)))
    assert main("versions p --outputs v4.npz".split()) == 2
    assert "9 rows and no ids" in capsys.readouterr().err


def test_the_report_is_one_file_in_which_text_stays_text(colours, tmp_path):
    project = dp.Project.open(shutil.copytree(colours, tmp_path / "<b>p"))
    project._session.set({"review": {"batch_size": 20}})
    queue = project.queue("failures")
    queue.record(dict.fromkeys(queue.next_batch("ana")["id"], CLASSES[0]), "ana")
    page = project.report().read_text()
    assert "&lt;b&gt;p" in page and "<script" not in page
    assert f"Failures found<b>{queue.estimate().found}</b>" in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    assert project.report() == tmp_path / "<b>p/report.html"
    with pytest.raises(dp.DlprioError, match="not a report"):
        project.report(tmp_path / "<b>p/project.toml")


def test_a_tiny_project_of_outputs_alone_has_a_report(small):
    assert "Not known yet" in small.report().read_text()
