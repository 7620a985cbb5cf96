"""Results out, and other tools' labels in. A new export is a function and a line in a table."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from filelock import FileLock

from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.core.settings import resolved_path
from dlprio_core.exchange import folders, label_studio, manifests, plain, results, writing
from dlprio_core.exchange.request import Request

FILES: dict[str, Callable[[Request], dict[Path, bytes]]] = {
    **{suffix[1:]: partial(plain.all_tables, suffix) for suffix in plain.ENCODERS},
    "manifest": manifests.corrected,
    "label-studio": label_studio.tasks,
    "verdicts": partial(plain.one_table, "verdicts", results.verdict_log),
    "duplicates": partial(plain.one_table, "duplicates", results.duplicate_groups),
}
FOLDERS: dict[str, Callable[[Request], writing.Files]] = {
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


def _counted(request: Request, files: writing.Files) -> writing.Files:
    for done, file in enumerate(files):
        request.workspace.progress("Copying the files", done, len(request.split))
        yield file


def export(request: Request, name: str | None, overwrite: bool) -> list[Path]:
    """Without a format's `name`, the suffix of the path decides, and else it is CSV."""
    suffix = request.out.suffix.lower()
    name = name or (suffix[1:] if suffix in plain.ENCODERS else "csv")
    if name not in FORMATS:
        hint = did_you_mean(name, FORMATS)
        raise DlprioError(f'There is no export format "{name}". Use {", ".join(FORMATS)}.{hint}')
    one_at_a_time = FileLock(request.workspace.cache / "export.lock")  # they could share a draft
    if name in FOLDERS:
        _check_place(request, request.out, is_data=True)
        with one_at_a_time:
            writing.write_folder(request.out, _counted(request, FOLDERS[name](request)), overwrite)
        return [request.out]
    files = FILES[name](request)
    for path in files:
        _check_place(request, path, is_data=path.suffix == ".parquet")
    with one_at_a_time:
        writing.write_files(files, overwrite)
    return list(files)
