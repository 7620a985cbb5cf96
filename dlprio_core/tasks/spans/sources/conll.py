"""CoNLL's layout: a token on each line, with its tag last, and a blank line between sentences."""

import io
import re
from pathlib import Path
from typing import NamedTuple

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Reading
from dlprio_core.data.decoding import code_page_notices, read_text
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.other_tasks import are_tags
from dlprio_core.data.source import Source, row_numbers
from dlprio_core.tasks.spans.labels import text_of
from dlprio_core.tasks.spans.words import TAG, Words, spans_of, table_of

NAME, HEAD_BYTES, BLANK = "CoNLL", 1 << 16, " \t\r\n"
SUFFIXES = (".conll", ".iob", ".iob2", ".bio", ".bioes", ".bmes")
OTHERS = (".csv", ".json", ".jsonl", ".conllu")


class Token(NamedTuple):
    line: int
    """From 0."""
    fields: list[str]


def lines_of(text: str) -> list[str]:
    return list(io.StringIO(text, newline=""))


def sentences_in(lines: list[str]) -> list[list[Token]]:
    sentences = [list[Token]()]
    for number, line in enumerate(lines):
        bare = line.strip(BLANK)
        fields = [f.strip(" ") for f in bare.split("\t")] if "\t" in bare else re.split(" +", bare)
        if not bare or fields[0] == "-DOCSTART-":
            sentences.append([])
        elif not (bare.startswith("# ") and not TAG.fullmatch(fields[-1])):
            sentences[-1].append(Token(number, fields))
    return list(filter(None, sentences))


def claims(path: Path, settings: Reading) -> bool:
    if not path.is_file() or path.suffix.lower() in OTHERS:
        return False
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    wide = head.startswith((b"\xff\xfe", b"\xfe\xff"))
    lines = lines_of(head.decode("utf-16" if wide else "utf-8-sig", "replace"))
    tokens = [
        t for own in sentences_in(lines[: -1 if len(head) == HEAD_BYTES else None]) for t in own
    ]
    is_tagged = are_tags(token.fields[-1] for token in tokens if len(token.fields) > 1)
    return is_tagged or path.suffix.lower() in SUFFIXES or head.startswith(b"-DOCSTART-")


def read(path: Path, settings: Reading) -> Source:
    sentences = sentences_in(lines_of(read_text(path, settings.encoding)))
    tokens = [token for own in sentences for token in own]
    has_tags = any(len(token.fields) > 1 and TAG.fullmatch(token.fields[-1]) for token in tokens)
    for line, fields in tokens if has_tags else ():
        if not TAG.fullmatch(fields[-1]) or (len(fields) < 2 and fields[0] != "O"):
            raise DlprioError(
                f"{path}, line {line + 1} must end in a tag such as O or B-PER, and not in "
                f'"{fields[-1][:40]}".'
            )
    if not has_tags and any(TAG.fullmatch(f) and len(f) > 2 for t in tokens for f in t.fields):
        raise DlprioError(f"{path}: each token's tag must be in the last column.")
    counted = (
        t.fields[0] == str(n) and len(t.fields) > 2
        for own in sentences
        for n, t in enumerate(own, 1)
    )
    column = int(all(counted))
    # A line with only a tag had a space for its token.
    every = [
        [t.fields[column] if len(t.fields) > has_tags else " " for t in own] for own in sentences
    ]
    source = Source(row_numbers(len(every)), [None] * len(every), "text", recognised="spans")
    source.inputs = Texts.of(" ".join(own).replace("\0", " ") for own in every)
    words = list(map(Words.joined, every))
    source.lines, source.tables = [own[0].line + 1 for own in sentences], table_of(words)
    if has_tags:
        tags = ([token.fields[-1] for token in own] for own in sentences)
        source.labels = [text_of(spans_of(*each)) for each in zip(tags, words, strict=True)]
    for notice in code_page_notices(path, settings.encoding):
        source.note(notice)
    return source
