import shutil

import pandas as pd
import pytest

from dlprio_core import DlprioError
from tests.samples import coloured, encoded, labels_by_id, write_images

TEXTS = ["a fine film", "a dull film", "a fine book", "a dull book"]
TABLE = pd.DataFrame({"text": TEXTS, "label": ["good", "bad"] * 2})
WANTED = {"0": "good", "1": "bad", "2": "good", "3": "bad"}


def write_shards(folder, names, parts=(TABLE[:2], TABLE[2:])):
    folder.mkdir(parents=True)
    for name, part in zip(names, parts, strict=True):
        part.to_parquet(folder / f"{name}.parquet", index=False)
    return folder


@pytest.mark.parametrize(
    "names",
    [
        ("train-00000", "val-00000"),
        ("films-train", "films-test"),
        ("Train", "dev_1"),
        ("train-00000-of-00001", "unsupervised-00000-of-00001"),
        ("test_matched-00000-of-00001", "test_mismatched-00000-of-00001"),
    ],
)
def test_shards_of_several_splits_are_refused(tmp_path, load, names):
    with pytest.raises(DlprioError, match="holds 2 splits"):
        load(write_shards(tmp_path / "d", names))


@pytest.mark.parametrize(
    "names", [("train-00000-of-00002-a1f", "train-00001-of-00002-e9c"), ("train_a", "train_b")]
)
def test_shards_of_one_split_are_read_even_in_a_wrapper(tmp_path, load, names):
    write_shards(tmp_path / "repository/data", names)
    (tmp_path / "repository/README.md").write_text("Films and books")
    assert labels_by_id(load(tmp_path / "repository")) == WANTED


@pytest.mark.parametrize(
    ("first", "second"),
    [(None, "seen"), (float("nan"), "seen"), (1, 2.5), (pd.Categorical(["a", "b"]), "c")],
)
def test_shards_may_differ_in_their_types(tmp_path, load, first, second):
    parts = TABLE[:2].assign(note=first), TABLE[2:].assign(note=second)
    signals = load(write_shards(tmp_path / "d", "ab", parts))
    assert labels_by_id(signals) == WANTED
    assert signals.dataset.split("train").metadata["note"][3] == str(second)


def test_shards_with_other_columns_are_refused(tmp_path, load):
    with pytest.raises(DlprioError, match='only one has the column "label"'):
        load(write_shards(tmp_path / "d", "ab", (TABLE, TABLE[["text"]])))


def test_a_folders_metadata_may_be_parquet(tmp_path, load):
    wanted = {"images/1.png": "cat", "images/2.png": "dog"}
    folder = write_images(tmp_path / "d", list(wanted))
    table = pd.DataFrame({"file_name": list(wanted), "label": list(wanted.values())})
    table.to_parquet(folder / "metadata.parquet")
    assert labels_by_id(load(folder)) == wanted


@pytest.mark.slow
def test_what_the_datasets_library_saves_is_read(tmp_path, load):
    datasets = pytest.importorskip("datasets")
    texts = datasets.Dataset.from_dict({"text": TEXTS, "label": [0, 1, 0, 1]})
    texts = texts.cast_column("label", datasets.ClassLabel(names=["good", "bad"]))
    texts.save_to_disk(tmp_path / "texts", num_shards=2)
    signals = load(tmp_path / "texts")
    assert (labels_by_id(signals), signals.dataset.classes) == (WANTED, ["good", "bad"])

    cells = [{"bytes": encoded(pixels), "path": None} for pixels in coloured([0, 1, 0, 1])]
    images = datasets.Dataset.from_dict({"image": cells, "label": list(TABLE["label"])})
    images = images.cast_column("image", datasets.Image())
    datasets.DatasetDict(train=images, test=images).save_to_disk(tmp_path / "both")
    with pytest.raises(DlprioError, match=r"2 splits \(test, train\)"):
        load(tmp_path / "both")
    signals = load(shutil.make_archive(tmp_path / "both", "zip", tmp_path / "both") + "/test")
    assert (labels_by_id(signals), signals.dataset.modality) == (WANTED, "image")

    shard = next((tmp_path / "texts").glob("*.arrow"))
    shard.write_bytes(shard.read_bytes()[:-40])
    with pytest.raises(DlprioError, match="cannot be read as a saved dataset"):
        load(tmp_path / "texts")
