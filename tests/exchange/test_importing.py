"""Exports that come back after the table, the source or the verdicts have changed."""

import csv
import json

import numpy as np
import pandas as pd
import pytest

import dlprio_core as dp
from dlprio_core.cli import main
from dlprio_core.review.storage.store import Action, new_uid
from dlprio_core.session import Session
from dlprio_core.team import withdrawal
from tests.samples import coloured, write_npz

TEXTS = [f"text number {row}" for row in range(8)]
MARKS = ["fingerprint", "snapshot"]
with_and_without_marks = pytest.mark.parametrize("without", [[], MARKS], ids=["marks", "bare"])


def write_texts(tmp_path, texts=TEXTS):
    """Even texts are cats and odd ones dogs. Their ids are row numbers."""
    rows = [f"{text},{('cat', 'dog')[int(text[-1]) % 2]},0.5,0.3,0.2\n" for text in texts]
    (tmp_path / "t.csv").write_text("text,label,p_cat,p_dog,p_fox\n" + "".join(rows))
    return tmp_path / "t.csv"


@pytest.fixture
def project(tmp_path):
    return dp.Project.create(tmp_path / "p", write_texts(tmp_path), embedder="none")


def delete_first_row(project, tmp_path):
    write_texts(tmp_path, TEXTS[1:])
    project.scan()


def say(project, answers, annotator="ana"):
    project.queue("faults").record(answers, annotator=annotator)


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def exported(project, path, without=()):
    """Export one table. Without the marks, it is as the first release wrote it."""
    out = project.export(path if path.stem == "all" else path.parent, overwrite=True)
    read(path).drop(columns=list(without)).to_csv(path, index=False)
    assert path in out
    return path


def edit(path, item, **cells):
    table = read(path)
    table.loc[table["id"] == item, list(cells)] = list(cells.values())
    table.to_csv(path, index=False)
    return path


def results(project, tmp_path):
    """Each reviewed item's label, or its status if it has none."""
    table = read(project.export(tmp_path / "now.csv", overwrite=True)[0])
    table = table[table["status"] != "unreviewed"]
    return {row.id: row.label or row.status for row in table.itertuples()}


def test_an_edit_follows_its_item_when_a_row_above_is_deleted(project, tmp_path, caplog):
    path = exported(project, tmp_path / "all.csv")
    edit(edit(path, "4", label="fox"), "0", label="dog")
    delete_first_row(project, tmp_path)
    assert project.import_verdicts(path) == 1 and results(project, tmp_path) == {"3": "fox"}
    assert (
        '1 answer(s) were left out, since their items have gone or changed. The first is "0"'
        in caplog.text
    )
    write_texts(tmp_path), project.scan()
    assert project.import_verdicts(path) == 1
    assert results(project, tmp_path) == {"0": "dog", "4": "fox"}


@pytest.mark.parametrize("name", ["all.csv", "out/confirmed-failures.csv", "out/verdicts.csv"])
def test_bare_row_numbers_are_refused_once_rows_have_moved(tmp_path, name):
    project = dp.Project.create(tmp_path / "p", pool=write_texts(tmp_path), embedder="none")
    project.queue("failures", "deepgini").record({"4": "fox"}, annotator="ana")
    path = exported(project, tmp_path / name, MARKS)
    delete_first_row(project, tmp_path)
    with pytest.raises(dp.DlprioError, match="rows seem to have moved"):
        project.import_verdicts(path)
    assert results(project, tmp_path) == {"3": "fox"}


def test_a_text_wins_over_a_row_number_in_any_table(project, tmp_path):
    delete_first_row(project, tmp_path)
    (path := tmp_path / "i.csv").write_text(f"id,text,label\n4,{TEXTS[4]},fox\n0,{TEXTS[0]},fox")
    with pytest.raises(dp.DlprioError, match='row 3: "0", with the text "text number 0", is not'):
        project.import_verdicts(path)
    path.write_text(f"id,text,label\n4,{TEXTS[4]},fox")
    assert project.import_verdicts(path) == 1 and results(project, tmp_path) == {"3": "fox"}


def test_an_export_that_is_used_as_labels_follows_its_items(project, tmp_path):
    say(project, {"4": "fox"})
    labels = exported(project, tmp_path / "all.csv")
    source = write_texts(tmp_path, TEXTS[1:])
    other = dp.Project.create(tmp_path / "q", source, train_labels=labels, embedder="none")
    given = read(other.export(tmp_path / "q.csv")[0])["given_label"]
    assert list(given) == ["dog", "cat", "dog", "fox", "dog", "cat", "dog"]


def test_answers_for_other_inputs_under_the_same_ids_are_refused(tmp_path):
    arrays = {"ids": ["a", "b"], "labels": ["x", "y"]}
    first, second = (
        dp.Project.create(
            tmp_path / f"p{seed}",
            write_npz(tmp_path / f"{seed}.npz", images=coloured([0, 1], seed), **arrays),
            embedder="none",
        )
        for seed in (0, 1)
    )
    path = edit(exported(first, tmp_path / "all.csv"), "a", label="y")
    with pytest.raises(dp.DlprioError, match='"a" has gone from train, or its input has changed'):
        second.import_verdicts(path)
    source = write_npz(tmp_path / "outputs.npz", logits=np.eye(2), **arrays)
    outputs = dp.Project.create(tmp_path / "outputs", source)
    assert outputs.import_verdicts(path) == 1
    assert second.import_verdicts(exported(outputs, tmp_path / "all.csv")) == 1


def label_studio_export(tasks, choices, path):
    """Write what Label Studio would, once each task has its choices. It numbers tasks from 1."""
    answered = [(n, task["data"], choices(task["data"])) for n, task in enumerate(tasks, start=1)]
    if path.name == "full.json":
        annotations = [
            [{"completed_by": 1, "result": [{"from_name": "label", "value": {"choices": said}}]}]
            for *_, said in answered
        ]
        whole = [
            task | {"annotations": each} for task, each in zip(tasks, annotations, strict=True)
        ]
        return path.write_text(json.dumps(whole))
    rows = [
        data
        | {"id": number, "annotator": 1, "annotation_id": number if said else None, "lead_time": 2}
        | {"label": {"choices": said} if len(said) > 1 else "".join(said)}
        for number, data, said in answered
    ]
    if path.suffix == ".json":
        return path.write_text(json.dumps(rows))
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, sorted(rows[0]), quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        for row in rows:
            several = isinstance(row["label"], dict)
            writer.writerow(row | {"label": json.dumps(row["label"])} if several else row)


@pytest.mark.parametrize("name", ["full.json", "min.json", "flat.csv"])
@pytest.mark.parametrize("without", ["", "dlprio_fingerprint"])
def test_label_studios_answers_reach_their_texts(project, tmp_path, name, without):
    tasks = json.loads(project.export(tmp_path / "tasks.json", "label-studio")[0].read_text())
    for task in tasks:
        task["data"].pop(without, None)
    said = {TEXTS[0]: ["dog"], TEXTS[2]: ["fox"], TEXTS[3]: ["dog"], TEXTS[7]: ["cat", "dog"]}
    label_studio_export(tasks, lambda data: said.get(data["text"], []), tmp_path / name)
    delete_first_row(project, tmp_path)
    assert [project.import_verdicts(tmp_path / name) for _ in range(2)] == [3, 0]
    assert results(project, tmp_path) == {"1": "fox", "2": "dog", "6": "ambiguous"}
    assert set(project.verdicts()["annotator"]) == {"label-studio-1"}


def test_dlprios_id_and_split_win_over_label_studios_task_number(tmp_path):
    source = write_npz(tmp_path / "o.npz", logits=np.eye(3), labels=[0, 1, 2])
    project = dp.Project.create(tmp_path / "p", source, source)
    tasks = [{"data": {"dlprio_id": "0", "dlprio_split": "pool", "given_label": "0"}}]
    label_studio_export(tasks, lambda data: ["2"], tmp_path / "flat.csv")
    project.import_verdicts(tmp_path / "flat.csv")
    assert project.verdicts()[["split", "id", "answer"]].to_numpy().tolist() == [["pool", "0", "2"]]


def test_of_several_controls_the_one_with_the_classes_is_read(project, tmp_path):
    def task(**said):
        result = [{"from_name": name, "value": {"choices": [said[name]]}} for name in said]
        return json.dumps([{"data": {"text": TEXTS[2]}, "annotations": [{"result": result}]}])

    (path := tmp_path / "i.json").write_text(task(first="cat", second="fox"))
    with pytest.raises(dp.DlprioError, match='each of "first", "second" holds classes'):
        project.import_verdicts(path)
    path.write_text(task(quality="sharp", animal="fox"))
    assert project.import_verdicts(path) == 1 and results(project, tmp_path) == {"2": "fox"}


def test_fiftyones_folder_brings_back_the_labels_that_changed_in_it(tmp_path):
    images, labels = coloured([0, 1, 2]), ["x", "y", "x"]
    source = write_npz(tmp_path / "t.npz", images=images, labels=labels)
    project = dp.Project.create(tmp_path / "p", source, embedder="none")
    (out,) = project.export(tmp_path / "out", "fiftyone")
    text = (out / "labels.json").read_text()
    (out / "labels.json").write_text(text.replace('"2": 0', '"2": 1'))
    write_npz(source, images=images[1:], labels=labels[1:]), project.scan()
    assert project.import_verdicts(out) == 1 and results(project, tmp_path) == {"1": "y"}


@with_and_without_marks
def test_an_unedited_export_never_brings_back_an_old_verdict(tmp_path, without, caplog):
    project = dp.Project.create(tmp_path / "p", pool=write_texts(tmp_path), embedder="none")
    queue = project.queue("failures", "deepgini")
    queue.record({"0": "fox", "1": dp.UNUSABLE, "2": "cat", "3": dp.UNSURE}, annotator="ana")
    queue.record({"4": "fox"}, annotator="careless")
    names = ["corrected-labels", "confirmed-failures", "dropped-and-unsure", "verdicts"]
    paths = [exported(project, tmp_path / name / f"{name}.csv", without) for name in names]
    paths.append(exported(project, tmp_path / "all.csv", without))
    later = {"0": "dog", "1": "dog", "2": "fox", "3": "cat", "5": "fox"}
    queue.record(later, annotator="ana")
    withdrawal.withdraw(Session(tmp_path / "p").store, "careless", "eve")
    assert [project.import_verdicts(path) for path in paths] == [0] * 5
    assert results(project, tmp_path) == later and "keep their later verdicts" in caplog.text


@with_and_without_marks
def test_every_kind_of_edit_counts_once(project, tmp_path, without):
    say(project, {"0": dp.UNUSABLE, "1": "fox", "2": dp.AMBIGUOUS, "3": "dog", "6": dp.UNSURE})
    path = exported(project, tmp_path / "all.csv", without)
    for item, label in {"0": "cat", "1": "dog", "2": "fox", "4": "unusable", "6": "dog"}.items():
        edit(path, item, label=label)
    edit(edit(edit(path, "3", status="ambiguous"), "5", status="unusable"), "7", status="confirmed")
    wanted = ["cat", "dog", "fox", "ambiguous", "unusable", "unusable", "dog", "dog"]
    assert project.import_verdicts(path) == 8
    assert list(results(project, tmp_path).values()) == wanted
    say(project, dict.fromkeys("01234567", "fox"))
    assert project.import_verdicts(path) == 0
    assert set(results(project, tmp_path).values()) == {"fox"}


def test_a_dropped_item_is_given_its_label_back_in_the_table_that_lists_it(project, tmp_path):
    say(project, {"0": dp.UNUSABLE, "1": dp.UNUSABLE, "2": dp.UNUSABLE})
    path = exported(project, tmp_path / "out/dropped-and-unsure.csv")
    project.import_verdicts(edit(edit(path, "0", label="cat"), "1", status="confirmed"))
    assert results(project, tmp_path) == {"0": "cat", "1": "dog", "2": "unusable"}


@pytest.mark.parametrize("table", ["plain", "one export", "new exports"])
def test_dog_then_fox_then_dog_ends_as_dog(project, tmp_path, table):
    path = exported(project, tmp_path / "all.csv")
    if table == "plain":
        path.write_text("id,label\n0,")
    for label in ("dog", "fox", "dog"):
        edit(exported(project, path) if table == "new exports" else path, "0", label=label)
        assert project.import_verdicts(path) == 1 and results(project, tmp_path) == {"0": label}


def test_the_same_edit_in_a_later_export_counts_again(project, tmp_path):
    for _ in range(2):
        say(project, {"0": "cat"})
        project.import_verdicts(edit(exported(project, tmp_path / "all.csv"), "0", label="dog"))
        assert results(project, tmp_path) == {"0": "dog"}


def test_an_edit_is_not_outvoted(project, tmp_path):
    say(project, {"0": "dog", "1": "cat"}), say(project, {"0": "dog"}, "bo")
    path = exported(project, tmp_path / "all.csv")
    project.import_verdicts(edit(edit(path, "0", label="fox"), "1", status="unsure"))
    assert results(project, tmp_path) == {"0": "fox", "1": "dog"}


@with_and_without_marks
def test_another_project_takes_an_unedited_exports_verdicts(project, tmp_path, without):
    say(project, {"0": "fox", "1": dp.UNUSABLE})
    path = exported(project, tmp_path / "all.csv", without)
    other = dp.Project.create(tmp_path / "q", tmp_path / "t.csv", embedder="none")
    assert other.import_verdicts(path) == 2
    say(other, {"0": "dog"})
    assert other.import_verdicts(path) == 0
    assert results(other, tmp_path) == {"0": "dog", "1": "unusable"}


def test_what_a_spreadsheet_does_to_cells_is_no_edit_but_replace_all_is(tmp_path):
    arrays = {"ids": ["007", "008", "009"], "classes": ["01", "02", "true"], "labels": [0, 1, 2]}
    project = dp.Project.create(
        tmp_path / "p", write_npz(tmp_path / "t.npz", logits=np.eye(3), **arrays)
    )
    path = exported(project, tmp_path / "all.csv")
    saved = read(path).replace({"007": "7", "008": "8", "01": "1", "02": "2", "true": "TRUE"})
    saved.to_csv(path, index=False, sep=";")
    assert project.import_verdicts(path) == 0
    saved.replace({"2": "1"}).to_csv(path, index=False)
    assert project.import_verdicts(path) == 1 and results(project, tmp_path) == {"008": "01"}


def test_rounded_values_are_no_edit(tmp_path):
    source = write_npz(tmp_path / "t.npz", targets=[1 / 3, 2.5, 4.5], predictions=[0.3, 2, 4])
    project = dp.Project.create(tmp_path / "p", source)
    say(project, {"1": 2 / 3})
    path = exported(project, tmp_path / "all.csv")
    edit(edit(path, "0", label="0,333", given_label="0,333"), "1", label="0,666666667")
    assert project.import_verdicts(edit(path, "2", label="-1,25")) == 1
    assert results(project, tmp_path) == {"1": str(2 / 3), "2": "-1.25"}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"status": "unusabel"}, '"unusabel" is no status'),
        ({"status": "unusable", "label": "fox"}, "Keep one"),
        ({"fingerprint": "fp-12"}, 'the fingerprint "fp-12" is damaged'),
    ],
)
def test_an_edit_that_cannot_be_read_stops_the_import(project, tmp_path, cells, message):
    path = edit(exported(project, tmp_path / "all.csv"), "0", label="dog")
    with pytest.raises(dp.DlprioError, match=f"row 4: .*{message}"):
        project.import_verdicts(edit(path, "2", **cells))
    assert project.verdicts().empty


def test_edits_in_a_renamed_label_column_are_not_passed_over(project, tmp_path):
    path = edit(exported(project, tmp_path / "all.csv"), "0", label="dog")
    path.write_text(path.read_text().replace(",label,", ",mine,"))
    with pytest.raises(dp.DlprioError, match='"label" has been removed or renamed'):
        project.import_verdicts(path)


def test_the_list_of_duplicates_holds_no_answers_until_it_is_edited(project, tmp_path):
    say(project, {"0": "fox"})
    header = "group,split,id,label,given_label,dropped,conflict,leak,conflict_open,leak_open\n"
    rows = [f"1,train,{item},cat,cat,False,True,False,True,False\n" for item in "02"]
    (path := tmp_path / "duplicates.csv").write_text(header + "".join(rows))
    assert project.import_verdicts(edit(path, "2", label="dog")) == 1
    assert results(project, tmp_path) == {"0": "fox", "2": "dog"}


HUGE = 300_000
OVERSIZED = {
    "deep.json": ("[" * 2000 + "]" * 2000, "nested"),
    "deep.jsonl": ('{"id": "0", "label": ' + "[" * 2000 + "]" * 2000 + "}", "nested"),
    "label.csv": ("id,label\n0," + "x" * HUGE, "100,000 characters"),
    "id.csv": ("id,label\n" + "x/" * HUGE + ",cat", "is not one item"),
    "name.csv": ("id,label,annotator\n0,cat," + "x" * HUGE, "320 printable"),
    "half.jsonl": ('{"id": "0", "label": "cat", "annotator": "\\ud83d"}', "320 printable"),
    "emoji.jsonl": ('{"id": "0", "label": "\\ud83d"}', "not one of the 3 classes"),
    "number.jsonl": ('{"id": ' + "1" * HUGE + ', "label": "cat"}', "number"),
}


def test_oversized_files_get_a_short_refusal(project, tmp_path, capsys):
    for name, (text, cause) in OVERSIZED.items():
        (tmp_path / name).write_text(text)
        assert main(["import", str(tmp_path / "p"), str(tmp_path / name)]) == 2
        message = capsys.readouterr().err.replace(name, "")
        assert cause in message and len(message) < 600
    assert project.verdicts().empty


def test_every_note_is_in_a_table(small, session, tmp_path):
    def note(item, annotator, text):
        pool = session.dataset.split("pool")
        said = [("pool", item, pool.keys[pool.ids.get_loc(item)], text)]
        session.store.append(Action(new_uid(), "note", annotator), notes=said)

    note("a", "ana", "=no answer yet"), note("e", "ana", "first"), note("e", "bo", "second")
    small.export(tmp_path / "out")
    assert list(read(tmp_path / "out/corrected-labels.csv")["note"])[-1] == "second"
    others = read(tmp_path / "out/other-notes.csv")[["id", "annotator", "note"]]
    assert others.to_numpy().tolist() == [["a", "ana", "'=no answer yet"], ["e", "ana", "first"]]
    note("a", "ana", ""), note("e", "ana", "")
    small.export(tmp_path / "out", overwrite=True)
    assert read(tmp_path / "out/other-notes.csv").empty
