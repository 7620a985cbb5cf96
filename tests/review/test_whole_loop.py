"""Whatever a team does, in whatever order, no verdict is on a wrong item or silently gone.

The truth is a list of item numbers in the source's order, and a history of answers by item number.
"""

import json
import shutil
import struct
import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import soundfile
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import dlprio_core as dp
from dlprio_core.core.memo import Memo
from dlprio_core.review.storage.store import Action, Store, new_uid
from tests.samples import CLASSES, coloured, encoded

FIRST, MOST = 40, 80
TRUTH = np.random.default_rng(0).integers(0, 3, MOST)
ANSWERS = st.sampled_from([*CLASSES, dp.UNUSABLE, dp.UNSURE])
PLACES = st.integers(0, 10**6)


class Data:
    """The source's content. A new `model` changes the outputs, and a new `spelling` the inputs."""

    def __init__(self):
        self.items, self.model, self.spelling = list(range(FIRST)), 0, 0

    def state(self):
        return list(self.items), self.model, self.spelling

    @property
    def labels(self):
        return [CLASSES[TRUTH[item]] for item in self.items]

    @property
    def probs(self):
        odds = np.eye(3)[TRUTH] + np.random.default_rng(self.model).uniform(0, 1.1, (MOST, 3))
        return (odds / odds.sum(axis=1, keepdims=True))[self.items]

    @property
    def images(self):
        return coloured(TRUTH)[self.items] + np.uint8(self.spelling)

    @property
    def names(self):
        return [f"item{item}" for item in self.items]

    def table(self, *columns):
        texts = [f"the story of number {item}" + "!" * self.spelling for item in self.items]
        every = {"id": self.names, "text": texts, "label": self.labels}
        outputs = pd.DataFrame(self.probs, columns=[f"prob_{name}" for name in CLASSES])
        return outputs.assign(**{name: every[name] for name in (*columns, "label")})

    def arrays(self, *names):
        embeddings = np.random.default_rng(1).normal(size=(MOST, 4))[self.items]
        every = {"ids": self.names, "images": self.images, "embeddings": embeddings}
        chosen = {name: every[name] for name in names}
        return {"probs": self.probs, "labels": self.labels, "classes": CLASSES, **chosen}


def write_folder(path, data, suffix=".png"):
    shutil.rmtree(path, ignore_errors=True)
    for name, label, pixels in zip(data.names, data.labels, data.images, strict=True):
        (path / label).mkdir(parents=True, exist_ok=True)
        file = path / label / f"{name}{suffix}"
        if suffix == ".png":
            file.write_bytes(encoded(pixels))
        else:
            soundfile.write(file, np.tile(pixels.ravel() / 256, 4), 8000)


def write_archive(path, data):
    write_folder(path.with_suffix(""), data)
    shutil.make_archive(path.with_suffix(""), "zip", path.with_suffix(""))


def write_described(path, data, tool):
    shutil.rmtree(path, ignore_errors=True)
    (path / "data").mkdir(parents=True)
    for name, pixels in zip(data.names, data.images, strict=True):
        (path / "data" / f"{name}.png").write_bytes(encoded(pixels))
    if tool == "fiftyone":
        labels = dict(zip(data.names, data.labels, strict=True))
        (path / "labels.json").write_text(json.dumps({"classes": CLASSES, "labels": labels}))
    else:
        files = [f"data/{name}.png" for name in data.names]
        data.table().assign(file_name=files).to_csv(path / "metadata.csv", index=False)


def write_workbook(path, data):
    workbook, table = openpyxl.Workbook(), data.table("text")
    for row in [list(table), *table.to_numpy().tolist()]:
        workbook.active.append(row)
    workbook.save(path)


def write_idx(path, data):
    count, grey = len(data.items), data.images.sum(axis=3, dtype=np.uint8)
    path.write_bytes(struct.pack(">4I", 0x803, count, 8, 8) + grey.tobytes())
    labels = struct.pack(">2I", 0x801, count) + TRUTH[data.items].astype(np.uint8).tobytes()
    path.with_name("train-labels-idx1-ubyte").write_bytes(labels)


def write_parquet(path, data):
    data.table().assign(image=[encoded(pixels) for pixels in data.images]).to_parquet(path)


SOURCES = {
    "images": write_folder,
    "clips": lambda path, data: write_folder(path, data, ".wav"),
    "images.zip": write_archive,
    "hugging-face": lambda path, data: write_described(path, data, "datasets"),
    "fiftyone": lambda path, data: write_described(path, data, "fiftyone"),
    "train-images-idx3-ubyte": write_idx,
    "images.parquet": write_parquet,
    "images.npz": lambda path, data: np.savez(path, **data.arrays("images")),
    "texts.csv": lambda path, data: data.table("text").to_csv(path, index=False),
    "texts.xlsx": write_workbook,
    "texts-with-ids.jsonl": lambda path, data: data.table("id", "text").to_json(
        path, orient="records", lines=True
    ),
    "outputs.csv": lambda path, data: data.table().to_csv(path, index=False),
    "outputs.npz": lambda path, data: np.savez(path, **data.arrays()),
    "outputs-with-ids.npz": lambda path, data: np.savez(path, **data.arrays("ids")),
    "outputs-with-embeddings.npz": lambda path, data: np.savez(path, **data.arrays("embeddings")),
}


class Team(RuleBasedStateMachine):
    def __init__(self, kind):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.kind, self.data, self.history, self.exported = kind, Data(), [], None
        self.left_in, self.memo, self.readings = {}, Memo(), 0
        self.write()
        source = self.folder / kind
        self.project = dp.Project.create(
            self.folder / "p", source, embedder="none", classes=CLASSES
        )

    def teardown(self):
        shutil.rmtree(self.folder)

    def write(self):
        SOURCES[self.kind](self.folder / self.kind, self.data)

    def table(self):
        """Return the exported labels, which are exported afresh after any change."""
        state = self.project, [*self.history], self.readings
        return self.memo.get("table", state, self.export_table)

    def export_table(self):
        (path,) = self.project.export(self.folder / "now.csv", overwrite=True)
        return pd.read_csv(path, dtype=str, keep_default_na=False)

    def item_of(self, name):
        """An id holds the item's number, or else is its row."""
        if "item" in name:
            return int(name.rpartition("item")[2].partition(".")[0])
        return self.data.items[int(name)]

    def standing(self):
        return {item: answer for answers in self.history for item, answer in answers.items()}

    def change(self, edit, by_scan):
        """Edit the source, and answer any question as someone who knows what they did would."""
        before = self.data.state()
        edit(self.data)
        self.write()
        try:
            self.take_in(by_scan)
        except dp.DlprioError as question:
            assert "detaches" in str(question)
            if self.data.items == before[0]:
                self.project.scan(keep_by_id=True)
                return
            # Nothing may stand in the way of an edit of rows alone, but a new row in an old place.
            now, then = set(self.data.items), set(before[0])
            swapped = now - then and then - now
            assert swapped or self.data.state()[1:] != before[1:]
            self.data.items, self.data.model, self.data.spelling = before
            self.write()
            self.take_in(by_scan)

    def take_in(self, by_scan):
        self.readings += 1
        if by_scan:
            self.project.scan()
        else:
            self.project = dp.Project.open(self.folder / "p")
        self.table()

    @initialize(answer=ANSWERS)
    def begin(self, answer):
        self.answer(list(range(0, FIRST, 3)), answer)
        self.export()

    @rule(places=st.lists(PLACES, min_size=1, max_size=6), answer=ANSWERS)
    def answer(self, places, answer):
        ids = self.table()["id"]
        chosen = [ids[place % len(ids)] for place in places]
        self.project.queue("faults", "random").record(dict.fromkeys(chosen, answer), "ana")
        self.history.append(dict.fromkeys(map(self.item_of, chosen), answer))

    @precondition(lambda self: len(self.history) > 1)
    @rule()
    def undo(self):
        """As the grid's z does."""
        store = Store(self.folder / "p")
        last = store.verdicts("train")["uid"].iloc[-1]
        store.append(Action(new_uid(), "undo", "ana", undoes=last))
        self.history.pop()

    @rule(
        deleted=st.lists(PLACES, max_size=3),
        inserted=st.lists(st.tuples(PLACES, st.integers(0, MOST - 1)), max_size=3),
        shuffle=st.none() | st.integers(0, 9),
        retrained=st.booleans(),
        by_scan=st.booleans(),
    )
    def edit_rows(self, deleted, inserted, shuffle, retrained, by_scan):
        def edit(data):
            for place in deleted[: len(data.items) - 30]:
                self.left_in[data.items.pop(place % len(data.items))] = data.state()[1:]
            for place, item in inserted:
                # One that came back with another input or other outputs would be a new item.
                is_same = self.left_in.get(item, data.state()[1:]) == data.state()[1:]
                if item not in data.items and is_same and not (retrained and item in self.left_in):
                    data.items.insert(place % len(data.items), item)
            if shuffle is not None:
                np.random.default_rng(shuffle).shuffle(data.items)
            # With neither ids nor inputs, a row or two can move unseen under new outputs.
            blind = self.kind in ("outputs.csv", "outputs.npz") and shuffle is None
            if retrained and not blind:
                data.model += 1

        self.change(edit, by_scan)

    @rule(by_scan=st.booleans())
    def retrain(self, by_scan):
        self.change(lambda data: setattr(data, "model", data.model + 1), by_scan)

    @rule(by_scan=st.booleans())
    def respell(self, by_scan):
        self.change(lambda data: setattr(data, "spelling", data.spelling + 1), by_scan)

    @rule()
    def lose_the_cache(self):
        shutil.rmtree(self.folder / "p/cache")
        self.take_in(by_scan=False)

    @rule()
    def export(self):
        table = self.table()
        self.exported = table, [self.item_of(name) for name in table["id"]], {}

    @rule(place=PLACES, label=st.none() | st.sampled_from(CLASSES))
    def import_an_earlier_export(self, place, label):
        (table, items, imported), path = self.exported, self.folder / "edited.csv"
        table, row = table.copy(), place % len(items)
        edited = label not in (None, table.at[row, "label"]) and items[row] in self.data.items
        if edited:
            table.at[row, "label"] = label
        table.to_csv(path, index=False)
        added = self.project.import_verdicts(path, annotator="ana")
        self.readings += 1
        assert added <= edited
        if added:
            self.history.append({items[row]: label})
        if edited and imported.get(row) != label:  # the same edit again undoes no later review
            assert self.standing().get(items[row]) == label
            imported[row] = label

    @invariant()
    def every_verdict_is_on_its_item(self):
        found, table = self.project.verdicts(), self.table()
        present = {i: answer for i, answer in self.standing().items() if i in self.data.items}
        assert dict(zip(map(self.item_of, found["id"]), found["answer"], strict=True)) == present
        for name, label in zip(table["id"], table["label"], strict=True):
            answer = present.get(item := self.item_of(name), dp.UNSURE)
            assert label == {dp.UNSURE: CLASSES[TRUTH[item]], dp.UNUSABLE: ""}.get(answer, answer)

    @invariant()
    def the_log_has_every_verdict(self):
        (path,) = self.project.export(self.folder / "log.csv", "verdicts", overwrite=True)
        assert len(pd.read_csv(path)) == sum(map(len, self.history))


@pytest.mark.slow
@pytest.mark.parametrize("kind", SOURCES)
def test_no_verdict_moves_or_vanishes(kind):
    quick = settings(
        phases=[Phase.generate],
        max_examples=2,
        stateful_step_count=10,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(kind)(lambda: Team(kind)), settings=quick)
