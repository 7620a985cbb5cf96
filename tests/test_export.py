import pandas as pd
import pytest

import dlprio_core as dp
from dlprio_core.data.tables import read_rows
from tests.samples import write_npz


@pytest.fixture
def reviewed(small):
    faults = {"v": "cat", "w": "dog", "x": dp.UNUSABLE, "y": dp.UNSURE}
    small.queue("faults").record(faults, annotator="ana")
    failures = {"a": "dog", "b": "dog", "c": dp.AMBIGUOUS}
    small.queue("failures").record(failures, annotator="ana")
    return small


def rows(path, *columns):
    return pd.read_csv(path, dtype=str, keep_default_na=False)[list(columns)].to_numpy().tolist()


def test_a_folder_export_corrects_drops_and_lists(reviewed, tmp_path):
    reviewed.export(tmp_path / "out")
    assert rows(tmp_path / "out/corrected-labels.csv", "id", "label", "status") == [
        ["v", "cat", "confirmed"],
        ["w", "dog", "corrected"],
        ["y", "dog", "unsure"],
        ["a", "dog", "labelled"],
        ["b", "dog", "labelled"],
        ["e", "cat", "unreviewed"],
    ]
    failures = rows(tmp_path / "out/confirmed-failures.csv", "id", "label", "predicted")
    assert failures == [["a", "dog", "cat"]]
    listed = rows(tmp_path / "out/dropped-and-unsure.csv", "id", "status")
    assert listed == [["x", "unusable"], ["y", "unsure"], ["c", "ambiguous"]]
    assert len(rows(tmp_path / "out/verdicts.csv", "id")) == 7


def test_one_file_holds_every_item(reviewed, tmp_path):
    reviewed.export(tmp_path / "all.csv")
    table = pd.read_csv(tmp_path / "all.csv").set_index("id")
    assert len(table) == 10
    assert list(table.index[table["fault"]]) == ["w", "x"]
    assert list(table.index[table["failure"]]) == ["a"]


def test_nothing_is_overwritten_unasked(reviewed, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/verdicts.csv").write_text("mine")
    with pytest.raises(dp.DlprioError, match=r"verdicts\.csv exists"):
        reviewed.export(tmp_path / "out")
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["mine"]
    assert len(reviewed.export(tmp_path / "out", overwrite=True)) == 4


def test_formulas_stay_text_and_read_back_exactly(tmp_path):
    ids, classes = ["007", "@x"], ["=SUM(A1)", 'é,"b"']
    train = write_npz(
        tmp_path / "t.npz", logits=[[2, 1], [1, 2]], ids=ids, labels=[0, 1], classes=classes
    )
    dp.Project.create(tmp_path / "p", train).export(tmp_path / "all.csv")
    assert rows(tmp_path / "all.csv", "id", "label") == [["007", "'=SUM(A1)"], ["'@x", classes[1]]]
    assert [row[1:3] for _, row in read_rows(tmp_path / "all.csv")[1:]] == [
        ["007", classes[0]],
        ["@x", classes[1]],
    ]


@pytest.mark.parametrize("format", ["csv", "verdicts", "duplicates"])
def test_a_file_of_another_kind_is_not_made_a_folder(reviewed, tmp_path, format):
    with pytest.raises(dp.DlprioError, match=r"suffix: \.csv, \.jsonl, \.parquet"):
        reviewed.export(tmp_path / "results.xlsx", format=format)
    assert not (tmp_path / "results.xlsx").exists()
