"""Results out, and other tools' labels in."""

from functools import partial
from pathlib import Path

from filelock import FileLock

from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.core.settings import resolved_path
from dlprio_core.core.task import Task, tasks
from dlprio_core.data.dataset import Dataset
from dlprio_core.exchange import manifests, plain, writing
from dlprio_core.exchange.request import EXPORTERS_SLOT, Exporter, Request
from dlprio_core.exchange.training_set import training_set

TABLES = {"jsonl": "JSONL tables", "parquet": "Parquet tables", "csv": ""}
"""The formats that hold every split."""
MANIFEST = Exporter("manifest", manifests.corrected, title="Your own table, corrected")
GENERIC = [
    MANIFEST,
    Exporter("training-set", folder=training_set, title="The next training set"),
    *(Exporter(n, partial(plain.all_tables, f".{n}"), title=title) for n, title in TABLES.items()),
    Exporter("verdicts", plain.verdicts, applies_verdicts=False),
    Exporter("duplicates", plain.duplicates),
]


def exporters_of(*chosen: Task) -> dict[str, Exporter]:
    """Return by name the formats that a project with any of these tasks can be exported in."""
    added = EXPORTERS_SLOT.parts(*(task.plugin for task in chosen))
    # The added ones come first in the menu, and replace a generic one of the same name.
    return {exporter.name: exporter for exporter in (*added, *GENERIC, *added)}


def exporter_for(dataset: Dataset, name: str | None, out: Path) -> Exporter:
    """Return the format of this name. Without one, go by the path's suffix, or else use CSV."""
    suffix = out.suffix.lower()[1:]
    name = name or (suffix if suffix in TABLES else "csv")
    # These need no task, so the log can be exported even if the sources have gone.
    if name in exporters_of() and name != MANIFEST.name:
        return exporters_of()[name]
    offered = exporters_of(dataset.task)
    if name in offered:
        return offered[name]
    use = f"Use {', '.join(offered)}."
    if name in exporters_of(*tasks().values()):
        raise DlprioError(f'The format "{name}" is not for {dataset.task.title}. {use}')
    raise DlprioError(f'There is no export format "{name}". {use}{did_you_mean(name, offered)}')


def _check_place(request: Request, path: Path, is_data: bool) -> None:
    """Refuse to overwrite a source, or to put data inside one, where it would be read as more."""
    settings, folder = request.signals.settings, request.dataset.folder
    for split in request.dataset.split_names:
        reading = settings.source(split)
        for stored in filter(None, (reading.source, reading.labels, reading.predictions)):
            source, target = resolved_path(stored, folder).resolve(), path.resolve()
            is_metadata = target.parent == source and target.stem in ("metadata", "labels")
            if target == source or is_metadata or (is_data and source in target.parents):
                raise DlprioError(
                    f"{path} is one of the project's sources, or in one. Choose another."
                )


def _counted(request: Request, files: writing.Files) -> writing.Files:
    for done, file in enumerate(files):
        request.signals.progress("Copying the files", done, max(done, len(request.split)))
        yield file


def export(request: Request, exporter: Exporter, overwrite: bool) -> list[Path]:
    exporter = exporter.instead(request) if exporter.instead else exporter
    one_at_a_time = FileLock(request.dataset.cache / "export.lock")  # they could share a draft
    if exporter.folder:
        _check_place(request, request.out, is_data=True)
        copies = _counted(request, exporter.folder(request))
        with one_at_a_time:
            writing.write_folder(request.out, copies, overwrite)
        return [request.out]
    assert exporter.files is not None
    files = exporter.files(request)
    for path in files:
        _check_place(request, path, is_data=path.suffix == ".parquet")
    with one_at_a_time:
        writing.write_files(files, overwrite)
    return list(files)
