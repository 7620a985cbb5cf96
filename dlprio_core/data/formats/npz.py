"""NumPy's `.npz`: a model's outputs from any framework, its inputs, or both."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.arrays import Arrays, FloatArray
from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.core.settings import Reading
from dlprio_core.data.formats import npz_arrays
from dlprio_core.data.limits import CELL_BYTES
from dlprio_core.data.modalities.images import ArrayImages
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.outputs import as_logits, output_kind
from dlprio_core.data.source import Format, Source, row_numbers
from dlprio_core.data.targets import widened

INPUTS = ("logits", "probs", "predictions", "images", "texts", "embeddings", "features")
KEYS = (*INPUTS, "labels", "targets", "ids", "classes")


def _load(path: Path) -> tuple[Arrays, list[str]]:
    """The arrays that we know, and the names of the others."""
    with npz_arrays.opened(path) as archive:
        known = [key for key in KEYS if key in archive.members]
        for key in known:
            archive.check(key, least_itemsize=1 if key == "images" else 4)
        others = [key for key in archive.members if key not in KEYS]
        return {key: archive.read(key) for key in known}, others


def _metadata(path: Path, names: list[str], count: int) -> dict[str, list[str]]:
    """Those of the other arrays that have one plain value per item."""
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
                    found[name] = _texts(plain, name, path)
    return found


def _texts(array: NDArray[Any], key: str, path: Path) -> list[str]:
    if array.ndim != 1:
        raise DlprioError(f"{path}: `{key}` has shape {array.shape}, but must be a flat list.")
    values = array.tolist()
    return [v.decode(errors="backslashreplace") if isinstance(v, bytes) else str(v) for v in values]


def _matrix(array: NDArray[Any], key: str, path: Path) -> FloatArray:
    if array.dtype.kind not in "fiub" or array.ndim > 2 or not array.size:
        raise DlprioError(
            f"{path}: `{key}` is {array.dtype} of shape {array.shape}, but must be numbers "
            "with one row per item."
        )
    return array.reshape(len(array), -1).astype(np.float32, copy=False)


def _logits(arrays: Arrays, path: Path) -> FloatArray:
    key = "logits" if "logits" in arrays else "probs"
    outputs = _matrix(arrays[key], key, path)
    kind = output_kind(outputs)
    if key == "probs" and kind in ("logits", "one logit"):
        finite = outputs[~np.isnan(outputs).any(axis=1) & ~np.isposinf(outputs).any(axis=1)]
        sums = np.exp(np.minimum(finite, 1)).sum(axis=1)
        if len(finite) and finite.min() >= 0 and finite.max() <= 1.001:
            kind = "probs"  # top-k or rounded probabilities: softmax restores their sum
        elif not np.allclose(sums, 1, atol=0.05) and not np.isneginf(outputs).any():
            raise DlprioError(
                f"{path}: `probs` runs from {finite.min():.3g} to {finite.max():.3g}, so these "
                "are not probabilities. If they are logits, call the array `logits`."
            )
    return as_logits(outputs, kind)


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


def read_labels(array: NDArray[Any], source: Source, path: Path, first: int = 0) -> None:
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.dtype.kind in "US":
        source.labels = [text or None for text in _texts(array, "labels", path)]
        source.label_kind = "text"
        return
    if array.ndim == 2 and np.isin(array, (0, 1)).all() and (array.sum(axis=1) <= 1).all():
        array = np.where(array.any(axis=1), array.argmax(axis=1), -1)
    if array.ndim != 1 or array.dtype.kind not in "fiub":
        raise DlprioError(f"{path}: `labels` has shape {array.shape}. Give one label per item.")
    numbers = np.nan_to_num(array.astype(np.float64), nan=-1)
    if source.classes:  # the names are given out here; bare numbers are shifted with all others
        numbers = np.where(numbers < 0, numbers, np.where(numbers < first, -2, numbers - first))
    limit = len(source.classes) or 10**9
    wrong = np.flatnonzero((numbers != numbers.round()) | (numbers < -1) | (numbers >= limit))
    if len(wrong):
        hint = (
            " These labels seem to start at 1. If so, set first_label = 1."
            if numbers.min() == 1
            else ""
        )
        raise DlprioError(
            f"{path}: labels[{wrong[0]}] is {array[wrong[0]]}. A label is a class name, a class "
            f"index from 0{f' to {limit - 1}' if source.classes else ''}, or -1 for none.{hint}"
        )
    name = source.classes.__getitem__ if source.classes else str
    source.labels = [None if index < 0 else name(index) for index in numbers.astype(int).tolist()]
    source.label_kind = "names" if source.classes else "indices"


def read_targets(array: NDArray[Any], path: Path) -> FloatArray:
    if array.dtype.kind not in "fiu" or not array.size:
        raise DlprioError(f"{path}: the targets are {array.dtype}, but must be numbers.")
    targets = widened(array.reshape(len(array), -1))
    return np.where(np.isfinite(targets).all(axis=1, keepdims=True), targets, np.nan)


def _is_regression(arrays: Arrays, settings: Reading) -> bool:
    if settings.task != "auto":
        return settings.task == "regression"
    of_classes = arrays.keys() & {"logits", "probs", "classes", "labels"}
    if "targets" in arrays and not of_classes:  # class indices are often saved under this name
        targets = arrays["targets"]
        one_hot = targets.ndim > 1 and np.isin(targets, (0, 1)).all()
        return "predictions" in arrays or (
            not one_hot and (targets.ndim > 1 or targets.dtype.kind == "f")
        )
    return "predictions" in arrays and not of_classes


def _as_regression(arrays: Arrays, source: Source, path: Path) -> None:
    if (targets := arrays.pop("targets", arrays.pop("labels", None))) is not None:
        source.targets = read_targets(targets, path)
    if (predictions := arrays.pop("predictions", arrays.pop("logits", None))) is not None:
        flat = predictions.reshape(len(predictions), -1)
        source.given["predictions"] = _matrix(flat, "predictions", path)


def read(path: Path, settings: Reading, needed: tuple[str, ...] = INPUTS) -> Source:
    arrays, unknown = _load(path)
    if not any(key in arrays for key in needed):
        raise DlprioError(
            f"{path} holds {', '.join([*arrays, *unknown]) or 'no arrays'}, but needs an array "
            f"called {' or '.join(needed)}."
        )
    lengths = {key: len(a) if a.ndim else 0 for key, a in arrays.items() if key != "classes"}
    (first, count), *rest = lengths.items()
    for key, length in rest:
        if length != count:
            raise DlprioError(f"{path}: `{first}` has {count} rows, but `{key}` has {length}.")
    if not count:
        raise DlprioError(f"{path} holds no items.")
    ids = _texts(arrays["ids"], "ids", path) if "ids" in arrays else row_numbers(count)
    source = Source(ids, [None] * count)
    source.metadata = _metadata(path, unknown, count)
    for key in unknown:
        use = "used only for slices" if key in source.metadata else "not used"
        source.notices.append(f"The array `{key}` is {use}.{did_you_mean(key, KEYS)}")
    if _is_regression(arrays, settings):
        _as_regression(arrays, source, path)
    elif "predictions" in arrays and not arrays.keys() & {"logits", "probs"}:
        raise DlprioError(
            f"{path}: `predictions` are a regression's, and go with `targets`. For classes, call "
            "the scores `logits` or `probs`."
        )
    elif "targets" in arrays:
        arrays.setdefault("labels", arrays["targets"])
    if "classes" in arrays:
        source.classes = _texts(arrays["classes"], "classes", path)
    if "labels" in arrays:
        read_labels(arrays["labels"], source, path, settings.first_label)
    if "images" in arrays:
        source.inputs = _images(arrays["images"], path)
    elif "texts" in arrays:
        source.inputs = Texts.of(_texts(arrays["texts"], "texts", path))
    if "logits" in arrays or "probs" in arrays:
        source.given["logits"] = _logits(arrays, path)
    for key in ("features", "embeddings"):
        if key in arrays:
            source.given[key] = _matrix(arrays[key], key, path)
    return source


FORMAT = Format("NumPy .npz", lambda path: path.is_file() and path.suffix.lower() == ".npz", read)
