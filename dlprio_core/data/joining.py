"""Matching ids as another file writes them to a split's own."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Reading
from dlprio_core.data import columns, tables
from dlprio_core.data.exported import DIGITS, FINGERPRINT, SNAPSHOT, key_in
from dlprio_core.data.formats.split_names import SPLIT_NAMES
from dlprio_core.data.identity.evidence import counts_rows
from dlprio_core.data.source import Source
from dlprio_core.data.truth import NotById, read_truth

LONGEST_PATH = 4096


def _endings(item: str) -> list[str]:
    """List a path, then its shorter and shorter endings, then its name without a suffix."""
    if len(item) > LONGEST_PATH:
        return [item]
    path = PurePosixPath(unicodedata.normalize("NFC", item).replace("\\", "/"))
    endings = ["/".join(path.parts[start:]) for start in range(len(path.parts))]
    return endings + ([path.stem] if path.suffix[1:2].isalpha() else [])


def matcher(ids: Sequence[str], paths: Sequence[str] = ()) -> Callable[[str], int]:
    """Return what gives an id's row; else that of the one item whose path ends so; else -1.

    Folders further up may differ, as on another machine, but test/1.png is not train/1.png.
    """
    exact = {item: row for row, item in enumerate(ids)}
    own = [_endings(name) for name in paths or ids]
    pairs = [(ending, row) for row, endings in enumerate(own) for ending in dict.fromkeys(endings)]
    counts, loose = Counter(ending for ending, _ in pairs), dict(pairs)

    def row_of(item: str) -> int:
        if item in exact:
            return exact[item]
        endings = _endings(item)
        start = next((index for index, ending in enumerate(endings) if ending in loose), None)
        if start is None or counts[ending := endings[start]] > 1:
            return -1
        differing = endings[start - 1].partition("/")[0].casefold()
        moved = "/" in ending and differing not in SPLIT_NAMES
        return loose[ending] if start == 0 or ending == own[loose[ending]][0] or moved else -1

    return row_of


def _by_content(source: Source, rows: list[int], keys: list[str]) -> list[int]:
    """Return the rows that an export's fingerprints mean, where its ids are row numbers.

    A fingerprint may not tell, as for a second copy. Then its number holds, if no row has moved.
    """
    assert source.inputs is not None
    starts = [source.inputs.examine(row).hash[:DIGITS] for row in range(len(source.ids))]
    first = {start: row for row, start in reversed(list(enumerate(starts))) if start}
    found = [
        row if not key or (row >= 0 and starts[row] == key) else first.get(key, -1)
        for row, key in zip(rows, keys, strict=True)
    ]
    in_place = all(now == row >= 0 or now < 0 <= row for now, row in zip(found, rows, strict=True))
    return rows if in_place else found


def _read_labels(source: Source, path: Path, split: str, settings: Reading) -> Source:
    """Read the file by the columns that the settings name, unless only the source has them."""
    chosen = settings.model_dump(include={"id_column", "label_column"})
    header, task = source.layout.get("header", []), source.task(settings).name
    shared = {setting for setting, name in chosen.items() if name and columns.has(header, name)}
    for setting, name in chosen.items():
        if name == columns.NO_COLUMN or (setting in shared and name.isdecimal()):
            chosen[setting] = ""
    while True:
        how = Reading(encoding=settings.encoding, sheet=settings.sheet, **chosen)
        try:
            return read_truth(path, split, task, how)
        except columns.NoSuchColumn as error:
            if error.setting not in shared:
                raise
            shared.remove(error.setting)
            chosen[error.setting] = ""
        except NotById as error:
            if not shared:
                raise DlprioError(
                    f"{error} Or name them with id_column (--id-column) and label_column "
                    "(--label-column)."
                ) from None
            chosen |= dict.fromkeys(shared, "")
            shared.clear()


def join_labels(source: Source, path: Path, split: str, settings: Reading) -> None:
    """Replace the source's labels with those of a separate file."""
    source.drop_labels()
    found = _read_labels(source, path, split, settings)
    labels, row_of = source.labels, matcher(source.ids, source.paths)
    unknown, rows = [], [row_of(item) for item in found.ids]
    keys = list(map(key_in, found.metadata.get(FINGERPRINT, [])))
    if any(keys) and source.inputs and counts_rows(source.ids):
        rows = _by_content(source, rows, keys)
    for name, cells in found.metadata.items():
        if any(keys) and name in (FINGERPRINT, SNAPSHOT):
            continue
        by_row = dict(zip(rows, cells, strict=True))
        source.metadata.setdefault(name, [by_row.get(row, "") for row in range(len(labels))])
    for item, label, row in zip(found.ids, found.labels, rows, strict=True):
        if row < 0:
            unknown.append(item)
        elif label and labels[row] not in (None, label):
            raise DlprioError(
                f'{path} gives "{item}" both "{labels[row]}" and "{label}". Keep one.'
            )
        else:
            labels[row] = label or labels[row]
    if len(unknown) == len(found.ids):
        example = f'Its ids are like "{unknown[0]}"' if unknown else "It is empty"
        raise DlprioError(
            f'{path} labels no item of {split}, whose ids are like "{source.ids[0]}". {example}.'
        )
    source.label_kind, source.layout["joined"] = found.label_kind, path.name
    source.note(f"Labels are read from {path.name}.", "labels")
    if path.suffix.lower() in tables.SUFFIXES:
        for notice in tables.notices(path, settings.encoding, settings.sheet):
            source.note(notice, "labels")
    if unknown:
        source.note(f'{len(unknown):,} of its ids match no item, such as "{unknown[0]}".', "labels")
