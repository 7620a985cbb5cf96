"""The corrected spans in the source's own file, and spans for Label Studio."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from dlprio_core.core.answers import DROPPED
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.shapes import Span
from dlprio_core.data.classes import positions
from dlprio_core.data.split import Split
from dlprio_core.exchange import MANIFEST, label_studio, manifests
from dlprio_core.exchange.manifests.edits import Edits, free_name
from dlprio_core.exchange.manifests.encoded import TextFile
from dlprio_core.exchange.request import Exporter, Request
from dlprio_core.tasks.spans.labels import keys_of, spans_in
from dlprio_core.tasks.spans.sources import conll, records
from dlprio_core.tasks.spans.words import parts_of, scheme_of, spelt_like, tags_of, words_of


def _changes(request: Request) -> Iterator[tuple[int, list[Span] | None]]:
    """Yield each row that changes, with its spans in the source's own names; None to drop it."""
    split, classes, items = request.split, request.dataset.classes, request.items()
    used = {span.label for text in split.label_names for span in spans_in(text) or ()}
    own = {classes[index]: name for name, index in positions(used, classes).items()}
    is_new = (items["label"] != items["given_label"]) | ("joined" in split.layout)
    for row in items.index[items["status"].isin(DROPPED) | (is_new & (items["label"] != ""))]:
        spans = [
            s._replace(label=own.get(s.label, s.label)) for s in spans_in(items["label"][row]) or ()
        ]
        yield row, None if items["status"][row] in DROPPED else spans


def _tagger(split: Split, written: list[list[str]]) -> Callable[[int, list[Span]], list[str]]:
    """Return what turns a row's spans into tags like those that are `written`."""
    scheme, seen = scheme_of(written), sorted({tag for tags in written for tag in tags})

    def tags(row: int, spans: list[Span]) -> list[str]:
        try:
            return spelt_like(tags_of(spans, words_of(split, row, ""), scheme), seen)
        except DlprioError as error:
            raise DlprioError(f"{split.where(row)}: {error}. Correct it.") from None

    return tags


def _as_conll(request: Request) -> dict[Path, bytes]:
    split, out = request.split, request.out
    path = request.dataset.source_path(split.name)
    file = TextFile.read(path, request.dataset.settings.encoding)
    sentences = conll.sentences_in(lines := conll.lines_of(file.text))
    has_tags = split.has_labels and "joined" not in split.layout
    tagged = _tagger(split, [[token.fields[-1] for token in own] for own in sentences if has_tags])
    changes = dict(_changes(request))
    if changes and not has_tags and len(changes) < len(split):
        raise DlprioError("CoNLL cannot say that only some sentences have tags. Export as jsonl.")
    for row, spans in changes.items():
        tokens = sentences[split.items["place"].iat[row]]
        if spans is None:
            start, end = tokens[0].line, tokens[-1].line + 1
            end += end < len(lines) and not lines[end].strip()
            lines[start:end] = [""] * (end - start)
            continue
        for (number, fields), tag in zip(tokens, tagged(row, spans), strict=True):
            end = len(lines[number].rstrip(conll.BLANK))
            kept = (
                lines[number][: end - len(fields[-1])] if has_tags else f"{lines[number][:end]}\t"
            )
            lines[number] = kept + tag + lines[number][end:]
    return {
        out / path.name if out.is_dir() or not out.suffix else out: file.with_text("".join(lines))
    }


def _as_object(span: Span, row: dict[str, Any], text: str, like: dict[str, Any]) -> dict[str, Any]:
    """Return the keys that depend on where a span lies, of those that the file's spans have."""
    tokens = [token for token in row.get("tokens") or () if isinstance(token, dict)]
    inside = [
        i
        for i, t in enumerate(tokens)
        if t.get("start", 0) < span.end and span.start < t.get("end", 0)
    ]
    facts: dict[str, Any] = dict.fromkeys(("text", "word"), text[span.start : span.end])
    facts |= {"token_start": inside[0], "token_end": inside[-1]} if inside else {}
    return {key: value for key, value in facts.items() if key in like}


def _entries(
    found: records.Records, line: int, spans: list[Span], example: Any, ids: Iterator[int]
) -> list[Any]:
    """Keep the entries that stay. One that was edited keeps its other keys, such as its id."""
    text, row = found.text_in(line), found.rows[line]
    before = dict(zip(found.spans_in(line) or (), row.get(found.spans) or (), strict=False))
    entries = []
    for span in spans:
        start, end = (records.as_units(text, p) if found.in_units else p for p in span[1:])
        if span in before:
            entries.append(before[span])
        elif isinstance(example, list):
            entries.append(
                [span.label, start, end]
                if isinstance(example[0], str)
                else [start, end, span.label]
            )
        else:
            old = [
                s for s in before if s not in spans and s.start < span.end and span.start < s.end
            ]
            has_number = isinstance(example.get("id"), int)
            entry = before.pop(old[0]) if old else {"id": next(ids)} if has_number else {}
            keys = keys_of(example)
            named = [span.label] if isinstance(example.get(keys[0]), list) else span.label
            entry = entry | dict(zip(keys, (named, start, end), strict=True))
            entry |= _as_object(span, row, text, example)
            entries.append({key: entry[key] for key in (*example, *entry) if key in entry})
    return entries


def _edits(request: Request) -> Edits:
    split, settings = request.split, request.dataset.reading(request.split.name)
    found = records.Records(request.dataset.source_path(split.name), settings)
    header, numbering, name = found.header, found.numbering, found.tags or found.spans
    written = [found.tags_in(line) for line, row in found.rows.items() if row.get(found.tags)]
    tagged = _tagger(split, [*written, *([tag] for tag in numbering if parts_of(tag)[0] != "I")])
    every = [entry for row in found.rows.values() for entry in row.get(found.spans) or ()]
    numbers = [entry.get("id") for entry in every if isinstance(entry, dict)]
    ids = count(1 + max((number for number in numbers if isinstance(number, int)), default=0))
    example = every[0] if every else {}
    column, cells, dropped = header.index(name) if name else len(header), {}, set()
    for row, spans in _changes(request):
        line = int(split.items["line"].iat[row])
        if spans is None:
            dropped.add(line)
            continue
        value = _entries(found, line, spans, example, ids) if found.text else tagged(row, spans)
        if numbering and (lacking := set(value) - set(numbering)):
            raise DlprioError(f"The source has no number for {lacking.pop()}. Export as jsonl.")
        cells[line] = {
            column: json.dumps(list(map(numbering.index, value)) if numbering else value)
        }
    added = column if cells and not name else None
    new = next(
        (n for n in ["spans" if found.text else "tags"] if n not in header), free_name(header)
    )
    header = header if added is None else [*header, new]
    return Edits(header, 0, added, cells, dropped, False, settings.encoding, are_lists=True)


def _as_it_came(request: Request) -> Exporter:
    if request.split.format == records.NAME:
        return MANIFEST._replace(files=partial(manifests.corrected, edits=_edits))
    return MANIFEST._replace(files=_as_conll) if request.split.format == conll.NAME else MANIFEST


def _regions(text: str) -> list[dict[str, Any]]:
    return [
        {"labels": [name], "start": start, "end": end} for name, start, end in spans_in(text) or ()
    ]


EXPORTERS = [
    Exporter(MANIFEST.name, title="Your own file, corrected", instead=_as_it_came),
    label_studio.exporter(_regions),
]
