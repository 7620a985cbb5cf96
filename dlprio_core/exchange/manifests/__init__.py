"""The source's own table again, with its labels corrected and its dropped rows left out.

Each writer changes the label cells and the dropped rows, and copies all the rest as it is.
"""

from collections.abc import Callable
from pathlib import Path

from dlprio_core.core.errors import DlprioError
from dlprio_core.data import workbooks
from dlprio_core.data.formats import jsonl
from dlprio_core.data.formats.described import metadata_in
from dlprio_core.data.formats.parquet import SUFFIXES as PARQUET_SUFFIXES
from dlprio_core.exchange.manifests import delimited, objects, parquet, workbook
from dlprio_core.exchange.manifests.edits import Edits, edits_of
from dlprio_core.exchange.request import Request

WRITERS = {
    **dict.fromkeys(workbooks.SUFFIXES, workbook.edited),
    **dict.fromkeys(jsonl.SUFFIXES, objects.edited),
    **dict.fromkeys(PARQUET_SUFFIXES, parquet.edited),
}


def corrected(request: Request, edits: Callable[[Request], Edits] = edits_of) -> dict[Path, bytes]:
    split, out = request.split, request.out
    if "header" not in split.layout or split.layout.get("lines"):
        raise DlprioError(f"The {split.name} source is not a table. Export as csv.")
    path = request.dataset.source_path(split.name)
    path = metadata_in(path) or path
    suffix = ".parquet" if path.is_dir() else path.suffix.lower()
    if out.is_dir() or not out.suffix:
        out /= path.with_suffix(suffix).name
    if out.suffix.lower() != suffix:
        raise DlprioError(f"{out} must end in {suffix}, as the source does.")
    return {out: WRITERS.get(suffix, delimited.edited)(path, edits(request))}
