"""IDX, MNIST's format: a file of images, with its labels in a file of the matching name."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np

from dlprio_core.core.arrays import Pixels
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Reading
from dlprio_core.data.limits import Allowance
from dlprio_core.data.modalities.images import ArrayImages
from dlprio_core.data.source import Format, Source, row_numbers

_NAME = re.compile(r"(idx\d?([-.]ubyte)?|ubyte)(\.gz)?$", re.IGNORECASE)


def _read_stream(file: BinaryIO | gzip.GzipFile, path: Path) -> Pixels:
    head = file.read(4)
    if head[:3] != b"\0\0\x08":
        raise DlprioError(f"{path} is not an IDX file of unsigned bytes.")
    shape = struct.unpack(f">{head[3]}I", file.read(4 * head[3]))
    count, allowance = math.prod(shape), Allowance(path, "unzip it yourself")
    allowance.spend(count)
    allowance.check_rows(shape[0])
    values = np.frombuffer(file.read(count + 1), np.uint8)
    if len(values) != count:
        found = "more" if len(values) > count else f"{len(values):,}"
        raise DlprioError(f"{path} should hold {count:,} values, but holds {found}. Copy it again.")
    return values.reshape(shape)


def read_array(path: Path) -> Pixels:
    with path.open("rb") as file:
        is_zipped = file.peek(2).startswith(b"\x1f\x8b")
        try:
            return _read_stream(gzip.GzipFile(fileobj=file) if is_zipped else file, path)
        except (OSError, EOFError, zlib.error, struct.error, IndexError, ValueError):
            raise DlprioError(f"{path} is damaged or cut short. Copy it again.") from None


def _label_file(path: Path) -> Path | None:
    name = re.sub(r"idx\d", "idx1", path.name.replace("images", "labels")).removesuffix(".gz")
    candidates = [path.with_name(name), path.with_name(f"{name}.gz")]
    return next((file for file in candidates if file != path and file.is_file()), None)


def read(path: Path, settings: Reading) -> Source:
    images = read_array(path)
    if not (images.ndim == 3 or (images.ndim == 4 and images.shape[3] in (1, 3))):
        raise DlprioError(
            f"{path} holds an array of shape {images.shape}, not images. Give the file of images; "
            "its labels are found beside it."
        )
    source = Source(row_numbers(len(images)), [None] * len(images), "indices")
    source.inputs = ArrayImages(images)
    label_file = _label_file(path)
    if label_file is None:
        source.note(f"No file of labels lies beside {path.name}.", "labels")
        return source
    labels = read_array(label_file)
    if labels.shape != images.shape[:1]:
        raise DlprioError(
            f"{path} holds {len(images):,} images, but {label_file.name} holds "
            f"{labels.size:,} labels."
        )
    source.labels = [str(label) for label in labels.tolist()]
    return source


def _files(path: Path, settings: Reading) -> list[Path]:
    return [path, _label_file(path) or path]


FORMAT = Format("IDX", lambda path: path.is_file() and bool(_NAME.search(path.name)), read, _files)
