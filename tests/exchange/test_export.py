import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

import dlprio_core as dp
from dlprio_core.data.tables import read_rows
from tests.samples import CLASSES, coloured, labels_by_id, write_images, write_net, write_npz


@pytest.fixture
def reviewed(small):
    faults = {"v": "cat", "w": "dog", "x": dp.UNUSABLE, "y": dp.UNSURE}
    small.queue("faults").record(faults, annotator="ana")
    failures = {"a": "dog", "b": "dog", "c": dp.AMBIGUOUS}
    small.queue("failures").record(failures, annotator="ana")
    return small


def rows(path, *columns):
    return pd.read_csv(path, dtype=str, keep_default_na=False)[list(columns)].to_numpy().tolist()


def test_a_folder_export_corrects_drops_and_lists(reviewed, tmp_path):
    reviewed.export(tmp_path / "out")
    assert rows(tmp_path / "out/corrected-labels.csv", "id", "label", "status") == [
        ["v", "cat", "confirmed"],
        ["w", "dog", "corrected"],
        ["y", "dog", "unsure"],
        ["a", "dog", "labelled"],
        ["b", "dog", "labelled"],
        ["e", "cat", "unreviewed"],
    ]
    failures = rows(tmp_path / "out/confirmed-failures.csv", "id", "label", "predicted")
    assert failures == [["a", "dog", "cat"]]
    listed = rows(tmp_path / "out/dropped-and-unsure.csv", "id", "status")
    assert listed == [["x", "unusable"], ["y", "unsure"], ["c", "ambiguous"]]
    assert len(rows(tmp_path / "out/verdicts.csv", "id")) == 7


def test_one_file_holds_every_item(reviewed, tmp_path):
    reviewed.export(tmp_path / "all.csv")
    table = pd.read_csv(tmp_path / "all.csv").set_index("id")
    assert len(table) == 10
    assert list(table.index[table["fault"]]) == ["w", "x"]
    assert list(table.index[table["failure"]]) == ["a"]


def test_nothing_is_overwritten_unasked(reviewed, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/verdicts.csv").write_text("mine")
    with pytest.raises(dp.DlprioError, match=r"verdicts\.csv exists"):
        reviewed.export(tmp_path / "out")
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["mine"]
    assert len(reviewed.export(tmp_path / "out", overwrite=True)) == 4


def test_formulas_stay_text_and_read_back_exactly(tmp_path):
    ids, classes = ["007", "@x"], ["=SUM(A1)", 'é,"b"']
    train = write_npz(
        tmp_path / "t.npz", logits=[[2, 1], [1, 2]], ids=ids, labels=[0, 1], classes=classes
    )
    dp.Project.create(tmp_path / "p", train).export(tmp_path / "all.csv")
    assert rows(tmp_path / "all.csv", "id", "label") == [["007", "'=SUM(A1)"], ["'@x", classes[1]]]
    assert [row[1:3] for _, row in read_rows(tmp_path / "all.csv")[1:]] == [
        ["007", classes[0]],
        ["@x", classes[1]],
    ]


@pytest.mark.parametrize("format", ["csv", "verdicts", "duplicates"])
def test_a_file_of_another_kind_is_not_made_a_folder(reviewed, tmp_path, format):
    with pytest.raises(dp.DlprioError, match=r"suffix: \.csv, \.jsonl, \.parquet"):
        reviewed.export(tmp_path / "results.xlsx", format=format)
    assert not (tmp_path / "results.xlsx").exists()


def states_during(monkeypatch, folder, copies, run):
    """Copy `folder` before each step that changes the disk, as `kill -9` would leave it there."""
    taken = []

    def watched(step):
        def call(path, *more, **options):
            if not watching and folder in Path(path).parents:
                watching.append(True)
                taken.append(shutil.copytree(folder, copies / str(len(taken))))
                watching.clear()
            return step(path, *more, **options)

        return call

    watching = []
    with monkeypatch.context() as patch:
        for name in ("replace", "rename", "unlink", "mkdir", "rmdir"):
            patch.setattr(os, name, watched(getattr(os, name)))
        run()
    by_visible_files = {tuple(sorted(p.name for p in s.glob("out/[!.]*"))): s for s in taken}
    return list(by_visible_files.values())


def contents(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


@pytest.mark.parametrize("overwrite", [True, False])
def test_a_killed_export_mixes_no_tables_and_is_finished_by_running_it_again(
    reviewed, tmp_path, monkeypatch, overwrite
):
    place, old = tmp_path / "place", {}
    place.mkdir()
    if overwrite:
        old = {path.name: path.read_bytes() for path in reviewed.export(place / "out")}
    reviewed.queue("failures").record({"d": "cat", "c": dp.UNUSABLE}, annotator="ana")
    states = states_during(
        monkeypatch, place, tmp_path, lambda: reviewed.export(place / "out", overwrite=overwrite)
    )
    for state in states:
        tables = (state / "out").glob("*.csv")
        assert len({path.read_bytes() == old.get(path.name) for path in tables}) <= 1
        reviewed.export(state / "out", overwrite=overwrite)
        assert contents(state) == contents(place)
    assert len(states) >= 4


def test_a_killed_folder_export_is_finished_by_running_it_again(tmp_path, monkeypatch):
    train = write_npz(tmp_path / "t.npz", images=coloured([0, 1]), labels=["a", "b"])
    project, place = dp.Project.create(tmp_path / "p", train, embedder="none"), tmp_path / "place"
    (place / "out").mkdir(parents=True)
    states = states_during(
        monkeypatch,
        place,
        tmp_path,
        lambda: project.export(place / "out", "folder", overwrite=True),
    )
    whole = contents(place)
    for state in (*states, place):
        assert contents(state / "out") in ({}, contents(place / "out"))
        project.export(state / "out", "folder", overwrite=True)
        assert contents(state) == whole
    (place / "out/mine.txt").write_text("")
    with pytest.raises(dp.DlprioError, match="new or empty"):
        project.export(place / "out", "folder", overwrite=True)


@pytest.mark.parametrize("format", ["folder", "fiftyone"])
def test_every_name_gets_a_place_of_its_own_on_any_disk(tmp_path, load, format):
    classes = ["a/b", "a%2Fb", "CON", "Cat", "cat", "README.md", "é" * 200, "é" * 201]
    ids = ["é" * 300, "é" * 301, "nul", "COM1.x.png", "x.png", "y/x.png/x.png", "z/" * 3000 + "x"]
    labels = [*classes, *["cat"] * len(ids)]
    images = coloured([0] * len(labels))
    train = write_npz(
        tmp_path / "t.npz",
        images=images,
        ids=[*"abcdefgh", *ids],
        labels=list(map(classes.index, labels)),
        classes=classes,
    )
    (out,) = dp.Project.create(tmp_path / "p", train, embedder="none").export(
        tmp_path / "o", format
    )
    paths = [path.relative_to(out) for path in out.rglob("*")]
    assert len({str(path).casefold() for path in paths}) == len(paths)
    assert not {path.name.split(".")[0].upper() for path in paths} & {"CON", "NUL", "COM1"}
    assert sum((out / path).is_file() and path.suffix == ".png" for path in paths) == len(labels)
    if format == "fiftyone":
        assert sorted(labels_by_id(load(out)).values()) == sorted(labels)
        return
    rows = [json.loads(line) for line in (out / "metadata.jsonl").read_text().splitlines()]
    folders = {(row["label"], row["file_name"].split("/")[0]) for row in rows}
    assert len(folders) == len({folder for _, folder in folders}) == len(classes)
    assert {("a/b", "a%2Fb"), ("a%2Fb", "a%252Fb"), ("CON", "%43ON"), ("cat", "cat~2")} < folders


def test_a_file_whose_name_is_not_utf8_is_exported(tmp_path):
    folder = write_images(tmp_path / "data", [os.fsdecode(b"red/caf\xe9.png"), "blue/b.png"])
    project = dp.Project.create(
        tmp_path / "p", folder, None, write_net(tmp_path), embedder="none", classes=CLASSES
    )
    assert len(list(project.export(tmp_path / "out", "folder")[0].glob("red/caf%*.png"))) == 1
    assert "caf%E9.png" in project.export(tmp_path / "t.json", "label-studio")[0].read_text()


def test_moved_and_unmoved_files_of_a_class_share_its_folder(tmp_path):
    folder = write_images(tmp_path / "data", ["a:b/1.png", "c/2?.png", "c/3.png"])
    project = dp.Project.create(tmp_path / "p", folder, embedder="none")
    project.queue("faults").record({"c/2?.png": "a:b"}, annotator="ana")
    (out,) = project.export(tmp_path / "out", "folder")
    found = sorted(str(path.relative_to(out)) for path in out.rglob("*.png"))
    assert found == ["a%3Ab/1.png", "a%3Ab/2%3F.png", "c/3.png"]
