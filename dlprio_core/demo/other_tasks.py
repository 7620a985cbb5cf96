"""Small projects that show the other tasks. A tenth of each one's labels has a planted error."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from PIL import Image

from dlprio_core.core import settings
from dlprio_core.core.arrays import Pixels
from dlprio_core.demo import data, refuse_other_files
from dlprio_core.session import Session

FAULTY, SCENES, TEXTS, CELL = 0.1, 300, 900, 200
REQUESTS = {
    "billing": ["I was charged twice", "the invoice is wrong", "why has the price gone up"],
    "delivery": ["the parcel is late", "nothing has arrived", "the courier lost my order"],
    "damage": ["the box came crushed", "the zip is broken", "there is a tear in the sleeve"],
    "size": ["it is far too small", "the sleeves are too long", "do you have a larger one"],
    "refund": ["I want my money back", "please refund me", "how do I return it"],
    "praise": ["the colour is lovely", "your staff were kind", "it fits very well"],
}
NAMES = {
    "PLACE": ["Lisbon", "New York", "Oslo", "Cape Town", "Kyoto", "Buenos Aires", "Accra"],
    "PRODUCT": ["Ankle boot", "Pullover", "Sandal", "Rain coat", "Sneaker", "Shoulder bag"],
    "DAY": ["Monday", "Tuesday", "Friday", "New Year", "Easter Sunday"],
}
SENTENCES = [
    "My PRODUCT left PLACE on DAY .",
    "Can you send the PRODUCT to PLACE ?",
    "I need a PRODUCT before DAY , please .",
    "The shop in PLACE was shut on DAY .",
    "Is the PRODUCT sold in PLACE or in PLACE ?",
]
Writer = Callable[[Path, Generator], dict[str, str]]
"""Writes a source into a folder, and returns its settings."""


def _write_lines(path: Path, rows: list[dict[str, Any]]) -> dict[str, str]:
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return {"source": path.name}


def _tags(folder: Path, generator: Generator) -> dict[str, str]:
    rows, names = [], list(REQUESTS)
    for number in range(TEXTS):
        tags = generator.choice(names, generator.integers(1, 4), replace=False).tolist()
        text = ", and ".join(generator.choice(REQUESTS[tag]) for tag in tags)
        odd = {str(generator.choice(names))} if generator.random() < FAULTY else set()
        rows.append({"text": f"Order {1000 + number}: {text}.", "labels": sorted({*tags} ^ odd)})
    return _write_lines(folder / "requests.jsonl", rows)


def _spans(folder: Path, generator: Generator) -> dict[str, str]:
    rows = []
    for number in range(TEXTS):
        text, spans = f"Order {1000 + number}: ", list[list[Any]]()
        for part in re.split(f"({'|'.join(NAMES)})", generator.choice(SENTENCES)):
            words = str(generator.choice(NAMES[part])) if part in NAMES else part
            spans += [[len(text), len(text) + len(words), part]] if part in NAMES else []
            text += words
        if generator.random() < FAULTY:
            start, end, name = spans.pop(0)
            other = generator.choice([each for each in NAMES if each != name])
            errors = [[], [[start, end, str(other)]], [[start, text.index(" ", end + 1), name]]]
            spans += errors[generator.integers(len(errors))]
        rows.append({"text": text, "label": spans})
    return _write_lines(folder / "orders.jsonl", rows)


def _patch(scene: Image.Image, box: list[int]) -> Pixels:
    x, y, width, height = box
    return np.asarray(scene.resize((16, 16), box=(x, y, x + width, y + height))).ravel()


def _with_errors(boxes: list[dict[str, Any]], generator: Generator) -> list[dict[str, Any]]:
    given: list[dict[str, Any]] = []
    for number, box in enumerate(boxes):
        x, y, width, height = box["bbox"]
        relabelled = box | {"category_id": (box["category_id"] + 5) % len(data.CLASSES)}
        moved = box | {"bbox": [x + width // 3, y - height // 4, width, height]}
        errors = [[], [relabelled], [moved], [box, box | {"bbox": [170, 170, 60, 60]}]]
        is_faulty = number % 4 == 2 and generator.random() < FAULTY
        given += errors[generator.integers(len(errors))] if is_faulty else [box]
    return given


def _boxes(folder: Path, generator: Generator) -> dict[str, str]:
    """Lay garments out in scenes. The detector knows their places, and must tell their classes."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    clothes, images, boxes, patches = data.load("pool"), [], list[dict[str, Any]](), []
    for number in range(SCENES):
        scene = Image.new("L", (2 * CELL, 2 * CELL))
        for item in range(4 * number, 4 * number + 4):
            side = int(generator.integers(90, 170))
            garment = Image.fromarray(clothes.images[item]).resize((side, side))
            corner = CELL * np.array(divmod(item % 4, 2))
            x, y = (corner + generator.integers(5, CELL - side, 2)).tolist()
            scene.paste(garment, (x, y))
            x1, y1, x2, y2 = garment.point(lambda grey: grey > 25).getbbox() or (0, 0, side, side)
            box = [x + x1, y + y1, x2 - x1, y2 - y1]
            boxes.append({"image_id": number, "category_id": int(clothes.truth[item]), "bbox": box})
            patches.append(_patch(scene, box))
        images.append({"id": number, "file_name": f"scene-{number}.png"})
        scene.save(folder / f"scene-{number}.png")
    probe, truth = LogisticRegression(C=0.3, max_iter=500), clothes.truth[: len(boxes)]
    chances = cross_val_predict(probe, np.array(patches) / 255, truth, cv=3, method="predict_proba")
    found = [
        box | {"category_id": index, "score": round(chance, 3)}
        for box, row in zip(boxes, chances.tolist(), strict=True)
        for index, chance in enumerate(row)
        if chance > 0.1
    ]
    categories = [{"id": number, "name": name} for number, name in enumerate(data.CLASSES)]
    annotations = [
        {"id": number, **box} for number, box in enumerate(_with_errors(boxes, generator), 1)
    ]
    content = {"images": images, "categories": categories, "annotations": annotations}
    (folder / "boxes.json").write_text(json.dumps(content))
    (folder / "found.json").write_text(json.dumps(found))
    return {"source": "boxes.json", "predictions": "found.json"}


def _angles(folder: Path, generator: Generator) -> dict[str, str]:
    """Tilt trousers. A faulty label has the wrong sign."""
    clothes = data.load("pool")
    upright = clothes.images[clothes.truth == data.CLASSES.index("Trouser")]
    angles = generator.uniform(-45, 45, len(upright)).round(1)
    images = np.array([Image.fromarray(i).rotate(a) for i, a in zip(upright, angles, strict=True)])
    signs = np.where(generator.random(len(angles)) < FAULTY, -1, 1)
    np.savez(folder / "angles.npz", images=images, targets=angles * signs)
    return {"source": "angles.npz"}


WRITERS: dict[str, Writer] = {
    "detection": _boxes,
    "multilabel": _tags,
    "spans": _spans,
    "regression": _angles,
}


def prepare(folder: Path, task: str) -> None:
    """Make and scan the project, unless it is there."""
    marker = folder / f"DEMO-{task}.txt"
    refuse_other_files(folder, marker)
    if not (folder / settings.FILE_NAME).exists():
        (folder / "data").mkdir(parents=True, exist_ok=True)
        marker.write_text("This is a demo of dlprio, on made-up data with planted errors.\n")
        source = WRITERS[task](folder / "data", np.random.default_rng(0))
        train = {key: f"data/{name}" for key, name in source.items()}
        changes = {"task": task, "train": train, "embedder": {"name": "none"}}
        settings.save(folder, settings.Settings().changed(changes))
    Session(folder).scan()
