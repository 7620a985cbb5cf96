"""Live objects from a notebook, written into the project so that it opens without them."""

import copy
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from PIL import Image

from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.core.settings import Loader
from dlprio_core.data import columns
from dlprio_core.data.records import names_file


def _array(value: Any) -> NDArray[Any]:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if str(value.dtype) == "torch.bfloat16" else value
    array = np.asarray(value)
    return array.astype(str) if array.dtype == object else array


def _as_bytes(pixels: NDArray[Any], name: str) -> NDArray[np.uint8]:
    if pixels.dtype.kind == "f" and pixels.size and not 0 <= pixels.min() <= pixels.max() <= 1.001:
        raise DlprioError(
            f"`{name}` has images with values from {pixels.min():.2g} to {pixels.max():.2g}, which "
            "cannot be shown. Give them as they were before normalising, with `mean` and `std`."
        )
    return (255 * pixels).round().astype(np.uint8) if pixels.dtype.kind == "f" else pixels


def keep_arrays(arrays: Mapping[str, Any], name: str, folder: Path) -> Path:
    plain = {key: _array(value) for key, value in arrays.items()}
    if "images" in plain:
        plain["images"] = _as_bytes(plain["images"], name)
    path = folder / f"{name}.npz"
    np.savez(path, allow_pickle=False, **plain)
    return path


def without_transform(dataset: Any) -> tuple[Any, Any]:
    """Return a copy of a data set that gives its images as they are, and its transform."""
    bare, transform = copy.copy(dataset), getattr(dataset, "transform", None)
    if callable(transform):
        bare.transform = lambda image: image
        return bare, transform
    if hasattr(dataset, "indices") and hasattr(dataset, "dataset"):  # a Subset
        bare.dataset, transform = without_transform(dataset.dataset)
    return bare, transform


def _cell(value: Any, name: str) -> dict[str, Any]:
    if isinstance(value, str):
        return {"text": value}
    if not isinstance(value, Image.Image):
        pixels = _as_bytes(_array(value), name)
        pixels = np.moveaxis(pixels, 0, 2) if pixels.ndim == 3 and len(pixels) in (1, 3) else pixels
        if pixels.dtype != np.uint8 or pixels.ndim not in (2, 3):
            raise DlprioError(f"`{name}` must give images or texts, not arrays of {pixels.shape}.")
        value = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    buffer = io.BytesIO()
    if value.mode in ("I", "F", "I;16B", "I;16L"):  # PNG cannot hold these
        Image.fromarray(np.asarray(value)).save(buffer, "tiff")
    else:
        if value.mode not in ("L", "RGB", "RGBA", "I;16"):
            value = value.convert("RGBA" if value.has_transparency_data else "RGB")
        value.save(buffer, "png", compress_level=1)
    return {"image": buffer.getvalue()}


def _origins(dataset: Any) -> tuple[Any, list[int]]:
    """Return the data set below any Subsets, and each item's index in it."""
    if hasattr(dataset, "indices") and hasattr(dataset, "dataset"):
        inner, indices = _origins(dataset.dataset)
        return inner, [indices[index] for index in dataset.indices]
    return dataset, list(range(len(dataset)))


def _is_image_folder(dataset: Any) -> bool:
    return type(dataset).__name__ == "ImageFolder"


def _loads_as_torchvision(dataset: Any) -> bool:
    """Return whether it is an ImageFolder with torchvision's own loader, which dlprio has too."""
    if not _is_image_folder(dataset):
        return False
    from torchvision.datasets import folder

    return dataset.loader in (folder.default_loader, folder.pil_loader)


def loader_of(*sources: Any) -> Loader:
    """Return the loader that hands a transform what the last of these data sets hands its own."""
    live = [source for source in sources if not isinstance(source, str | Path | Mapping | None)]
    if not live or hasattr(live[-1], "to_parquet"):
        return "upright"
    bare, transform = without_transform(live[-1])
    first = _input_and_label(bare[0], "")[0] if len(bare) else None
    mode = first.mode if isinstance(first, Image.Image) else ""
    if _is_image_folder(_origins(bare)[0]) and mode == "RGB":
        return "torchvision"
    return "raw" if transform and mode.startswith(("I", "F")) else "upright"


def class_names(dataset: Any) -> list[str]:
    """Return a data set's class names, or none if its labels are not positions in them."""
    inner = _origins(dataset)[0]
    mapped = getattr(inner, "target_transform", None) is not None
    return [] if mapped else list(map(str, getattr(inner, "classes", None) or []))


def _input_and_label(item: Any, name: str) -> Sequence[Any]:
    if isinstance(item, Mapping):
        header = list(item)
        roles = ("input", "text", "label")
        *inputs, label = (columns.matching(role, header, "", Path(name)) for role in roles)
        first = next((column for column in inputs if column is not None), 0)
        item = [item[header[column]] for column in (first, label) if column is not None]
    return item if isinstance(item, tuple | list) else [item]


def _row(item: Any, name: str) -> dict[str, Any]:
    value, *rest = _input_and_label(item, name)
    return _cell(value, name) | ({"label": _array(rest[0]).squeeze().tolist()} if rest else {})


def _with_whole_paths(frame: pd.DataFrame) -> pd.DataFrame:
    """Make a table's paths absolute, since it will be kept in another folder."""
    for column in frame:
        cells = frame[column].astype("string").fillna("")
        if any(names_file(cell) and Path(cell).is_file() for cell in cells[cells != ""].head(50)):
            frame = frame.copy()
            if columns.matching("id", list(map(str, frame)), "", Path()) is None:
                frame["id"] = [cell or f"row {row}" for row, cell in enumerate(cells)]
            frame[column] = [cell and str(Path(cell).absolute()) for cell in cells]
            break
    return frame


def _with_one_type_each(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn into text the columns that Parquet cannot hold, such as numbers among words."""
    frame = frame.copy()
    for column in frame:
        try:
            pa.array(frame[column])
        except pa.ArrowException:
            frame[column] = frame[column].astype("string")
    return frame


def keep_dataset(dataset: Any, name: str, folder: Path) -> Path:
    """Write a data set's inputs and any labels as Parquet. An ImageFolder's files stay put."""
    path = folder / f"{name}.parquet"
    if hasattr(dataset, "to_parquet"):  # Hugging Face's, or a DataFrame
        if isinstance(dataset, pd.DataFrame):
            dataset = _with_one_type_each(_with_whole_paths(dataset))
        dataset.to_parquet(path)
        return path
    if not hasattr(dataset, "__len__") or not hasattr(dataset, "__getitem__"):
        raise DlprioError(
            f"`{name}` is a {type(dataset).__name__}, but must be a path, a Dataset or a dict of "
            "arrays."
        )
    inner, indices = _origins(dataset)
    classes, rows = class_names(dataset), []
    for position, index in enumerate(indices):
        if _is_image_folder(inner) and classes:
            file, label = Path(inner.samples[index][0]), inner.samples[index][1]
            row = {"id": file.relative_to(inner.root).as_posix(), "label": label}
            if _loads_as_torchvision(inner):
                rows.append(row | {"path": str(file.absolute())})
            else:
                rows.append(row | _cell(inner.loader(str(file)), name))
        else:
            rows.append({"id": str(index)} | _row(dataset[position], name))
        if type(label := rows[-1].get("label")) is int and classes:  # each split numbers its own
            rows[-1]["label"] = classes[label] if 0 <= label < len(classes) else None
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path


def keep_code(target: Any, name: str, folder: Path) -> Path:
    """Pickle a module or function, with any code that the notebook itself defined."""
    import cloudpickle
    import torch

    if not callable(target):
        raise DlprioError(f"`{name}` is a {type(target).__name__}, but must be a spec or callable.")
    try:
        torch.save(target, path := folder / f"{name}.pkl", pickle_module=cloudpickle)
    except Exception as error:
        raise DlprioError(
            f"`{name}` cannot be saved ({describe(error)}). Give it as file.py:name."
        ) from error
    return path


def keep(given: Mapping[str, Any], folder: Path, by_hand: bool) -> tuple[dict[str, Any], list[str]]:
    """Return `given` with each live object replaced by a file in `folder`; and any class names.

    A data set's transform becomes the model's, unless its preprocessing is given `by_hand`.
    """
    kept = dict(given)
    classes: list[str] = []
    for name in ("train", "pool", "model", "transform", "tokenizer", "loss"):
        value = kept.get(name)
        if isinstance(value, str | Path | None):
            continue
        folder.mkdir(parents=True, exist_ok=True)
        if name not in ("train", "pool"):
            kept[name] = keep_code(value, name, folder)
        elif isinstance(value, Mapping):
            kept[name] = keep_arrays(value, name, folder)
        else:
            bare, transform = without_transform(value)
            kept[name] = keep_dataset(bare, name, folder)
            if not hasattr(value, "to_parquet"):
                classes = max(classes, class_names(value), key=len)
            is_prepared = by_hand or given.get("transform")
            if transform and given.get("model") is not None and not is_prepared:
                kept["transform"] = transform  # the pool's outranks train's, which may augment
    return kept, classes
