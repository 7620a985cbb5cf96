import csv
import io
import json
import shutil
import struct
import tarfile
import zipfile
import zlib
from pathlib import PurePosixPath, PureWindowsPath

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dlprio_core as dp
from dlprio_core.core import files
from dlprio_core.core.arrays import softmax
from dlprio_core.core.settings import Reading
from dlprio_core.data import limits
from dlprio_core.data.formats import format_of
from dlprio_core.data.joining import matcher
from dlprio_core.insights.checks import warnings_for
from dlprio_core.session import Session
from dlprio_core.signals.outputs import OUTPUTS
from tests.samples import labels_by_id, write_images, write_net, write_npz

NAMES = ["red/a.png", "green/猫 é.png"]
WANTED = {"red/a.png": "red", "green/猫 é.png": "green"}


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_reads_as_the_folder_in_it(tmp_path, load, kind):
    write_images(
        tmp_path / "all", [*(f"data/train/{name}" for name in NAMES), "data/test/red/b.png"]
    )
    write_images(tmp_path / "all", ["__MACOSX/data/._a.png"])
    (tmp_path / "all/data/train/licences.csv").write_text("name,terms\nAnn,free for any use")
    inner = shutil.make_archive(tmp_path / "inner", kind, tmp_path / "all/data", "train")
    assert labels_by_id(load(inner)) == WANTED
    outer = shutil.make_archive(tmp_path / "outer", kind, tmp_path / "all")
    assert labels_by_id(load(f"{outer}/train")) == WANTED
    with pytest.raises(dp.DlprioError, match=r"holds splits .* data.zip/train"):
        load(outer)


def test_a_drive_deep_in_a_name_is_refused_where_there_are_drives(monkeypatch):
    monkeypatch.setattr(files, "PurePath", PurePosixPath)
    assert files.inner_parts("./cats/C:/a.png") == ("cats", "C:", "a.png")
    monkeypatch.setattr(files, "PurePath", PureWindowsPath)
    assert files.inner_parts("./cats/C:/a.png") == ()
    assert files.inner_parts("./cats/a.png") == ("cats", "a.png")


def test_an_archive_that_leaves_its_folder_or_swells_is_refused(tmp_path, load, monkeypatch):
    with zipfile.ZipFile(tmp_path / "up.zip", "w") as archive:
        archive.writestr("../../../../escaped.png", "x")
    with zipfile.ZipFile(tmp_path / "drive.zip", "w") as archive:
        archive.writestr("./C:/escaped.png", "x")
    with tarfile.open(tmp_path / "link.tar", "w") as archive:
        link = tarfile.TarInfo("a.png")
        link.type, link.linkname = tarfile.SYMTYPE, "../b.png"
        archive.addfile(link)
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.png", bytes(10**6))
    (tmp_path / "cut.zip").write_bytes((tmp_path / "big.zip").read_bytes()[:500])
    monkeypatch.setattr(limits, "FREE_EXPANSION", 1000)
    causes = {
        "up.zip": "outside",
        "drive.zip": "outside",
        "link.tar": "a link",
        "big.zip": "the limit",
        "cut.zip": "damaged",
    }
    for name, cause in causes.items():
        with pytest.raises(dp.DlprioError, match=cause):
            load(tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(causes)


def test_a_huge_image_is_set_aside_by_its_header(tmp_path, load):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 50_000, 50_000, 8, 0, 0, 0, 0))
    folder = write_images(tmp_path / "data", ["red/a.png"])
    (folder / "red/huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b""))
    assert "178,956,970 pixels" in load(folder).dataset.split("train").set_aside[0][1]


def test_a_workbook_keeps_ids_as_they_show(tmp_path, load):
    write_images(tmp_path, ["a.png", "b.png"])
    workbook = openpyxl.Workbook()
    sheet = workbook.create_sheet("Labels")
    for row in (["March"], [], ["ID", "File", "Label"], [7, "a.png", 3.0], ["008", "b.png", "NA"]):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    workbook.save(tmp_path / "m.xlsx")
    signals = load(tmp_path / "m.xlsx")
    assert labels_by_id(signals) == {"007": "3", "008": "NA"}
    assert 'Labels are read from "Label".' in signals.dataset.split("train").notices


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.csv", "file_name,label\nred/a.png,red\ngreen/猫 é.png,green"),
        ("metadata.jsonl", "\n".join(json.dumps({"file_name": n, "text": "A b c"}) for n in NAMES)),
    ],
)
def test_a_hugging_face_folder(tmp_path, load, name, text):
    (write_images(tmp_path / "data", NAMES) / name).write_text(text, encoding="utf-8")
    assert labels_by_id(load(tmp_path / "data")) == WANTED


def test_fiftyones_layout(tmp_path, load):
    write_images(tmp_path / "set/data", ["a.png", "b.v2.png", "c.png", "d.png"])
    labels = {"a": 1, "b.v2": "zebra", "c": None, "d": {"label": 0}, "gone": 0}
    (tmp_path / "set/labels.json").write_text(
        json.dumps({"classes": ["zebra", "ant"], "labels": labels})
    )
    signals = load(tmp_path / "set")
    assert signals.dataset.classes == ["zebra", "ant"]
    assert list(labels_by_id(signals).values()) == ["ant", "zebra", None, "zebra"]
    assert signals.dataset.split("train").set_aside == [("gone", "the file is missing")]


@pytest.mark.parametrize(
    "text",
    [
        "id,label,dog,cat\na,cat,0.25,0.75\nb,dog,0.9,0.1",
        "id;label;prob_dog;prob_cat;age\na;cat;0,25;0,75;3\nb;dog;0,900;0,1;4",
        "id,P(dog),P(cat),predicted,label\na,25%,75%,cat,cat\nb,90%,10%,dog,dog",
        "id,label,prob_dog,prob_cat,prob_max,pred_class\na,cat,.25,.75,.75,1\nb,dog,.9,.1,.9,0",
        "id,label,confidence,dog,cat\na,1,0.75,0.25,0.75\nb,0,0.9,0.9,0.1",
        "path,label,logit_dog,logit_cat\na,cat,0,1.098612\nb,dog,2.197225,0",
    ],
)
def test_a_table_of_probabilities(tmp_path, load, text):
    (tmp_path / "p.csv").write_text(text)
    signals = load(tmp_path / "p.csv", classes=["cat", "dog"] if "conf" not in text else [])
    assert labels_by_id(signals) == {"a": "cat", "b": "dog"}
    probs = softmax(signals.get(OUTPUTS, "train").scores)
    np.testing.assert_allclose(
        probs[:, signals.dataset.classes.index("cat")], [0.75, 0.1], atol=1e-5
    )


def test_a_separate_label_file_is_joined_by_id(tmp_path, load):
    folder = write_images(tmp_path / "data", ["a.png", "b.png", "c.png"])
    (tmp_path / "l.csv").write_text("id,breed\nc,pug\nC:\\x\\data\\a.png,chow\ntest/b.png,pug")
    signals = load(folder, labels=str(tmp_path / "l.csv"))
    assert labels_by_id(signals) == {"a.png": "chow", "b.png": None, "c.png": "pug"}
    assert (
        '1 of its ids match no item, such as "test/b.png".'
        in signals.dataset.split("train").notices
    )
    (tmp_path / "l.csv").write_text("id,breed\nb,pug")
    assert list(Session(signals.dataset.folder).dataset.labels("train").class_indices) == [
        -1,
        0,
        -1,
    ]


def test_a_loose_id_never_lands_on_another_file():
    row_of = matcher(["cat/1.png", "dog/1.png", "dog/2.png"])
    assert list(map(row_of, ["x/dog/1.png", "1.png", "2.png", "cat/2.png", "2"])) == [
        1,
        -1,
        2,
        -1,
        2,
    ]


def test_class_folders_named_by_numbers_name_the_better_order(tmp_path):
    names = [f"{name}/{index}.png" for index in range(8) for name in ("1", "2", "10")]
    folder = write_images(tmp_path / "data", names, [0, 1, 2] * 8)
    dp.Project.create(tmp_path / "p", folder, model=write_net(tmp_path))
    assert 'set classes = ["1", "2", "10"]' in warnings_for(Session(tmp_path / "p").signals)[0]


def test_numbers_from_one_in_an_npz_follow_the_setting(tmp_path):
    train = write_npz(tmp_path / "t.npz", logits=np.eye(2), labels=[1, 2], classes=["a", "b"])
    session = Session.create(tmp_path / "p", {"train": {"source": str(train)}, "first_label": 1})
    assert list(session.dataset.labels("train").class_indices) == [0, 1]


def test_a_split_that_lacks_a_class_shifts_nothing(tmp_path):
    train = write_images(tmp_path / "train", ["blue/a.png", "green/b.png", "red/c.png"])
    pool = write_images(tmp_path / "pool", ["red/d.png"], seed=1)
    dp.Project.create(tmp_path / "p", train, pool, write_net(tmp_path), embedder="none").scan()
    assert list(Session(tmp_path / "p").dataset.labels("pool").class_indices) == [2]


def test_a_project_opens_after_it_is_moved_with_its_data(tmp_path):
    home = tmp_path / "home"
    write_images(home / "data", ["red/a.png", "green/b.png", "blue/c.png"], [2, 2, 0])
    project = dp.Project.create(home, home / "data", model=write_net(home), embedder="none")
    project.queue("faults").record({"green/b.png": "red"}, annotator="ana")
    before = project.queue("faults").ranking()
    signals = sorted(path.relative_to(home) for path in home.glob("cache/signals/*/*/*"))
    moved = dp.Project.open(away := home.rename(tmp_path / "away"))
    assert (
        moved.queue("faults").ranking().drop(columns="input").equals(before.drop(columns="input"))
    )
    assert moved.queue("faults").estimate().found == 1
    assert sorted(path.relative_to(away) for path in away.glob("cache/signals/*/*/*")) == signals


CELLS = st.text("ab0 é猫,;\t\"'=\n", min_size=1, max_size=8).map(str.strip).filter(bool)


@given(
    st.lists(st.tuples(CELLS, CELLS.filter(lambda c: c[0] != "'")), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_saved_manifest_reads_back(
    tmp_path_factory, rows, delimiter, encoding, newline, quoting
):
    out, path = io.StringIO(), tmp_path_factory.mktemp("m") / "m.csv"
    writer = csv.writer(out, delimiter=delimiter, lineterminator=newline, quoting=quoting)
    writer.writerows(
        [("note", "label", "path"), *((*row, f"{i}.png") for i, row in enumerate(rows))]
    )
    path.write_bytes(out.getvalue().encode(encoding))
    source = format_of(path).read(path, Reading(task="classification"))
    assert source.ids == [f"{index}.png" for index in range(len(rows))]
    assert source.labels == [label for _, label in rows]


@given(st.sampled_from(["csv", "jsonl", "xlsx", "npz", "parquet", "idx"]), st.binary(max_size=60))
def test_junk_is_refused_and_never_crashes(tmp_path_factory, suffix, content):
    (path := tmp_path_factory.mktemp("j") / f"j.{suffix}").write_bytes(content)
    try:
        source = format_of(path).read(path, Reading())
    except dp.DlprioError as error:
        assert path.name in str(error)
    else:
        assert len(source.ids) == len(source.labels) > 0


def test_a_name_matches_however_its_accents_are_stored():
    assert matcher(["a.png", "e\N{COMBINING ACUTE ACCENT}.png"])("é.png") == 1
