"""Pascal VOC's XML file for each image. Its pixels are taken as they are written."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Reading
from dlprio_core.tasks.detection.sources import probing
from dlprio_core.tasks.detection.sources.document import (
    Annotations,
    Corners,
    Document,
    Edits,
    numbers,
    spelt,
)

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def _parsed(file: Path) -> Element:
    try:
        parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
        return ElementTree.fromstring(file.read_bytes(), parser)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DlprioError(f"{file} is not valid XML ({error}).") from None


def _set(parent: Element, tag: str, text: object = None) -> Element:
    found = parent.find(tag)
    found = SubElement(parent, tag) if found is None else found
    found.text = found.text if text is None else str(text)
    return found


def _place(thing: Element, corners: Corners) -> None:
    for tag, value in zip(CORNERS, corners, strict=True):
        _set(_set(thing, "bndbox"), tag, spelt(value))


def add_object(root: Element, label: str, corners: Corners) -> None:
    thing = SubElement(root, "object")
    for tag, text in (("name", label), ("pose", "Unspecified"), ("truncated", 0), ("difficult", 0)):
        _set(thing, tag, text)
    _place(thing, corners)


def new_file(name: str, width: int, height: int) -> Element:
    root = Element("annotation")
    _set(root, "filename", name)
    for tag, value in (("width", width), ("height", height), ("depth", 3)):
        _set(_set(root, "size"), tag, value)
    return root


def encoded(root: Element) -> bytes:
    ElementTree.indent(root, "\t")
    return ElementTree.tostring(root, "unicode").encode() + b"\n"


class Voc(Document):
    title = "Pascal VOC"

    def __init__(self, root: Path, boxes: Path, images: Path) -> None:
        self._root, self._boxes, self._images = root, boxes, images

    @classmethod
    def at(cls, path: Path, settings: Reading) -> "Voc | None":
        root = probing.of_split(path, settings.split)
        is_inner = root.name.casefold() == "annotations"
        if is_inner and probing.child(root.parent, "jpegimages", "images"):
            root = root.parent
        for boxes in filter(
            None, (probing.child(root, "annotations", "labels", "xmls", "xml"), root)
        ):
            if not settings.labels and probing.in_format(boxes, cls.title, ".xml"):
                return cls(root, boxes, probing.child(root, "jpegimages", "images") or root)
        return None

    def _pairs(self) -> list[tuple[Path, Path]]:
        """Return each image with its XML file, which may not exist. They go together by name."""
        pairs, files = {}, probing.files_below(self._boxes, frozenset({".xml"}))
        by_stem = {file.relative_to(self._boxes).with_suffix(""): file for file in files}
        for image in probing.files_below(self._images):
            pairs[image] = by_stem.pop(image.relative_to(self._images).with_suffix(""), None)
        waiting = {image.stem: image for image, file in pairs.items() if file is None}
        for file in by_stem.values():
            named = PurePosixPath(
                (_parsed(file).findtext("filename") or "").strip().replace("\\", "/")
            )
            found = (
                waiting.pop(stem) for stem in (named.name, named.stem, file.stem) if stem in waiting
            )
            pairs[next(found, None) or self._images / f"{file.stem}.jpg"] = (
                file  # or it is set aside
            )
        return [
            (image, file or self._boxes / image.relative_to(self._images).with_suffix(".xml"))
            for image, file in pairs.items()
        ]

    def files(self) -> list[Path]:
        return [file for pair in self._pairs() for file in pair]

    def read(self) -> Annotations:
        found = Annotations()
        for image, file in self._pairs():
            root = _parsed(file) if file.is_file() else Element("annotation")
            size = numbers(
                [
                    (root.findtext(f"size/{side}") or "").strip() or 0
                    for side in ("width", "height")
                ],
                str(file),
            )
            place = found.add_image(image.relative_to(self._images).as_posix(), image, size)
            for number, thing in enumerate(root.findall("object"), 1):
                where, label = f"{file}, object {number}", (thing.findtext("name") or "").strip()
                if not label:
                    raise DlprioError(f"{where} has no name.")
                found.add_box(
                    place,
                    label,
                    numbers([thing.findtext(f"bndbox/{tag}") for tag in CORNERS], where),
                )
        return found

    def edited(self, edits: Edits) -> Iterator[tuple[PurePosixPath, bytes]]:
        boxes, pairs = count(), self._pairs()

        def inside(file: Path) -> PurePosixPath:
            return PurePosixPath(file.relative_to(self._root).as_posix())

        for place, (image, file) in enumerate(pairs):
            size = edits.sizes.get(place, (0, 0))
            root = _parsed(file) if file.is_file() else new_file(image.name, *size)
            is_edited = place in edits.added
            for thing, box in zip(root.findall("object"), boxes, strict=False):
                label, corners = edits.changed.get(box, (None, None))
                _set(thing, "name", label)
                if corners is not None:
                    _place(thing, corners)
                if box in edits.removed:
                    root.remove(thing)
                is_edited |= box in edits.changed or box in edits.removed
            for new in edits.added.get(place, ()):
                add_object(root, *new)
            if place not in edits.dropped and image.is_file():
                yield inside(image), image.read_bytes()
            if place not in edits.dropped and (is_edited or file.is_file()):
                yield inside(file), encoded(root) if is_edited else file.read_bytes()
        gone = {pairs[place][0].stem.encode() for place in edits.dropped}
        for file in probing.files_below(self._root / "ImageSets", frozenset({".txt"})):
            lines = file.read_bytes().splitlines(True)
            yield (
                inside(file),
                b"".join(line for line in lines if gone.isdisjoint(line.split()[:1])),
            )
