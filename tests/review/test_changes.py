"""Verdicts stay on their items while the sources change."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import dlprio_core as dp
from dlprio_core.cli import main
from tests.samples import coloured, sentences, write_images, write_net, write_npz

COUNT = 400
GENERATOR = np.random.default_rng(0)
TRUTH = GENERATOR.integers(0, 4, 2 * COUNT)
EMBEDDINGS = GENERATOR.normal(size=(2 * COUNT, 6))
EVERY = np.arange(COUNT)
EDITS = {
    "inserted": np.r_[COUNT : COUNT + 3, EVERY[:200], COUNT + 3, EVERY[200:]],
    "deleted": np.delete(EVERY, [0, 10, 300]),
    "sorted": np.argsort(TRUTH[:COUNT], kind="stable"),
    "shifted": np.r_[EVERY[:100], EVERY[101:], COUNT],
}


def probs(model=0, digits=9):
    logits = 3 * np.eye(4)[TRUTH] + np.random.default_rng(model).normal(size=(2 * COUNT, 4))
    return (np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)).round(digits)


def as_table(path, rows, outputs, **columns):
    table = pd.DataFrame(outputs, columns=[f"prob_{c}" for c in "0123"]).assign(**columns)
    table.iloc[rows].reset_index(drop=True).to_csv(path)  # with a saved index, which counts rows
    return path


def reviewed(tmp_path, source):
    """A project in which every other item has a verdict, by an annotator who is named for it."""
    project = dp.Project.create(tmp_path / "p", pool=source)
    project.queue("failures", "deepgini").record({str(i): str(TRUTH[i]) for i in EVERY[::2]}, "ana")
    return project


def assert_followed(project, rows):
    found = project.verdicts()
    now = {str(row): str(TRUTH[i]) for row, i in enumerate(rows) if i % 2 == 0 and i < COUNT}
    assert dict(zip(found["id"], found["answer"], strict=True)) == now


@pytest.mark.slow
@pytest.mark.parametrize("edit", EDITS)
def test_verdicts_follow_their_rows_by_the_earlier_outputs(tmp_path, edit):
    project = reviewed(tmp_path, as_table(tmp_path / "t.csv", EVERY, probs()))
    as_table(tmp_path / "t.csv", EDITS[edit], probs())
    shutil.rmtree(tmp_path / "p/cache")
    project.scan()
    assert_followed(project, EDITS[edit])
    as_table(tmp_path / "t.csv", EVERY, probs())
    project.scan()
    assert_followed(dp.Project.open(tmp_path / "p"), EVERY)


@pytest.mark.slow
@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("by", ["embeddings", "serial"])
def test_with_new_outputs_too_they_follow_what_else_identifies_them(tmp_path, edit, by):
    other = {"embeddings": EMBEDDINGS, "serial": np.arange(2 * COUNT) * 7}[by]
    path = write_npz(tmp_path / "t.npz", probs=probs()[EVERY], **{by: other[EVERY]})
    project, rows = reviewed(tmp_path, path), EDITS[edit]
    write_npz(path, probs=probs(1)[rows], **{by: other[rows]})
    project.scan()
    assert_followed(project, rows)


def test_new_outputs_in_the_same_order_keep_their_verdicts_whatever_a_rank_column_says(tmp_path):
    def write(model):
        ranks = probs(model, 2)[:COUNT].max(axis=1).argsort().argsort()
        return as_table(tmp_path / "t.csv", EVERY, probs(model, 2)[:COUNT], rank=ranks)

    project = reviewed(tmp_path, write(0))
    write(1)
    project.scan()
    assert_followed(project, EVERY)


@pytest.mark.parametrize("edit", EDITS)
def test_where_nothing_shows_which_row_is_which_the_scan_stops(tmp_path, edit):
    project = reviewed(tmp_path, write_npz(tmp_path / "t.npz", probs=probs()[EVERY]))
    write_npz(tmp_path / "t.npz", probs=probs(1)[EDITS[edit]])
    for attempt in (project.scan, project.verdicts, lambda: project.export(tmp_path / "out")):
        with pytest.raises(dp.DlprioError, match=r"detaches 200 verdict.*--detach"):
            attempt()
    write_npz(tmp_path / "t.npz", probs=probs(1)[EVERY])
    project.scan()
    assert_followed(project, EVERY)


@pytest.mark.parametrize("edit", EDITS)
def test_rounded_outputs_never_lend_a_verdict_to_a_row_that_looks_the_same(tmp_path, edit):
    project = reviewed(tmp_path, write_npz(tmp_path / "t.npz", probs=probs(0, 1)[EVERY]))
    write_npz(tmp_path / "t.npz", probs=probs(0, 1)[EDITS[edit]])
    if edit == "sorted":
        with pytest.raises(dp.DlprioError, match="cannot be recognised"):
            project.scan()
    else:
        project.scan()
        assert_followed(project, EDITS[edit])


def test_ids_that_only_count_the_rows_give_way_to_the_outputs(tmp_path):
    project = reviewed(tmp_path, write_npz(tmp_path / "t.npz", probs=probs()[EVERY], ids=EVERY))
    rows = EDITS["deleted"]
    write_npz(tmp_path / "t.npz", probs=probs()[rows], ids=np.arange(len(rows)))
    project.scan()
    assert_followed(project, rows)


def test_verdicts_take_the_ids_that_a_source_gains(tmp_path):
    project = reviewed(tmp_path, write_npz(tmp_path / "t.npz", probs=probs()[EVERY]))
    write_npz(tmp_path / "t.npz", probs=probs()[EVERY], ids=EVERY + 5)
    project.scan()
    found = project.verdicts()
    assert list(found["id"]) == [str(i + 5) for i in EVERY[::2]]


def test_loading_the_corrected_manifest_leaves_no_label_wrong(tmp_path):
    given = np.where(np.arange(2 * COUNT) % 9 == 0, (TRUTH + 1) % 4, TRUTH)
    path = as_table(tmp_path / "t.csv", EVERY, probs(), label=given)
    project = dp.Project.create(tmp_path / "p", path)
    answers = {str(i): dp.UNUSABLE if i % 45 == 0 else str(TRUTH[i]) for i in EVERY[::3]}
    project.queue("faults").record(answers, "ana")
    (out,) = project.export(tmp_path / "out.csv", "manifest")
    shutil.copy(out, path)
    project.scan()
    (again,) = project.export(tmp_path / "again.csv", "manifest")
    assert list(pd.read_csv(again)["label"]) == list(TRUTH[EVERY[EVERY % 45 != 0]])


@pytest.fixture
def texts(tmp_path):
    topics = ["food", "sport"] * 15
    table = pd.DataFrame(
        {"text": sentences(topics), "other": sentences(topics, 1), "label": topics}
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    project = dp.Project.create(tmp_path / "p", tmp_path / "t.csv", embedder="none")
    project.queue("faults", "random").record({"0": "sport", "3": "food", "4": "food"}, "ana")
    return project, table


def labels(project, tmp_path):
    (out,) = project.export(tmp_path / "out.csv", "manifest", overwrite=True)
    return list(pd.read_csv(out)["label"])


@pytest.mark.slow
@pytest.mark.parametrize("change", ["capitalised", "capitalised and sorted", "column", "class"])
def test_a_change_that_detaches_verdicts_asks_first_and_can_keep_them(
    texts, tmp_path, capsys, change
):
    (project, table), right = texts, labels(texts[0], tmp_path)
    if change == "class":
        table = table.replace({"label": {"food": "victuals"}})
        right = [label.replace("food", "victuals") for label in right]
    else:
        table["text"] = table["other"] if change == "column" else table["text"].str.upper()
    if "sorted" in change:
        table, right = table[::-1], right[::-1]
    table.to_csv(tmp_path / "t.csv", index=False)
    assert main(["scan", str(tmp_path / "p")]) == 2
    assert f"detaches {2 if change == 'class' else 3} verdict" in capsys.readouterr().err
    with pytest.raises(dp.DlprioError, match="--keep-by-id"):
        labels(dp.Project.open(tmp_path / "p"), tmp_path)
    assert main(["scan", str(tmp_path / "p"), "--keep-by-id"]) == 0
    assert labels(project, tmp_path) == right
    project.scan()


@pytest.mark.slow
def test_verdicts_that_were_kept_once_are_asked_about_again(texts, tmp_path):
    (project, table), right = texts, labels(texts[0], tmp_path)
    for text in (table["other"], table["other"].str.upper()):
        table.assign(text=text).to_csv(tmp_path / "t.csv", index=False)
        with pytest.raises(dp.DlprioError, match="detaches 3 verdict"):
            project.scan()
        project.scan(keep_by_id=True)
    assert labels(project, tmp_path) == right


@pytest.mark.slow
def test_verdicts_that_were_let_go_count_again_when_their_items_return(texts, tmp_path, caplog):
    (project, table), right = texts, labels(texts[0], tmp_path)
    table.assign(text=table["other"]).to_csv(tmp_path / "t.csv", index=False)
    project.scan(detach=True)
    assert labels(project, tmp_path) == list(table["label"]) and "3 verdict(s) on" in caplog.text
    table.to_csv(tmp_path / "t.csv", index=False)
    project.scan()
    assert labels(project, tmp_path) == right


@pytest.mark.slow
def test_one_replaced_input_is_a_new_item_but_no_export_omits_its_verdict_unasked(tmp_path):
    data = write_images(tmp_path / "data", ["red/a.png", "red/b.png", "green/c.png", "blue/d.png"])
    project = dp.Project.create(tmp_path / "p", data, None, write_net(tmp_path), None, "none")
    project.queue("faults", "random").record({"red/a.png": "blue"}, "ana")
    write_images(data, ["red/a.png"], seed=5)
    project.scan()
    assert project.verdicts().empty
    with pytest.raises(dp.DlprioError, match=r'detaches 1 verdict.*"red/a\.png"'):
        project.export(tmp_path / "out")
    project.scan(keep_by_id=True)
    assert list(project.verdicts()["answer"]) == ["blue"]


def test_each_copy_of_a_text_keeps_its_own_verdict(tmp_path):
    table = pd.DataFrame({"text": ["a b c", "same old", "d e f", "same old"], "label": [*"xyxy"]})
    table.to_csv(tmp_path / "t.csv", index=False)
    project = dp.Project.create(tmp_path / "p", tmp_path / "t.csv", embedder="none")
    project.queue("faults", "random").record({"1": "x", "3": dp.UNUSABLE}, "ana")
    table[1:].to_csv(tmp_path / "t.csv", index=False)
    project.scan()
    assert project.verdicts()[["id", "answer"]].to_numpy().tolist() == [
        ["0", "x"],
        ["2", dp.UNUSABLE],
    ]


def test_a_class_that_the_settings_rename_can_keep_its_verdicts(tmp_path):
    pool = write_npz(tmp_path / "t.npz", probs=probs()[:5])
    project = dp.Project.create(tmp_path / "p", pool=pool, classes=["a", "b", "c", "d"])
    project.queue("failures").record({"0": "b", "1": "c"}, "ana")
    file = tmp_path / "p/project.toml"
    file.write_text(file.read_text().replace('"b"', '"bee"').replace('"c"', '"sea"'))
    with pytest.raises(dp.DlprioError, match='"b" as "bee", "c" as "sea"'):
        project.scan()
    project.scan(keep_by_id=True)
    assert list(project.verdicts()["answer"]) == ["bee", "sea"]


def test_files_that_were_all_converted_ask_first_and_keep_their_verdicts_by_name(tmp_path):
    data = write_images(tmp_path / "data", ["red/a.png", "red/b.png", "green/c.png", "blue/d.png"])
    project = dp.Project.create(tmp_path / "p", data, embedder="none")
    project.queue("faults", "random").record({"red/b.png": "blue"}, "ana")
    for path in list(data.glob("*/*.png")):
        Image.open(path).save(path.with_suffix(".jpg"))
        path.unlink()
    with pytest.raises(dp.DlprioError, match="1 of them can be kept by id"):
        project.scan()
    project.scan(keep_by_id=True)
    assert project.verdicts()[["id", "answer"]].to_numpy().tolist() == [["red/b.jpg", "blue"]]


def test_a_pool_of_other_items_is_scanned_but_an_export_asks_about_the_old_verdicts(tmp_path):
    project = reviewed(tmp_path, write_npz(tmp_path / "t.npz", probs=probs()[EVERY], ids=EVERY))
    write_npz(tmp_path / "t.npz", probs=probs()[COUNT:], ids=EVERY + COUNT)
    project.scan()
    with pytest.raises(dp.DlprioError, match=r"detaches 200 verdict.*their ids have gone"):
        project.export(tmp_path / "out")
    project.scan(detach=True)
    assert project.export(tmp_path / "out") and project.verdicts().empty


@pytest.mark.parametrize("rows", [np.arange(COUNT + 50), np.arange(COUNT - 50)])
def test_new_outputs_keep_their_verdicts_when_rows_come_or_go_at_the_end(tmp_path, rows):
    project = dp.Project.create(
        tmp_path / "p", pool=write_npz(tmp_path / "t.npz", probs=probs()[EVERY])
    )
    project.queue("failures").record({str(i): str(TRUTH[i]) for i in EVERY[:300:2]}, "ana")
    write_npz(tmp_path / "t.npz", probs=probs(1)[rows])
    project.scan()
    assert_followed(project, EVERY[:300])


def test_a_long_shift_is_not_taken_for_the_same_order(tmp_path):
    project = reviewed(tmp_path, write_npz(tmp_path / "t.npz", probs=probs()[EVERY]))
    write_npz(tmp_path / "t.npz", probs=probs(1)[np.r_[EVERY[:25], EVERY[26:], COUNT]])
    with pytest.raises(dp.DlprioError, match="cannot be recognised"):
        project.scan()


def test_half_an_emoji_in_an_id_or_a_label_is_kept_as_its_escape(tmp_path):
    lines = [
        '{"id": "a\\ud83d", "text": "one", "label": "x\\ud83d"}',
        '{"id": "b", "text": "two", "label": "y"}',
    ]
    (tmp_path / "t.jsonl").write_text("\n".join(lines))
    project = dp.Project.create(tmp_path / "p", tmp_path / "t.jsonl", embedder="none")
    (out,) = project.export(tmp_path / "out.csv")
    assert pd.read_csv(out).loc[0, ["id", "label"]].tolist() == ["a\\ud83d", "x\\ud83d"]


@pytest.mark.parametrize("by_class", [False, True])
def test_rows_of_nan_that_come_and_go_shift_no_verdict(tmp_path, by_class):
    rows = EDITS["sorted"] if by_class else EVERY
    first, second = probs(0)[rows], probs(1)[rows]
    first[7] = second[281] = np.nan
    project = dp.Project.create(tmp_path / "p", pool=write_npz(tmp_path / "t.npz", probs=first))
    answers = {str(row): str(TRUTH[rows[row]]) for row in range(0, COUNT, 2)}
    project.queue("failures").record(answers, "ana")
    write_npz(tmp_path / "t.npz", probs=second)
    project.scan()
    assert dict(project.verdicts()[["id", "answer"]].to_numpy()) == answers


def test_counting_ids_give_way_to_rounded_outputs_and_to_labels_that_have_moved(tmp_path):
    def write(rows, outputs):
        arrays = {"probs": outputs[rows], "labels": TRUTH[rows], "ids": np.arange(len(rows))}
        return write_npz(tmp_path / "t.npz", **arrays)

    project = reviewed(tmp_path, write(EVERY, probs(0, 2)))
    write(EDITS["deleted"], probs(0, 2))
    project.scan()
    assert_followed(project, EDITS["deleted"])
    write(EDITS["deleted"][::-1], probs(1))
    with pytest.raises(dp.DlprioError, match="detaches"):
        project.scan()


def test_a_row_that_returns_under_a_new_model_is_known_by_its_embedding(tmp_path):
    def write(rows, model):
        return write_npz(tmp_path / "t.npz", probs=probs(model)[rows], embeddings=EMBEDDINGS[rows])

    project = reviewed(tmp_path, write(EVERY, 0))
    for rows, model in ((EDITS["deleted"], 0), (EVERY, 1)):
        write(rows, model)
        project.scan()
    assert_followed(project, EVERY)


def test_of_two_equal_rows_the_one_that_was_dropped_is_the_one_that_went(tmp_path):
    table = pd.DataFrame({"text": ["a b c", "same old", "same old", "d e f"], "label": [*"xyyx"]})
    table.to_csv(tmp_path / "t.csv", index=False)
    project = dp.Project.create(tmp_path / "p", tmp_path / "t.csv", embedder="none")
    project.queue("faults", "random").record({"1": dp.UNUSABLE}, "ana")
    assert labels(project, tmp_path) == [*"xyx"]
    shutil.copy(tmp_path / "out.csv", tmp_path / "t.csv")
    project.scan()
    assert labels(project, tmp_path) == [*"xyx"]


@pytest.mark.slow
def test_a_class_name_that_is_used_again_does_not_take_over_earlier_verdicts(tmp_path):
    def write(*names):
        given = np.array(names)[np.arange(30) % 3]
        pd.DataFrame({"text": sentences(["food"] * 30), "label": given}).to_csv(path, index=False)
        return list(given)

    path = tmp_path / "t.csv"
    confirmed = dict(zip(map(str, range(30)), write("low", "medium", "high"), strict=True))
    project = dp.Project.create(tmp_path / "p", path, embedder="none")
    project.queue("faults", "random").record(confirmed, "ana")
    for names in (("medium", "high", "critical"), ("low", "high", "critical")):
        given = write(*names)
        with pytest.raises(dp.DlprioError, match=f'as "{names[0]}"'):
            dp.Project.open(tmp_path / "p").queue("faults", "random")
        project.scan(keep_by_id=True)
        assert labels(project, tmp_path) == given
    project.queue("faults", "random").record({"0": "high"}, "ana")
    assert labels(project, tmp_path)[0] == "high"


def test_a_removed_class_does_not_lend_its_verdicts_to_the_one_that_takes_its_number(tmp_path):
    table = pd.DataFrame({"text": [f"text number {i}" for i in range(40)], "label": EVERY[:40] % 4})
    table.to_csv(tmp_path / "t.csv", index=False)
    project = dp.Project.create(tmp_path / "p", tmp_path / "t.csv", embedder="none")
    project.queue("faults", "random").record({"0": "1", "3": "3"}, "ana")
    table = table[table["label"] != 1].replace({"label": {2: 1, 3: 2}})
    table.to_csv(tmp_path / "t.csv", index=False)
    project.scan(keep_by_id=True, detach=True)
    assert labels(project, tmp_path) == list(table["label"])


def test_inputs_with_no_labels_can_change_again_and_again(tmp_path):
    def write(first):
        images = coloured(TRUTH[:9])[first:]
        return write_npz(tmp_path / "t.npz", images=images, probs=probs()[first:9])

    project = dp.Project.create(tmp_path / "p", pool=write(0), embedder="none")
    project.queue("failures", "deepgini").record({"5": "1"}, "ana")
    for first in (1, 2):
        write(first)
        assert list(dp.Project.open(tmp_path / "p").verdicts()["id"]) == [str(5 - first)]
