import json

import numpy as np
import pytest

import dlprio_core as dp
from dlprio_core import Span
from dlprio_core.cli import main
from dlprio_core.tasks.spans.candidates import Scheme, Slots
from dlprio_core.tasks.spans.words import Words, words_in

CONLL = (
    "-DOCSTART- -X- O\r\n\r\nAda\tX\t{}\r\nKing\tX\t{}\r\n#\tX\tO\r\nNew York\tX\t{}\r\n\t\r\n"
    '# sent_id = 2\r\n"\tX\tO\r\nOslo\tX\t{}\r\nBergen\tX\t{}\r\n'
)
FIRST = '[["PER",0,8],["LOC",11,19]]'


def create(folder, source, **options):
    return dp.Project.create(folder, source, embedder="none", **options)


def labels(project):
    return project.items("train")["label"].tolist()


@pytest.mark.parametrize(
    ("first", "given", "fixed"),
    [
        ("B-PER I-PER B-LOC", "B-LOC I-LOC", "B-LOC B-LOC"),
        ("I-PER I-PER I-LOC", "I-LOC I-LOC", "I-LOC B-LOC"),
        ("B-PER E-PER S-LOC", "B-LOC E-LOC", "S-LOC S-LOC"),
    ],
)
def test_conll_comes_back_in_its_own_scheme(tmp_path, first, given, fixed):
    before, after = (
        CONLL.format(*first.split(), *tags.split()).encode() for tags in (given, fixed)
    )
    (tmp_path / "t.txt").write_bytes(before)
    project = create(tmp_path / "p", tmp_path / "t.txt")
    assert labels(project) == [FIRST, '[["LOC",2,13]]']
    assert project.export(tmp_path / "same", "manifest")[0].read_bytes() == before
    with pytest.raises(dp.DlprioError, match="inside a token"):
        project.queue("faults").record({"1": [Span("LOC", 2, 5)]}, "ana")
    project.queue("faults").record({"1": [Span("LOC", 7, 13), Span("LOC", 2, 6)]}, "ana")
    assert project.export(tmp_path / "out", "manifest")[0].read_bytes() == after


@pytest.mark.parametrize("shift", [0, 1], ids=["code points", "UTF-16"])
@pytest.mark.parametrize(
    "entry",
    [lambda s, e: [s, e, "PER"], lambda s, e: {"start_offset": s, "end_offset": e, "label": "PER"}],
)
def test_offsets_after_an_emoji_go_there_and_back(tmp_path, entry, shift):
    def written(*places):
        entries = [entry(start + shift, end + shift) for start, end in places]
        return json.dumps({"id": "x", "text": " 😀 Ada met Zoe\u0308", "entities": entries}) + "\n"

    (tmp_path / "t.jsonl").write_text(written((3, 6)))
    project = create(tmp_path / "p", tmp_path / "t.jsonl")
    assert labels(project) == ['[["PER",3,6]]']
    assert project.export(tmp_path / "same", "manifest")[0].read_text() == written((3, 6))
    project.queue("faults").record({"x": [Span("PER", 3, 6), Span("PER", 11, 15)]}, "ana")
    assert project.export(tmp_path / "out", "manifest")[0].read_text() == written((3, 6), (11, 15))


def test_words_keep_their_marks_and_emoji():
    text = "Zoe\u0308 हिन्दी שָׁלוֹם 👩🏽‍🚀! 東京"
    assert [text[a:b] for a, b in zip(*words_in(text), strict=True)] == [
        *text.replace("!", " !").split()[:-1],
        *"東京",
    ]


def test_spans_that_overlap_or_cut_a_word_are_flagged(tmp_path):
    spans = [[[0, 3, "PER"]]] * 9 + [[[0, 2, "PER"]], [[0, 3, "PER"], [0, 8, "PER"]]]
    rows = [{"text": f"Ada King sang {n}", "label": own} for n, own in enumerate(spans)]
    (tmp_path / "t.json").write_text(json.dumps(rows))
    project = create(tmp_path / "p", tmp_path / "t.json")
    first = project.queue("faults").ranking().head(2)
    assert set(first["id"]) == {"9", "10"} and labels(project)[10] == '[["PER",0,3],["PER",0,8]]'


def test_datasets_and_seqeval_load_a_corrected_table(tmp_path):
    import datasets
    from seqeval.metrics.sequence_labeling import get_entities

    names = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
    kinds = {"tokens": datasets.Value("string"), "ner_tags": datasets.ClassLabel(names=names)}
    features = datasets.Features({name: datasets.Sequence(kind) for name, kind in kinds.items()})
    columns = {"tokens": [["Ada", "King", "sang"], ["In", "Oslo"]], "ner_tags": [[1, 0, 0], [0, 3]]}
    datasets.Dataset.from_dict(columns, features).to_parquet(tmp_path / "t.parquet")
    project = create(tmp_path / "p", tmp_path / "t.parquet")
    project.queue("faults").record({"0": [Span("PER", 0, 8)]}, "ana")
    (out,) = project.export(tmp_path / "out", "manifest")
    loaded = datasets.Dataset.from_parquet(str(out), cache_dir=str(tmp_path / "cache"))
    assert loaded.features == features
    assert [get_entities([names[n] for n in row]) for row in loaded["ner_tags"]] == [
        [("PER", 0, 1)],
        [("LOC", 1, 1)],
    ]


def test_a_spans_chance_is_that_of_the_tags_that_spell_it():
    chances, slots = (
        np.array([[0.1, 0.6, 0.3], [0.5, 0.1, 0.4]]),
        Slots(Scheme.of(["O", "B-x", "I-x"])),
    )
    found = {(s, e): p for s, e, _, p, _ in slots.of(chances, Words.joined("ab")).tolist()}
    assert found == pytest.approx({(0, 1): 0.9 * 0.6, (0, 3): 0.9 * 0.4, (2, 3): 0.1 + 0.1 * 0.4})


TAGS = ["O", "B-PER", "I-PER", "B-LOC"]


def saved(tmp_path, sentences):
    """Each sentence is its words, its given tags and the model's."""
    rows = [{"tokens": words.split(), "tags": given.split()} for words, given, _ in sentences]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    best = [TAGS.index(tag) for *_, predicted in sentences for tag in predicted.split()]
    np.savez(tmp_path / "probs.npz", probs=np.eye(4)[best] * 0.996 + 0.001, classes=TAGS)
    return {"source": tmp_path / "t.jsonl", "train_predictions": tmp_path / "probs.npz"}


def test_each_kind_of_error_comes_first_and_a_fix_brings_its_phrase_forward(tmp_path):
    right = "B-PER I-PER O B-LOC"
    wrong = ["B-PER I-PER O O", "B-PER I-PER B-LOC B-LOC", "B-PER I-PER O B-PER", "B-PER O O B-LOC"]
    sentences = [
        (f"Ada King left Oslo{n}", given, right) for n, given in enumerate(wrong + [right] * 30)
    ]
    sentences += [(f"so{n} we saw Paris", "O O O O", "O O O O") for n in range(4)]
    project = create(tmp_path / "p", **saved(tmp_path, sentences))
    queue = project.queue("faults")
    first = queue.ranking().head(4)
    assert set(first["id"]) == {*"0123"} and set(first["suggested"]) == {
        '[["PER",0,8],["LOC",14,19]]'
    }
    queue.record(
        dict(zip(first["id"], first["suggested"], strict=True)) | {"34": [Span("LOC", 11, 16)]},
        "ana",
    )
    after = queue.ranking().head(3)
    assert set(after["id"]) == {"35", "36", "37"} and set(after["suggested"]) == {'[["LOC",11,16]]'}
    assert after["reason"].iloc[0] == "“Paris” may be LOC. It is so in 1 other place."

    (out,) = project.export(tmp_path / "tasks.json", "label-studio", queue="faults")
    tasks = [task for task in json.loads(out.read_text()) if task["data"]["dlprio_id"] == "9"]
    out.write_text(
        json.dumps(
            [tasks[0] | {"annotations": [{"result": tasks[0]["predictions"][0]["result"][:1]}]}]
        )
    )
    assert project.import_verdicts(out) == 1 and labels(project)[9] == '[["PER",0,8]]'


def test_predictions_for_other_tokens_are_refused(tmp_path):
    files = saved(tmp_path, [("Ada sang", "B-PER O", "B-PER O O")])
    with pytest.raises(dp.DlprioError, match="3 rows, but the source has 2 tokens"):
        create(tmp_path / "p", **files)


def write_tagger(folder):
    """A BERT without layers, which marks "ada" as a person, and takes 14 sub-words at a time."""
    import torch
    from transformers import BertConfig, BertForTokenClassification, BertTokenizerFast

    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "ada", "##m", "la"]
    BertTokenizerFast(vocab={word: n for n, word in enumerate(vocabulary)}).save_pretrained(folder)
    sizes = {
        "hidden_size": 8,
        "num_hidden_layers": 0,
        "num_attention_heads": 1,
        "max_position_embeddings": 18,
    }
    net = BertForTokenClassification(
        BertConfig(vocab_size=8, id2label={0: "O", 1: "B-MISC", 2: "B-PER"}, **sizes)
    )
    with torch.no_grad():
        net.bert.embeddings.word_embeddings.weight.copy_(9 * torch.eye(8))
        net.classifier.bias.copy_(torch.tensor([4, 0, 0]))
        net.classifier.weight.zero_()[2, 5] = 4
    net.save_pretrained(folder)
    return f"hf:{folder}"


@pytest.mark.slow
def test_a_tagger_or_its_encoder_reads_a_long_text_to_its_end(tmp_path):
    text = "la " * 70 + "Adam la"
    rows = [{"text": f"{text} {n}", "spans": [[210, 214, "PER"]] if n else []} for n in range(20)]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "new.csv").write_text("text\nla la Ada la\n")
    tagger = write_tagger(tmp_path / "tagger")
    for name, options in {
        "p": {"model": tagger, "embedder": "none"},
        "q": {"embedder": tagger},
    }.items():
        project = dp.Project.create(
            tmp_path / name, tmp_path / "t.jsonl", tmp_path / "new.csv", **options
        )
        project.scan()
        first = project.queue("faults").ranking().iloc[0]
        assert (first["id"], first["suggested"]) == ("0", '[["PER",210,214]]')
        assert project.queue("failures").ranking()["predicted"].tolist() == ['[["PER",6,9]]']


@pytest.mark.parametrize(
    ("given", "fixed"),
    [
        ("x x O", "x x x"),
        ("B I O", "B I I"),
        ("B_x I_x O", "B_x I_x I_x"),
        ("B-x M-x E-x", "B-x M-x E-x"),
    ],
)
def test_other_spellings_of_tags_are_kept(tmp_path, given, fixed):
    (tmp_path / "t.jsonl").write_text(json.dumps({"tokens": [*"abc"], "tags": given.split()}))
    project = create(tmp_path / "p", tmp_path / "t.jsonl")
    (name,) = project.classes
    project.queue("faults").record({"0": [Span(name, 0, 5)]}, "ana")
    assert (
        json.loads(project.export(tmp_path / "out", "manifest")[0].read_text())["tags"]
        == fixed.split()
    )
    project.export(tmp_path / "next", "training-set")
    assert labels(create(tmp_path / "q", tmp_path / "next/data.jsonl")) == [f'[["{name}",0,5]]']


def test_an_edited_span_keeps_its_id_and_none_is_kept_on_another_text(tmp_path):
    row = {
        "id": 1,
        "text": "Ada left Oslo",
        "entities": [{"id": 7, "label": "x", "start": 0, "end": 3}],
    }
    (tmp_path / "t.jsonl").write_text(json.dumps(row))
    project = create(tmp_path / "p", tmp_path / "t.jsonl", classes=["x", "y"])
    project.scan()
    project.queue("faults").record({"1": [Span("y", 0, 3), Span("x", 9, 13)]}, "ana")
    written = json.loads(project.export(tmp_path / "out", "manifest")[0].read_text())["entities"]
    assert [(each["id"], each["label"]) for each in written] == [(7, "y"), (8, "x")]
    (tmp_path / "t.jsonl").write_text(json.dumps(row | {"text": "So Ada left Oslo"}))
    assert main(["scan", str(tmp_path / "p"), "--keep-by-id"]) != 0
