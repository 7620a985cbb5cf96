"""Pictures of coloured rectangles, with labels in each format and a detector that finds them."""

import json

import numpy as np
from PIL import Image, ImageDraw

from dlprio_core import Box
from dlprio_core.tasks.detection.labels import text_of

CLASSES, IDS, SIZE = ["red", "lime", "blue"], {"red": 0, "lime": 7, "blue": 9000}, (200, 160)
DETECTOR = """
import torch
from scipy import ndimage


class Finder(torch.nn.Module):
    classes = ["blue", "lime", "red", "other"]

    def forward(self, images):
        return [self.found(image) for image in images]

    def found(self, image):
        planes = (image.flip(0) > 0.8).cpu().numpy()
        parts = [ndimage.find_objects(ndimage.label(plane)[0]) for plane in planes]
        rows = [[x.start, y.start, x.stop, y.stop, c] for c in range(3) for y, x in parts[c]]
        table = torch.tensor(rows, device=image.device).reshape(-1, 5)
        return {"boxes": table[:, :4], "scores": table[:, 4] * 0 + 0.9, "labels": table[:, 4]}


def build():
    return Finder()
"""


def truth(count=40):
    """Two boxes in each image but the last, which has none."""
    generator, scenes = np.random.default_rng(0), {}
    for number in range(count):
        corners = generator.integers([5, 5, 55, 90], [30, 50, 90, 150], (2, 4)).tolist()
        scenes[f"{number}.png"] = [
            Box(CLASSES[(number + side) % 3], x1 + 100 * side, y1, x2 + 100 * side, y2)
            for side, (x1, y1, x2, y2) in enumerate(corners)
        ]
    return scenes | {f"{count - 1}.png": []}


TRUTH = truth()
WRONG = {
    "0.png": TRUTH["0.png"][:1],
    "1.png": [*TRUTH["1.png"], Box("red", 92, 2, 103, 40)],
    "2.png": [TRUTH["2.png"][0]._replace(label="lime"), TRUTH["2.png"][1]],
    "3.png": [
        (box := TRUTH["3.png"][0])._replace(x1=box.x1 + 22, x2=box.x2 + 22),
        TRUTH["3.png"][1],
    ],
}
"""Missing, spurious, of the wrong class, and badly placed."""
GIVEN = TRUTH | WRONG


def draw(folder, scenes=TRUTH):
    folder.mkdir(parents=True, exist_ok=True)
    for number, (name, boxes) in enumerate(scenes.items()):
        image = Image.new("RGB", SIZE, (40 + number, 60, 70))
        for label, x1, y1, x2, y2 in boxes:
            ImageDraw.Draw(image).rectangle((x1, y1, x2 - 1, y2 - 1), label)
        image.save(folder / name)
    return folder


def _entries(scenes):
    for number, boxes in enumerate(scenes.values()):
        for label, x1, y1, x2, y2 in boxes:
            yield {
                "image_id": 10 + number,
                "category_id": IDS[label],
                "bbox": [x1, y1, x2 - x1, y2 - y1],
            }


def coco_of(scenes):
    extras = {"area": 5, "segmentation": [[1, 1, 2, 2, 3, 1]], "who": "é"}
    return {
        "info": {"year": 2020},
        "images": [
            {"id": 10 + i, "file_name": name, "width": 200, "height": 160}
            for i, name in enumerate(scenes)
        ],
        "categories": [{"id": number, "name": name} for name, number in IDS.items()],
        "annotations": [{"id": i, **each, **extras} for i, each in enumerate(_entries(scenes), 1)],
    }


def write_json(path, content):
    path.write_text(json.dumps(content))
    return path


def write_coco(folder, scenes=GIVEN):
    draw(folder / "images")
    return write_json(folder / "labels.json", coco_of(scenes))


def write_results(folder, scenes=TRUTH):
    return write_json(folder / "results.json", [each | {"score": 0.9} for each in _entries(scenes)])


def write_lines(folder, scenes, ending=""):
    folder.mkdir(parents=True)
    for name, boxes in scenes.items():
        lines = [
            f"{CLASSES.index(c)} {(x1 + x2) / 400} {(y1 + y2) / 320} "
            f"{(x2 - x1) / 200} {(y2 - y1) / 160}{ending}\n"
            for c, x1, y1, x2, y2 in boxes
        ]
        if lines:
            (folder / name).with_suffix(".txt").write_text("".join(lines))
    return folder


def write_yolo(folder, scenes=GIVEN):
    draw(folder / "train/images")
    write_lines(folder / "train/labels", scenes)
    (folder / "data.yaml").write_text(
        f"train: ../train/images\nval: ../train/images\nnames: {CLASSES}\n"
    )
    return folder


def write_voc(folder, scenes=GIVEN):
    draw(folder / "JPEGImages")
    (folder / "Annotations").mkdir()
    for name, boxes in scenes.items():
        things = "".join(
            f"<object><name>{c}</name><difficult>1</difficult><bndbox><xmin>{x1}</xmin>"
            f"<ymin>{y1}</ymin><xmax>{x2}.0</xmax><ymax>{y2}</ymax></bndbox></object>"
            for c, x1, y1, x2, y2 in boxes
        )
        head = f"<filename>{name[:-4]}</filename><size><width>0</width><height>0</height></size>"
        (folder / "Annotations" / name).with_suffix(".xml").write_text(
            f"<annotation>{head}{things}</annotation>"
        )
    return folder


def write_table(folder, scenes=GIVEN):
    draw(folder / "images")
    rows = [
        ",".join(map(str, (name, *box)))
        for name, boxes in scenes.items()
        for box in boxes or [[""] * 5]
    ]
    (folder / "boxes.csv").write_text("\n".join(["filename,class,xmin,ymin,xmax,ymax", *rows]))
    return folder / "boxes.csv"


WRITERS = {"coco": write_coco, "yolo": write_yolo, "voc": write_voc, "boxes": write_table}


def labels_of(project, column="label", split="train"):
    """By each image's bare name."""
    items = project.items(split)
    return {
        name.rpartition("/")[2]: boxes
        for name, boxes in zip(items["id"], items[column], strict=True)
    }


def as_texts(scenes):
    return {name: text_of(boxes) for name, boxes in scenes.items()}
