"""From a table of text cells to a source, whichever format the table came in."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dlprio_core.core.arrays import FloatArray
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Reading
from dlprio_core.data import columns, modalities, score_columns, targets
from dlprio_core.data.modalities.contents import Files
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.source import Source, row_numbers

SAMPLE = 200
_OTHER_ROLES = {*columns.NAMES["label"].split(), *columns.NAMES["id"].split()}
_PARTS_OF_A_TEXT = (
    "title headline question question1 question2 sentence1 sentence2 premise hypothesis".split()
)
_LIST = re.compile(r"""\[(['"\d].*)?\]|\{['"].*\}""")
_COORDINATE = re.compile(r"[xyz]\d*|.*[\W_\d][xyz]\d*|[xyz][\W_].*", re.IGNORECASE)


class _NoInputs(DlprioError):
    pass


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    cells: list[list[str]]
    """By column."""
    lines: list[int] | None = None

    def named(self, chosen: Sequence[int]) -> str:
        return ", ".join(f'"{self.header[column]}"' for column in chosen)

    def where(self, row: int) -> str:
        return f"{self.path}, row {self.lines[row] if self.lines else row}"


def names_file(cell: str) -> bool:
    kind = modalities.by_name(cell) if len(cell) < 500 and "\n" not in cell else None
    return kind is not None and not (kind is Texts and " " in cell)  # a sentence can end in .txt


def is_prose(cells: Sequence[str]) -> bool:
    """Mostly different from row to row, and of several words or in a script that has no spaces."""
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


def _input_columns(table: Table, settings: Reading) -> tuple[list[int], bool]:
    """One column of files, or the columns that make up a text; and whether it is files."""
    header, path = table.header, table.path
    if chosen := columns.matching_several("input", header, settings.input_column, path):
        by_name = columns.plain(header[chosen[0]]) in columns.NAMES["input"].split()
        return chosen, len(chosen) == 1 and (by_name or _holds_files(table.cells[chosen[0]]))
    usual = columns.matching("input", header, "", path)
    files = [column for column, cells in enumerate(table.cells) if _holds_files(cells)]
    taken = columns.matching_several("label", header, settings.label_column, path)
    taken += [i for i, name in enumerate(header) if columns.plain(name) in _OTHER_ROLES]
    plain = [None if i in taken else columns.plain(name) for i, name in enumerate(header)]
    named = [plain.index(name) for name in columns.NAMES["text"].split() if name in plain]
    parts = [column for column, name in enumerate(plain) if name in _PARTS_OF_A_TEXT]
    if files:
        best = usual if usual is not None and usual in files else files[0]
        there = any(Path(file).exists() for file in _file_paths(table.cells[best][:50], path))
        if there or not (named or parts):
            return [best], True
    if named or parts:
        return [*parts, *(column for column in named[:1] if column not in parts)], False
    if usual is not None:
        return [usual], True
    if prose := [i for i in range(len(header)) if i not in taken and is_prose(table.cells[i])]:
        return prose, False
    raise _NoInputs(
        f"{path} has no column of image files, audio files, text or probabilities among "
        f"{', '.join(header)}. Set input_column."
    )


def _file_paths(cells: list[str], table: Path) -> list[str]:
    """Paths start at the table's folder; bare names may also be in a folder beside it."""
    names = [cell.replace("\\", "/") for cell in cells]
    here = table if table.is_dir() else table.parent
    bases = [here, here / "images", here / "audio", here / table.stem]
    base = max(bases, key=lambda base: sum((base / name).is_file() for name in names[:50]))
    return [str(base / name) for name in names]


def read_inputs(table: Table, settings: Reading) -> tuple[Source, list[int]]:
    """A source with its inputs, outputs and natural ids; and the columns that they came from."""
    header, path, count = table.header, table.path, len(table.cells[0])
    roles = (("label", settings.label_column), ("id", settings.id_column))
    taken = [
        c for role, chosen in roles for c in columns.matching_several(role, header, chosen, path)
    ]
    free = [i for i, name in enumerate(header) if columns.plain(name) not in _OTHER_ROLES]
    free = [i for i in free if i not in taken]
    free = [
        i
        for i in free
        if score_columns.is_marked(header[i]) or not _COORDINATE.fullmatch(header[i])
    ]
    scores = [] if settings.task == "regression" else score_columns.find(header, table.cells, free)
    try:
        source, used = _with_inputs(table, settings)
    except _NoInputs:
        if not scores:
            raise
        source, used = Source(row_numbers(count), [None] * count, lines=table.lines), []
    if scores:
        source.classes, source.given["logits"] = score_columns.read(
            header, table.cells, scores, path
        )
        source.notices.append(f"The model's outputs are read from {table.named(scores[:12])}.")
        if source.paths and not any(Path(file).exists() for file in source.paths[:SAMPLE]):
            source.inputs = None
            source.notices.append("The files that it names are not there, so none are shown.")
    return source, used + scores


def _with_inputs(table: Table, settings: Reading) -> tuple[Source, list[int]]:
    used, are_files = _input_columns(table, settings)
    first = table.cells[used[0]]
    source = Source(first if are_files else row_numbers(len(first)), [None] * len(first))
    source.lines = table.lines
    if are_files:
        kind = modalities.commonest(first) or modalities.MODALITIES["image"]
        source.inputs = kind(Files(_file_paths(first, table.path)))
        source.notices.append(f"The files are read from {table.named(used)}.")
    else:
        parts = zip(*(table.cells[column] for column in used), strict=True)
        source.inputs = Texts.of("\n".join(filter(None, row)) for row in parts)
        source.notices.append(f"The text is read from {table.named(used)}.")
    return source, used


def _target_columns(table: Table, settings: Reading, spare: list[int]) -> list[int]:
    """Empty if the table is not a regression's."""
    if settings.task == "classification" or settings.label_column == columns.NO_COLUMN:
        return []
    wanted, header = settings.task == "regression", table.header
    chosen = columns.matching_several("label", header, settings.label_column, table.path)
    numeric = [column for column in spare if _is_numeric(table.cells[column])]
    points = [column for column in numeric if _COORDINATE.fullmatch(header[column])]
    if not chosen:
        usual = columns.matching("label", header, "", table.path)
        worded = [c for c in spare if c not in numeric and _repeats(table.cells[c])]  # classes?
        if len(points) > 1 and (wanted or (usual in (None, *points) and not worded)):
            return points
        chosen = [usual] if usual is not None else numeric if wanted or len(spare) == 1 else []
    evident = len(chosen) > 1 or any(targets.look_like_targets(table.cells[c]) for c in chosen)
    return chosen if wanted or evident else []


def _repeats(cells: Sequence[str]) -> bool:
    return len(set(cells)) < max(len(cells), 11)


def _is_numeric(cells: Sequence[str]) -> bool:
    sample = [cell for cell in cells[:SAMPLE] if cell.casefold() not in targets.NO_VALUE]
    return 2 * sum(targets.parse(cell) is not None for cell in sample) > len(sample)


def _read_targets(table: Table, chosen: list[int]) -> FloatArray:
    rows: dict[int, list[float]] = {}
    plain = [targets.plain_numbers(table.cells[column]) for column in chosen]
    for row, cells in enumerate(zip(*plain, strict=True)):
        if any(cell.casefold() in targets.NO_VALUE for cell in cells):
            continue
        for cell in cells:
            if targets.is_ambiguous(cell):
                raise DlprioError(
                    f'{table.where(row)}: the comma in "{cell}" may mark decimals or thousands. '
                    "Write the targets with a decimal point, and no other marks."
                )
            if (values := targets.parse(cell)) is None:
                raise DlprioError(f'{table.where(row)}: the target "{cell}" is not a number.')
            rows.setdefault(row, []).extend(values)
    width = max(Counter(map(len, rows.values())).items(), key=lambda w: w[1], default=(1, 0))[0]
    array = np.full((len(table.cells[0]), width), np.nan)
    for row, values in rows.items():
        if len(values) != width:
            raise DlprioError(
                f"{table.where(row)} has {len(values)} targets, but most rows have {width}."
            )
        array[row] = values
    return array


def _unused(table: Table, spare: list[int], chosen: list[int]) -> list[str]:
    rest = [column for column in spare if column not in chosen]
    hint = "input_column, label_column and id_column can name others"
    return [f"Only for slices: {table.named(rest[:12])}; {hint}."] if rest else []


def read_labels(table: Table, settings: Reading, source: Source, used: list[int]) -> int | None:
    """Give the source its ids, and its labels or targets. Returns the column of class labels."""
    header = table.header
    item_id = columns.matching("id", header, settings.id_column, table.path)
    if item_id is not None:
        source.ids = table.cells[item_id]
        source.notices.append(f"Ids are read from {table.named([item_id])}.")
    source.layout = {"header": header, "label_columns": []}
    spare = [i for i, cells in enumerate(table.cells) if i not in (*used, item_id) and any(cells)]
    for column in spare:
        name = header[column] or f"column {column + 1}"
        name += f" ({column + 1})" * (name in source.metadata)
        source.metadata[name] = table.cells[column]
    if chosen := _target_columns(table, settings, spare):
        source.targets, source.layout["label_columns"] = _read_targets(table, chosen), chosen
        source.notices.append(f"A regression: its targets are read from {table.named(chosen)}.")
        source.notices += _unused(table, spare, chosen)
        if settings.task == "auto" and not settings.label_column and spare == chosen[:1]:
            source.guessed_column = "" if columns.is_known(header[chosen[0]]) else header[chosen[0]]
        return None
    label = columns.matching("label", header, settings.label_column, table.path)
    if label is None and not settings.label_column:
        spare = [column for column in spare if not columns.plain(header[column]).startswith("pred")]
        worded = [column for column in spare if not _is_numeric(table.cells[column])]
        likely = spare if len(spare) == 1 else worded
        if len(likely) == 1 and _repeats(table.cells[likely[0]]):
            label, source.guessed_column = likely[0], header[likely[0]]
        else:
            source.notices += columns.no_label_notice([header[c] for c in spare if header[c]])
    if label is not None:
        if lists := [r for r, cell in enumerate(table.cells[label]) if _LIST.fullmatch(cell)]:
            raise DlprioError(
                f'{table.where(lists[0])}: "{header[label]}" holds lists. Give one label per item.'
            )
        source.labels, source.label_kind = [cell or None for cell in table.cells[label]], "text"
        source.layout["label_columns"] = [label]
        if not source.guessed_column:
            source.notices.append(f"Labels are read from {table.named([label])}.")
        source.notices += _unused(table, spare, [label])
    return label


def to_source(table: Table, settings: Reading) -> Source:
    source, used = read_inputs(table, settings)
    read_labels(table, settings, source, used)
    return source


def as_cell(value: object) -> str:
    """A value of JSON or Parquet as a table's text."""
    if value is None or value != value:
        return ""
    return str(value).strip()
