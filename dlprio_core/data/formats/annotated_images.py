"""Recognising the layouts of detection and segmentation, whose folders are not classes."""

import mmap
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from dlprio_core.data.formats.split_names import SPLIT_NAMES, words
from dlprio_core.data.formats.walking import Listing, children
from dlprio_core.data.other_tasks import DETECTION, unsupported

MOST_TRIED = 20
"""Of the files with each suffix."""
_IMAGE_WORDS = {
    *"image images img imgs jpegimages leftimg bit input inputs original originals".split(),
    *"rgb frames photos".split(),
}
_MASK_WORDS = {
    *"mask masks seg segmentation segmentations segmentationclass segmentationobject".split(),
    *"label labels labelids annotation annotations ann trimaps gt gtfine groundtruth".split(),
    *"ground truth".split(),
}
_LAYOUT_WORDS = {*_IMAGE_WORDS, *_MASK_WORDS, *SPLIT_NAMES, "data", "obj"}
_BOX_LINE = rb"\A(\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t]+-?[\d.]+(e-?\d+)?){4,}[ \t]*\r?$"
_YOLO_YAML = ("YOLO", [rb"^names\s*:", rb"^(train|val|nc)\s*:"])
_ANNOTATIONS = {
    ".xml": ("Pascal VOC", [rb"<annotation[\s>]", rb"<(object|size)>"]),
    ".json": (
        "COCO",
        [
            rb'"images"\s*:\s*\[',
            rb'"(category_id"\s*:|categories"\s*:\s*\[\s*\{)',
            rb"\A\W{0,3}\s*\{",
        ],
    ),
    ".yaml": _YOLO_YAML,
    ".yml": _YOLO_YAML,
    ".txt": ("YOLO", [_BOX_LINE]),
    ".csv": ("CSV", [rb"\A[^\n]*xmin[^\n]*ymax"]),
}
"""By suffix, a format's name and the patterns that a file of it holds."""


def annotation_format(file: Path) -> str:
    """Return the name of the detection format that a file is in; empty if it is in none."""
    name, patterns = _ANNOTATIONS.get(file.suffix.lower(), ("", []))
    if not name:
        return ""
    with (
        suppress(OSError, ValueError),  # an empty file cannot be mapped
        file.open("rb") as opened,
        mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        if all(re.search(pattern, content, re.MULTILINE) for pattern in patterns):
            return name
    return ""


def check_file(path: Path) -> None:
    """Refuse a file that describes a detection data set. Tables and JSON have their own readers."""
    if path.suffix.lower() in (".xml", ".yaml", ".yml") and (name := annotation_format(path)):
        advice = "To use the images alone, give their own folder."
        raise unsupported(f"{path} is a {name} file", DETECTION, advice)


def _annotations_beside(root: Path) -> list[Path]:
    """Return the files that would describe `root`, were it the `images` folder of a data set."""
    near = [root.parent, root.parent / "annotations", *(root.parent / "labels").glob("*/")]
    return [file for folder in near if folder.is_dir() for file in children(folder)]


def _detection_formats(root: Path, listing: Listing, folders: set[str]) -> dict[str, str]:
    """Return the name of each format that the folder follows, with what shows it."""
    found = {}
    for folder in sorted(folders, reverse=True):
        if folder.casefold() == "jpegimages":
            found["Pascal VOC"] = folder
        elif re.fullmatch(r"(train|val|test)20(14|15|17)", folder):
            found["COCO"] = folder
    files = listing.others
    if folders and root.name.casefold() == "images":
        files = [*files, *_annotations_beside(root)]
    stems = {file.stem for file in listing.inputs} if files else set()
    for suffix in _ANNOTATIONS:
        alike = (file for file in files if file.suffix.lower() == suffix)
        telling = (file for file in alike if suffix != ".txt" or file.stem in stems)
        for file in islice(telling, MOST_TRIED):
            if name := annotation_format(file):
                found.setdefault(name, file.name)
                break
    return found


def _mask_example(ids: Sequence[str], classes: set[str]) -> str:
    """Return a mask or their folder, if most of the images have one; else an empty text."""
    for_masks = sorted(name for name in classes if words(name) and {*words(name)} <= _MASK_WORDS)
    if for_masks and any(name.casefold() in ("images", "imgs") for name in classes):
        return for_masks[0]
    if _MASK_WORDS.isdisjoint(words(" ".join(ids))):
        return ""
    masks, images = {}, []
    for item in ids:
        parts = re.findall(r"[^\W\d_]+|\d+", item.rpartition(".")[0].casefold())
        subject = tuple(p for p in parts if p not in _MASK_WORDS and p not in _IMAGE_WORDS)
        if _MASK_WORDS.isdisjoint(parts):
            images.append(subject)
        else:
            masks[subject] = item
    paired = [masks[subject] for subject in images if subject in masks]
    return paired[0] if 2 * len(paired) > len(images) else ""


def check_folder(root: Path, listing: Listing, ids: Sequence[str], classes: set[str]) -> None:
    """Refuse a folder of images with boxes or masks. `classes` are what its folders would give."""
    parents = {item.rpartition("/")[0] for item in ids} - {""}
    folders = {part for parent in parents for part in parent.split("/")}
    plausible = [name for name in classes if not words(name) or {*words(name)} - _LAYOUT_WORDS]
    innermost = {parent.rpartition("/")[2].casefold() for parent in parents}
    # Class folders stay classes, even if their images have boxes too.
    has_classes = len(plausible) > 1 and innermost.isdisjoint({"images", "jpegimages"})
    formats = {} if has_classes else _detection_formats(root, listing, folders)
    advice = (
        "To use the images without labels, give a folder that holds only one split's images, or "
        'set label_column = "none" (--label-column, or --pool-label-column). If the folders are '
        'classes, set class_folder = "outer" (--class-folder).'
    )
    if formats:
        shown = " and ".join(f"{name} format ({sign})" for name, sign in formats.items())
        raise unsupported(f"{root} is a data set in {shown}", DETECTION, advice)
    if mask := _mask_example(ids, classes):
        raise unsupported(f"{root} holds images beside masks ({mask})", "segmentation", advice)
