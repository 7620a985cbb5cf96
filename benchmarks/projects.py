"""Benchmark cases as ordinary projects, kept in the cache so that their signals are reused."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import CACHE
from dlprio_core.core import settings
from dlprio_core.core.arrays import Arrays
from dlprio_core.core.files import array_key, key_of
from dlprio_core.session import Session


def _source(folder: Path, arrays: Arrays) -> str:
    path = folder / f"{key_of({name: array_key(array) for name, array in arrays.items()})}.npz"
    if not path.exists():
        np.savez(path, allow_pickle=False, **arrays)
    return path.name


def project(name: str, splits: dict[str, Arrays], **changes: Any) -> Session:
    """Make one with a fixed audit share. `splits` holds the arrays of each split's .npz."""
    folder = CACHE / "projects" / name
    folder.mkdir(parents=True, exist_ok=True)
    sources = {split: {"source": _source(folder, arrays)} for split, arrays in splits.items()}
    (folder / settings.FILE_NAME).unlink(missing_ok=True)
    fixed = settings.Settings().changed({"review": {"audit_share": settings.FIRST_AUDIT_SHARE}})
    settings.save(folder, fixed.changed({**sources, **changes}))
    session = Session(folder)
    session.ready()
    return session
