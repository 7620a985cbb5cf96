"""Recognising the files of another task than the one that is being read, to refuse them by name."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Reading
from dlprio_core.data.columns import NAMES, NO_COLUMN, Table, plain

SAMPLE = 200
CONLL_SUFFIXES = (".conll", ".conllu", ".iob", ".iob2", ".bio")
TAGGING, DETECTION = "token tagging (NER)", "object detection"
MULTI_LABEL = "multi-label classification"
TASK_NAMES = {DETECTION: "detection", TAGGING: "spans", MULTI_LABEL: "multilabel"}
_TAG = re.compile(r"O|[BIESLU]-[^\W\d][\w.:/-]*")
_SPANS = re.compile(
    r"""\[\s*(\{.*['"](start|begin)\w*['"]:|[\[(]\d+, ?\d+, ?['"]).*\]""", re.DOTALL
)
_TOKENS = {"tokens", "words"}
_TAGS = {*"tags nertags ner nerlabels postags chunktags upos labels label".split()}
_BOXES = [
    set(names.split())
    for names in (
        "xmin ymin xmax ymax",
        "x1 y1 x2 y2",
        "x0 y0 x1 y1",
        "left top right bottom",
        "left top width height",
        "x y w h",
        "x y width height",
        "xmin ymin width height",
        "xcenter ycenter width height",
        "cx cy w h",
        "bbox",
        "box",
    )
]


class Unsupported(DlprioError):
    """The file is for another task, or in a layout of it that dlprio does not read."""


def unsupported(found: str, task: str, advice: str = "Give one label per item.") -> Unsupported:
    if name := TASK_NAMES.get(task):
        where = f'task = "{name}" (--task) reads the layouts in docs/{name}.md'
        return Unsupported(f"{found}. That is for {task}; {where}. {advice}")
    return Unsupported(f"{found}. That is for {task}, which dlprio does not do yet. {advice}")


def are_tags(words: Iterable[str]) -> bool:
    """Return whether they are all like O and B-PER, with some of each."""
    kinds = set(words)
    has_span = any(kind.startswith(("B-", "I-")) for kind in kinds)
    return "O" in kinds and has_span and all(map(_TAG.fullmatch, kinds))


def holds_tags(cells: Sequence[str]) -> bool:
    """Return whether a column holds a tag in each cell, or a sentence's tags."""
    words = (re.findall(r"""[^\s,;|'"\[\]]+""", cell) for cell in cells[:SAMPLE])
    return are_tags(word for some in words for word in some)


def check_conll(path: Path, lines: Sequence[str]) -> None:
    """Refuse a file with a token on each line."""
    rows = [line.split() for line in lines[: 10 * SAMPLE] if line.strip() and line[0] != "#"]
    is_tagged = all(len(row) > 1 for row in rows) and are_tags(row[-1] for row in rows)
    starts = bool(rows) and rows[0][0] == "-DOCSTART-"
    if is_tagged or starts or path.suffix.lower() in CONLL_SUFFIXES:
        raise unsupported(f"{path} is a CoNLL file, with a token on each line", TAGGING)


def check_coco(path: Path, content: object) -> None:
    keys = content.keys() if isinstance(content, dict) else set()
    if "images" in keys and keys & {"annotations", "categories"}:
        raise unsupported(f"{path} is a COCO file", DETECTION)


def check_boxes(path: Path, header: Iterable[str], images: Sequence[str]) -> None:
    """Refuse a table with a row for each box. One box for each image may be a slice or a target."""
    names = {re.sub(r"^(bbox|box|roi)(?=.)", "", plain(name)) for name in header}
    if any(box <= names for box in _BOXES):
        for image, count in Counter(filter(None, images)).most_common(1):
            if count > 1:
                found = f'{path} has a row for each box, {count} of them for "{image}"'
                raise unsupported(found, DETECTION, "Give one row per item.")


def _is_lists(cells: Sequence[str]) -> bool:
    return any(cells[:SAMPLE]) and all(cell.startswith("[") for cell in cells[:SAMPLE] if cell)


def _task_of(table: Table, column: int) -> tuple[str, str] | None:
    """Return what a column holds and for which task, if that is not one label for each item."""
    names, cells = list(map(plain, table.header)), table.cells[column][:SAMPLE]
    has_tokens = any(n in _TOKENS and _is_lists(table.cells[c]) for c, n in enumerate(names))
    if holds_tags(cells) or (has_tokens and names[column] in _TAGS and _is_lists(cells)):
        return "tags for tokens", TAGGING
    if any(map(_SPANS.fullmatch, cells)):
        return "spans of text", TAGGING
    if any(cell.startswith(("{", "[{")) and re.search("""['"]bbox['"]:""", cell) for cell in cells):
        return "boxes", DETECTION
    return None


def check_table(table: Table, settings: Reading) -> None:
    """Refuse a table whose labels are boxes, tags or spans."""
    if not settings.id_column:
        images = {*NAMES["input"].split(), "imageid"}
        for column, name in enumerate(table.header):
            if plain(name) in images:
                check_boxes(table.path, table.header, table.cells[column])
    if (
        settings.label_column == NO_COLUMN
        or settings.labels
        or settings.task in TASK_NAMES.values()
    ):
        return
    labels = table.listed("label", settings.label_column)
    if not labels and (usual := table.column("label")) is not None:
        labels = [usual]
    for column in labels or range(len(table.header)):
        if found := _task_of(table, column):
            advice = "To use another column, or none, set label_column (--label-column)."
            held = f"{table.path}: {table.named([column])} holds {found[0]}"
            raise unsupported(held, found[1], advice)
