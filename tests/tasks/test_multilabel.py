import json

import numpy as np
import pandas as pd
import pytest

import dlprio_core as dp
from dlprio_core.session import Session
from tests.samples import coloured, write_images, write_net, write_npz

TEXTS = ["one two three", "four five six", "seven eight nine", "ten and more"]
SETS = ['["a","b"]', '["a"]', '["b"]', "[]"]


def create(folder, source, **options):
    return dp.Project.create(folder, source, embedder="none", **options)


def table(*cells, head="text,label"):
    return "\r\n".join([head, *(f"{t},{cell}" for t, cell in zip(TEXTS, cells, strict=True)), ""])


def lines(*values):
    return "".join(
        json.dumps({"text": t, "labels": v}) + "\n" for t, v in zip(TEXTS, values, strict=True)
    )


@pytest.mark.parametrize(
    ("name", "content", "old", "new"),
    [
        ("t.csv", table("b#a", "a", "b", "[]"), "six,a", "six,a#b"),
        ("t.csv", table("a; b", "a", "b", "[]"), "six,a", "six,a; b"),
        ("t.csv", table('"0,1"', "0", "1", "[]"), "six,0", 'six,"0,1"'),
        (
            "t.csv",
            table("\"['a', 'b']\"", "['a']", "['b']", "[]"),
            "six,['a']",
            "six,\"['a', 'b']\"",
        ),
        (
            "t.csv",
            table("1,1,0", "1,0,0", "0,1,0", "0,0,0", head="text,a,b,c"),
            "six,1,0",
            "six,1,1",
        ),
        ("t.jsonl", lines(["b", "a"], ["a"], ["b"], []), '["a"]', '["a", "b"]'),
        ("t.jsonl", lines([0, 1], [0], [1], []), "[0]", "[0, 1]"),
        ("t.jsonl", lines([1, 1, 0], [1, 0, 0], [0, 1, 0], [0, 0, 0]), "[1, 0, 0]", "[1, 1, 0]"),
    ],
)
def test_each_spelling_is_one_set_and_is_written_back_so(tmp_path, name, content, old, new):
    (tmp_path / name).write_bytes(content.encode())
    is_plain = '0,1"' not in content and "[1, 1, 0]" not in content
    options = {"classes": ["a", "b", "c"], "task": "auto" if is_plain else "multilabel"}
    project = create(tmp_path / "p", tmp_path / name, **options)
    assert project.items("train")["label"].tolist() == SETS
    assert project.export(tmp_path / "same", "manifest")[0].read_bytes() == content.encode()
    project.queue("faults").record({"1": ["b", "a"]}, "ana")
    assert project.verdicts()["answer"].tolist() == [["a", "b"]]
    assert (
        project.export(tmp_path / "out", "manifest")[0].read_bytes()
        == content.replace(old, new).encode()
    )


def test_a_hugging_face_table_keeps_its_numbering(tmp_path):
    import datasets

    kinds = {
        "text": datasets.Value("string"),
        "labels": datasets.Sequence(datasets.ClassLabel(names=["b", "a", "c"])),
    }
    columns = {"text": TEXTS, "labels": [[0, 1], [1], [0], []]}
    datasets.Dataset.from_dict(columns, datasets.Features(kinds)).to_parquet(tmp_path / "t.parquet")
    project = create(tmp_path / "p", tmp_path / "t.parquet")
    assert project.items("train")["label"].tolist() == SETS
    project.queue("faults").record({"0": [], "3": ["c"]}, "ana")
    (out,) = project.export(tmp_path / "out", "manifest")
    loaded = datasets.Dataset.from_parquet(str(out), cache_dir=str(tmp_path / "cache"))
    assert list(loaded["labels"]) == [[], [1], [0], [2]] and loaded.features == kinds


def planted(count=1500):
    """The tag "a" is often left out. The model knows the truth, roughly."""
    generator = np.random.default_rng(0)
    truth = generator.random((count, 4)) < 0.3
    given = truth & ~(generator.random(truth.shape) < [0.3, 0, 0, 0])
    return (
        truth,
        given,
        1 / (1 + np.exp(-3 * (truth - 0.5) - generator.normal(0, 1.3, truth.shape))),
    )


def test_verdicts_teach_it_which_tag_goes_missing(tmp_path):
    (truth, given, probs), names = planted(), np.array([*"abcd"])
    source = write_npz(tmp_path / "t.npz", labels=given, probs=probs, classes=names)
    pool = write_npz(tmp_path / "pool.npz", probs=probs[:, ::-1], classes=names[::-1])
    project, wrong = create(tmp_path / "p", source, pool=pool), (truth != given).any(axis=1)
    assert project.items("pool")["predicted"].equals(project.items("train")["predicted"])
    queue = project.queue("faults")
    first = queue.ranking()["id"].astype(int)
    queue.record({str(row): names[truth[row]].tolist() for row in first[:150]}, "ana")
    after = queue.ranking().head(60)
    assert wrong[after["id"].astype(int)].sum() > 1.5 * wrong[first[150:210]].sum()
    assert after["reason"].str.startswith("“a” may be missing").all()
    failing = project.queue("failures").ranking()["id"].astype(int)
    failed = ((probs > 0.5) != truth).any(axis=1)
    assert failed[failing[:300]].mean() > failed.mean() + 0.15


def test_a_models_sigmoids_or_a_tables_scores_serve(tmp_path):
    images = write_images(tmp_path / "in", [f"{n}.png" for n in range(6)], [0, 1, 2] * 2)
    cells = ["red", "green", "blue", "red", "green;red", "blue"]
    rows = pd.DataFrame({"file": [f"{n}.png" for n in range(6)], "label": cells})
    rows.to_csv(tmp_path / "l.csv", index=False)
    options = {"train_labels": tmp_path / "l.csv", "classes": ["red", "green", "blue"]}
    project = create(tmp_path / "p", images, model=write_net(tmp_path), **options)
    project.scan()
    assert project.items("train")["label"][4] == '["green","red"]'
    assert all(
        name in said
        for name, said in zip(cells[:3], project.items("train")["predicted"], strict=False)
    )
    rows.assign(
        prob_red=[0.9, 0, 0, 0.9, 0, 0], prob_green=[0, 0.9, 0] * 2, prob_blue=[0, 0, 0.9] * 2
    ).to_csv(images / "s.csv", index=False)
    first = create(tmp_path / "q", images / "s.csv").queue("faults").ranking().iloc[0]
    assert (first["id"], first["suggested"]) == ("4.png", '["green"]')


def test_label_studio_goes_there_and_back_and_disputes_get_a_merged_answer(tmp_path):
    truth = np.eye(3)[np.arange(30) % 3] + np.eye(3)[0] * (np.arange(30) % 3 == 1)[:, None]
    source = write_npz(
        tmp_path / "t.npz", images=coloured(np.arange(30) % 3), labels=truth, classes=[*"abc"]
    )
    project = create(tmp_path / "p", source)
    (out,) = project.export(tmp_path / "tasks.json", "label-studio", queue="faults")
    tasks = {task["data"]["dlprio_id"]: task for task in json.loads(out.read_text())}
    (result,) = tasks["1"]["predictions"][0]["result"]
    assert result["value"] == {"choices": ["a", "b"]}
    out.write_text(
        json.dumps(
            [tasks[i] | {"annotations": [{"result": r}]} for i, r in (("0", [result]), ("2", []))]
        )
    )
    assert project.import_verdicts(out) == 2
    assert project.items("train")["label"][:3].tolist() == ['["a","b"]', '["a","b"]', "[]"]
    dataset = Session(tmp_path / "p").dataset
    said = dataset.labels("train").parse(['["a","b"]', '["a","c"]'])
    assert dataset.task.alternative('["a"]', said, np.zeros(3)) == '["a","b","c"]'


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["['a' 'b']", "['a']", "['b']", "[]"], '["a","b"]'),
        (["[1.0, 0.0, 1.0]", "[0.0, 0.0, 1.0]"] * 2, '["0","2"]'),
        (['{"a": true, "b": false}', '{"a": true, "b": true}'] * 2, '["a"]'),
        (["c#", "c", "f#", "java"], '["c#"]'),
        (["c# .net", "python pandas", "python", "c#"], '[".net","c#"]'),
    ],
)
def test_lists_and_names_are_not_cut_up(tmp_path, cells, first):
    pd.DataFrame({"text": TEXTS, "label": cells}).to_csv(tmp_path / "t.csv", index=False)
    project = create(tmp_path / "p", tmp_path / "t.csv", task="multilabel")
    assert project.items("train")["label"][0] == first


def test_flags_beside_a_column_of_classes_are_no_tags(tmp_path):
    columns = {"text": [f"a text of {n}" for n in range(20)], "mood": ["good", "bad"] * 10}
    pd.DataFrame(columns | {"verified": 1, "has_photo": [0, 1] * 10}).to_csv(
        tmp_path / "t.csv", index=False
    )
    assert create(tmp_path / "p", tmp_path / "t.csv").classes == ["bad", "good"]
