"""What a task gets from the readers if its format overrides nothing."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from dlprio_core.core.progress import silent
from dlprio_core.core.settings import Reading
from dlprio_core.core.task import tasks
from dlprio_core.data.indexing import build_index
from dlprio_core.data.label_format import LabelFormat
from dlprio_core.data.truth import read_truth
from tests.samples import write_npz

IDS, LABELS = ["a", "b", "c", "d", "e"], ['["a","b"]', "Cat", "cat", "1.0", ""]


class Plain(LabelFormat):
    def labels(self, split, classes):
        raise NotImplementedError


FORMAT = Plain()


@pytest.fixture
def read(tmp_path, monkeypatch):
    task = SimpleNamespace(name="plain", plugin=__name__, outputs_name="marks")
    monkeypatch.setitem(tasks(), "plain", task)
    pd.DataFrame({"id": IDS, "text": IDS, "label": LABELS}).to_csv(tmp_path / "t.csv", index=False)
    write_npz(tmp_path / "labelled.npz", ids=IDS, marks=np.eye(5), labels=LABELS)
    write_npz(tmp_path / "bare.npz", ids=IDS, marks=np.eye(5))

    def read(name, labels=""):
        reading = Reading(task="plain", first_label=1, labels=labels and str(tmp_path / labels))
        return build_index("train", tmp_path / name, reading, tmp_path / "cache/index", silent)

    return read


@pytest.mark.parametrize("files", [["t.csv"], ["labelled.npz"], ["bare.npz", "t.csv"]])
def test_its_labels_are_the_sources_own_text(read, files):
    assert read(*files).items["label"].tolist() == LABELS


def test_its_scores_come_from_the_array_of_their_name(read):
    np.testing.assert_equal(read("bare.npz").given["marks"], np.eye(5))


@pytest.mark.parametrize("name", ["t.csv", "labelled.npz", "t.npy"])
def test_its_truth_is_the_files_own_text(read, tmp_path, name):
    np.save(tmp_path / "t.npy", LABELS)
    assert read_truth(tmp_path / name, "train", "plain").labels == [*LABELS[:4], None]
