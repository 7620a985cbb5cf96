import gzip
import io
import json
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import dlprio_core as dp
from dlprio_core import DlprioError
from dlprio_core.core.arrays import softmax
from dlprio_core.data.modalities.contents import Packed
from dlprio_core.data.modalities.images import EncodedImages
from dlprio_core.data.tables import protect, unprotect
from dlprio_core.insights.checks import warnings_for
from dlprio_core.session import Session
from dlprio_core.signals.outputs import OUTPUTS
from tests.samples import coloured, encoded, labels_by_id, write_images, write_npz


def decode(content):
    return EncodedImages(Packed.of([content])).open(0)


def test_a_folder_gives_relative_ids_and_skips_clutter(tmp_path, load):
    wanted = ["red/a.JPG", "red/deep/猫 é.png", "blue/train.png", "loose.webp"]
    clutter = ["red/._a.jpg", ".ipynb_checkpoints/a.png", "__MACOSX/red/a.jpg", "red/Thumbs.db"]
    signals = load(write_images(tmp_path / "data", wanted + clutter))
    assert labels_by_id(signals) == dict(zip(wanted, ["red", "red", "blue", None], strict=True))
    assert "Skipped 4" in signals.dataset.split("train").notices[0]


def test_damaged_files_are_named_and_set_aside(tmp_path, load):
    folder = write_images(tmp_path / "data", ["red/good.png"])
    whole = encoded(coloured([0], side=200)[0], "jpeg")
    for name, content in {"cut.jpg": whole[:2000], "empty.png": b"", "text.png": b"hi"}.items():
        (folder / "red" / name).write_bytes(content)
    split = load(folder).dataset.split("train")
    assert list(split.ids) == ["red/good.png"]
    assert [item for item, _ in split.set_aside] == ["red/cut.jpg", "red/empty.png", "red/text.png"]


def test_a_folder_of_splits_is_not_read_as_classes(tmp_path, load):
    with pytest.raises(DlprioError, match=r"holds splits \(test, train\)"):
        load(write_images(tmp_path / "data", ["train/red/a.png", "test/red/b.png"]))


def saved(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("image", "kind", "expected"),
    [
        (Image.fromarray(np.full((2, 2), 32896, np.uint16)), "png", 128),
        (Image.new("RGBA", (2, 2), (9, 9, 9, 0)), "png", (255, 255, 255)),
        (Image.new("CMYK", (2, 2), (0, 255, 255, 0)), "tiff", (255, 0, 0)),
        (Image.new("RGB", (2, 2), (0, 0, 255)).convert("P"), "gif", (0, 0, 255)),
    ],
)
def test_every_image_mode_becomes_eight_bits(image, kind, expected):
    assert decode(saved(image, kind)).getpixel((0, 0)) == expected


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert decode(saved(Image.new("RGB", (40, 10)), "jpeg", exif=exif)).size == (10, 40)


CLEAN = "id,path,label\n007,im/a.png,NA\n8,im/b.png,café\n9,im/c.png,\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode(),
        CLEAN.replace(",", "\t").encode(),
        CLEAN.replace(",", ", ").encode(),
        CLEAN.replace("/", "\\").encode(),
        CLEAN.replace("\n", "\n,,\n\n").encode(),
        CLEAN.replace("id,path,label", "ID,File Name,CLASS").encode(),
        CLEAN.replace("path,label", "文件,标签").encode(),
        f"Labels of March\n\n{CLEAN}".encode(),
        f"sep=;\n{CLEAN.replace(',', ';')}".encode(),
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, load, content):
    write_images(tmp_path, ["im/a.png", "im/b.png", "im/c.png"])
    (tmp_path / "m.csv").write_bytes(content)
    assert labels_by_id(load(tmp_path / "m.csv")) == {"007": "NA", "8": "café", "9": None}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.png,cat\nb.png,dog\nc.png,dog", ["cat", "dog", "dog"]),
        ("path,label\na.png,cat\nb.png,Cat \nc.png,cat", ["cat", "cat", "cat"]),
        ("path,label\na.png,3\nb.png,3.0\nc.png,-1", ["3", "3", None]),
        ("path\na.png\nb.png\nc.png", [None, None, None]),
    ],
)
def test_manifest_labels(tmp_path, load, text, expected):
    write_images(tmp_path, ["a.png", "b.png", "c.png"])
    (tmp_path / "m.csv").write_text(text)
    assert list(labels_by_id(load(tmp_path / "m.csv")).values()) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\na.png,cat\nb.png,dog\na.png,dog", 'rows 2 and 4 have the same id, "a.png"'),
        ("path,label\na.png,cat\nb.png,dgo", r'm.csv, row 3: "dgo" .* Did you mean "dog"\?'),
        ("path,label\na.png,1\nb.png,2", "seem to start at 1"),
        ("path,label\na.png,cat,big\nb.png,dog", "row 2 has 3 cells"),
        ('path,label\na.png,"cat\nb.png,dog\n', "row 2: a quote is opened"),
        ("path,label\nx.png,cat", 'None of the 1 items .* "x.png" .* missing'),
        ("name,age\nx,3", "no column of image files"),
        ("path,label\n", "holds no items"),
    ],
)
def test_a_bad_manifest_is_refused_with_its_cause(tmp_path, load, text, message):
    write_images(tmp_path, ["a.png", "b.png"])
    (tmp_path / "m.csv").write_text(text)
    with pytest.raises(DlprioError, match=message):
        load(tmp_path / "m.csv", classes=["cat", "dog"])
    assert not (tmp_path / "project0").exists()


def test_a_named_column_outranks_detection(tmp_path, load):
    write_images(tmp_path, ["a.png"])
    (tmp_path / "m.csv").write_text("path,label,crowd\na.png,cat,dog")
    assert labels_by_id(load(tmp_path / "m.csv", label_column="crowd")) == {"a.png": "dog"}


@given(st.text("'=+-@\t1a.", max_size=5))
def test_protected_cells_are_inert_and_read_back(text):
    assert unprotect(protect(text)) == text
    assert not protect(text).startswith(("=", "@", "\t", "+a", "-a"))


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def test_idx_finds_its_labels_and_checks_their_number(tmp_path, load):
    images = coloured([0, 1, 2])[..., 0]
    path = tmp_path / "t10k-images-idx3-ubyte.gz"
    path.write_bytes(gzip.compress(idx(images)))
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(idx(np.uint8([2, 0, 2])))
    signals = load(path, classes=["a", "b", "c"])
    assert labels_by_id(signals) == {"0": "c", "1": "a", "2": "c"}
    assert (np.asarray(signals.dataset.split("train").inputs.open(1)) == images[1]).all()
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(idx(np.uint8([2, 0])))
    with pytest.raises(DlprioError, match=r"3 images, but .* 2 labels"):
        load(path)
    path.write_bytes(gzip.compress(idx(images))[:-20])
    with pytest.raises(DlprioError, match="cut short"):
        load(path)


def test_parquet_in_the_hugging_face_layout(tmp_path, load):
    images = coloured([0, 1, 2])
    cells = [{"bytes": encoded(image), "path": f"{i}.png"} for i, image in enumerate(images)]
    cells.insert(1, {"bytes": b"junk", "path": "junk.png"})
    info = {"info": {"features": {"label": {"names": ["zebra", "ant"]}}}}
    table = pa.table(
        {"img": cells, "label": [1, 0, -1, 0]}, metadata={"huggingface": json.dumps(info)}
    )
    pq.write_table(table, tmp_path / "d.parquet")
    signals = load(tmp_path / "d.parquet")
    assert signals.dataset.classes == ["zebra", "ant"]
    assert labels_by_id(signals) == {"0.png": "ant", "1.png": None, "2.png": "zebra"}
    assert (np.asarray(signals.dataset.split("train").inputs.open(1)) == images[1]).all()


PROBS = np.array([[0.75, 0.25], [0.1, 0.9], [0.5, 0.5]])


@pytest.mark.parametrize(
    "arrays",
    [
        {"probs": PROBS},
        {"probs": PROBS.astype(np.float16)},
        {"probs": PROBS * 0.999},
        {"probs": np.log(PROBS)},
        {"probs": PROBS[:, 1]},
        {"logits": PROBS},
        {"logits": np.log(PROBS) + 3},
        {"logits": np.log(PROBS[:, 1:] / PROBS[:, :1])},
    ],
)
def test_outputs_of_any_kind_give_the_same_probabilities(tmp_path, load, arrays):
    logits = load(write_npz(tmp_path / "o.npz", **arrays)).get(OUTPUTS, "train").scores
    np.testing.assert_allclose(softmax(logits), PROBS, atol=1e-3)


def test_rows_with_nan_are_set_aside_and_the_others_keep_their_ids(tmp_path, load):
    logits = [[1, 2], [np.nan, 0], [np.inf, 0], [3, 4]]
    split = load(write_npz(tmp_path / "o.npz", logits=logits)).dataset.split("train")
    assert list(split.ids) == ["0", "3"]
    assert [item for item, _ in split.set_aside] == ["1", "2"]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"probs": PROBS, "labels": [0, 1]}, "`probs` has 3 rows, but `labels` has 2"),
        ({"probs": PROBS, "labels": [1, 2, 2]}, "start at 1"),
        ({"probs": PROBS, "labels": [0.5, 1, 1]}, r"labels\[0\] is 0.5"),
        ({"probs": PROBS, "classes": ["a", "b", "c"]}, "2 outputs, but there are 3 classes"),
        ({"probs": PROBS, "ids": np.array(list("abc"), object)}, "`ids` holds Python objects"),
        ({"probs": PROBS * 9}, "not probabilities"),
        ({"images": np.zeros((3, 4, 4))}, "must be uint8"),
        ({"arr_0": PROBS}, "holds arr_0, but needs"),
    ],
)
def test_a_bad_npz_is_refused_with_its_cause(tmp_path, load, arrays, message):
    with pytest.raises(DlprioError, match=message):
        load(write_npz(tmp_path / "o.npz", **arrays))


def test_splits_that_order_their_classes_differently_agree(tmp_path):
    train = write_npz(tmp_path / "t.npz", probs=PROBS, classes=["a", "b"])
    pool = write_npz(tmp_path / "p.npz", probs=PROBS[:, ::-1], classes=["b", "a"], labels=[0, 1, 1])
    sources = {"train": {"source": str(train)}, "pool": {"source": str(pool)}}
    signals = Session.create(tmp_path / "p", sources).signals
    np.testing.assert_allclose(softmax(signals.get(OUTPUTS, "pool").scores), PROBS, 1e-5)
    assert list(signals.dataset.labels("pool").class_indices) == [1, 0, 0]


def test_splits_with_outputs_for_different_classes_are_refused(tmp_path):
    train = write_npz(tmp_path / "t.npz", probs=PROBS, classes=["cat", "dog"])
    pool = write_npz(tmp_path / "p.npz", probs=PROBS, classes=["car", "van"])
    with pytest.raises(DlprioError, match="has outputs for car, van"):
        dp.Project.create(tmp_path / "p", train, pool)


def test_following_the_class_order_warning_mends_it_and_keeps_the_labels(tmp_path, load):
    labels = np.arange(30) % 3
    path = write_npz(tmp_path / "o.npz", logits=5 * np.eye(3)[labels - 1], labels=labels)
    assert 'set classes = ["1", "2", "0"]' in warnings_for(load(path))[0]
    mended = load(path, classes=["1", "2", "0"])
    assert warnings_for(mended) == []
    assert list(labels_by_id(mended).values()) == [str(label) for label in labels]


def test_a_pools_spare_column_and_folders_need_not_be_labels(tmp_path, load):
    write_images(tmp_path / "data", ["2024-01/a.png", "2024-02/b.png"])
    (tmp_path / "m.csv").write_text("path,camera\ndata/2024-01/a.png,0\ndata/2024-02/b.png,1")
    signals = Session.create(tmp_path / "p", {"pool": {"source": str(tmp_path / "m.csv")}}).signals
    assert list(signals.dataset.labels("pool").class_indices) == [-1, -1]
    assert list(
        load(tmp_path / "data", label_column="none").dataset.labels("train").class_indices
    ) == [-1, -1]


@pytest.mark.parametrize(
    "rest",
    ["text,label\na,one two,cat\nb,three,dog", "label,p_cat,p_dog\na,cat,.9,.1\nb,dog,.2,.8"],
)
def test_a_row_that_groups_the_columns_is_no_header(load, tmp_path, rest):
    (tmp_path / "t.csv").write_text(f"Details,,Values\nid,{rest}")
    assert labels_by_id(load(tmp_path / "t.csv")) == {"a": "cat", "b": "dog"}


@pytest.mark.parametrize("cell", ["NaN", "n/a", "#DIV/0!", "inf"])
def test_a_missing_or_failed_number_does_not_turn_targets_into_classes(load, tmp_path, cell):
    (tmp_path / "t.csv").write_text(f"text,target\none,{cell}\ntwo,2.25\nthree,0.5")
    if cell in ("NaN", "n/a"):
        targets = load(tmp_path / "t.csv").dataset.split("train").given["targets"]
        np.testing.assert_array_equal(targets[:, 0], [np.nan, 2.25, 0.5])
        return
    with pytest.raises(dp.DlprioError, match=f'row 2: the target "{cell}" is not a number'):
        load(tmp_path / "t.csv")


def test_a_wrong_label_is_blamed_on_the_file_that_gave_it(load, tmp_path):
    (tmp_path / "t.csv").write_text("id,p_cat,p_dog\na,.9,.1\nb,.2,.8")
    (tmp_path / "labels.csv").write_text("id,label\nb,dgo")
    with pytest.raises(dp.DlprioError, match=r'labels\.csv, item "b": "dgo" is not one'):
        load(tmp_path / "t.csv", labels=str(tmp_path / "labels.csv"))


@pytest.mark.parametrize("channel", ["tweet", "message"])
def test_a_header_with_a_gap_stays_above_values_that_could_name_columns(load, tmp_path, channel):
    rows = [f"0,reset it,question,{channel}", "1,it crashes,bug,email", "2,why,question,tweet"]
    (tmp_path / "t.csv").write_text("\n".join([",ask,label,channel", *rows]))
    found = labels_by_id(load(tmp_path / "t.csv", input_column="ask"))
    assert list(found.values()) == ["question", "bug", "question"]


@pytest.mark.parametrize(
    "labels",
    [
        ["(0, 10]", "(10, 20]"],
        ["none", "[0, 10)", "[10, 20)"],
        ["1 2", "2 3"] * 3,
        ["none", "none", "1.1", "2.3"],
    ],
)
def test_classes_that_hold_numbers_are_no_targets(load, tmp_path, labels):
    rows = (f'some words {index},"{label}"' for index, label in enumerate(labels))
    (tmp_path / "t.csv").write_text("\n".join(["text,label", *rows]))
    assert list(labels_by_id(load(tmp_path / "t.csv")).values()) == labels
