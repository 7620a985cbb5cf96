"""NumPy's `.npz`: a model's outputs from any framework, its inputs, or both."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.arrays import Arrays
from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.core.settings import Reading
from dlprio_core.data import npz_arrays
from dlprio_core.data.label_format import formats_to_try, recognise
from dlprio_core.data.limits import CELL_BYTES
from dlprio_core.data.modalities.images import ArrayImages
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.npz_arrays import as_matrix, as_texts
from dlprio_core.data.source import Format, Source, has_suffix, row_numbers

INPUTS = ("images", "texts", "embeddings", "features")


def _load(path: Path, keys: list[str]) -> tuple[Arrays, list[str]]:
    """Return the arrays of these names, and the names of the others."""
    with npz_arrays.opened(path) as archive:
        known = [key for key in keys if key in archive.members]
        for key in known:
            archive.check(key, least_itemsize=1 if key == "images" else 4)
        others = [key for key in archive.members if key not in keys]
        return {key: archive.read(key) for key in known}, others


def _metadata(path: Path, names: list[str], count: int) -> dict[str, list[str]]:
    """Return those of the other arrays that have one plain value per item."""
    found = {}
    with npz_arrays.opened(path) as archive:
        for name in names:
            if archive.members[name].file_size > 1024 * (count + 1):
                continue  # too large for that, and slow to read
            with suppress(npz_arrays.UnreadableError):
                if archive.shape(name) in ((count,), (count, 1)):
                    archive.check(name, least_itemsize=CELL_BYTES)
                    values = archive.read(name).ravel()
                    plain = values.astype(str) if values.dtype.kind in "fM" else values
                    found[name] = as_texts(plain, name, path)
    return found


def _images(array: NDArray[Any], path: Path) -> ArrayImages:
    if array.ndim == 4 and array.shape[3] not in (1, 3) and array.shape[1] in (1, 3):
        array = array.transpose(0, 2, 3, 1)
    shaped = array.ndim == 3 or (array.ndim == 4 and array.shape[3] in (1, 3))
    if array.dtype != np.uint8 or not shaped or not array.size:
        raise DlprioError(
            f"{path}: `images` is {array.dtype} of shape {array.shape}, but must be uint8 "
            "(0 to 255), NHW or NHWC with 1 or 3 channels."
        )
    return ArrayImages(np.ascontiguousarray(array))


def _row_count(arrays: Arrays, path: Path) -> int:
    lengths = {key: len(a) if a.ndim else 0 for key, a in arrays.items() if key != "classes"}
    (first, count), *rest = lengths.items()
    for key, length in rest:
        if length != count:
            raise DlprioError(f"{path}: `{first}` has {count} rows, but `{key}` has {length}.")
    if not count:
        raise DlprioError(f"{path} holds no items.")
    return count


def read(path: Path, settings: Reading, labels_only: bool = False) -> Source:
    """Read a file that holds inputs or outputs; or, if `labels_only`, one that holds labels."""
    candidates = formats_to_try(settings)
    outputs = dict.fromkeys(key for task, form in candidates for key in form.output_arrays(task))
    labels = dict.fromkeys(key for _, form in candidates for key in form.label_arrays)
    keys = [*outputs, *INPUTS, *labels, "ids", "classes"]
    needed = [*labels] if labels_only else [*outputs, *INPUTS]
    arrays, unknown = _load(path, keys)
    if not any(key in arrays for key in needed):
        raise DlprioError(
            f"{path} holds {', '.join([*arrays, *unknown]) or 'no arrays'}, but needs an array "
            f"called {' or '.join(needed)}."
        )
    count = _row_count(arrays, path)
    ids = as_texts(arrays["ids"], "ids", path) if "ids" in arrays else row_numbers(count)
    source = Source(ids, [None] * count, metadata=_metadata(path, unknown, count))
    for key in unknown:
        use = "used only for slices" if key in source.metadata else "not used"
        source.note(f"The array `{key}` is {use}.{did_you_mean(key, keys)}")
    if "classes" in arrays:
        source.classes = as_texts(arrays["classes"], "classes", path)
    form = recognise(source, settings, lambda form: form.claims_arrays(arrays))
    form.read_arrays(source, arrays, path, settings)
    if "images" in arrays:
        source.inputs = _images(arrays["images"], path)
    elif "texts" in arrays:
        source.inputs = Texts.of(as_texts(arrays["texts"], "texts", path))
    for key in ("features", "embeddings"):
        if key in arrays:
            source.given[key] = as_matrix(arrays[key], key, path)
    return source


FORMAT = Format("NumPy .npz", has_suffix(".npz"), read)
