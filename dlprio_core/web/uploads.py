"""Keeping uploaded files inside the project."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from dlprio_core.data.formats import format_of
from dlprio_core.errors import DlprioError
from dlprio_core.files import digest, key_of, write_atomically

Upload = tuple[str, bytes]


def typed_path(text: str) -> str:
    """File managers copy a path with quotes around it."""
    return text.strip().strip("\"'")


def _parts(name: str) -> tuple[str, ...]:
    path = PurePosixPath(name.replace("\\", "/"))
    if not path.parts or path.is_absolute() or ".." in path.parts or ":" in path.parts[0][:2]:
        raise DlprioError(f'The uploaded file "{name}" has a name that leaves its folder.')
    return path.parts


def save(project: Path, uploads: Sequence[Upload]) -> list[Path]:
    """Write the files, in their own layout, into a folder named for their content."""
    named = {_parts(name): content for name, content in uploads}
    if len(named) < len(uploads):
        raise DlprioError("Two uploaded files have the same name. Upload their folder instead.")
    folder = project / "uploads" / key_of(sorted((p, digest(c)) for p, c in named.items()))[:10]
    for parts, content in named.items():
        write_atomically(folder.joinpath(*parts), content)
    return [folder.joinpath(*parts) for parts in named]


def _describes_items(file: Path) -> bool:
    try:
        name = format_of(file).name
    except DlprioError:
        return False
    return file.suffix not in (".txt", ".json") and not (name == "IDX" and "labels" in file.name)


def save_source(project: Path, uploads: Sequence[Upload]) -> Path:
    """The source among the files: the one table or array at the top, else their folder."""
    files = save(project, uploads)
    root = files[0].parents[len(_parts(uploads[0][0])) - 1]
    if len(children := list(root.iterdir())) == 1:
        root = children[0]
    tables = sorted(file for file in files if file.parent == root and _describes_items(file))
    if len(tables) > 1 and any(file.suffix != ".parquet" for file in tables):
        names = " and ".join(file.name for file in tables[:2])
        raise DlprioError(f"The upload holds both {names}. Upload one source for each split.")
    return tables[0] if len(tables) == 1 else root
