"""JSON or Parquet with an object for each text: tokens and tags, or a text and spans."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Reading
from dlprio_core.core.shapes import Span
from dlprio_core.data.columns import NAMES, NO_COLUMN
from dlprio_core.data.formats import jsonl, parquet, saved_dataset
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.records import as_cell
from dlprio_core.data.source import Source, row_numbers
from dlprio_core.tasks.spans.labels import span_in, text_of
from dlprio_core.tasks.spans.words import Words, spans_of, table_of, words_in

NAME, HEAD_BYTES = "texts with spans", 1 << 20
TOKENS = ("tokens", "words")
TAGS = ("ner_tags", "tags", "ner", "ner_labels", "labels", "label")
SPANS = ("spans", "entities", "ents", "labels", "label", "annotations")
_HINT = re.compile(
    rb'"(tokens|words)"\s*:\s*\[|"(start|begin)\w*"\s*:|\[\s*\d+,\s*\d+,\s*"|",\s*\d+,\s*\d+\s*\]'
)


def as_units(text: str, point: int) -> int:
    """Convert an offset in code points to UTF-16 units."""
    return point + sum(letter > "\uffff" for letter in text[:point])


def as_points(text: str, unit: int) -> int:
    """Convert an offset in UTF-16 units to code points."""
    if unit <= 0:
        return unit
    return len(text.encode("utf-16-le", "replace")[: 2 * unit].decode("utf-16-le", "ignore"))


def _is_table(path: Path) -> bool:
    return parquet.FORMAT.matches(path) or saved_dataset.matches(path)


class Records:
    """A file's objects by their row, and which of their fields hold what."""

    def __init__(self, path: Path, settings: Reading) -> None:
        self.path, self._settings = path, settings
        self._table = parquet.read_table(path) if _is_table(path) else None
        if self._table is None:
            self.rows = jsonl.read_objects(path, settings.encoding)
        else:
            self.rows = dict(enumerate(self._table.to_pylist(), 1))
        for line, row in self.rows.items():
            if not isinstance(row, dict):
                raise DlprioError(f'{path}, row {line} must be an object, as in {{"text": "..."}}.')
        self.header = list(dict.fromkeys(key for row in self.rows.values() for key in row))
        chosen = [settings.label_column] if settings.label_column else None
        self.tokens = self._field(TOKENS, lambda entry: isinstance(entry, str))
        self.spans = self._field(chosen or SPANS, lambda entry: isinstance(entry, dict | list))
        self.tags = self.tokens and self._field(chosen or TAGS, lambda e: isinstance(e, str | int))
        texts = filter(None, [settings.input_column, *NAMES["text"].split(), "data"])
        self.text = next((name for name in texts if name in self.header), "")
        if self.tags or (self.tokens and not self.text):
            self.text = self.spans = ""
        elif not self.spans:  # a field whose lists are all empty
            self.spans = next((n for n in chosen or SPANS if self.first(n) == []), "")

    def first(self, name: str) -> Any:
        values = [row[name] for row in self.rows.values() if row.get(name) is not None]
        return next(filter(None, values), values[0] if values else None)

    def _field(self, names: Sequence[str], fits: Callable[[object], bool]) -> str:
        lists = ((name, self.first(name)) for name in names)
        return next(
            (n for n, first in lists if first and isinstance(first, list) and fits(first[0])), ""
        )

    @cached_property
    def numbering(self) -> list[str]:
        """The names of tags that are numbers."""
        if not self.tags or not isinstance(self.first(self.tags)[0], int):
            return []
        said = parquet.names_in_lists(self._table, self.tags) if self._table is not None else []
        if not (names := said or self._settings.telling_classes):
            raise DlprioError(
                f'{self.path}: "{self.tags}" holds numbers. List their tags in that order in '
                "`classes` (--classes), as in O,B-PER,I-PER."
            )
        return names

    def text_in(self, line: int) -> str:
        row = self.rows[line]
        if self.text:
            text = row.get(self.text) or ""
        else:
            text = " ".join(map(str, row.get(self.tokens) or ()))
        return re.sub("^\ufeff|\0", " ", str(text))  # these would be dropped, and shift the rest

    def words_in(self, line: int) -> Words:
        return Words.joined(list(map(str, self.rows[line].get(self.tokens) or ())))

    def tags_in(self, line: int) -> list[str]:
        tags, names, where = self.rows[line][self.tags], self.numbering, f"{self.path}, row {line}"
        if not isinstance(tags, list) or len(tags) != len(self.rows[line].get(self.tokens) or ()):
            raise DlprioError(f'{where}: "{self.tags}" must have a tag for each token.')
        if names and not all(tag in range(len(names)) for tag in tags):
            raise DlprioError(f"{where} has a tag that is not from 0 to {len(names) - 1}.")
        return [names[tag] if names else str(tag) for tag in tags]

    def written(self, line: int) -> list[Span]:
        entries = self.rows[line].get(self.spans) or []
        spans = list(map(span_in, entries)) if isinstance(entries, list) else [None]
        if None in spans:
            raise DlprioError(f"{self.path}, row {line}: a span needs a start, an end and a label.")
        return list(filter(None, spans))

    @cached_property
    def in_units(self) -> bool:
        """Whether the offsets count UTF-16 units, since more of them then fall between words."""
        lead = 0
        for line in self.rows if self.spans else ():
            if max(text := self.text_in(line), default="") > "\uffff":
                words = words_in(text)
                for _, start, end in self.written(line):
                    lead += words.fit(as_points(text, start), as_points(text, end))
                    lead -= words.fit(start, end)
        return lead > 0

    def spans_in(self, line: int) -> list[Span] | None:
        """Return an item's spans, in code points; or None if it has no label."""
        answer = self.rows[line].get("answer")  # Prodigy's
        if answer in ("reject", "ignore"):
            return None
        if self.rows[line].get(self.tags or self.spans) is None:
            return [] if answer == "accept" else None
        if self.tags:
            return spans_of(self.tags_in(line), self.words_in(line))
        text, spans = self.text_in(line), self.written(line)
        if self.in_units:
            return [Span(name, as_points(text, a), as_points(text, b)) for name, a, b in spans]
        return spans


def claims(path: Path, settings: Reading) -> bool:
    is_chosen = settings.task != "auto"
    if _is_table(path):
        schema = saved_dataset.schema(path) if saved_dataset.matches(path) else parquet.schema(path)
        hinted = schema is not None and bool(
            {*TOKENS, *SPANS[:3]} & {*schema.names} or "start" in str(schema.types)
        )
    elif path.is_file() and path.suffix.lower() in jsonl.SUFFIXES:
        with path.open("rb") as file:
            hinted = bool(_HINT.search(file.read(HEAD_BYTES)))
    else:
        return False
    if is_chosen or not hinted or settings.labels:
        return is_chosen
    try:
        found = Records(path, settings)
    except DlprioError:
        return False
    others = [
        n
        for n in NAMES["label"].split()
        if n in found.header and n not in (found.tags, found.spans)
    ]
    tagged = (row for row in found.rows.values() if isinstance(row.get(found.tags), list))
    one_each = [len(row[found.tags]) == len(row.get(found.tokens) or ()) for row in tagged]
    marked = 2 * sum(one_each) > len(one_each) or (
        found.spans and found.text and found.first(found.spans)
    )
    return bool(marked) and (bool(settings.label_column) or not others)


def files(path: Path, settings: Reading) -> list[Path]:
    return sorted(path.iterdir()) if path.is_dir() else [path]


def read(path: Path, settings: Reading) -> Source:
    found = Records(path, settings)
    if found.rows and not (found.text or found.tokens):
        raise DlprioError(f'{path} needs a field "text" or "tokens". Set input_column to another.')
    lines, name = list(found.rows), settings.id_column or "id"
    ids = [as_cell(row.get(name)) for row in found.rows.values()] if name in found.header else None
    source = Source(ids or row_numbers(len(lines)), [None] * len(lines), "text", recognised="spans")
    source.inputs, source.lines = Texts.of(map(found.text_in, lines)), lines
    if found.tokens and not found.text:
        source.tables = table_of(list(map(found.words_in, lines)))
    if (marks := found.tags or found.spans) and settings.label_column != NO_COLUMN:
        source.labels = [
            None if own is None else text_of(own) for own in map(found.spans_in, lines)
        ]
        source.note(f'Spans are read from "{marks}".', "labels")
    if found.in_units:
        source.note("The offsets count UTF-16 units, and are exported in those.")
    source.layout |= {"header": found.header, "label_columns": [], "numbering": found.numbering}
    for column in found.header:
        if column not in (name, found.text) and not isinstance(found.first(column), list | dict):
            source.metadata[column] = [as_cell(row.get(column)) for row in found.rows.values()]
    return source
