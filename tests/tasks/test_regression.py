import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dlprio_core as dp
from dlprio_core.core.queue_kinds import FAULTS
from dlprio_core.data.numbers import parse, spell
from dlprio_core.data.tables import read_rows
from dlprio_core.insights.checks import warnings_for
from dlprio_core.ranking.registry import rankers_of
from dlprio_core.session import Session
from dlprio_core.tasks.regression import TASK
from dlprio_core.tasks.regression.overlays import landmark_unit
from tests.samples import POINT_NET, dotted, write_images, write_net, write_npz


@pytest.fixture
def points(tmp_path):
    """Item 3's first x is 6 pixels out, item 4's first y is 9, and item 5 has no targets."""
    images, targets = dotted(80)
    targets[3, 0], targets[4, 1], targets[5] = targets[3, 0] + 6, targets[4, 1] + 9, np.nan
    train = write_npz(tmp_path / "t.npz", images=images, targets=targets)
    model = write_net(tmp_path, POINT_NET)
    return dp.Project.create(tmp_path / "p", train, model=model, embedder="none"), targets


@pytest.mark.parametrize("method", rankers_of(FAULTS, TASK))
def test_every_fault_ranker_ranks_a_regression(points, method):
    project, targets = points
    queue = project.queue("faults", method)
    queue.record({"0": targets[0], "4": dp.WRONG}, annotator="ana")
    ranking = queue.ranking()
    assert sorted(map(int, ranking["id"])) == [1, 2, 3, *range(6, 80)]
    assert ranking["reason"].str.fullmatch(r"[^{}]+\.").all()
    assert parse(ranking["label"][0]) == list(targets[int(ranking["id"][0])])
    assert method == "random" or ranking["id"][0] == "3"


def test_the_users_own_loss_decides(points, tmp_path):
    queue, targets = points[0].queue("faults", "loss"), points[1]
    assert list(queue.ranking()["id"][:2]) == ["4", "3"]
    Session(tmp_path / "p").set({"model": {"loss": f"{tmp_path / 'net.py'}:across"}})
    first = queue.ranking().iloc[0]
    gaps = np.abs(parse(first["predicted"]) - targets[3])
    assert (first["id"], first["score"]) == ("3", pytest.approx(gaps[::2].sum(), abs=0.01))


def test_verdicts_are_values_and_the_export_applies_them(points, tmp_path):
    project, targets = points
    queue = project.queue("faults")
    label = queue.ranking().set_index("id")["label"]["1"]
    answers = {"0": targets[0].astype("f4"), "1": label, "3": [1, 2, 3.5, 4], "4": "wrong"}
    queue.record(answers, annotator="ana")
    assert queue.estimate().found == 2
    stored = [list(targets[0]), list(targets[1]), [1, 2, 3.5, 4], dp.WRONG]
    assert list(project.verdicts()["answer"]) == stored
    project.export(tmp_path / "all.csv")
    rows = [row for _, row in read_rows(tmp_path / "all.csv")[1:]]
    assert [(row[2], row[5]) for row in rows[1:5]] == [
        (label, "confirmed"),
        (spell(targets[2]), "unreviewed"),
        ("[1, 2, 3.5, 4]", "corrected"),
        ("", "wrong"),
    ]
    for bad in ([1, 2], "cat", [1, 2, 3, np.nan], None):
        with pytest.raises(dp.DlprioError, match="is not 4 number"):
            queue.record({"6": bad}, annotator="ana")
    with pytest.raises(dp.DlprioError, match="only the faults queue"):
        project.queue("failures")


def test_a_replay_compares_values(points, tmp_path):
    truth = dotted(80)[1]
    np.save(tmp_path / "truth.npy", truth)
    table = Session(tmp_path / "p").simulate("faults", truth=tmp_path / "truth.npy").table()
    assert table.set_index("method").loc["fused", ["faults", "rauc"]].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("path,x,y\na.png,1.5,2\nb.png,,\nc.png,3,4", {}),
        ("path;nose_x;nose_y;camera\na.png;1,5;2;7\nb.png;NA;NA;7\nc.png;3;4;8", {}),
        ('path,target\na.png,"[1.5, 2]"\nb.png,\nc.png,"[3, 4]"', {}),
        ("path,age,w,h\na.png,9,1.5,2\nb.png,9,,\nc.png,9,3,4", {"label_column": "w,h"}),
    ],
)
def test_a_table_gives_targets(tmp_path, text, settings):
    write_images(tmp_path, ["a.png", "b.png", "c.png"])
    (tmp_path / "m.csv").write_text(text)
    changes = {"train": {"source": str(tmp_path / "m.csv"), **settings}}
    targets = Session.create(tmp_path / "p", changes).dataset.split("train").given["targets"]
    np.testing.assert_equal(targets, [[1.5, 2], [np.nan, np.nan], [3, 4]])


def test_a_joined_file_of_classes_leaves_no_word_of_a_regression(tmp_path):
    write_images(tmp_path, ["a.png", "b.png"])
    (tmp_path / "m.csv").write_text("path,weight\na.png,0.31\nb.png,0.72")
    (tmp_path / "classes.csv").write_text("id,label\na.png,cat\nb.png,dog")
    train = {"source": str(tmp_path / "m.csv"), "labels": str(tmp_path / "classes.csv")}
    dataset = Session.create(tmp_path / "p", {"train": train}).dataset
    assert (dataset.task.name, dataset.classes) == ("classification", ["cat", "dog"])
    expected = ['The files are read from "path".', "Labels are read from classes.csv."]
    assert dataset.split("train").notices == expected


def test_a_file_joined_to_predictions_gives_targets(tmp_path):
    train = write_npz(tmp_path / "t.npz", ids=["a", "b"], predictions=[1.0, 2.0])
    (tmp_path / "values.csv").write_text("id,label\nb,2.5\na,7")
    changes = {"train": {"source": str(train), "labels": str(tmp_path / "values.csv")}}
    labels = Session.create(tmp_path / "p", changes).dataset.labels("train")
    assert labels.values.tolist() == [[7], [2.5]]


def test_whole_numbers_are_classes_unless_the_task_says_otherwise(tmp_path):
    write_images(tmp_path, ["a.png", "b.png"])
    (tmp_path / "m.csv").write_text("path,age\na.png,31\nb.png,47")
    for task, expected in (("auto", "classification"), ("regression", "regression")):
        dp.Project.create(tmp_path / task, tmp_path / "m.csv", task=task)
        assert Session(tmp_path / task).dataset.task.name == expected
    (tmp_path / "m.csv").write_text("path,label\na.png,31\nb.png,old")
    with pytest.raises(dp.DlprioError, match='row 3: the target "old" is not a number'):
        dp.Project.create(tmp_path / "p", tmp_path / "m.csv", task="regression")


def test_predictions_alone_or_embeddings_alone_are_enough(tmp_path):
    inputs = np.random.default_rng(0).normal(size=(200, 3))
    exact = 1000 * inputs[:, 0] / np.linalg.norm(inputs, axis=1)
    targets = exact + 900 * (np.arange(200) == 17) + np.random.default_rng(1).normal(size=200)
    for name, array in (("predictions", exact), ("embeddings", inputs)):
        train = write_npz(tmp_path / f"{name}.npz", targets=targets, **{name: array})
        assert dp.Project.create(tmp_path / name, train).queue("faults").ranking()["id"][0] == "17"


def test_outputs_that_do_not_fit_the_targets_are_named(tmp_path):
    targets = np.arange(60.0).reshape(30, 2)
    with pytest.raises(dp.DlprioError, match=r"2 target\(s\) per item, but there are 1"):
        train = write_npz(tmp_path / "t.npz", targets=targets, predictions=targets[:, 0])
        dp.Project.create(tmp_path / "p", train)
    train = write_npz(tmp_path / "t.npz", targets=targets, predictions=targets / 60)
    dp.Project.create(tmp_path / "p", train)
    assert "same units" in warnings_for(Session(tmp_path / "p").signals)[0]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=4))
def test_values_read_back_exactly(values):
    assert parse(spell(values)) == values


def test_landmarks_are_recognised_by_where_they_lie():
    pixels, sizes = np.array([[10.0, 20, 150, 80]]), np.array([[200, 100]])
    units = [
        landmark_unit(t, sizes, "auto") for t in (pixels, pixels / 200, -pixels, pixels[:, :3])
    ]
    assert units == ["pixels", "fractions", "none", "none"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,200.5", "1,200", "(3.5)"], [1200.5, 1200, -3.5]),
        (["1.200,5", "1,200", "\N{MINUS SIGN}3"], [1200.5, 1.2, -3]),
        (["1 200,5", "0,250", "7"], [1200.5, 0.25, 7]),
        (["1.200", "2.500", "1e3"], [1.2, 2.5, 1000]),
        (["1,200", "2,500", "7"], None),
    ],
)
def test_targets_as_spreadsheets_write_them(tmp_path, cells, expected):
    write_images(tmp_path, ["0.png", "1.png", "2.png"])
    rows = [f"{row}.png;{cell}" for row, cell in enumerate(cells)]
    (tmp_path / "m.csv").write_text("\n".join(["path;price", *rows]), encoding="utf-8")
    changes = {"train": {"source": str(tmp_path / "m.csv")}, "task": "regression"}
    if expected is None:
        with pytest.raises(dp.DlprioError, match="decimals or thousands"):
            Session.create(tmp_path / "p", changes)
    else:
        split = Session.create(tmp_path / "p", changes).dataset.split("train")
        assert split.given["targets"][:, 0].tolist() == expected


def test_wrong_lapses_when_the_values_are_mended(points, tmp_path):
    project, targets = points
    project.queue("faults").record({"3": dp.WRONG, "4": dp.WRONG}, annotator="ana")
    targets[3, 0] -= 6
    write_npz(tmp_path / "t.npz", images=dotted(80)[0], targets=targets)
    project.scan()
    assert list(project.verdicts()["id"]) == ["4"]


def test_coordinates_beside_classes_and_a_pools_confidence_make_no_regression(tmp_path):
    write_images(tmp_path, ["a.png", "b.png"])
    (tmp_path / "t.csv").write_text("image,breed,x1,y1\na.png,pug,1,2\nb.png,chow,3,4")
    (tmp_path / "pool.csv").write_text("image,confidence\na.png,0.31\nb.png,0.72")
    dp.Project.create(tmp_path / "p", tmp_path / "t.csv", tmp_path / "pool.csv")
    assert Session(tmp_path / "p").dataset.classes == ["chow", "pug"]
