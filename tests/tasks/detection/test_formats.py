import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools.coco import COCO

import dlprio_core as dp
from dlprio_core.session import Session
from dlprio_core.tasks.detection.sources import predictions
from tests.tasks.detection import scenes
from tests.tasks.detection.scenes import GIVEN, TRUTH, WRITERS, WRONG, as_texts, labels_of


def create(folder, source, **options):
    return dp.Project.create(folder, source, embedder="none", **options)


def fix(project):
    ids = {name.rpartition("/")[2]: name for name in project.items("train")["id"]}
    project.queue("faults").record({ids[name]: TRUTH[name] for name in WRONG}, "ana")


def files_in(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.*")}


def notices(folder):
    return " ".join(map(str, Session(folder).dataset.split("train").notices))


@pytest.mark.parametrize("form", WRITERS)
def test_a_format_comes_back_equal_and_then_with_only_its_fixes(form, tmp_path):
    source = WRITERS[form](tmp_path / "in")
    project = create(tmp_path / "p", source)
    assert labels_of(project) == as_texts(GIVEN)
    project.export(tmp_path / "same", "manifest")
    before, same = files_in(tmp_path / "in"), files_in(tmp_path / "same")
    assert same == (
        before if source.is_dir() else {source.relative_to(source.parent): source.read_bytes()}
    )

    fix(project)
    project.export(tmp_path / "out", "manifest")
    changed = {
        name for name, content in files_in(tmp_path / "out").items() if content != before[name]
    }
    assert len(changed) == (4 if source.is_dir() else 1)
    shutil.copytree(tmp_path / "out", tmp_path / "in", dirs_exist_ok=True)
    assert labels_of(create(tmp_path / "q", source)) == as_texts(TRUTH)
    project.scan()  # the verdicts stay with their images
    assert labels_of(project) == as_texts(TRUTH) and len(project.verdicts()) == 4


@pytest.mark.parametrize("form", WRITERS)
def test_every_format_can_be_asked_for_and_is_read_from_an_archive(form, tmp_path):
    project = create(tmp_path / "p", scenes.write_voc(tmp_path / "in"))
    fix(project)
    project.export(tmp_path / "out", form)
    archive = shutil.make_archive(tmp_path / "set", "zip", tmp_path, "out")
    assert labels_of(create(tmp_path / "q", archive)) == as_texts(TRUTH)


def test_coco_keeps_all_that_was_not_fixed(tmp_path):
    content = scenes.coco_of(GIVEN)
    content["categories"].insert(0, {"id": 1, "name": "things", "supercategory": "none"})
    crowd = {
        "id": 1,
        "image_id": 10,
        "category_id": 7,
        "bbox": [0, 0, 9, 9],
        "iscrowd": 1,
        "area": 3,
    }
    content["annotations"].append(crowd)
    scenes.draw(tmp_path / "images")
    project = create(tmp_path / "p", scenes.write_json(tmp_path / "a.json", content))
    assert "1 crowd boxes" in notices(tmp_path / "p") and labels_of(project) == as_texts(GIVEN)
    fix(project)
    project.queue("faults").record({"9.png": dp.UNUSABLE}, "ana")
    (out,) = project.export(tmp_path / "fixed.json", "manifest")
    written = json.loads(out.read_text())
    gone = [each for each in content["annotations"] if each not in written["annotations"]]
    assert [each["image_id"] for each in gone] == [11, 12, 13, 19, 19] and crowd not in gone
    assert (written["info"], written["categories"]) == (content["info"], content["categories"])
    relabelled = next(each for each in written["annotations"] if each["id"] == gone[1]["id"])
    assert relabelled == gone[1] | {"category_id": 9000}
    assert len(COCO(out).getImgIds()) == 39


def test_supervision_loads_the_exports(tmp_path):
    data = pytest.importorskip("supervision").DetectionDataset
    project, out = create(tmp_path / "p", scenes.write_coco(tmp_path / "in")), str(tmp_path)
    fix(project)
    for form in ("coco", "yolo", "voc"):
        project.export(tmp_path / form, form)
    for loaded in (
        data.from_coco(f"{out}/coco/images", f"{out}/coco/annotations.json"),
        data.from_yolo(f"{out}/yolo/images", f"{out}/yolo/labels", f"{out}/yolo/data.yaml"),
        data.from_pascal_voc(f"{out}/voc/JPEGImages", f"{out}/voc/Annotations"),
    ):
        assert len(loaded) == len(TRUTH)
        for path, found in loaded.annotations.items():
            names = [loaded.classes[index] for index in found.class_id]
            wanted = sorted(TRUTH[path.rpartition("/")[2]])
            assert sorted(names) == [box.label for box in wanted]
            corners = np.reshape([box[1:] for box in wanted], (-1, 4))
            assert np.allclose(
                found.xyxy[np.argsort(names)], corners, atol=1
            )  # its VOC counts from 1


def test_yolo_polygons_and_malformed_boxes(tmp_path):
    source = scenes.write_yolo(tmp_path / "in", TRUTH)
    polygon = "1 0.1 0.1 0.3 0.1 0.2 0.5\r\n"
    texts = {
        "5": f"{polygon}0 0.937 0.5 0.2 0.2",
        "6": "0 0.5 0.5 0.1 0\n",
        "7": "2 .5 .5 .1 .1\n" * 2,
    }
    for name, text in texts.items():
        (source / f"train/labels/{name}.txt").write_bytes(text.encode())
    project = create(tmp_path / "p", source / "data.yaml")
    first = project.queue("faults").ranking().head(3).set_index("id")["suggested"]
    assert dict(first) == as_texts(
        {
            "train/images/5.png": [
                dp.Box("lime", 20, 16, 60, 80),
                dp.Box("red", 167.4, 64, 200, 96),
            ],
            "train/images/6.png": [],
            "train/images/7.png": [dp.Box("blue", 90, 72, 110, 88)],
        }
    )
    project.queue("faults").record(dict(first), "ana")
    project.export(tmp_path / "out", "manifest")
    assert (tmp_path / "out/train/labels/5.txt").read_bytes().startswith(polygon.encode())
    assert (tmp_path / "out/train/labels/7.txt").read_text() == "2 .5 .5 .1 .1\n"


@pytest.mark.parametrize("turn", [5, 6, 7, 8])
@pytest.mark.parametrize("as_stored", [True, False])
def test_boxes_sit_on_their_objects_whichever_frame_the_source_used(turn, as_stored, tmp_path):
    picture, exif = Image.new("L", (200, 160)), Image.Exif()
    picture.paste(255, (10, 20, 50, 40))
    exif[274] = turn
    picture.save(tmp_path / "a.png", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(tmp_path / "a.png"))
    used = picture if as_stored else upright
    content = scenes.coco_of({"a.png": [dp.Box("red", *used.getbbox())]})
    content["images"][0] |= {"width": used.width, "height": used.height}
    project = create(tmp_path / "p", scenes.write_json(tmp_path / "a.json", content))
    box = dp.Box("red", *upright.getbbox())
    assert labels_of(project) == as_texts({"a.png": [box]})
    assert ("EXIF rotation, and are turned" in notices(tmp_path / "p")) == as_stored
    project.queue("faults").record({"a.png": [box, box._replace(label="blue")]}, "ana")
    (out,) = project.export(tmp_path / "out.json", "manifest")
    old, new = json.loads(out.read_text())["annotations"]
    assert new["bbox"] == old["bbox"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bbox": [1, 2, 3]}, "annotation 1: its bbox has 3 numbers"),
        ({"bbox": [1, 2, "x", 4]}, "are not the numbers of a box"),
        ({"category_id": 4}, "there is no category 4"),
    ],
)
def test_a_broken_annotation_is_named(change, message, tmp_path):
    content = scenes.coco_of(GIVEN)
    content["annotations"][0] |= change
    with pytest.raises(dp.DlprioError, match=message):
        create(tmp_path / "p", scenes.write_json(tmp_path / "a.json", content)).scan()


def test_yolo_as_other_tools_save_it(tmp_path):
    root = tmp_path / "in"
    scenes.draw(root / "images/train", {"a.png": [], "b.png": []})
    (labels := root / "labels/train").mkdir(parents=True)
    (root / "train.txt").write_text("data/images/train/a.png\ndata/images/train/b.png\n")
    (root / "data.yaml").write_text(
        "train: train.txt\nval: ../valid/images\nkpt_shape: [1, 2]\nnames: [O, o]"
    )
    (labels / "a.TXT").write_text("1 0.5 0.5 0.1 0.1 0.9 0.9\n")
    (labels / "lost.txt").write_text("0 0.5 0.5 0.1 0.1 0 0\n")
    project = create(tmp_path / "p", root)
    assert labels_of(project) == {"a.png": '[["o",90,72,110,88]]', "b.png": "[]"}
    answer = [dp.Box("O", 90, 72, 150, 88)]
    project.queue("faults").record({"images/train/a.png": answer}, "ana")
    project.export(tmp_path / "out", "manifest")
    assert (
        tmp_path / "out/labels/train/a.TXT"
    ).read_text() == "0 0.600000 0.500000 0.300000 0.100000 0.9 0.9\n"
    assert (tmp_path / "out/labels/train/lost.txt").exists()
    with pytest.raises(dp.DlprioError, match="valid/images, which is not beside it"):
        create(tmp_path / "q", root, pool=root)


def test_classes_that_are_numbers_with_gaps_keep_them(tmp_path):
    for folder, ending in (
        (scenes.draw(tmp_path / "in", {"a.png": []}), ""),
        (tmp_path / "runs", " 0.9"),
    ):
        folder.mkdir(exist_ok=True)
        (folder / "a.txt").write_text(
            f"2 .2 .2 .1 .1{ending}\n5 .6 .6 .1 .1{ending}\n0 .8 .8 .1 .1{ending}"
        )
    project = create(tmp_path / "p", tmp_path / "in", train_predictions=tmp_path / "runs")
    assert (
        labels_of(project, "predicted")["a.png"].replace(",0.9]", "]")
        == labels_of(project)["a.png"]
    )


@pytest.mark.parametrize("form", ["voc", "boxes"])
def test_a_folder_of_splits_gives_each_its_own(form, tmp_path):
    WRITERS[form](tmp_path / "in/train")
    WRITERS[form](tmp_path / "in/valid", TRUTH)
    project = create(tmp_path / "p", tmp_path / "in", pool=tmp_path / "in")
    assert (labels_of(project), labels_of(project, split="pool")) == (
        as_texts(GIVEN),
        as_texts(TRUTH),
    )


def test_class_folders_stay_classes_beside_a_table_of_boxes(tmp_path):
    for name in ("cat", "dog"):
        scenes.draw(tmp_path / "in" / name, {f"{name}.png": []})
    (tmp_path / "in/boxes.csv").write_text("file,class,x,y,w,h\n" + "cat/cat.png,ear,1,1,2,2\n" * 2)
    assert create(tmp_path / "p", tmp_path / "in").classes == ["cat", "dog"]


def test_a_large_file_of_results_is_read_in_pieces(tmp_path, monkeypatch):
    results = [
        {"mask": {"size": [1, 2]}} | each | {"score": 0.9}
        for each in scenes.coco_of(TRUTH)["annotations"]
    ]
    path = scenes.write_json(tmp_path / "r.json", results)
    whole = predictions.read(path, "")
    monkeypatch.setattr(predictions, "PIECE_BYTES", 500)
    assert predictions.read(path, "") == whole and len(whole.table) == len(results)
