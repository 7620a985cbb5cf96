import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import dlprio_core as dp
from dlprio_core.core.arrays import unit_rows
from dlprio_core.data.tables import to_csv
from dlprio_core.models.loading import hub
from dlprio_core.session import Session
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.outputs import OUTPUTS
from tests.samples import TEXT_NET, WORDS, sentences, write_net

TOPICS = ["food", "sport"] * 30
TEXTS = ['He said "no", and left', "Café au lait is\non the menu", "NA", "See the notes.txt"]
LABELS = ["a", "b", "a", "b"]
ROWS = list(zip(TEXTS, LABELS, strict=True))


def read(path, **columns):
    changes = {"train": {"source": str(path), **columns}}
    split = Session.create(path.parent / "p", changes).dataset.split("train")
    return split.inputs.texts(np.arange(len(split))), list(split.items["label"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", to_csv(["text", "label"], ROWS).encode()),
        ("t.csv", to_csv(["Review", "Class"], ROWS).encode("utf-16")),
        ("t.csv", to_csv(["Satz", "Klasse"], ROWS).encode("cp1252")),
        ("t.csv", ("March\n\n" + to_csv(["text", "label"], ROWS)).encode()),
        ("t.csv", to_csv(ROWS[0], ROWS[1:]).encode()),
        ("t.jsonl", "\r\n".join(json.dumps({"text": t, "label": y}) for t, y in ROWS).encode()),
        ("t.json", json.dumps([{"sentence": t, "label": y} for t, y in ROWS], indent=1).encode()),
    ],
)
def test_texts_read_the_same_however_they_were_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read(tmp_path / name) == (TEXTS, LABELS)


def test_parquet_text_takes_its_class_names_from_the_metadata(tmp_path):
    info = json.dumps({"info": {"features": {"topic": {"names": ["b", "a"]}}}})
    table = pa.table({"text": TEXTS, "topic": [1, 0, 1, 0]}, metadata={"huggingface": info})
    pq.write_table(table, tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet") == (TEXTS, LABELS)


@pytest.mark.parametrize(
    ("name", "text", "texts", "labels"),
    [
        (
            "t.csv",
            '"2","A b c","D e f"\n"1","G h i","J k l"',
            ["A b c\nD e f", "G h i\nJ k l"],
            "21",
        ),
        ("t.tsv", 'text\tlabel\n"Big deal\t0\nFine" then\t1', ['"Big deal', 'Fine" then'], "01"),
        ("t.txt", "One, two, three\n\nFour, five, six", ["One, two, three", "Four, five, six"], ""),
        ("t.csv", f"text,label\n{'x ' * 99_999}x,0", [f"{'x ' * 99_999}x"], "0"),
        (
            "t.tsv",
            'text\tlabel\n"Big\t0\nSo\t0\nSix foot 2"\t1',
            ['"Big', "So", 'Six foot 2"'],
            "001",
        ),
        (
            "t.tsv",
            "Well, yes, ok\t0\nWell, no, sorry\t1",
            ["Well, yes, ok", "Well, no, sorry"],
            "01",
        ),
        ("t.txt", "I am so glad;0\nI am not glad;0", ["I am so glad", "I am not glad"], "00"),
        ("t.txt", "__label__0 A b\n__label__1 C d", ["A b", "C d"], "01"),
        ("t.csv", "sentence,question,label\nIt is.,Is it?,1", ["Is it?\nIt is."], "1"),
        ("t.csv", "text,label,avatar\nHello,1,a.jpg", ["Hello"], "1"),
        (
            "t.csv",
            "Is it on now,question\nIs it off now,question",
            ["Is it on now", "Is it off now"],
            ["question"] * 2,
        ),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_other_ordinary_layouts(tmp_path, name, text, texts, labels):
    (tmp_path / name).write_text(text)
    assert read(tmp_path / name) == (texts, list(labels) or [""] * len(texts))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", 'text,label\n"a b,x\nc d,y\n"e f",z', "row 2: a quote is opened"),
        ("t.csv", "text,label\na b,x\nc, d,y", "row 3 has 3 cells"),
        ("t.jsonl", '{"text": "a"}\n{"text": ', "line 2 is not valid JSON"),
        ("t.jsonl", '{"text": "a", "label": ["x"]}', "holds lists.*multilabel"),
        ("t.jsonl", '"a"', "must be an object"),
    ],
)
def test_a_bad_table_of_texts_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(dp.DlprioError, match=message):
        read(tmp_path / name)


@pytest.fixture
def tables(tmp_path):
    """Train, whose row 7 has the wrong label; and a pool whose last text is a close call."""
    labels = [*TOPICS[:7], "food", *TOPICS[8:]]
    rows = zip(sentences(TOPICS), labels, strict=True)
    (tmp_path / "train.csv").write_text(to_csv(["text", "label"], rows))
    (tmp_path / "pool.txt").write_text("\n".join([*sentences(TOPICS[:9], 1), "soup goal rice"]))
    return tmp_path / "train.csv", tmp_path / "pool.txt"


FOR_BATCHES = """
one = tokenize
def tokenize(texts):
    return {"input": [one(text) for text in texts]}
"""


FOR_ONE = """
ids = tokenize
def tokenize(text):
    return {"input": torch.tensor([ids(text)])}
"""


@pytest.mark.parametrize("extra", ["", FOR_BATCHES, FOR_ONE], ids=["list", "batch", "dict"])
@pytest.mark.slow
def test_a_model_with_its_tokenizer_serves_both_queues(tmp_path, tables, extra):
    model = write_net(tmp_path, TEXT_NET + extra)
    project = dp.Project.create(tmp_path / "p", *tables, model, embedder="none")
    assert project.queue("failures").ranking()["id"][0] == "9"
    assert len(project.queue("faults", "dfaulo").ranking()) == 60
    for method in ("fused", "loss"):
        first = project.queue("faults", method).ranking().iloc[0]
        assert (first["id"], first["suggested"]) == ("7", "sport")


def test_a_model_without_its_tokenizer_says_so(tmp_path, tables):
    model = write_net(tmp_path, TEXT_NET.replace("tokenize", "encode"))
    with pytest.raises(dp.DlprioError, match=r"set model\.tokenizer"):
        dp.Project.create(tmp_path / "p", *tables, model)
    dp.Project.create(tmp_path / "p", *tables, model, tokenizer=model.replace("build", "encode"))


def test_labelled_texts_need_no_model_and_no_network(tmp_path, tables):
    project = dp.Project.create(tmp_path / "p", tables[0], embedder="none")
    assert project.queue("faults").ranking()["id"][0] == "7"


def test_a_hugging_face_model_gives_its_own_logits_classes_and_embeddings(tmp_path, tables):
    transformers, folder = hub.library(), tmp_path / "bert"
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS["food"], *WORDS["sport"]]
    tokenizer = transformers.BertTokenizer({token: i for i, token in enumerate(tokens)})
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.BertConfig(
        vocab_size=21, num_hidden_layers=1, id2label={0: "SPORT", 1: "FOOD"}, **sizes
    )
    net = transformers.BertForSequenceClassification(config).eval()
    net.save_pretrained(folder), tokenizer.save_pretrained(folder)
    dp.Project.create(tmp_path / "p", *tables, f"hf:{folder}", embedder=f"hf:{folder}").scan()
    signals = Session(tmp_path / "p").signals
    assert signals.dataset.classes == ["SPORT", "FOOD"]
    assert list(signals.dataset.labels("train").class_indices[:2]) == [1, 0]
    with torch.no_grad():
        alone = tokenizer(sentences(TOPICS)[:1], return_tensors="pt")
        logits, mean = net(**alone).logits, net.bert(**alone).last_hidden_state.mean(dim=1)
    np.testing.assert_allclose(signals.get(OUTPUTS, "train").scores[:1], logits, atol=1e-5)
    vectors = signals.get(EMBEDDINGS, "train")
    np.testing.assert_allclose(vectors[:1], unit_rows(mean.numpy()), atol=0.02)
    net.bert.save_pretrained(folder)
    with pytest.raises(dp.DlprioError, match="no trained head"):
        dp.Project.create(tmp_path / "q", *tables, f"hf:{folder}")
