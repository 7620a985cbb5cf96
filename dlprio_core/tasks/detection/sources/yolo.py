"""YOLO's text file for each image, with or without a data.yaml."""

import math
import os
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Reading
from dlprio_core.data.decoding import read_text
from dlprio_core.data.formats.annotated_images import annotation_format
from dlprio_core.data.formats.split_names import SPLIT_NAMES
from dlprio_core.tasks.detection.sources import probing
from dlprio_core.tasks.detection.sources.document import (
    SPLIT_WORDS,
    Annotations,
    Corners,
    Document,
    Edits,
    numbers,
)

YAML = (".yaml", ".yml")
NAME_FILES = ("classes.txt", "obj.names", "darknet.labels", "_darknet.labels")


def read_line(line: str, where: str, has_points: bool = False) -> tuple[int, Corners, float | None]:
    """Return a line's class, its corners in fractions, and any confidence. It may be a polygon."""
    number, *values = numbers(line.split()[: 5 if has_points else None], where)
    if len(values) < 4 or number < 0 or not number.is_integer():
        raise DlprioError(f'{where}: "{line.strip()[:60]}" is not a class number and a box.')
    sure = values.pop() if len(values) % 2 else None
    if len(values) > 4:
        xs, ys = values[::2], values[1::2]
        return int(number), (min(xs), min(ys), max(xs), max(ys)), sure
    x, y, width, height = values
    return int(number), (x - width / 2, y - height / 2, x + width / 2, y + height / 2), sure


def place_of(corners: Corners) -> str:
    x1, y1, x2, y2 = corners
    return " ".join(f"{v:.6f}" for v in ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1))


def lines_of(file: Path) -> list[str]:
    if not file.is_file():
        return []
    return file.read_bytes().decode("utf-8-sig", "replace").splitlines(True)


def _config(file: Path) -> dict[str, Any]:
    try:
        content = yaml.load(read_text(file), yaml.BaseLoader)  # every value stays text
    except (yaml.YAMLError, RecursionError) as error:
        raise DlprioError(f"{file} is not valid YAML ({' '.join(str(error).split())}).") from None
    return content if isinstance(content, dict) else {}


def names_near(*folders: Path) -> tuple[Path | None, dict[str, str]]:
    """Return the first file in these folders that names the classes, and those by their number."""
    for folder in folders:
        for file in probing.in_format(folder, "YOLO", *YAML):
            return file, _names_in(file)
        for file in filter(Path.is_file, map(folder.joinpath, NAME_FILES)):
            names = [line.strip() for line in read_text(file).splitlines() if line.strip()]
            return file, {str(number): name for number, name in enumerate(names)}
    return None, {}


def _names_in(file: Path) -> dict[str, str]:
    names = _config(file).get("names") or []
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    if isinstance(names, str) or not all(str(number).isdecimal() for number, _ in pairs):
        raise DlprioError(f"{file}: `names` must be a list, or a map from numbers.")
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    return {str(number): str(name) for number, name in sorted(pairs, key=lambda pair: int(pair[0]))}


def label_file(image: Path) -> Path:
    """Swap the last `images` in the path for `labels`, as Ultralytics does; or look beside it."""
    found = image.with_suffix(".txt")
    for images, labels in (("images", "labels"), ("Images", "Labels")):
        above, inside, below = str(image).rpartition(f"{os.sep}{images}{os.sep}")
        if inside and Path(above, labels).is_dir():
            found = Path(above, labels, below).with_suffix(".txt")
    shouted = found.with_suffix(".TXT")
    return shouted if not found.is_file() and shouted.is_file() else found


def _near(folder: Path, written: str) -> list[Path]:
    """List where a path may lead. It is often another machine's, or starts with a stray "../"."""
    parts = PurePosixPath(written.replace("\\", "/")).parts
    # Without its split's name, "valid/images" would lead to any images.
    starts = range(
        len(parts)
        - (len(parts) > 1 and parts[-2].casefold() in SPLIT_NAMES and parts[-1] == "images")
    )
    return [folder.joinpath(*parts[start:]) for start in starts if parts[start] not in ("..", "/")]


def _listed_image(listing: Path, line: str) -> Path:
    exact = listing.parent / line.strip()
    return next(filter(Path.is_file, [*_near(listing.parent, line.strip()), exact]), exact)


def _listed(file: Path, split: str) -> list[Path]:
    """Return the folders or lists of images that a data.yaml gives for a split."""
    config = _config(file)
    named = next(filter(None, map(config.get, SPLIT_WORDS[split])), None)
    if named is None and split == "pool" and "train" in config:
        raise DlprioError(f"{file} has no `val` or `test`. Give the pool's own folder of images.")
    named, found = named or config.get("val") or "images", []
    for part in [named] if isinstance(named, str) else map(str, named):
        tried = [*_near(file.parent, part), file.parent / str(config.get("path", "")) / part]
        if (there := next(filter(Path.exists, tried), None)) is None:
            raise DlprioError(f"{file} names {part}, which is not beside it.")
        found.append(Path(os.path.normpath(there)))
    return found


def _has_boxes(folder: Path) -> bool:
    """Return whether some of the images in a folder, or one level down, have a file of boxes."""
    near = probing.some_children(folder)
    if folder.name.casefold() == "images":
        near += [
            file
            for inner in near[: probing.MOST_OPENED]
            for file in probing.some_children(inner)[:100]
        ]
    images = [file for file in near if file.suffix.lower() in probing.SUFFIXES][:200]
    return any(annotation_format(label_file(image)) == "YOLO" for image in images)


class Yolo(Document):
    title = "YOLO"

    def __init__(self, root: Path, places: list[Path], config: Path | None = None) -> None:
        self._root, self._places, self._config = root, places, config

    @classmethod
    def at(cls, path: Path, settings: Reading) -> "Yolo | None":
        if settings.labels:
            return None
        root = probing.unwrapped(path)
        configs = probing.in_format(root, cls.title, *YAML)
        if path.suffix.lower() in YAML and annotation_format(path):
            root, configs = path.parent, [path]
        if configs:
            places = _listed(configs[0], settings.split)
            if probing.has_class_folders(places[0]) and "images" not in places[0].parts[-2:]:
                return None
            return cls(root, places, configs[0])
        root = probing.of_split(path, settings.split)
        inner = filter(None, [probing.child(root, "images", "obj_train_data"), root])
        folder = next(filter(_has_boxes, inner), None)
        return cls(root, [folder]) if folder else None

    @cached_property
    def _point_values(self) -> int:
        """How many numbers of a pose follow each box."""
        shape = _config(self._config).get("kpt_shape", []) if self._config else []
        return int(math.prod(numbers(shape, f"{self._config}, kpt_shape"))) if shape else 0

    def _orphans(self, images: list[Path]) -> list[Path]:
        """List the files of boxes that have no image."""
        files = set(map(label_file, images))
        others = (f for home in {file.parent for file in files} for f in home.glob("*.txt"))
        return sorted(f for f in others if f not in files and annotation_format(f) == self.title)

    def _names(self) -> tuple[Path | None, dict[str, str]]:
        if self._config:
            return self._config, _names_in(self._config)
        root = self._root
        is_inner = {"images", "obj_train_data"} & {*root.parts[-2:]} or (root / "images").is_dir()
        above = root.parents[:2] if is_inner else ()
        return names_near(root, root / "labels", *above)

    def _images(self) -> list[Path]:
        found: list[Path] = []
        for place in self._places:
            listed = (_listed_image(place, line) for line in lines_of(place) if line.strip())
            found += probing.files_below(place) if place.is_dir() else listed
        return list(dict.fromkeys(found))

    def files(self) -> list[Path]:
        images = self._images()
        return [
            *filter(None, [self._names()[0]]),
            *images,
            *map(label_file, images),
            *self._orphans(images),
        ]

    def read(self) -> Annotations:
        names = self._names()[1]
        found = Annotations(
            names=list(dict.fromkeys(names.values())), in_fractions=True, class_keys=names
        )
        images, polygons = self._images(), 0
        found.has_labels = any(label_file(image).is_file() for image in images)
        for image in images:
            place = found.add_image(Path(os.path.relpath(image, self._root)).as_posix(), image)
            file = label_file(image)
            for row, line in enumerate(lines_of(file), 1):
                if line.strip():
                    where = f"{file}, line {row}"
                    number, corners, _ = read_line(line, where, self._point_values > 0)
                    if names and str(number) not in names:
                        raise DlprioError(f"{where}: no class has the number {number}.")
                    found.add_box(place, names.get(str(number), str(number)), corners)
                    polygons += len(line.split()) > 6
        if orphans := self._orphans(images):
            found.notices.append(
                f"{len(orphans):,} files of boxes, such as {orphans[0].name}, have no image."
            )
        if polygons and not self._point_values:
            found.notices.append(
                f"{polygons:,} polygons are read as their boxes, and are exported as they are."
            )
        return found

    def edited(self, edits: Edits) -> Iterator[tuple[PurePosixPath, bytes]]:
        (named_in, names), images, boxes = self._names(), self._images(), count()
        listed = [*filter(None, [named_in]), *filter(Path.is_file, self._places)]
        top = os.path.commonpath(
            [file.parent for file in (*listed, *images, *map(label_file, images))]
        )

        def inside(file: Path) -> PurePosixPath:
            return PurePosixPath(file.relative_to(top).as_posix())

        gone = {images[place] for place in edits.dropped}
        for file in listed:
            kept = [
                line
                for line in lines_of(file)
                if not (file in self._places and _listed_image(file, line) in gone)
            ]
            yield (
                inside(file),
                "".join(kept).encode() if gone and file in self._places else file.read_bytes(),
            )
        yield from ((inside(file), file.read_bytes()) for file in self._orphans(images))
        points = self._point_values
        for place, image in enumerate(images):
            file = label_file(image)
            before = lines_of(file)
            after = [
                _line(line, next(boxes), edits, names, points > 0) if line.strip() else line
                for line in before
            ]
            if added := edits.added.get(place):
                after = [line if line.endswith("\n") else f"{line}\n" for line in after if line]
                after += [
                    f"{_number(label, names)} {place_of(corners)}{' 0' * points}\n"
                    for label, corners in added
                ]
            if place in edits.dropped or not image.is_file():
                continue
            yield inside(image), image.read_bytes()
            if after != before or file.is_file():
                yield (
                    inside(file),
                    file.read_bytes() if after == before else "".join(after).encode(),
                )


def _number(label: str, names: dict[str, str]) -> str:
    number = next(
        (number for number, name in names.items() if name == label), None if names else label
    )
    if number is None or not number.isdecimal():
        raise DlprioError(f'The source has no number for the class "{label}". Add it to its names.')
    return number


def _line(line: str, box: int, edits: Edits, names: dict[str, str], has_points: bool) -> str:
    if box not in edits.changed:
        return "" if box in edits.removed else line
    (label, corners), (number, *rest) = edits.changed[box], line.split()
    points = rest[4:] if has_points else []
    where = " ".join(rest if corners is None else [place_of(corners), *points])
    return (
        f"{number if label is None else _number(label, names)} {where}{line[len(line.rstrip()) :]}"
    )
