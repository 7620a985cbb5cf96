import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageFilter

import dlprio_core as dp
from dlprio_core.browsing.catalogue import Catalogue
from dlprio_core.browsing.finding import rows_of
from dlprio_core.browsing.view import View
from dlprio_core.browsing.words import WordIndex
from dlprio_core.cli import main
from dlprio_core.review import selections
from dlprio_core.session import Session
from dlprio_core.signals.quality import QUALITY, flags_of
from tests.samples import INTENTS, write_intents, write_tone

ROWS = {
    "a": ("My card is lost", "card", "N", 0.9),
    "b": ("Top-up failed, top up again", "cash", "S", 0.2),
    "c": ("Café card", "cash", "N", 0.6),
    "d": ("Where is $5?", "", "S", 0.3),
}


def write_table(path, order="abcd"):
    table = pd.DataFrame(
        [(i, *ROWS[i]) for i in order], columns=["id", "text", "label", "site", "prob_card"]
    )
    table.assign(prob_cash=1 - table["prob_card"]).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finding")
    project = dp.Project.create(folder / "p", write_table(folder / "t.csv"), embedder="none")
    project.queue("faults").record({"c": "card"}, "bo")
    return Session(folder / "p")


def found(session, **fields):
    catalogue = Catalogue(session, "train")
    return "".join(catalogue.split.ids[rows_of(catalogue, View.of(**fields))])


@pytest.mark.parametrize(
    ("fields", "ids"),
    [
        ({}, "abcd"),
        ({"label": ["card"]}, "ac"),
        ({"given": ["cash", "(none)"]}, "bcd"),
        ({"predicted": ["cash"]}, "bd"),
        ({"status": ["corrected"]}, "c"),
        ({"annotator": ["bo"]}, "c"),
        ({"column": "site", "value": ["S"], "label": ["cash"]}, "b"),
        ({"id": "b"}, "b"),
        ({"search": "CAFE"}, "c"),
        ({"search": "top up"}, "b"),
        ({"search": "card"}, "ca"),
        ({"search": "$"}, "d"),
        ({"search": "(.*"}, ""),
        ({"sort": "confidence"}, "abdc"),
        ({"sort": "length", "reverse": True}, "cdab"),
    ],
)
def test_a_view_shows_the_items_that_match_in_its_order(session, fields, ids):
    assert found(session, **fields) == ids


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"label": ["crad"]}, 'Did you mean "card"'),
        ({"like": "z"}, 'no item "z"'),
        ({"sort": "size"}, "not a score"),
        ({"selection": "train-0"}, "no such selection"),
        ({"by": "smell"}, "`by` cannot be used"),
    ],
)
def test_a_view_that_makes_no_sense_is_refused_by_name(session, fields, message):
    with pytest.raises(dp.DlprioError, match=message):
        found(session, **fields)


def test_a_view_survives_its_address():
    view = View(split="pool", label=("a,b", "c&d"), search="x y", reverse=True)
    assert View.of_query((k, v) for k, values in view.query().items() for v in values) == view


def test_words_are_found_inside_a_script_without_spaces():
    scores = WordIndex(["我的银行卡丢了", "天气很好"]).scores("银行卡")
    assert list(np.isfinite(scores)) == [True, False]


def test_a_stored_selection_follows_its_items_when_the_rows_move(tmp_path):
    project = dp.Project.create(tmp_path / "p", write_table(tmp_path / "t.csv"), embedder="none")
    session = Session(tmp_path / "p")
    stored = selections.save(session.store, session.dataset, "two", "train", np.array([0, 2]))
    write_table(tmp_path / "t.csv", "dcba")
    project.scan()
    assert found(Session(tmp_path / "p"), selection=stored.key) == "ca"


def test_a_notebook_gets_items_arrays_and_a_summary(tmp_path, capsys):
    project = dp.Project.create(tmp_path / "p", write_intents(tmp_path / "t.npz"))
    items, source = project.items(), np.load(tmp_path / "t.npz")
    assert list(items) == ["id", "input", "label", "given_label", "predicted", "status", "site"]
    assert list(items["input"]) == list(source["texts"])
    np.testing.assert_allclose(project.embeddings(), source["embeddings"], atol=0.01)
    assert list(project.probabilities().argmax(axis=1)) == list(source["logits"].argmax(axis=1))
    alike = project.items(like="t2")
    assert alike["id"][0] == "t2" and set(alike["label"][:20]) == {"top_up_failed"}
    first = project.queue("faults").ranking().iloc[0]
    assert first["input"] == source["texts"][int(first["id"][1:])]
    region = project.regions().iloc[0]
    assert set(items.set_index("id")["label"][region["ids"]]) <= set(INTENTS[:2])
    assert "declined" in region["about"]
    assert project.duplicates().empty
    assert "<td>360</td>" in project._repr_html_()
    assert main(["items", str(tmp_path / "p"), "--search", "top up", "--top", "2", "--json"]) == 0
    assert [row["label"] for row in json.loads(capsys.readouterr().out)] == ["top_up_failed"] * 2


def flagged(source, folder):
    signals = Session.create(folder, {"train": {"source": str(source)}}).signals
    signals.get(QUALITY, "train")
    ids = signals.dataset.split("train").ids
    return {name: list(ids[marked]) for name, marked in flags_of(signals, "train").items()}


def test_each_flaw_of_an_image_is_flagged(tmp_path):
    def photo(seed, width=96, height=96):
        pixels = np.random.default_rng(seed).integers(
            0, 256, (height // 3, width // 3, 3), np.uint8
        )
        return Image.fromarray(pixels).resize((width, height), Image.Resampling.NEAREST)

    flawed = {
        "blurry": photo(20).filter(ImageFilter.GaussianBlur(3)),
        "dark": photo(21).point(lambda value: value // 12),
        "blank": Image.new("RGB", (96, 96), "white"),
        "tiny": photo(22, 15, 15),
        "oddly shaped": photo(23, 240, 39),
    }
    (tmp_path / "in").mkdir()
    for name, picture in {**{n: photo(n) for n in range(12)}, **flawed}.items():
        picture.save(tmp_path / "in" / f"{name}.png")
    assert flagged(tmp_path / "in", tmp_path / "p") == {name: [f"{name}.png"] for name in flawed}


def test_empty_and_cut_off_texts_and_silent_clips_are_flagged(tmp_path):
    texts = {f"ok{n}": f"A whole sentence{'!' * n}." for n in range(15)}
    texts |= {
        f"cut{n}": f"Sentence {n} goes on and on and on for much too long"[:40] for n in range(6)
    }
    texts |= {"trails": "And then...", "empty": "[deleted]"}
    pd.DataFrame(texts.items(), columns=["id", "text"]).to_csv(tmp_path / "t.csv", index=False)
    cut = [*(f"cut{n}" for n in range(6)), "trails"]
    assert flagged(tmp_path / "t.csv", tmp_path / "p") == {"empty": ["empty"], "cut off": cut}
    (tmp_path / "clips").mkdir()
    for hertz in (0, 200, 300, 400):
        write_tone(tmp_path / "clips" / f"{hertz}.wav", hertz)
    assert flagged(tmp_path / "clips", tmp_path / "q") == {"silent": ["0.wav"]}
