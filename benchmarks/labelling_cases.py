"""Unlabelled pools with class names, and test items in the same embedding space."""

import csv
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import CACHE, datasets
from benchmarks.projects import project
from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.session import Session
from dlprio_core.signals.crowd import CROWD
from dlprio_core.signals.embeddings import EMBEDDINGS

POOL_IMAGES, TEST_IMAGES = 10_000, 5000
Opener = Callable[[str, IntArray], Session]
"""Makes a project of this name whose pool is these rows of a data set."""


@dataclass(frozen=True)
class Case:
    session: Session
    truth: IntArray
    test_vectors: FloatArray
    test_truth: IntArray
    test: Session


def _case(name: str, opener: Opener, truth: IntArray, pool: IntArray, test: IntArray) -> Case:
    session, tests = opener(f"labelling-{name}", pool), opener(f"labelling-{name}-test", test)
    session.signals.get(CROWD, "pool")
    return Case(session, truth[pool], tests.signals.get(EMBEDDINGS, "pool"), truth[test], tests)


def text_opener(texts: list[str], classes: list[str]) -> Opener:
    cells = np.array(texts)
    return lambda name, rows: project(name, {"pool": {"texts": cells[rows]}}, classes=classes)


def banking_texts(data: Path) -> tuple[list[str], IntArray, list[str]]:
    """Return the 10,003 training texts and then the test set, their labels, and the classes."""
    table = pd.concat(pd.read_csv(data / "banking77" / f"{part}.csv") for part in ("train", "test"))
    truth, classes = pd.factorize(table["category"], sort=True)
    return table["text"].tolist(), truth, list(classes)


def news_texts(data: Path) -> tuple[list[str], IntArray, list[str]]:
    with (data / "agnews" / "test.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    texts, truth = (
        [f"{title}\n{body}" for _, title, body in rows],
        [int(row[0]) - 1 for row in rows],
    )
    return texts, np.array(truth), (data / "agnews" / "classes.txt").read_text().split()


def _halves(count: int, tested: int) -> list[IntArray]:
    return [
        np.sort(part) for part in np.split(np.random.default_rng(0).permutation(count), [-tested])
    ]


def banking77(data: Path) -> Case:
    texts, truth, classes = banking_texts(data)
    return _case(
        "banking77", text_opener(texts, classes), truth, *np.split(np.arange(len(texts)), [10_003])
    )


def agnews(data: Path) -> Case:
    texts, truth, classes = news_texts(data)
    return _case("agnews", text_opener(texts, classes), truth, *_halves(len(texts), 2000))


def cifar10(data: Path) -> Case:
    cifar = datasets.cifar10(data)

    def opener(name: str, rows: IntArray) -> Session:
        return project(name, {"pool": {"images": cifar.images[rows]}}, classes=cifar.classes)

    return _case(
        "cifar10", opener, cifar.labels, np.arange(POOL_IMAGES), 50_000 + np.arange(TEST_IMAGES)
    )


def digits(data: Path) -> Case:
    with tarfile.open(data / "spoken-digits" / "recordings.tar.xz") as archive:
        opened = ((Path(member.name).name, archive.extractfile(member)) for member in archive)
        clips = sorted((name, file.read()) for name, file in opened if file)

    def opener(name: str, rows: IntArray) -> Session:
        (folder := CACHE / name).mkdir(parents=True, exist_ok=True)
        for row in rows:
            if not (path := folder / f"clip{row:04}.wav").exists():
                path.write_bytes(clips[row][1])
        return project(name, {}, pool={"source": str(folder)}, classes=list("0123456789"))

    truth = np.array([int(name[0]) for name, _ in clips])
    return _case("digits", opener, truth, *_halves(len(clips), 800))


def rare_classes(data: Path) -> Case:
    """CIFAR-10's embeddings, where three classes keep 3% of their items in the pool."""
    whole = cifar10(data)
    kept = (whole.truth >= 3) | (np.random.default_rng(0).random(len(whole.truth)) < 0.03)
    vectors, classes = (
        whole.session.signals.get(EMBEDDINGS, "pool")[kept],
        whole.session.dataset.classes,
    )
    session = project("labelling-rare", {"pool": {"embeddings": vectors}}, classes=classes)
    return Case(session, whole.truth[kept], whole.test_vectors, whole.test_truth, whole.test)


CASES = {case.__name__: case for case in (banking77, agnews, cifar10, digits, rare_classes)}
