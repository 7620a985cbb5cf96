"""A folder that the datasets library wrote with `save_to_disk`: Arrow streams, and their list."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.data import json_text
from dlprio_core.data.formats.walking import children
from dlprio_core.data.limits import CELL_BYTES, Allowance

STATE, INFO, SPLITS = "state.json", "dataset_info.json", "dataset_dict.json"


def matches(path: Path) -> bool:
    return (path / SPLITS).is_file() or ((path / STATE).is_file() and (path / INFO).is_file())


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        raise DlprioError(
            f"{path} cannot be read as a saved dataset ({describe(error)}). Save it again."
        ) from None


def _split_folder(path: Path) -> Path:
    """Return the folder itself; or, if it is a DatasetDict's, that of its only split."""
    if not (path / SPLITS).is_file():
        return path
    folders = [child for child in children(path) if (child / STATE).is_file()]
    if len(folders) > 1:
        raise DlprioError(
            f"{path} holds {len(folders)} splits ({', '.join(f.name for f in folders)}). "
            "Give one of those folders; in an archive, as data.zip/train."
        )
    return folders[0] if folders else path


def _shards(path: Path) -> list[Path]:
    """Return the listed streams. Others beside them are the library's cache of later changes."""
    folder = _split_folder(path)
    state = json_text.parse((folder / STATE).read_text(encoding="utf-8"), str(folder / STATE))
    return [folder / Path(entry["filename"]).name for entry in state["_data_files"]]


def files(path: Path) -> list[Path]:
    with _refusing_damage(path):
        folder = _split_folder(path)
        own = [path / SPLITS, folder / STATE, folder / INFO]
        return [*filter(Path.is_file, own), *_shards(path)]


def schema(path: Path) -> pa.Schema:
    with _refusing_damage(path), pa.OSFile(str(_shards(path)[0])) as file:
        return pa.ipc.open_stream(file).schema


def read_table(path: Path) -> pa.Table:
    with _refusing_damage(path):
        shards, batches, rows = _shards(path), [], 0
        size = sum(shard.stat().st_size for shard in shards)
        allowance = Allowance(path, "save it without compression", size)
        for shard in shards:
            with pa.OSFile(str(shard)) as file:
                for batch in pa.ipc.open_stream(file):
                    allowance.check_rows(rows := rows + len(batch))
                    allowance.spend(batch.nbytes + CELL_BYTES * len(batch) * batch.num_columns)
                    batches.append(batch)
        return pa.Table.from_batches(batches, schema(path))
