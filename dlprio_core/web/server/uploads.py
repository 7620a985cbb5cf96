"""Keeping uploaded files inside the project."""

from collections.abc import Sequence
from pathlib import Path

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import digest, inner_parts, key_of, write_atomically
from dlprio_core.data.locating import source_among
from dlprio_core.models.loading.spec import UPLOADS

Upload = tuple[str, bytes]


def typed_path(text: str) -> str:
    """Strip the quotes that file managers put around a copied path."""
    return text.strip().strip("\"'")


def _parts(name: str) -> tuple[str, ...]:
    if not (parts := inner_parts(name)):
        raise DlprioError(f'The uploaded file "{name}" has a name that leaves its folder.')
    return parts


def save(project: Path, uploads: Sequence[Upload]) -> list[Path]:
    """Write the files, in their own layout, into a folder named for their content."""
    named = {_parts(name): content for name, content in uploads}
    if len(named) < len(uploads):
        raise DlprioError("Two uploaded files have the same name. Upload their folder instead.")
    folder = project / UPLOADS / key_of(sorted((p, digest(c)) for p, c in named.items()))[:10]
    for parts, content in named.items():
        write_atomically(folder.joinpath(*parts), content)
    return [folder.joinpath(*parts) for parts in named]


def save_source(project: Path, uploads: Sequence[Upload]) -> Path:
    """Save the files, and return the one table or array at their top, or else their folder."""
    files = save(project, uploads)
    root = files[0].parents[len(_parts(uploads[0][0])) - 1]
    return source_among(root, "The upload")
