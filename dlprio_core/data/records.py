"""From a table of text cells to a source, whichever format the table came in."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Reading
from dlprio_core.data import columns, modalities, other_tasks
from dlprio_core.data.columns import Table
from dlprio_core.data.file_paths import are_there, file_paths
from dlprio_core.data.label_format import recognise
from dlprio_core.data.modalities.contents import Files
from dlprio_core.data.modalities.pairs import Pairing
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.source import Source, row_numbers

SAMPLE = 200
_NESTED = re.compile(r"\{'.*\}|\[['{].*\]|\[\]|\{\}", re.DOTALL)
"""An object or a list, as `as_cell` writes it."""
_OTHER_ROLES = {*columns.NAMES["label"].split(), *columns.NAMES["id"].split()}
_PARTS_OF_A_TEXT = (
    "title headline question question1 question2 sentence1 sentence2 premise hypothesis".split()
)


class _NoInputs(DlprioError):
    pass


def names_file(cell: str) -> bool:
    kind = modalities.by_name(cell) if len(cell) < 500 and "\n" not in cell else None
    return kind is not None and not (kind is Texts and " " in cell)  # a sentence can end in .txt


def is_prose(cells: Sequence[str]) -> bool:
    """Return whether cells mostly differ, and have several words or a script without spaces."""
    sample = [cell for cell in cells[:SAMPLE] if cell]
    wordy = sum(
        (cell.count(" ") >= 2 or (len(cell) >= 8 and not cell.isascii()))
        and sum(map(str.isalpha, cell)) > len(cell) / 2
        for cell in sample
    )
    return 2 * wordy > len(sample) and 2 * len(set(sample)) > len(sample)


def _holds_files(cells: Sequence[str]) -> bool:
    sample = [cell for cell in cells[:SAMPLE] if cell]
    return 2 * sum(map(names_file, sample)) > len(sample)


def _free_columns(table: Table, taken: list[int]) -> list[int]:
    """Return the columns that are neither `taken` nor named like a label or an id."""
    named = enumerate(map(columns.plain, table.header))
    return [column for column, name in named if column not in taken and name not in _OTHER_ROLES]


def _input_columns(table: Table, settings: Reading) -> tuple[list[int], bool]:
    """Return one column of files or the columns that make up a text, and whether it is files."""
    header, path = table.header, table.path
    if chosen := table.listed("input", settings.input_column):
        by_name = columns.plain(header[chosen[0]]) in columns.NAMES["input"].split()
        cells = table.cells[chosen[0]]
        return chosen, len(chosen) == 1 and (
            by_name or _holds_files(cells) or are_there(cells, path)
        )
    usual = table.column("input")
    files = [column for column, cells in enumerate(table.cells) if _holds_files(cells)]
    free = _free_columns(table, table.listed("label", settings.label_column))
    plain = [columns.plain(name) if i in free else None for i, name in enumerate(header)]
    named = [plain.index(name) for name in columns.NAMES["text"].split() if name in plain]
    parts = [column for column, name in enumerate(plain) if name in _PARTS_OF_A_TEXT]
    if files:
        best = usual if usual is not None and usual in files else files[0]
        there = any(Path(file).exists() for file in file_paths(table.cells[best][:50], path))
        if there or not (named or parts):
            return [best], True
    if named or parts:
        return [*parts, *(column for column in named[:1] if column not in parts)], False
    if usual is not None:
        return [usual], True
    if prose := [column for column in free if is_prose(table.cells[column])]:
        return prose, False
    raise _NoInputs(
        f"{path} has no column of image files, audio files, text or probabilities among "
        f"{', '.join(header)}. Set input_column."
    )


def _own_settings(table: Table, settings: Reading) -> Reading:
    """Leave out the columns that the table lacks, if they may be those of a file of labels."""
    named = settings.model_dump(include={"id_column", "label_column"}) if settings.labels else {}
    lacking = {name: "" for name, chosen in named.items() if not columns.has(table.header, chosen)}
    return settings.model_copy(update=lacking)


def _check_flat(table: Table, chosen: Iterable[int]) -> None:
    for column in chosen:
        sample = [cell for cell in table.cells[column][:SAMPLE] if cell]
        if sample and all(map(_NESTED.fullmatch, sample)):
            raise DlprioError(
                f"{table.path}: {table.named([column])} holds nested fields or lists. Give the "
                "input and the label a plain field each, as pandas.json_normalize does; or set "
                "input_column (--input-column)."
            )


def read_inputs(table: Table, settings: Reading) -> tuple[Source, list[int]]:
    """Return a source with its inputs, scores and natural ids; and the columns that gave them."""
    count, settings = len(table.lines), _own_settings(table, settings)
    other_tasks.check_table(table, settings)
    source = Source(row_numbers(count), [None] * count, lines=table.lines)
    taken = table.listed("label", settings.label_column) + table.listed("id", settings.id_column)
    form = recognise(source, settings, lambda form: form.claims_before_scores(table, settings))
    scores = form.score_columns(table, _free_columns(table, taken))
    try:
        used = _add_inputs(source, table, settings)
    except _NoInputs:
        if not scores:
            _check_flat(table, _free_columns(table, taken))
            raise
        used = []
    if scores:
        form.read_scores(source, table, scores)
        source.note(f"The model's outputs are read from {table.named(scores[:12])}.")
        if source.paths and not any(Path(file).exists() for file in source.paths[:SAMPLE]):
            source.inputs = None
            source.note("The files that it names are not there, so none are shown.")
    return source, used + scores


def _add_inputs(source: Source, table: Table, settings: Reading) -> list[int]:
    used, are_files = _input_columns(table, settings)
    if not settings.input_column:
        _check_flat(table, used)
    if are_files:
        source.ids = table.cells[used[0]]
        paths = file_paths(source.ids, table.path)
        kind = modalities.commonest(paths) or modalities.MODALITIES["image"]
        source.inputs = kind(Files(paths))
        source.note(f"The files are read from {table.named(used)}.")
    else:
        parts = zip(*(table.cells[column] for column in used), strict=True)
        pairing = None
        if len(used) == 2:
            names = [columns.plain(table.header[column]) for column in used]
            pairing = Pairing.of(table.cells[used[0]], names, bool(settings.input_column))
        source.inputs = Texts.of(("\n".join(filter(None, row)) for row in parts), pairing)
        source.note(f"The text is read from {table.named(used)}.")
    return used


def read_labels(table: Table, settings: Reading, source: Source, used: list[int]) -> None:
    """Give the source its ids, its metadata and its labels, from the columns not yet `used`."""
    settings = _own_settings(table, settings)
    if source.inputs and not source.paths:  # embedded files do not come by way of `read_inputs`
        other_tasks.check_table(table, settings)
    item_id = table.column("id", settings.id_column)
    if item_id is not None:
        source.ids = table.cells[item_id]
        source.note(f"Ids are read from {table.named([item_id])}.")
    source.layout |= {"header": table.header, "label_columns": []}
    spare = [i for i, cells in enumerate(table.cells) if i not in (*used, item_id) and any(cells)]
    for column in spare:
        name = table.header[column] or f"column {column + 1}"
        if name in source.metadata:
            name += f" ({column + 1})"
        source.metadata[name] = table.cells[column]
    form = recognise(source, settings, lambda form: form.claims_table(table, spare, settings))
    form.read_table(source, table, spare, settings)
    chosen = source.layout["label_columns"]
    if chosen and (rest := [column for column in spare if column not in chosen]):
        hint = "input_column, label_column and id_column can name others"
        source.note(f"Only for slices: {table.named(rest[:12])}; {hint}.", "labels")


def to_source(table: Table, settings: Reading) -> Source:
    source, used = read_inputs(table, settings)
    read_labels(table, settings, source, used)
    return source


def as_cell(value: object) -> str:
    """Return a value of JSON or Parquet as a table's text."""
    if value is None or value != value:
        return ""
    return str(value).strip()
