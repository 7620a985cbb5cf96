"""Tables as other tools and other countries write them."""

import json
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pytest

import dlprio_core as dp
from dlprio_core import DlprioError
from dlprio_core.data.several_labels import first_with_several
from dlprio_core.data.tables import to_csv
from dlprio_core.insights.checks import warnings_for
from dlprio_core.session import Session
from dlprio_core.signals.outputs import OUTPUTS
from tests.samples import labels_by_id, write_images

PETS = ["cat", "dog"] * 6
SENTENCES = [f"we met animal number {number} today" for number in range(12)]
PHOTOS = [f"p{number}.png" for number in range(12)]


def write(path, encoding="utf-8", /, **columns):
    path.write_bytes(to_csv(columns, zip(*columns.values(), strict=True)).encode(encoding))
    return path


def project(source, split="train", own=(), **settings):
    """Read the source in a new project. `own` holds the split's settings."""
    folder = source.parent / f"project{len(list(source.parent.iterdir()))}"
    return Session.create(folder, {split: {"source": str(source), **dict(own)}, **settings})


def labels(session):
    return list(labels_by_id(session.signals).values())


def notices(session, split="train"):
    return " ".join(session.signals.dataset.split(split).notices)


@pytest.mark.parametrize(
    ("encoding", "text", "classes"),
    [
        ("cp1251", "сегодня мы гуляли в парке", ["кошка", "собака"]),
        ("gb18030", "今天我们在公园里散步", ["猫", "狗"]),
        ("cp932", "今日は公園を散歩しました", ["ねこ", "いぬ"]),
    ],
)
def test_a_guessed_code_page_is_named_with_a_sample(tmp_path, encoding, text, classes):
    texts = [f"{text} {number}" for number in range(12)]
    session = project(write(tmp_path / "t.csv", encoding, text=texts, label=classes * 6))
    assert labels(session) == classes * 6
    assert f'guessed to be in {encoding}: "{text}' in notices(session)


@pytest.mark.slow
def test_the_encoding_setting_serves_sources_labels_imports_and_exports(tmp_path):
    names, ids = ["ζ", "ω"] * 6, list("abcdefghijkl")
    source = write(tmp_path / "t.csv", "cp737", id=ids, text=SENTENCES, label=names)
    session = project(source, encoding="cp737")
    assert labels(session) == names
    assert "guessed" not in notices(session)
    session.import_answers(write(tmp_path / "old.csv", "cp737", id=["a"], label=["ω"]))
    session.import_answers(write(tmp_path / "unicode.csv", id=["b"], label=["ζ"]))
    dp.Project(session).export(tmp_path / "out.csv", format="manifest")
    mended = ["ω", "ζ", *names[2:]]
    wanted = write(tmp_path / "wanted.csv", "cp737", id=ids, text=SENTENCES, label=mended)
    assert (tmp_path / "out.csv").read_bytes() == wanted.read_bytes()
    joined = write(tmp_path / "l.csv", "cp737", id=ids, label=mended)
    assert labels(project(source, own={"labels": str(joined)}, encoding="cp737")) == mended


def test_a_wrong_encoding_is_refused_with_its_line(tmp_path):
    (path := tmp_path / "t.csv").write_bytes("text,label\ndéjà vu,a\n".encode() + b"caf\xe9 x,b\n")
    with pytest.raises(DlprioError, match=r"line 3 is not text in utf-8.*--encoding"):
        project(path, encoding="utf-8")
    with pytest.raises(DlprioError, match="Use a name such as"):
        project(path, encoding="klingon")


def test_a_sheet_is_chosen_read_and_written_back(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "About"
    book.active.append(["These pets were counted by hand."])
    data = book.create_sheet("Pets")
    for row in [("text", "label"), *zip(SENTENCES, PETS, strict=True)]:
        data.append(row)
    book.save(path := tmp_path / "t.xlsx")
    for sheet in ("", "Cars"):
        with pytest.raises(DlprioError, match=r'"About", "Pets"') as refusal:
            project(path, own={"sheet": sheet})
        assert "--sheet" in str(refusal.value)
    session = project(path, own={"sheet": "pets"})
    assert labels(session) == PETS
    session.import_answers(write(tmp_path / "a.csv", id=[0], label=["dog"]))
    dp.Project(session).export(tmp_path / "out.xlsx", format="manifest")
    assert openpyxl.load_workbook(tmp_path / "out.xlsx")["Pets"]["B2"].value == "dog"
    book.move_sheet("Pets", -1)
    book.save(path)
    assert 'The sheet "Pets" of t.xlsx is read' in notices(project(path))


def test_the_column_settings_reach_a_file_of_labels(tmp_path):
    folder = write_images(tmp_path / "photos", PHOTOS)
    table = write(tmp_path / "l.csv", shot=PHOTOS, category=["x"] * 12, animal=PETS)
    own = {"labels": str(table), "id_column": "shot", "label_column": "animal"}
    wanted = dict(zip(PHOTOS, PETS, strict=True))
    assert labels_by_id(project(folder, own=own).signals) == wanted
    texts = write(tmp_path / "t.csv", id=PHOTOS, sentence=SENTENCES)
    assert labels(project(texts, own=own | {"input_column": "sentence"})) == PETS
    texts = write(tmp_path / "t.csv", code=range(12), text=SENTENCES)
    table = write(tmp_path / "l.csv", id=range(12), category=["x"] * 12, animal=PETS)
    assert labels(project(texts, own=own | {"id_column": "code"})) == PETS
    with pytest.raises(DlprioError, match='no column "beast"'):
        project(texts, own=own | {"id_column": "", "label_column": "beast"})
    write(table, shot=PHOTOS, day=["mon"] * 12, animal=PETS)
    with pytest.raises(DlprioError, match="--label-column"):
        project(folder, own={"labels": str(table)})


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (["cat", "dog", "-1"], ["cat", "dog", None]),
        (["0.0", "1.0", "NaN"], ["0", "1", None]),
        (["-1", "1", "nan"], ["-1", "1", None]),
        (["cat", "NA", "nan"], ["cat", "NA", "nan"]),
    ],
)
def test_marks_of_no_label(tmp_path, given, wanted):
    assert labels(project(write(tmp_path / "t.csv", text=SENTENCES, label=given * 4))) == wanted * 4


def test_minus_one_is_a_class_if_it_is_listed(tmp_path):
    scale = ["-1", "0", "1"]
    path = write(tmp_path / "t.csv", text=SENTENCES, label=scale * 4)
    assert '"-1" is read as no label, in 4 row(s)' in notices(project(path))
    assert labels(project(path, classes=scale)) == scale * 4


def test_other_words_for_no_label_are_pointed_out_and_can_be_set(tmp_path):
    path = write(tmp_path / "t.csv", text=SENTENCES, label=["cat", "dog", "?", "n/a"] * 3)
    assert 'include "?", "n/a". If a word means no label' in notices(project(path))
    assert labels(project(path, unlabelled=["?", "N/A"])) == ["cat", "dog", None, None] * 3
    write(path, text=SENTENCES, label=[-999, *np.arange(11) + 0.5])
    assert labels(project(path, unlabelled=["-999"]))[:2] == [None, "0.5"]


@pytest.mark.parametrize(
    ("cells", "wanted"),
    [
        (["joy", "fear", "fear,joy"], "fear,joy"),
        (["a|b", "b|c", "c|a"], "a|b"),
        (["joy", "fear", "Sci/Tech", "fear/joy"], "fear/joy"),
        (["joker", "card back", *(f"{n} of {suit}" for n in "A23456JQK" for suit in "wxyz")], None),
        (["3", "17", "3", "17", "3,17"], "3,17"),
        (["4", "1,4,7"], "1,4,7"),
        (["16 0", "5"], "16 0"),
        (["tench, Tinca tinca", "maillot", "maillot, tank suit", "crane"], None),
        (["Paris, France", "Paris, Texas", "Austin, Texas"], None),
        (["hot", "dog", "hot dog"], None),
        (["C", "C#", "F", "F#"], None),
        (["1", "2", "5", "1", "1,5"], None),
        (["3,17", "17,3", "3", "17", "2,41"], None),
        (["950", "1,200", "1,200,000"], None),
    ],
)
def test_several_labels_are_told_from_names_and_numbers(cells, wanted):
    assert first_with_several(cells) == wanted


def test_a_combination_that_is_listed_as_a_class_is_one(tmp_path):
    classes = ["cat", "dog", "cat;dog"]
    path = write(tmp_path / "t.csv", text=SENTENCES, label=classes * 4)
    assert labels(project(path, classes=classes)) == classes * 4


TOKENS = {"tokens": ["Ada", "sings"], "ner_tags": [1, 0]}
OTHER_TASKS = [
    ("t.csv", "text,label\na b c,x\nd e f,y\ng h i,y;x\n", "row 4 holds several labels"),
    ("t.tsv", "text\tlabel\na\t2\nb\t7\nc\t2\nd\t2,7\n", "row 5 holds several labels"),
    ("t.csv", "text,rude,kind\na b,1,0\nc d,1,1\n", "row 3 holds several labels"),
    ("t.csv", "text,label\na b,['x']\nc d,[]\n", "holds lists.*multi-label"),
    ("t.txt", "__label__a one\n__label__a __label__b two\n", "row 2.*holds lists"),
    ("t.csv", "text,tags\nAda sings,B-PER O\nso do I,O O O\n", "token tagging"),
    ("t.csv", "word,label\nAda,B-PER\nsings,O\n", "token tagging"),
    ("t.txt", "Ada NNP B-PER\nsings VBZ O\n\nSo RB O\n", "CoNLL"),
    ("t.tsv", "Ada\tB-PER\nsings\tO\n\t\nSo\tO\n", "CoNLL"),
    ("t.conllu", "1\tAda\tAda\tPROPN\n", "CoNLL"),
    ("t.jsonl", json.dumps(TOKENS), "token tagging"),
    ("t.jsonl", '{"text": "Ada sings", "label": [[0, 3, "PER"]]}', "spans of text"),
    ("t.jsonl", '{"text": "Ada sings", "spans": [{"start": 0, "end": 3}]}', "spans of text"),
    ("t.jsonl", '{"file_name": "a.png", "objects": {"bbox": [[0, 0, 1, 1]]}}', "detection"),
    ("t.json", json.dumps({"images": [], "annotations": []}, indent=1), "COCO"),
    ("t.json", '[{"id": 1, "data": {"post": "what a fine day it is"}}]', '"data" holds nested'),
]


@pytest.mark.parametrize(("name", "content", "message"), OTHER_TASKS)
def test_what_cannot_be_read_is_refused_by_name(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(DlprioError, match=message):
        project(tmp_path / name, task="classification")


def test_a_file_of_labels_is_refused_for_the_same_reasons(tmp_path):
    folder = write_images(tmp_path / "photos", PHOTOS[:3])
    for content, message in {
        "file,label\np0.png,['cat']\n": "holds lists",
        "file,label\np0.png,cat\np1.png,dog\np2.png,dog|cat\n": '"p2.png" holds several labels',
        "file,cat,dog\np0.png,1,1\n": "row 2 holds several labels",
        "file,label,x,y,w,h\np0.png,cat,0,0,1,1\np0.png,cat,1,1,1,1\n": "each box",
    }.items():
        (tmp_path / "l.csv").write_text(content)
        with pytest.raises(DlprioError, match=message):
            project(folder, own={"labels": str(tmp_path / "l.csv")}, task="classification")


def test_columns_beside_a_label_are_only_slices(tmp_path):
    extras = {"bbox": ["[0, 0, 1, 1]"] * 12, "tags": ["B-PER O"] * 12, "a": [1] * 12, "b": [1] * 12}
    write_images(tmp_path, PHOTOS)
    assert labels(project(write(tmp_path / "t.csv", path=PHOTOS, label=PETS, **extras))) == PETS


def test_a_column_for_each_class_is_read_and_written_back(tmp_path):
    path = write(tmp_path / "t.csv", text=SENTENCES, dog=[0, 1] * 6, cat=[*[1, 0] * 5, 0, 0])
    session = project(path)
    assert labels(session) == [*PETS[:10], None, "dog"]
    assert list(session.signals.dataset.classes) == ["dog", "cat"]
    session.import_answers(write(tmp_path / "a.csv", id=[0], label=["dog"]))
    dp.Project(session).export(tmp_path / "out.csv", format="manifest")
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == f"{SENTENCES[0]},1,0"
    for own, wanted in (({}, []), ({"label_column": "dog,cat"}, ["cat", "dog"])):
        assert project(path, "pool", own).signals.dataset.split("pool").label_names == wanted


def test_fasttext_lines_may_have_tabs_and_lack_labels(tmp_path):
    (path := tmp_path / "t.txt").write_text("__label__a\tone, two\nthree\nfour __label__b\n")
    session = project(path)
    assert labels(session) == ["a", None, "b"]
    inputs = session.signals.dataset.split("train").inputs
    assert inputs.texts(np.arange(3)) == ["one, two", "three", "four"]


def test_a_list_of_paths_may_part_its_labels_with_a_space(tmp_path):
    write_images(tmp_path, ["my pets/a.png", "b.png", "c.png"])
    (path := tmp_path / "t.txt").write_text("my pets/a.png big cat\nb.png dog\nc.png\n")
    wanted = {"my pets/a.png": "big cat", "b.png": "dog", "c.png": None}
    assert labels_by_id(project(path).signals) == wanted


def test_a_name_without_its_suffix_finds_its_one_file(tmp_path):
    write_images(tmp_path / "images", ["a.png", "b.1.jpg"])
    (tmp_path / "images/a.txt").write_text("a note")
    for column, own in (("image", {}), ("id", {"input_column": "id"})):
        path = write(tmp_path / "t.csv", **{column: ["a", "b.1"]}, label=PETS[:2])
        paths = project(path, own=own).signals.dataset.split("train").paths
        assert list(paths) == [str(tmp_path / "images" / name) for name in ("a.png", "b.1.jpg")]
    write_images(tmp_path / "images", ["a.jpg"])
    with pytest.raises(DlprioError, match=r"fits both a\.jpg and a\.png"):
        project(path, own=own)


@pytest.mark.parametrize(
    ("given", "scores"),
    [
        ([False, True], {"prob_1": [0.2, 0.9], "prob_0": [0.8, 0.1]}),
        ([0, 1], {"prob_True": [0.2, 0.9], "prob_False": [0.8, 0.1]}),
        ([0, 1], {"prob": [0.2, 0.9]}),
        ([False, True], {"logit": [-2, 0.4]}),
        (["dog", "cat"], {"prob_cat": [0.2, 0.9]}),
    ],
)
def test_a_binary_models_scores_meet_their_labels(tmp_path, given, scores):
    signals = project(write(tmp_path / "t.csv", id=["a", "b"], label=given, **scores)).signals
    predicted = signals.get(OUTPUTS, "train").predictions
    assert predicted.texts().tolist() == signals.dataset.labels("train").texts().tolist()


def test_a_confidence_is_no_probability_of_a_class(tmp_path):
    path = write(tmp_path / "t.csv", text=SENTENCES, label=PETS, pred=PETS, prob=[0.9, 0.6] * 6)
    assert not project(path).signals.dataset.split("train").given


def test_ids_as_labels_are_caught_by_the_check(tmp_path):
    path = write(tmp_path / "t.csv", text=SENTENCES, target=range(100, 112))
    assert "12 classes for 12 labelled items" in warnings_for(project(path).signals)[0]


@pytest.mark.parametrize(
    "form",
    [
        "```csv\ntext,target\n{}```\n",
        "Details,Values\ntext,target\n{}",
        "text,target\n,kg\n{}",
        "text,target\n{}Sum,1.25\nMean,0.625\n",
    ],
)
def test_rows_around_a_table_are_no_items(tmp_path, form):
    (path := tmp_path / "t.csv").write_text(form.format("a small cat,3.5\na lost dog,2.25-\n"))
    assert labels(project(path)) == ["3.5", "-2.25"]


def test_files_of_text_follow_the_encoding_setting(tmp_path):
    text = "сегодня мы гуляли в парке"
    (folder := tmp_path / "texts").mkdir()
    (folder / "a.txt").write_bytes(text.encode("cp1251"))
    assert f'guessed to be in cp1251: "{text}"' in notices(project(folder))
    (folder / "a.txt").write_bytes(text.encode("koi8-r"))
    assert project(folder, encoding="koi8-r").signals.dataset.split("train").inputs.text(0) == text


def test_a_row_of_totals_is_no_item(tmp_path):
    path = write(tmp_path / "t.csv", text=[*SENTENCES, "Total"], label=[*[0, 1] * 6, 6])
    session = project(path)
    assert labels(session) == ["0", "1"] * 6
    assert 'Row 14, "Total"' in notices(session)
    assert len(labels(project(write(path, text=[*SENTENCES, "total"], label=[*PETS, "cat"])))) == 13


@pytest.mark.parametrize(
    ("suffix", "write", "read"),
    [
        ("csv", partial(pd.DataFrame.to_csv, index=False), pd.read_csv),
        ("xlsx", partial(pd.DataFrame.to_excel, index=False), pd.read_excel),
        ("parquet", pd.DataFrame.to_parquet, pd.read_parquet),
        (
            "jsonl",
            partial(pd.DataFrame.to_json, orient="records", lines=True),
            partial(pd.read_json, lines=True),
        ),
    ],
)
def test_columns_of_true_and_false_are_corrected_as_such(tmp_path, suffix, write, read):
    def table(labels):
        texts = [f"the text number {row}" for row in range(4)]
        frame = pd.DataFrame({"id": list("pqrs"), "text": texts, "label": list(labels)})
        return pd.get_dummies(frame, columns=["label"])

    write(table("abca"), source := tmp_path / f"t.{suffix}")
    project = dp.Project.create(tmp_path / "p", source, embedder="none")
    (tmp_path / "fix.csv").write_text("id,label\ns,b\n")
    project.import_verdicts(tmp_path / "fix.csv")
    (written,) = project.export(tmp_path / "out", "manifest")
    pd.testing.assert_frame_equal(read(written), table("abcb"))


def test_flags_that_few_rows_have_are_not_classes(tmp_path):
    path = write(tmp_path / "t.csv", text=SENTENCES, is_spam=[0, 1] * 6, reviewed=[0] * 12)
    assert labels(session := project(path)) == [None] * 12
    assert "label_column" in notices(session)


def test_a_confidence_is_not_taken_for_a_binary_score(tmp_path):
    shared = {"text": SENTENCES, "prob": [0.49, *np.linspace(0.6, 0.9, 11)]}
    path = write(tmp_path / "t.csv", **shared, label=[0, 1] * 6, pred=[0, 1] * 6)
    assert not project(path).dataset.split("train").given
    pool = write(tmp_path / "pool.csv", **shared)
    with pytest.raises(DlprioError, match=r'"prob" is read as .* there are 3 classes'):
        labels(project(write(path, text=SENTENCES, label=[*"abc"] * 4), pool={"source": str(pool)}))


def test_classes_may_look_like_some_tags(tmp_path):
    shapes = ["O", "L-shape", "U-shape"] * 4
    assert labels(project(write(tmp_path / "t.csv", text=SENTENCES, label=shapes))) == shapes


def test_a_tuple_of_labels_is_a_set_of_tags(tmp_path):
    path = write(tmp_path / "t.csv", text=SENTENCES, label=["('a', 'b')", "('a',)"] * 6)
    assert labels(project(path)) == ['["a","b"]', '["a"]'] * 6
