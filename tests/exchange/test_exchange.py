import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from torchvision.datasets import ImageFolder

import dlprio_core as dp
from dlprio_core.session import Session
from tests.samples import (
    CLASSES,
    coloured,
    encoded,
    labels_by_id,
    write_images,
    write_net,
    write_npz,
)

NAMES = [
    "blue/1.png",
    "blue/2.png",
    "green/1.png",
    "red/1.png",
    "red/deep/train.png",
    "red/train.png",
]
CORRECTED = ["red", None, "green", "red", "red", "red"]


@pytest.fixture
def reviewed(tmp_path):
    """blue/1.png is red, like a file of the same name; blue/2.png is unusable."""
    folder = write_images(tmp_path / "data", NAMES, [2, 0, 1, 2, 2, 2])
    pool = write_images(tmp_path / "new", ["a b.png", "c.png"], seed=1)
    project = dp.Project.create(tmp_path / "p", folder, pool, write_net(tmp_path), embedder="none")
    project.queue("faults").record({NAMES[0]: "red", NAMES[1]: dp.UNUSABLE}, annotator="ana")
    return project


def wanted(tmp_path):
    """Each kept file's content, name and corrected label."""
    pairs = zip(NAMES, CORRECTED, strict=True)
    return {((tmp_path / "data" / n).read_bytes(), Path(n).name, y) for n, y in pairs if y}


def test_imagefolder_and_datasets_load_the_corrected_folder(reviewed, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    import datasets

    (out,) = reviewed.export(tmp_path / "out", "folder")
    folder = ImageFolder(out)
    found = {(Path(p).read_bytes(), Path(p).name, folder.classes[y]) for p, y in folder.samples}
    assert found == wanted(tmp_path) and (out / "red/deep/train.png").exists()
    assert (out / "red/1.png").read_bytes() == (tmp_path / "data/red/1.png").read_bytes()
    cache, labels = str(tmp_path / "hf"), {n: y for n, y in zip(NAMES, CORRECTED, strict=True) if y}
    loaded = datasets.load_dataset(str(out), cache_dir=cache)["train"]
    assert {row["id"]: row["label"] for row in loaded if row["image"].size == (8, 8)} == labels
    for kind, reader in (("csv", "csv"), ("jsonl", "json"), ("parquet", "parquet")):
        file = str(reviewed.export(tmp_path / kind, kind)[0])
        table = datasets.load_dataset(reader, data_files=file, cache_dir=cache)["train"]
        assert dict(zip(table["id"], table["label"], strict=True)) == labels


def test_a_folder_export_overwrites_nothing_and_stays_out_of_the_source(reviewed, tmp_path):
    with pytest.raises(dp.DlprioError, match="new or empty"):
        reviewed.export(tmp_path / "p", "folder", overwrite=True)
    with pytest.raises(dp.DlprioError, match="sources"):
        reviewed.export(tmp_path / "data/copy", "fiftyone")


def test_fiftyones_layout_reads_back(reviewed, tmp_path, load):
    (out,) = reviewed.export(tmp_path / "out", "fiftyone")
    signals = load(out)
    found = labels_by_id(signals).items()
    assert {((out / "data" / n).read_bytes(), Path(n).name, y) for n, y in found} == wanted(
        tmp_path
    )
    assert signals.dataset.classes == CLASSES


def test_hostile_names_stay_inside_the_export(tmp_path):
    arrays = {"ids": ["../../x", "/y"], "labels": ["../up", "=SUM(A1)"]}
    train = write_npz(tmp_path / "t.npz", images=coloured([0, 1]), **arrays)
    project = dp.Project.create(tmp_path / "p", train, embedder="none")
    (out,) = project.export(tmp_path / "deep/out", "folder")
    assert sorted(str(p.relative_to(out)) for p in tmp_path.rglob("*.png")) == [
        "%2E.%2Fup/x.png",
        "=SUM(A1)/y.png",
    ]


@pytest.mark.parametrize(
    ("name", "encoding", "before", "after"),
    [
        (
            "m.csv",
            "cp1252",
            "März\r\nfile;label;note\r\na.png;0;x\r\nb.png;1;y\r\nc.png;2;=1+é\r\n",
            "März\r\nfile;label;note\r\na.png;2;x\r\nc.png;2;=1+é\r\n",
        ),
        (
            "m.tsv",
            "utf-16",
            "path\ty\na.png\tblue\nb.png\tRED\nc.png\tRED\n",
            "path\ty\na.png\tRED\nc.png\tRED\n",
        ),
        ("m.csv", "utf-8", "path,cam\na.png,1\nb.png,1\n", "path,cam,label\na.png,1,red\n"),
        (
            "m.jsonl",
            "utf-8",
            "".join(f'{{"path": "{n}.png", "label": 0, "k": [1]}}\n' for n in "ab"),
            '{"path": "a.png", "label": 2, "k": [1]}\n',
        ),
    ],
)
def test_a_manifest_goes_back_in_its_own_shape(tmp_path, name, encoding, before, after):
    write_images(tmp_path, ["a.png", "b.png", "c.png"])
    (tmp_path / name).write_bytes(before.encode(encoding))
    model = write_net(tmp_path)
    project = dp.Project.create(
        tmp_path / "p", None, tmp_path / name, model, None, "none", classes=CLASSES
    )
    project.queue("failures").record({"a.png": "red", "b.png": dp.UNUSABLE}, annotator="ana")
    (out,) = project.export(tmp_path / "out", "manifest")
    assert (out.name, out.read_bytes()) == (name, after.encode(encoding))
    (tmp_path / name).write_bytes(before.replace("a.png", "z.png").encode(encoding))
    with pytest.raises(dp.DlprioError, match="has changed"):
        project.export(tmp_path / "again", "manifest")


def test_workbooks_and_parquet_go_back_too(tmp_path):
    classes, cells = (
        ["=cat", "dog"],
        [{"bytes": encoded(i), "path": None} for i in coloured([0, 1, 2])],
    )
    info = json.dumps({"info": {"features": {"label": {"names": classes}}}})
    table = pa.table({"image": cells, "label": [1, 0, 1]}, metadata={"huggingface": info})
    pq.write_table(table, tmp_path / "m.parquet")
    workbook = openpyxl.Workbook()
    for row in (["text", "label", "n"], ["A b", "dog", 1.5], ["C d", "dog", 2], ["E f", "dog", 3]):
        workbook.active.append(row)
    workbook.save(tmp_path / "m.xlsx")
    for name in ("m.parquet", "m.xlsx"):
        project = dp.Project.create(
            tmp_path / f"p-{name}", tmp_path / name, embedder="none", classes=classes
        )
        project.queue("faults").record({"0": "=cat", "1": dp.AMBIGUOUS}, annotator="ana")
        project.export(tmp_path / "out", "manifest")
    written = pq.read_table(tmp_path / "out/m.parquet")
    assert written.schema.equals(table.schema) and written.schema.metadata == table.schema.metadata
    assert written.to_pydict() == {"image": cells[::2], "label": [0, 1]}
    sheet = openpyxl.load_workbook(tmp_path / "out/m.xlsx").active
    assert list(sheet.values)[1:] == [("A b", "=cat", 1.5), ("E f", "dog", 3)]
    assert sheet["B2"].data_type == "s"


def annotated(choices, **more):
    return {"completed_by": 7, "result": [{"value": {"choices": choices}}], **more}


def test_label_studio_tasks_go_out_and_their_annotations_come_back(reviewed, tmp_path):
    (path,) = reviewed.export(tmp_path / "tasks.json", "label-studio", queue="failures")
    tasks, ranking = json.loads(path.read_text()), reviewed.queue("failures").ranking()
    assert [task["data"]["dlprio_id"] for task in tasks] == list(ranking["id"])
    assert tasks[0]["predictions"][0]["result"][0]["value"] == {"choices": ["blue"]}
    first = next(task for task in tasks if task["data"]["image"].endswith("/new/a%20b.png"))
    export = [
        first | {"annotations": [annotated(["red"]), annotated(["green"], was_cancelled=True)]},
        {"data": {"image": "/data/upload/3/1a2b3c4d-c.png"}, "annotations": [annotated(CLASSES)]},
        {
            "data": {"image": "/data/local-files/?d=x/green/1.png"},
            "annotations": [annotated(["unusable"])],
        },
        {"data": {"image": "unanswered.png"}, "annotations": []},
    ]
    path.write_text(json.dumps(export))
    assert (reviewed.import_verdicts(path), reviewed.import_verdicts(path)) == (3, 0)
    verdicts = reviewed.verdicts().query("annotator == 'label-studio-7'")
    expected = {"a b.png": "red", "c.png": dp.AMBIGUOUS, "green/1.png": dp.UNUSABLE}
    assert dict(zip(verdicts["id"], verdicts["answer"], strict=True)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\nc.png,red\nred/1.png,gren", 'row 3: "gren" .* Did you mean "green"'),
        ("id,label\nc.png,red\n1.png,red", 'row 3: "1.png" is not one item'),
        ("id,label\nc.png,red\nc.png,blue", "row 2 and row 3 give"),
        ("id,label\ntest/c.png,red", "is not one item"),
        ("id,label\n", "holds no answers"),
    ],
)
def test_an_import_is_all_or_nothing(reviewed, tmp_path, text, message):
    (tmp_path / "i.csv").write_text(text)
    with pytest.raises(dp.DlprioError, match=message):
        reviewed.import_verdicts(tmp_path / "i.csv")
    assert len(reviewed.verdicts()) == 2


def test_importing_again_does_not_undo_a_later_review(reviewed, tmp_path):
    (tmp_path / "i.csv").write_text("file,label,annotator\nc.png,Red,bo")
    reviewed.import_verdicts(tmp_path / "i.csv")
    reviewed.queue("failures").record({"c.png": "green"}, annotator="bo")
    assert reviewed.import_verdicts(tmp_path / "i.csv") == 0
    log = Session(tmp_path / "p").store.verdicts("pool")
    assert log[["origin", "value"]].to_numpy().tolist() == [
        ["imported", "red"],
        ["person", "green"],
    ]


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl", "log.parquet"])
def test_our_own_verdicts_import_into_a_fresh_project(small, tmp_path, name):
    answers = {"a": "unusable", "b": dp.UNUSABLE, "c": dp.UNSURE}
    small.queue("failures").record({"a": "cat"}, annotator="ana")
    small.queue("failures").record(answers, annotator="ana")
    fresh = dp.Project.create(tmp_path / "q", tmp_path / "train.npz", tmp_path / "pool.npz")
    fresh.import_verdicts(small.export(tmp_path / name, "verdicts")[0])
    pd.testing.assert_frame_equal(fresh.verdicts(), small.verdicts())


def test_row_numbers_in_both_splits_need_the_split(tmp_path):
    source = write_npz(tmp_path / "o.npz", logits=np.eye(2))
    project = dp.Project.create(tmp_path / "p", source, source)
    (tmp_path / "i.csv").write_text("id,label\n0,1")
    with pytest.raises(dp.DlprioError, match="both train and the pool"):
        project.import_verdicts(tmp_path / "i.csv")
    assert project.import_verdicts(tmp_path / "i.csv", split="pool") == 1


def test_a_label_edited_in_our_own_export_is_imported(small, tmp_path):
    (path,) = small.export(tmp_path / "all.csv")
    path.write_text(path.read_text().replace("train,v,cat", "train,v,dog"))
    assert small.import_verdicts(path) == 1


def test_a_workbooks_formulas_keep_their_rows(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["text", "label", "n"], ["A b", "x", "=LEN(A2)"], ["C d", "y", "=LEN(A3)"]):
        workbook.active.append(row)
    workbook.save(tmp_path / "m.xlsx")
    project = dp.Project.create(tmp_path / "p", tmp_path / "m.xlsx", embedder="none")
    project.queue("faults").record({"0": dp.UNUSABLE}, annotator="ana")
    sheet = openpyxl.load_workbook(project.export(tmp_path / "out", "manifest")[0]).active
    assert list(sheet.values)[1:] == [(None, None, None), ("C d", "y", "=LEN(A3)")]
