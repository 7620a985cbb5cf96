"""A CSV manifest: one row per image file, with an optional label and id."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePath

from dlprio_core.data import columns, tables
from dlprio_core.data.images import SUFFIXES, FileImages
from dlprio_core.data.source import Format, Source
from dlprio_core.errors import DlprioError
from dlprio_core.settings import SourceSettings

Rows = list[tuple[int, Sequence[str]]]


def _names_image(cell: str) -> bool:
    return PurePath(cell).suffix.lower() in SUFFIXES


def _header_and_body(rows: Rows, path: Path) -> tuple[list[str] | None, Rows]:
    """The header is the last row above the first image. Rows above it are titles."""
    first = next((i for i, (_, row) in enumerate(rows) if any(map(_names_image, row))), None)
    named = [i for i, (_, row) in enumerate(rows[:first][:20]) if any(map(columns.is_known, row))]
    if named:
        return list(rows[named[-1]][1]), rows[named[-1] + 1 :]
    if first is None:
        raise DlprioError(f"{path} has no column of image files. Add one, and call it path.")
    if first and sum(map(bool, rows[first - 1][1])) >= sum(map(bool, rows[first][1])):
        return list(rows[first - 1][1]), rows[first:]
    return None, rows[first:]


def _image_column(header: list[str], body: Rows, chosen: str, path: Path) -> int:
    column = columns.find("image", header, chosen, path)
    if column is not None:
        return column
    hits = Counter(i for _, row in body[:100] for i, cell in enumerate(row) if _names_image(cell))
    if not hits:
        raise DlprioError(
            f"{path}: none of the columns {', '.join(header)} names image files. Set image_column."
        )
    return hits.most_common(1)[0][0]


def _image_paths(cells: list[str], manifest: Path) -> list[str]:
    """Paths start at the manifest's folder; bare names may also be in a folder beside it."""
    names = [cell.replace("\\", "/") for cell in cells]
    here = manifest.parent
    bases = [here, here / "images", here / manifest.stem]
    base = max(bases, key=lambda base: sum((base / name).is_file() for name in names[:50]))
    return [str(base / name) for name in names]


def read(path: Path, settings: SourceSettings) -> Source:
    found, body = _header_and_body(tables.read_rows(path), path)
    if not body:
        raise DlprioError(f"{path} holds no items.")
    header = found or [f"column {i + 1}" for i in range(max(len(row) for _, row in body))]
    body = [(line, row) for line, row in body if list(row) != header]
    for line, row in body:
        if any(row[len(header) :]):
            raise DlprioError(
                f"{path}, row {line} has {len(row)} cells, but the header has {len(header)}. "
                "Put quotes around a value that holds the separator."
            )
        if any(
            "\n" in cell and any(map(_names_image, cell.replace(",", " ").split())) for cell in row
        ):
            raise DlprioError(f"{path}, row {line}: a quote is opened and never closed.")

    def cells(column: int) -> list[str]:
        return [row[column] if column < len(row) else "" for _, row in body]

    image = _image_column(header, body, settings.image_column, path)
    item_id = columns.find("id", header, settings.id_column, path)
    label = columns.find("label", header, settings.label_column, path)
    others = [i for i in range(len(header)) if i not in (image, item_id) and any(cells(i))]
    notices, guessed = [], ""
    if settings.label_column:
        others = []
    if label is None and len(others) == 1 and len(set(cells(others[0]))) < max(len(body), 11):
        label, guessed = others[0], header[others[0]]
    elif label is None:
        notices += columns.no_label_notice([header[i] for i in others])
    return Source(
        ids=cells(image if item_id is None else item_id),
        labels=[None] * len(body) if label is None else [cell or None for cell in cells(label)],
        label_kind="text",
        images=FileImages(_image_paths(cells(image), path)),
        lines=[line for line, _ in body],
        notices=notices,
        guessed_column=guessed,
    )


def _files(path: Path, settings: SourceSettings) -> list[Path]:
    images = read(path, settings).images
    assert isinstance(images, FileImages)
    return [path, *map(Path, images.paths)]


def _matches(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in tables.SUFFIXES


FORMAT = Format("CSV manifest", _matches, read, _files)
