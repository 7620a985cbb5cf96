"""COCO's JSON file of images, annotations and categories."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import stamp
from dlprio_core.core.settings import Reading
from dlprio_core.data.decoding import read_text
from dlprio_core.data.formats.annotated_images import annotation_format
from dlprio_core.data.formats.split_names import SPLIT_NAMES
from dlprio_core.tasks.detection.sources import probing
from dlprio_core.tasks.detection.sources.document import (
    Annotations,
    Corners,
    Document,
    Edits,
    numbers,
    part_for,
    spelt,
)


def load_json(path: Path, encoding: str, **options: Any) -> Any:
    try:
        return json.loads(read_text(path, encoding), **options)
    except (ValueError, RecursionError) as error:
        raise DlprioError(f"{path} is not valid JSON ({error}).") from None


def placed(corners: Corners) -> dict[str, Any]:
    """Return the keys of an annotation that say where it is."""
    x1, y1, x2, y2 = corners
    return {
        "bbox": list(map(spelt, (x1, y1, x2 - x1, y2 - y1))),
        "area": spelt((x2 - x1) * (y2 - y1)),
    }


def _is_coco(path: Path) -> bool:
    return path.suffix.lower() == ".json" and annotation_format(path) == "COCO"


def _names(categories: list[Any]) -> dict[str, str]:
    """Name each category by its id. Roboflow repeats a name for a parent that nothing uses."""
    return {
        str(category["id"]): str(category.get("name", category["id"])) for category in categories
    }


@lru_cache(4)
def _image_names(file: Path, encoding: str, state: str) -> list[str]:
    """List the images. They are kept, since every check for a changed source needs them."""
    return Coco(file, None, encoding).read(boxes=False).ids


class Coco(Document):
    title = "COCO"
    file: Path

    def __init__(self, file: Path, images: Path | None, encoding: str) -> None:
        self.file, self._images, self._encoding = file, images, encoding

    @classmethod
    def at(cls, path: Path, settings: Reading) -> "Coco | None":
        if settings.labels:
            is_beside = path.is_dir() and _is_coco(Path(settings.labels))
            return cls(Path(settings.labels), path, settings.encoding) if is_beside else None
        if path.is_file():
            return cls(path, None, settings.encoding) if _is_coco(path) else None
        root = probing.unwrapped(path)
        inner = [
            f
            for f in probing.some_children(root)
            if f.name.casefold() in (*SPLIT_NAMES, "annotations")
        ]
        found = [
            file
            for folder in (root, *inner)
            for file in probing.in_format(folder, cls.title, ".json")
        ]
        found = [file for file in found if file.name.startswith("instances")] or found
        if not found:
            return None
        return cls(part_for(settings.split, found, root), None, settings.encoding)

    def files(self) -> list[Path]:
        names = _image_names(self.file, self._encoding, str(stamp(self.file)))
        return [self.file, *map(Path, self._paths(names))]

    def read(self, boxes: bool = True) -> Annotations:
        # Polygons are most of a file, and would fill the memory.
        content = load_json(
            self.file, self._encoding, object_hook=lambda d: (d.pop("segmentation", None), d)[1]
        )
        try:
            found = self._images_of(content)
            if boxes:
                self._add_boxes(found, content.get("annotations", []))
        except (KeyError, TypeError, AttributeError) as error:
            missing = f"has no {error}" if isinstance(error, KeyError) else "has the wrong form"
            raise DlprioError(f"{self.file}: an image, annotation or category {missing}.") from None
        return found

    def _images_of(self, content: dict[str, Any]) -> Annotations:
        found = Annotations(class_keys=_names(content.get("categories", [])))
        found.names = list(dict.fromkeys(found.class_keys.values()))
        found.has_labels = "annotations" in content
        found.ids = [str(image.get("file_name") or image["id"]) for image in content["images"]]
        found.declared = [
            [image.get(side) or 0 for side in ("width", "height")] for image in content["images"]
        ]
        found.image_keys = {
            str(image["id"]): place for place, image in enumerate(content["images"])
        }
        if len(found.image_keys) < len(found.ids):
            ((key, _),) = Counter(str(image["id"]) for image in content["images"]).most_common(1)
            raise DlprioError(f"{self.file}: two images have the id {key}. Give each its own.")
        found.paths = self._paths(found.ids)
        return found

    def _paths(self, ids: list[str]) -> list[str]:
        names = [name.replace("\\", "/") for name in ids]
        sample = names[: probing.MOST_OPENED]
        are_absolute = all(PureWindowsPath(name).anchor for name in sample)
        if are_absolute and not any(map(os.path.isfile, sample)):
            names = [name.rpartition("/")[2] for name in names]  # they are another machine's
        if root := self._images or probing.images_root(names, self.file):
            return [f"{root}/{name}" if name[0] != "/" else name for name in names]
        return []

    def _add_boxes(self, found: Annotations, annotations: list[Any]) -> None:
        for place, each in enumerate(annotations):
            where = f"{self.file}, annotation {each.get('id', place)}"
            category = str(each["category_id"])
            if len(box := numbers(each.get("bbox") or [], where)) != 4:
                raise DlprioError(f"{where}: its bbox has {len(box)} numbers, and not 4.")
            if found.class_keys and category not in found.class_keys:
                raise DlprioError(f"{where}: there is no category {category}.")
            if each.get("iscrowd") in (1, "1"):
                found.crowds.append(place)
            image = found.image_keys.get(str(each["image_id"]), -1)
            x, y, width, height = box
            found.add_box(
                image, found.class_keys.get(category, category), (x, y, x + width, y + height)
            )

    def edited(self, edits: Edits) -> Iterator[tuple[PurePosixPath, bytes]]:
        name, written = PurePosixPath(self.file.name), self.file.read_bytes()
        if edits:
            content = load_json(self.file, self._encoding)
            _apply(content, edits)
            indent = re.match(rb"[^{]*\{\r?\n([ \t]+)", written)
            written = json.dumps(content, indent=indent and indent[1].decode()).encode()
        yield name, written


def _apply(content: dict[str, Any], edits: Edits) -> None:
    images, annotations = content["images"], content.setdefault("annotations", [])
    categories, used = content.get("categories", []), {each["category_id"] for each in annotations}
    ids = {
        str(c.get("name", c["id"])): c["id"]
        for c in sorted(categories, key=lambda c: c["id"] in used)
    }
    ids = ids or {str(number): number for number in used}

    def category(label: str) -> Any:
        if label not in ids:
            ids[label] = 1 + max((n for n in ids.values() if isinstance(n, int)), default=0)
            content.setdefault("categories", []).append({"id": ids[label], "name": label})
        return ids[label]

    for place, (label, corners) in edits.changed.items():
        if label is not None:
            annotations[place]["category_id"] = category(label)
        if corners is not None:  # its outline is then known to be wrong too
            annotations[place] |= placed(corners)
            if "segmentation" in annotations[place]:
                annotations[place]["segmentation"] = []
    last = max((n for each in annotations if isinstance(n := each.get("id"), int)), default=0)
    gone = {str(images[place]["id"]) for place in edits.dropped}
    kept = [
        a
        for place, a in enumerate(annotations)
        if place not in edits.removed and str(a["image_id"]) not in gone
    ]
    new = ((image, *box) for image, boxes in edits.added.items() for box in boxes)
    for number, (image, label, corners) in enumerate(new, last + 1):
        named = {"id": number, "image_id": images[image]["id"], "category_id": category(label)}
        kept.append(named | placed(corners) | {"iscrowd": 0, "segmentation": []})
    content["annotations"] = kept
    content["images"] = [image for place, image in enumerate(images) if place not in edits.dropped]
