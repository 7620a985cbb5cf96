import io
import shutil
import zipfile

import numpy as np
import pytest
import soundfile

import dlprio_core as dp
from dlprio_core import DlprioError
from dlprio_core.cli import main
from dlprio_core.core.settings import Settings
from dlprio_core.data.dataset import Dataset
from dlprio_core.data.label_format import ModelHead
from dlprio_core.session import Session
from tests.samples import coloured, encoded, labels_by_id, write_images, write_net, write_tone


def write(folder, files):
    """Write images for the names that have None, and the texts of the others."""
    if images := [name for name, text in files.items() if text is None]:
        write_images(folder, images)
    for name, text in files.items():
        if text is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
    return folder


def notices(signals, split="train"):
    return "\n".join(signals.dataset.split(split).notices)


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        ("train/a/1 val/a/2 test/b/3 samples/4", "test, train, val"),
        ("seg_train/a/1 seg_test/a/2 seg_pred/3", "seg_test, seg_train"),
        ("Train/1 test1/2", "Train, test1"),
        ("v2/train/a/1 v2/dev/a/2", "dev, train"),
        ("train/a/1 train/b/2 extra/3", "train"),
    ],
)
def test_splits_are_not_classes(tmp_path, load, names, splits):
    folder = write_images(tmp_path / "d", [f"{name}.png" for name in names.split()])
    with pytest.raises(DlprioError, match=rf"holds splits \({splits}\), not classes"):
        load(folder)
    assert all(labels_by_id(load(folder, class_folder="outer")).values())


@pytest.mark.parametrize(
    "classes", ["train car", "bullet_train test_tube", "valid invalid", "mask no_mask", "mask face"]
)
def test_classes_may_be_named_like_splits_or_masks(tmp_path, load, classes):
    wanted = {f"{name}/1.png": name for name in classes.split()}
    assert labels_by_id(load(write_images(tmp_path / "d", list(wanted)))) == wanted


@pytest.mark.parametrize("wrapper", ["v2", "download/v2", "images", "train"])
def test_a_wrapper_is_no_class_but_stays_in_the_ids(tmp_path, load, wrapper):
    wanted = {f"{wrapper}/{name}/1.png": name for name in ("blue", "red")}
    folder = write(tmp_path / "d", {**dict.fromkeys(wanted), "README.md": "Colours"})
    assert labels_by_id(load(folder)) == wanted
    assert labels_by_id(load(write_images(folder, ["cover.png"]))) == wanted | {"cover.png": None}


def test_a_lone_class_is_no_wrapper(tmp_path, load):
    folder = write_images(tmp_path / "d", ["red/1.png", "red/2.png", "red/more/3.png"])
    assert set(labels_by_id(load(folder)).values()) == {"red"}


def test_nested_folders_are_pointed_out_and_can_be_the_classes(tmp_path, load, capsys):
    folder = write_images(tmp_path / "d", ["pet/cat/1.png", "pet/dog/2.png", "wild/cat/3.png"])
    assert "only folders" in notices(outer := load(folder))
    assert "--class-folder inner" in notices(outer)
    assert outer.dataset.classes == ["pet", "wild"]
    dp.Project.create(tmp_path / "p", folder, class_folder="path")
    assert Session(tmp_path / "p").signals.dataset.classes == ["pet/cat", "pet/dog", "wild/cat"]
    flags = ["--train", str(folder), "--class-folder", "inner", "--embedder", "none"]
    main(["init", str(tmp_path / "q"), *flags])
    assert "2 classes: 0=cat, 1=dog" in capsys.readouterr().err


def test_formats_that_cannot_be_decoded_are_named(tmp_path, load):
    files = {"red/1.png": None, "red/2.HEIC": "-", "red/3.heic": "-", "red/4.nii.gz": "-"}
    assert "unsupported formats: 2 .heic, 1 .nii" in notices(load(write(tmp_path / "d", files)))
    with pytest.raises(DlprioError, match=r"unsupported formats \(1 .dcm\)"):
        load(write(tmp_path / "scans", {"a/1.dcm": "-", "notes.txt": "Taken in May"}))


def test_opus_and_aiff_are_read(tmp_path, load):
    write_tone(tmp_path / "d/low/1.aiff", 200)
    tone = np.sin(np.arange(4000) / 3) / 2
    soundfile.write(tmp_path / "d/low/2.opus", tone, 8000, "OPUS", format="OGG")
    assert labels_by_id(load(tmp_path / "d")) == {"low/1.aiff": "low", "low/2.opus": "low"}


VOC = "<annotation><size/><object><bndbox/></object></annotation>"
BOX = "0 0.5 0.5 0.1 0.2\n"


@pytest.mark.parametrize(
    ("files", "inside", "name"),
    [
        (dict.fromkeys(["VOC2007/JPEGImages/1.png", "VOC2012/JPEGImages/2.png"]), "", "Pascal VOC"),
        ({"images/train2017/1.png": None, "images/val2017/2.png": None}, "images", "COCO"),
        ({"images/1.png": None, "masks/one.png": None}, "", "segmentation"),
        ({"train/1.png": None, "train_masks/1_mask.png": None}, "", "segmentation"),
        (dict.fromkeys(["a/1.png", "a/1_mask.png", "b/2.png", "b/2_mask.png"]), "", "segmentation"),
    ],
)
def test_other_tasks_are_refused_by_name(tmp_path, load, files, inside, name):
    folder = write(tmp_path / "d", files)
    for source in (folder, shutil.make_archive(tmp_path / "d", "zip", tmp_path, "d")):
        with pytest.raises(DlprioError, match=f"(in|a|for) {name}.*(not do yet|the layouts)"):
            load(f"{source}/{inside}")


def test_images_with_boxes_can_still_be_classified(tmp_path, load):
    files = {"red/1.png": None, "red/1.xml": VOC, "blue/2.png": None, "blue/2.txt": BOX}
    assert load(write(tmp_path / "d", files)).dataset.classes == ["blue", "red"]
    folder = write(tmp_path / "e", {"images/1.png": None, "labels/1.txt": BOX})
    assert labels_by_id(load(folder, label_column="none")) == {"images/1.png": None}
    project = dp.Project.create(
        tmp_path / "both", tmp_path / "d", folder / "images", embedder="none"
    )
    assert project.items("pool")["label"].isna().all() and project.classes == ["blue", "red"]


def pool_of(tmp_path, folders, train="", head=None, **changes):
    """Return the labels of a pool in these folders, beside a train split and a model's head."""
    for name, names in {"pool": folders, "train": train}.items():
        if names:
            files = [f"{folder}/1.png" for folder in names.split()]
            changes[name] = {"source": str(write_images(tmp_path / name, files))}
    changes["model"] = {"spec": "net.py:build" if head else ""}
    dataset = Dataset(tmp_path, Settings().changed(changes), lambda split: ModelHead(*head))
    dataset.settle_pool_folders()
    if not dataset.split("pool").has_labels:
        return dataset.split("pool").notices[-1]
    return list(dataset.labels("pool").texts())


@pytest.mark.parametrize(
    "project",
    [
        {"train": "cat dog"},
        {"train": "cat monkey", "head": (2, [])},
        {"classes": ["cat", "dog"]},
        {"head": (2, [["cat", "dog"]])},
        {"head": (10, [])},
        {"task": "regression"},
    ],
)
def test_a_pool_in_folders_by_day_is_unlabelled(tmp_path, project):
    assert "(mon, tue) are not" in pool_of(tmp_path, "mon tue", **project)


def test_days_may_look_like_indices_or_like_the_starts_of_classes(tmp_path):
    assert "(1, 2) are not" in pool_of(tmp_path / "a", "1 2", train="cat dog")
    assert "(20240101, 20240102) are" in pool_of(tmp_path / "c", "20240101 20240102", train="0 1")
    head = 4, [["monarch", "sundial", "cat", "dog"]]
    assert "(mon, sun) are not" in pool_of(tmp_path / "b", "mon sun", head=head)


@pytest.mark.parametrize(
    ("folders", "project"),
    [
        ("cat dog", {}),
        ("cat dog", {"head": (2, [])}),
        ("dog", {"train": "cat dog"}),
        ("neg pos", {"head": (2, [["NEGATIVE", "POSITIVE"]])}),
        ("3 7", {"head": (10, [])}),
    ],
)
def test_a_pool_in_class_folders_is_labelled(tmp_path, folders, project):
    assert pool_of(tmp_path, folders, **project) == folders.split()


@pytest.mark.parametrize(("folders", "wrong"), [("cat dgo", "dgo"), ("cats dogs", "cats")])
def test_a_misspelt_folder_of_a_pool_is_refused(tmp_path, folders, wrong):
    with pytest.raises(DlprioError, match=f'"{wrong}" is not one of the 2 classes'):
        pool_of(tmp_path, folders, classes=["cat", "dog"])


@pytest.mark.slow
def test_a_pool_by_day_is_unlabelled_whenever_its_project_is_opened(tmp_path):
    pool = write_images(tmp_path / "pool", ["mon/1.png", "tue/2.png"])
    dp.Project.create(tmp_path / "p", None, pool, write_net(tmp_path), embedder="none").scan()
    session = Session(tmp_path / "p", passive=True)
    assert not session.ready().dataset.split("pool").has_labels
    assert session.signals.dataset.is_current("pool")
    assert session.signals.dataset.classes == ["0", "1", "2"]


def test_each_subfolder_may_describe_itself(tmp_path, load):
    files = dict.fromkeys(["may/1.png", "may/2.png", "june/1.png"])
    files["may/metadata.csv"] = "file_name,label,site\n1.png,cat,north\n2.png,dog,south"
    files["june/metadata.jsonl"] = '{"file_name": "1.png", "label": "dog"}'
    signals = load(folder := write(tmp_path / "d", files))
    assert labels_by_id(signals) == {"june/1.png": "dog", "may/1.png": "cat", "may/2.png": "dog"}
    assert signals.dataset.split("train").metadata.to_dict("list") == {
        "site": ["", "north", "south"]
    }
    with pytest.raises(DlprioError, match="july has no such table"):
        load(write_images(folder, ["july/1.png"]))


def test_subfolders_with_tables_may_be_classes_or_splits(tmp_path, load):
    files = {"red/1.png": None, "blue/1.png": None, "red/metadata.csv": "file_name,by\n1.png,Ann"}
    assert load(write(tmp_path / "d", files)).dataset.classes == ["blue", "red"]
    for split in ("train", "test"):
        table = "file_name,label\n1.png,cat"
        write(tmp_path / "e" / split, {"1.png": None, "metadata.csv": table})
    with pytest.raises(DlprioError, match=r"holds splits \(test, train\)"):
        load(tmp_path / "e")


def test_roboflows_table_describes_its_folder(tmp_path, load):
    table = "filename, cat, dog\n1.png, 0, 1\n2.png, 1, 0\n"
    folder = write(tmp_path / "train", {"1.png": None, "2.png": None, "_classes.csv": table})
    assert labels_by_id(load(folder)) == {"1.png": "dog", "2.png": "cat"}
    write(tmp_path / "d/set", {"1.png": None, "2.png": None, "_classes.csv": table})
    assert labels_by_id(load(tmp_path / "d")) == {"set/1.png": "dog", "set/2.png": "cat"}
    write(tmp_path / "d/set", {"3.png": None, "_classes.csv": f"{table}3.png, 1, 1"})
    assert labels_by_id(load(tmp_path / "d"))["set/3.png"] == '["cat","dog"]'


def legacy_zip(path, names, encoding):
    """Write a zip whose names are in a code page, as Windows does."""
    raw = [name.encode(encoding) for name in names]
    stand_ins = [chr(ord("J") + index) * len(name) for index, name in enumerate(raw)]
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in stand_ins:
            archive.writestr(name, encoded(coloured([0])[0]))
    content = buffer.getvalue()
    for stand_in, name in zip(stand_ins, raw, strict=True):
        content = content.replace(stand_in.encode(), name)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("encoding", "classes"),
    [("gbk", ["浅色", "猫咪"]), ("cp932", ["犬", "表"]), ("cp866", ["кот", "пёс"])],
)
def test_a_zips_code_page_is_asked_for(tmp_path, encoding, classes):
    path = legacy_zip(tmp_path / "d.zip", [f"{name}/1.png" for name in classes], encoding)
    with pytest.raises(DlprioError, match="--encoding"):
        dp.Project.create(tmp_path / "p", path)
    dp.Project.create(tmp_path / "p", path, encoding=encoding)
    assert Session(tmp_path / "p").signals.dataset.classes == classes


@pytest.mark.parametrize("encoding", ["cp437", "utf-8"])
def test_a_western_or_unicode_zip_needs_no_setting(tmp_path, load, encoding):
    path = legacy_zip(tmp_path / "d.zip", ["café/1.png", "thé/1.png"], encoding)
    assert load(path).dataset.classes == ["café", "thé"]


def test_a_refusal_names_the_archive_and_not_its_unpacked_copy(tmp_path):
    write(tmp_path / "d", {"JPEGImages/1.png": None})
    archive = shutil.make_archive(tmp_path / "voc", "zip", tmp_path, "d")
    with pytest.raises(DlprioError, match="Pascal VOC") as refusal:
        dp.Project.create(tmp_path / "p", archive)
    assert str(refusal.value).startswith(f"{archive}/d is")


def test_a_pools_own_spelling_of_the_classes_is_pointed_out_and_can_be_ignored(tmp_path, capsys):
    train = write_images(tmp_path / "train", ["cat/1.png", "cat/2.png", "dog/1.png", "dog/2.png"])
    pool = write_images(tmp_path / "pool", ["cats/1.png", "dogs/1.png"])
    flags = ["--train", str(train), "--pool", str(pool), "--embedder", "none"]
    assert main(["init", str(tmp_path / "p"), *flags]) == 0
    assert "no item of 2 of its classes (cats, dogs)" in "".join(capsys.readouterr())
    assert main(["init", str(tmp_path / "q"), *flags, "--pool-label-column", "none"]) == 0
    dataset = Session(tmp_path / "q").dataset
    assert dataset.classes == ["cat", "dog"] and dataset.labels("train").present.all()
