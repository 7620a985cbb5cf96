"""Classes and their scores, as an .npz holds them."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.arrays import Arrays, FloatArray
from dlprio_core.core.errors import DlprioError, with_mends
from dlprio_core.data.npz_arrays import as_matrix
from dlprio_core.data.outputs import as_logits, output_kind
from dlprio_core.tasks.classification.classes import COUNT_FROM_ONE, STARTS_AT_ONE


def read_logits(arrays: Arrays, path: Path) -> FloatArray:
    key = "logits" if "logits" in arrays else "probs"
    outputs = as_matrix(arrays[key], key, path)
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


def read_indices(
    array: NDArray[Any], classes: list[str], first: int, path: Path
) -> list[str | None]:
    """Return numbered or one-hot labels as the names in `classes`; without any, as numbers."""
    if array.ndim == 2 and np.isin(array, (0, 1)).all() and (array.sum(axis=1) <= 1).all():
        array = np.where(array.any(axis=1), array.argmax(axis=1), -1)
    if array.ndim != 1 or array.dtype.kind not in "fiub":
        raise DlprioError(f"{path}: `labels` has shape {array.shape}. Give one label per item.")
    numbers = np.nan_to_num(array.astype(np.float64), nan=-1)
    if classes:  # the names are given out here; bare numbers are shifted with all others
        numbers = np.where(numbers < 0, numbers, np.where(numbers < first, -2, numbers - first))
    limit = len(classes) or 10**9
    wrong = np.flatnonzero((numbers != numbers.round()) | (numbers < -1) | (numbers >= limit))
    if len(wrong):
        hint = STARTS_AT_ONE if numbers.min() == 1 else ""
        problem = (
            f"{path}: labels[{wrong[0]}] is {array[wrong[0]]}. A label is a class name, a class "
            f"index from 0{f' to {limit - 1}' if classes else ''}, or -1 for none.{hint}"
        )
        raise DlprioError(with_mends(problem, *[COUNT_FROM_ONE] if hint else []))
    name = classes.__getitem__ if classes else str
    return [None if index < 0 else name(index) for index in numbers.astype(int).tolist()]
