"""No figure claims more than is known, whatever happens to the model and the pool."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import dlprio_core as dp
from dlprio_core.cli import main
from tests.samples import CLASSES, NET, coloured, write_net, write_npz

pytestmark = pytest.mark.slow

COUNT = 1500
GENERATOR = np.random.default_rng(0)
TRUTH = GENERATOR.integers(0, 4, 2200)
IDS = np.array([f"item-{row}" for row in range(len(TRUTH))])


def logits(accuracy, seed=0):
    """A model whose confidence says nothing of its mistakes."""
    generator = np.random.default_rng(seed)
    wrong = generator.random(len(TRUTH)) > accuracy
    return 6 * np.eye(4)[(TRUTH + wrong) % 4] + generator.uniform(size=(len(TRUTH), 4))


class Shop:
    def __init__(self, folder, capsys):
        self.folder, self.capsys, self.reviewed = folder, capsys, []

    def load(self, outputs, rows=np.s_[:COUNT], **arrays):
        self.accuracy = (outputs.argmax(axis=1) == TRUTH)[rows].mean()
        more = {name: array[rows] for name, array in arrays.items()}
        pool = write_npz(self.folder / "pool.npz", ids=IDS[rows], logits=outputs[rows], **more)
        if (self.folder / "p").exists():
            self.project.scan()
        else:
            self.project = dp.Project.create(self.folder / "p", pool=pool)
        return self

    def set(self, line):
        (self.folder / "p/project.toml").open("a").write(f"\n[review]\n{line}\n")

    def review(self, batches, answer=None):
        queue = self.project.queue("failures", "deepgini")
        for _ in range(batches):
            rows = [int(item[5:]) for item in queue.next_batch("ana")["id"]]
            queue.record({IDS[row]: answer or str(TRUTH[row]) for row in rows}, "ana")
            self.reviewed += rows
        return self

    def trained(self, outputs):
        """The same model, once it has learnt the reviewed items by heart."""
        outputs = outputs.copy()
        outputs[self.reviewed] = 9 * np.eye(4)[TRUTH[self.reviewed]]
        return outputs

    def run(self, command, *flags):
        code = main([command, str(self.folder / "p"), *flags])
        return code, *self.capsys.readouterr()

    def gate(self, least, *flags):
        code, _, said = self.run("status", "--fail-under", str(least), *flags)
        return code, said.splitlines()[-1].removeprefix("dlprio: ")

    def status(self):
        return json.loads(self.run("status", "--json")[1])[0]

    def report(self):
        return self.project.report().read_text()

    def holds(self, truth=None):
        found = self.project.accuracy()
        return found.low <= (truth or self.accuracy) <= found.high


@pytest.fixture
def shop(tmp_path, capsys):
    return Shop(tmp_path, capsys)


def test_the_gate_asks_for_audits_and_passes_once_they_show_the_accuracy(shop):
    code, said = shop.load(logits(0.9)).gate(0.85)
    assert code == 1 and said.startswith("not known: about")
    code, said = shop.review(1).gate(0.85)
    more = int(re.match(r"not known: about (\d+) more audits", said)[1])
    assert code == 1 and 200 < more < 1000
    shop.set('mode = "measure"')
    assert shop.review(-(-more // 200)).gate(0.85)[0] == 0
    assert shop.gate(0.95) == (1, shop.gate(0.95)[1]) and shop.gate(0.95)[1].startswith("below")
    found = shop.project.accuracy()
    assert shop.gate(round(found.value - 0.001, 4))[0] == 1
    just_above_the_low_end = round(found.low + 0.0005, 4)
    assert shop.gate(just_above_the_low_end)[0] == 0
    assert shop.gate(just_above_the_low_end, "--strict")[0] == 1


def test_twenty_clean_audits_do_not_show_99_percent_and_a_few_show_nothing(shop):
    assert shop.load(logits(1)).review(1).gate(0.99)[0] == 1
    assert shop.gate(0.8)[0] == 0
    queue = shop.project.queue("failures")
    shop.load(logits(0.999, 5))
    queue.record({i: str(TRUTH[int(i[5:])]) for i in queue.next_batch("ana")["id"][:40]}, "ana")
    assert shop.status()["audited"] < 20 and shop.gate(0.3)[1].startswith("not known")


def test_verdicts_do_not_judge_a_model_that_may_have_learnt_them(shop):
    shop.load(logits(0.8)).review(2)
    yields = re.findall(r"<td>(\d+ of \d+)</td>", shop.report())
    shop.load(shop.trained(logits(0.9, 1)))
    assert shop.project.accuracy() is None and shop.gate(0.5)[1].startswith("not known")
    assert shop.project.queue("failures").estimate().remaining is None
    assert yields and re.findall(r"<td>(\d+ of \d+)</td>", shop.report()) == yields
    old, new = json.loads(shop.run("versions", "--json")[1])
    assert old["accuracy_low"] < 0.8 < old["accuracy_high"] and old["breaks"] == 0
    assert (new["accuracy"], new["may_have_learnt"]) == (None, 400)
    unlearnt = np.delete((logits(0.9, 1).argmax(axis=1) == TRUTH)[:COUNT], shop.reviewed).mean()
    shop.set('mode = "measure"')
    assert shop.review(2).holds(unlearnt) and shop.status()["audited"] == 400


@pytest.mark.parametrize("way", ["setting", "flag", "keyword", "kept before"])
def test_they_do_judge_one_that_cannot_have(shop, way):
    shop.load(logits(0.8))
    if way == "kept before":
        other = write_npz(shop.folder / "v2.npz", ids=IDS[:COUNT], logits=logits(0.6, 1)[:COUNT])
        shop.run("versions", "--outputs", str(other))
    shop.review(3).load(logits(0.6, 1))
    if way == "setting":
        shop.set("held_out = true")
    elif way == "flag":
        shop.run("status", "--held-out")
    elif way == "keyword":
        shop.project.scan(held_out=True)
    assert shop.holds() and shop.status()["audited"] == 60
    shop.load(logits(0.7, 2))
    assert (shop.project.accuracy() is None) == (way != "setting")


def test_mistakes_on_verdicts_that_it_may_have_learnt_still_count_against_a_model(shop):
    shop.load(logits(0.8)).review(3)
    outputs = logits(1)
    outputs[shop.reviewed] = 9 * np.eye(4)[(TRUTH[shop.reviewed] + 1) % 4]
    shop.load(outputs).review(2)
    assert shop.holds(0.6) and shop.gate(0.7)[1].startswith("below")


@pytest.mark.parametrize("change", ["moved to train", "labelled", "failures removed"])
def test_audits_of_items_that_have_since_left_the_queue_do_not_flatter(shop, change):
    outputs, rows, labels = logits(0.7), np.arange(COUNT), np.full(len(TRUTH), -1)
    shop.load(outputs).review(3)
    if change == "labelled":
        labels[shop.reviewed] = TRUTH[shop.reviewed]
    else:
        wrong = [row for row in shop.reviewed if outputs[row].argmax() != TRUTH[row]]
        rows = np.delete(rows, wrong if change == "failures removed" else shop.reviewed)
    shop.load(outputs, rows, labels=labels)
    found = shop.project.accuracy()
    assert (found is None) == (change == "moved to train")
    assert found is None or (shop.holds() and found.value == pytest.approx(shop.accuracy, abs=0.1))
    assert shop.gate(0.85)[0] == 1


def test_faults_that_the_source_has_mended_still_stand_for_those_that_remain(tmp_path):
    given = np.where(np.arange(COUNT) % 5 == 0, (TRUTH[:COUNT] + 1) % 4, TRUTH[:COUNT])
    arrays = {"ids": IDS[:COUNT], "logits": logits(0.5)[:COUNT]}
    project = dp.Project.create(
        tmp_path / "p", write_npz(tmp_path / "t.npz", labels=given, **arrays)
    )
    queue = project.queue("faults", "random")
    for _ in range(3):
        rows = [int(item[5:]) for item in queue.next_batch("ana")["id"]]
        queue.record({IDS[row]: str(TRUTH[row]) for row in rows}, "ana")
        given[rows] = TRUTH[rows]
    before = queue.estimate()
    write_npz(tmp_path / "t.npz", labels=given, **arrays)
    project.scan()
    assert queue.estimate().high == pytest.approx(before.high)


def test_audits_never_pass_a_pool_that_has_grown(shop):
    outputs = np.vstack([logits(0.95)[:COUNT], logits(0.45)[COUNT:]])
    shop.load(outputs).review(3).load(outputs, np.s_[:])
    assert shop.gate(0.8)[1].startswith("not known: about") and shop.holds()
    assert "<b>Not known yet</b>" in shop.report()


def test_rows_of_nan_count_as_wrong_and_are_counted(shop):
    outputs = logits(1)
    outputs[400:] = np.nan
    shop.load(outputs, np.s_[:1000], labels=TRUTH)
    assert shop.project.accuracy().high == pytest.approx(0.4)
    assert shop.gate(0.5, "--strict")[1].startswith("below") and shop.status()["set_aside"] == 600
    assert "600 set aside" in shop.report()


def test_items_that_could_not_be_read_are_never_counted_as_right(shop):
    embeddings = GENERATOR.normal(size=(len(TRUTH), 4))
    embeddings[700:] = np.nan
    shop.load(logits(1), np.s_[:1000], labels=TRUTH, embeddings=embeddings)
    assert shop.project.accuracy().low == pytest.approx(0.7)
    assert "300 items could not be read" in shop.gate(0.9)[1]


@pytest.mark.parametrize("answer", [dp.UNSURE, dp.UNUSABLE])
def test_answers_that_name_no_class_leave_nothing_known(shop, answer):
    state = shop.load(logits(0.56)).review(2, answer).status()
    assert (state["accuracy"], state["remaining"], state["advice"]) == (None, None, "start")
    assert shop.gate(0.1)[0] == 1
    assert shop.review(6, answer).project.accuracy() is None


def test_pool_items_with_a_copy_in_train_never_count(tmp_path):
    labels = np.arange(30) % 3
    train = write_npz(tmp_path / "t.npz", images=coloured(labels), labels=labels, classes=CLASSES)
    brighter = coloured(labels)[:10] + 3
    images = np.concatenate([coloured(labels)[10:20], brighter, coloured([0, 1, 2, 0], seed=1)])
    given = np.r_[labels[10:20], labels[:10], 0, 1, 0, 1]
    pool = write_npz(tmp_path / "p.npz", images=images, labels=given, classes=CLASSES)
    project = dp.Project.create(tmp_path / "p", train, pool, write_net(tmp_path), embedder="none")
    assert project.accuracy().value == 0.5


@pytest.mark.parametrize("hidden", ["checkpoint", "import"])
def test_a_scan_notices_a_model_that_changes_behind_its_file(tmp_path, hidden):
    def make(right):
        torch.save(torch.eye(3).flip(0).roll(0 if right else 1, 0), tmp_path / "hidden.pt")
        (tmp_path / f"beside_{hidden}.py").write_text(f"SHIFT = {0 if right else 10}")

    head = {
        "checkpoint": f"torch.load({str(tmp_path / 'hidden.pt')!r})",
        "import": "torch.eye(3).flip(0).roll(__import__('beside_import').SHIFT, 0)",
    }[hidden]
    make(right=True)
    model = write_net(tmp_path, NET.replace("torch.eye(3).flip(0)", head))
    labels = np.arange(12) % 3
    pool = write_npz(tmp_path / "p.npz", images=coloured(labels), labels=labels, classes=CLASSES)
    project = dp.Project.create(tmp_path / "p", None, pool, model, embedder="none")
    assert project.accuracy().value == 1
    project.queue("faults", "random", "pool").record({"0": "blue"}, "ana")
    make(right=False)
    project.scan()
    assert project.accuracy().value == 0
    assert main(["status", str(tmp_path / "p"), "--fail-under", "0.5"]) == 1
    make(right=True)
    shutil.rmtree(tmp_path / "p/cache")
    project.scan()
    assert project.accuracy().value == 1


def test_a_model_that_is_random_in_evaluation_is_still_one_model(tmp_path, capsys):
    hook = "net.register_forward_hook(lambda m, i, o: o + 0.2 * torch.randn_like(o))"
    model = write_net(tmp_path, NET.replace("return net", f"{hook}\n    return net"))
    pool = write_npz(tmp_path / "p.npz", images=coloured(np.arange(12) % 3))
    project = dp.Project.create(tmp_path / "p", None, pool, model, embedder="none")
    first = project.queue("failures", "deepgini").ranking()
    project.scan()
    pd.testing.assert_frame_equal(project.queue("failures", "deepgini").ranking(), first)


def test_moving_the_reviewed_items_into_train_does_not_raise_the_accuracy(tmp_path):
    outputs, vectors = logits(0.8)[:COUNT], GENERATOR.normal(size=(len(TRUTH), 16))
    outputs[outputs.argmax(axis=1) != TRUTH[:COUNT]] /= 3  # so that the ranker finds its mistakes

    def write_train(rows):
        arrays = {"logits": logits(1)[rows], "labels": TRUTH[rows], "embeddings": vectors[rows]}
        return write_npz(tmp_path / "t.npz", ids=IDS[rows], **arrays)

    pool = write_npz(
        tmp_path / "p.npz", ids=IDS[:COUNT], logits=outputs, embeddings=vectors[:COUNT]
    )
    project = dp.Project.create(tmp_path / "p", write_train(np.arange(COUNT, 1600)), pool)
    queue, rows = project.queue("failures", "deepgini"), list(range(COUNT, 1600))
    for _ in range(2):
        ids = queue.next_batch("ana")["id"]
        queue.record({i: str(TRUTH[int(i[5:])]) for i in ids}, "ana")
        rows += [int(i[5:]) for i in ids]
    before = project.accuracy()
    write_train(rows)
    assert dp.Project.open(tmp_path / "p").accuracy() == before


def test_another_projects_verdicts_are_older_than_every_model(shop, tmp_path):
    (export,) = shop.load(logits(0.8)).review(8).project.export(tmp_path / "out.csv")
    pool = write_npz(tmp_path / "v2.npz", ids=IDS[:COUNT], logits=logits(1)[:COUNT])
    other = dp.Project.create(tmp_path / "other", pool=pool)
    assert other.import_verdicts(export) == COUNT and other.accuracy() is None
    other.scan(held_out=True)
    assert other.accuracy().value == 1


def test_a_version_without_ids_must_be_in_the_pools_order(shop):
    other = write_npz(shop.folder / "v2.npz", logits=logits(0.9, 1)[:COUNT][::-1])
    pool = write_npz(shop.folder / "pool.npz", logits=logits(0.8)[:COUNT])
    dp.Project.create(shop.folder / "p", pool=pool)
    code, _, said = shop.run("versions", "--outputs", str(other))
    assert code == 2 and "pool's order" in said


def test_a_table_whose_outputs_are_mostly_nan_loads(tmp_path):
    table = pd.DataFrame(np.eye(4)[TRUTH[:1000]], columns=[f"prob_{name}" for name in "0123"])
    table[:600] = np.nan
    table.assign(label=TRUTH[:1000]).to_csv(tmp_path / "t.csv", index=False)
    accuracy = dp.Project.create(tmp_path / "p", pool=tmp_path / "t.csv").accuracy()
    assert accuracy.high == pytest.approx(0.4)
