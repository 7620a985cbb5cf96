"""The public data sets, as arrays: training images first, then the test set."""

import gzip
import io
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from numpy.typing import NDArray
from PIL import Image

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
FASHION_CLASSES = "T-shirt,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"


@dataclass(frozen=True)
class Dataset:
    images: NDArray[np.uint8]
    labels: NDArray[np.int64]
    classes: list[str]


@cache
def cifar10(data: Path) -> Dataset:
    tables = [pq.read_table(data / "cifar10" / f"{part}.parquet") for part in ("train", "test")]
    features = json.loads(tables[0].schema.metadata[b"huggingface"])["info"]["features"]
    images = [
        np.asarray(Image.open(io.BytesIO(cell["bytes"])).convert("RGB"))
        for table in tables
        for cell in table["image"].to_pylist()
    ]
    labels = np.concatenate([table["label"].to_numpy() for table in tables])
    return Dataset(np.stack(images), labels.astype(np.int64), features["label"]["names"])


def crowd_labels(data: Path) -> NDArray[np.int64]:
    """CIFAR-10N's aggregate label for each of the 50,000 training images."""
    names = pd.read_csv(data / "cifar10" / "crowd-labels.csv.gz")["aggregate"]
    return pd.Index(cifar10(data).classes).get_indexer(pd.Index(names)).astype(np.int64)


def _idx_pair(folder: Path, classes: list[str]) -> Dataset:
    def read(name: str, header: int) -> NDArray[np.uint8]:
        parts = [(folder / f"{part}-{name}.gz").read_bytes() for part in ("train", "t10k")]
        return np.frombuffer(b"".join(gzip.decompress(p)[header:] for p in parts), np.uint8)

    images = read("images-idx3-ubyte", 16).reshape(-1, 28, 28)
    return Dataset(images.copy(), read("labels-idx1-ubyte", 8).astype(np.int64), classes)


@cache
def mnist(data: Path) -> Dataset:
    return _idx_pair(data / "mnist", list("0123456789"))


@cache
def fashion(data: Path) -> Dataset:
    return _idx_pair(FASHION, FASHION_CLASSES.split(","))
