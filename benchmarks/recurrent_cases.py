"""Projects with a recurrent model, each with a labelled test set as its pool."""

import csv
import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from benchmarks import CACHE, datasets, recurrent_nets
from benchmarks.projects import project
from benchmarks.training import as_batch, fit
from dlprio_core.core.arrays import Arrays, IntArray
from dlprio_core.data.modalities.audio import decode
from dlprio_core.models.training.finetune import save_tensors
from dlprio_core.session import Session


def _model(name: str, inputs: Tensor, labels: IntArray, epochs: int) -> dict[str, Any]:
    path = CACHE / f"recurrent-{name}.safetensors"
    if not path.exists():
        net = fit(getattr(recurrent_nets, name), inputs.__getitem__, labels, epochs)
        save_tensors(net.state_dict(), path)
    return {"spec": f"{recurrent_nets.__file__}:{name}", "weights": str(path)}


def _mnist(data: Path, name: str) -> Session:
    mnist, parts = datasets.mnist(data), {"train": np.s_[:60_000], "pool": np.s_[60_000:]}
    splits: dict[str, Arrays] = {
        split: {"images": mnist.images[part], "labels": mnist.labels[part]}
        for split, part in parts.items()
    }
    model = _model(name, as_batch(splits["train"]["images"]), splits["train"]["labels"], 6)
    return project(f"mnist-{name}", splits, model=model, embedder={"name": "none"})


def _news(data: Path) -> Session:
    with (data / "agnews" / "test.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    texts = np.array([f"{title}\n{body}" for _, title, body in rows])
    labels, parts = np.array([int(row[0]) - 1 for row in rows]), (np.s_[:6000], np.s_[6000:])
    ids = pad_sequence([torch.tensor(recurrent_nets.tokenize(t)) for t in texts[:6000]], True)
    train, pool = ({"texts": texts[part], "labels": labels[part]} for part in parts)
    model = _model("BiLstm", ids, labels[:6000], 6)
    return project(
        "news-bilstm", {"train": train, "pool": pool}, model=model, embedder={"name": "none"}
    )


def _digits(data: Path) -> Session:
    """The data set's own split: each speaker's first five recordings of a digit are the test."""
    folder, clips, labels = CACHE / "spoken-digits", [], []
    with tarfile.open(data / "spoken-digits" / "recordings.tar.xz") as archive:
        for member in archive:
            if file := archive.extractfile(member):
                name, content = Path(member.name), file.read()
                split = "pool" if int(name.stem.rpartition("_")[2]) < 5 else "train"
                if not (path := folder / split / name.name[0] / name.name).exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content)
                if split == "train":
                    clips.append(np.pad(decode(content)[0], (0, 8000))[:8000])
                    labels.append(int(name.name[0]))
    model = _model("SpokenGru", torch.tensor(np.stack(clips)), np.array(labels), 25) | {
        "seconds": 1
    }
    sources = {split: {"source": str(folder / split)} for split in ("train", "pool")}
    return project("digits-gru", {}, **sources, model=model, embedder={"name": "none"})


CASES: dict[str, Callable[[Path], Session]] = {
    "mnist-lstm": partial(_mnist, name="lstm"),
    "mnist-gru": partial(_mnist, name="gru"),
    "news-bilstm": _news,
    "digits-gru": _digits,
}
