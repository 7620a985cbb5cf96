"""Results out, and other tools' labels in. A new export is a function and a line in a table."""

import shutil
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

from dlprio_core.errors import DlprioError, did_you_mean
from dlprio_core.exchange import folders, label_studio, manifests, plain, results
from dlprio_core.exchange.request import Request
from dlprio_core.files import write_atomically
from dlprio_core.settings import resolved_path

FILES: dict[str, Callable[[Request], dict[Path, bytes]]] = {
    **{suffix[1:]: partial(plain.all_tables, suffix) for suffix in plain.ENCODERS},
    "manifest": manifests.corrected,
    "label-studio": label_studio.tasks,
    "verdicts": partial(plain.one_table, "verdicts", results.verdict_log),
    "duplicates": partial(plain.one_table, "duplicates", results.duplicate_groups),
}
FOLDERS: dict[str, Callable[[Request], folders.Files]] = {
    "folder": folders.class_folders,
    "fiftyone": folders.fiftyone,
}
FORMATS = (*FILES, *FOLDERS)


def _check_place(request: Request, path: Path, is_data: bool) -> None:
    """Tables may lie beside the data; copies of it there would be read as more data."""
    settings, folder = request.workspace.settings, request.workspace.folder
    for split in request.workspace.split_names:
        for stored in filter(None, (settings.source(split).source, settings.source(split).labels)):
            source, target = resolved_path(stored, folder).resolve(), path.resolve()
            is_metadata = target.parent == source and target.stem in ("metadata", "labels")
            if target == source or is_metadata or (is_data and source in target.parents):
                raise DlprioError(
                    f"{path} is one of the project's sources, or in one. Choose another."
                )


def _write_folder(request: Request, files: folders.Files) -> None:
    out = request.out
    _check_place(request, out, is_data=True)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise DlprioError(f"{out} exists. This format is written only to a new or empty folder.")
    draft = out.resolve().with_name(f".{uuid.uuid4().hex[:12]}")
    try:
        for done, (path, content) in enumerate(files):
            request.workspace.progress("Copying the files", done, len(request.split))
            (draft / path).parent.mkdir(parents=True, exist_ok=True)
            (draft / path).write_bytes(content)
        if out.exists():
            out.rmdir()
        draft.rename(out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def export(request: Request, name: str | None, overwrite: bool) -> list[Path]:
    """Without a format's `name`, the suffix of the path decides, and else it is CSV."""
    suffix = request.out.suffix.lower()
    name = name or (suffix[1:] if suffix in plain.ENCODERS else "csv")
    if name not in FORMATS:
        hint = did_you_mean(name, FORMATS)
        raise DlprioError(f'There is no export format "{name}". Use {", ".join(FORMATS)}.{hint}')
    if name in FOLDERS:
        _write_folder(request, FOLDERS[name](request))
        return [request.out]
    files = FILES[name](request)
    for path in files:
        _check_place(request, path, is_data=path.suffix == ".parquet")
        if path.exists() and not overwrite:
            raise DlprioError(f"{path} exists. Choose another path, or overwrite it with --force.")
    for path, content in files.items():
        write_atomically(path, content)
    return list(files)
