import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import dlprio_core as dp
from dlprio_core.cli import main
from dlprio_core.review.batches.tiles import batch_view
from dlprio_core.session import Session
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.traces import reports
from dlprio_core.traces.queues import GeneratedTests
from dlprio_core.traces.signals.state_chain import TRACE_SCORES
from tests.samples import TEXT_NET, coloured, sentences, write_net, write_npz, write_tone

pytestmark = pytest.mark.slow

ROWS = """
import torch
from torch import nn

class build(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.head = nn.GRU(8, 12, batch_first=True), nn.Linear(12, 3)
    def forward(self, images):
        return self.head(self.rnn(images[:, 0])[0][:, -1])
"""
SORTING = (
    TEXT_NET.partition("def build")[0]
    + """
class build(nn.Module):
    '''Sorts its batch by length, as older code does. It counts the words of each topic.'''
    def __init__(self):
        super().__init__()
        self.words, self.rnn = nn.Embedding(17, 3, padding_idx=0), nn.LSTM(3, 5, bidirectional=True)
        self.words.weight.data[1:, :2] = torch.eye(2).repeat_interleave(8, dim=0)
    def forward(self, ids):
        lengths, order = (ids > 0).sum(1).clamp_min(1).sort(descending=True)
        words = self.words(ids)
        self.rnn(nn.utils.rnn.pack_padded_sequence(words[order], lengths, batch_first=True))
        return words.sum(1)[:, :2] + torch.tensor([0.5, 0])
"""
)
LISTENING = """
import torch
from torch import nn

class build(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(100, 4, batch_first=True)
    def forward(self, clips):
        self.rnn(clips.reshape(len(clips), -1, 100))
        change = clips.diff().abs().sum(1) / clips.abs().sum(1)
        return 9 * torch.stack([change - 0.7, 0.7 - change], 1)
"""


def bars(count, seed):
    """A faint upright bar, whose place is the class."""
    generator, labels = np.random.default_rng(seed), np.arange(count) % 3
    images = generator.integers(0, 60, (count, 8, 8), np.uint8)
    images[np.arange(count), :, 1 + 2 * labels] += 70
    return images, labels


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder, (images, labels) = tmp_path_factory.mktemp("traces"), bars(300, 0)
    exec(ROWS, names := {})
    torch.manual_seed(0)
    net = names["build"]()
    optimiser = torch.optim.Adam(net.parameters(), 0.03)
    for _ in range(80):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(
            net(torch.tensor(images[:, None]) / 255), torch.tensor(labels)
        ).backward()
        optimiser.step()
    save_file(net.state_dict(), folder / "w.safetensors")
    labels[:9] = (labels[:9] + 1) % 3
    train, pool = (
        write_npz(folder / "t.npz", images=images, labels=labels),
        write_npz(folder / "n.npz", images=bars(90, 1)[0]),
    )
    project = dp.Project.create(
        folder / "p", train, pool, write_net(folder, ROWS), folder / "w.safetensors", "none"
    )
    project._session.set({"traces": {"attacked": 60, "epsilons": [0.2], "references": 10}})
    project.scan()
    project.chain()
    return folder / "p"


@pytest.fixture
def project(built, tmp_path):
    return dp.Project.open(shutil.copytree(built, tmp_path / "p"))


@pytest.fixture
def run(tmp_path, capsys):
    def command(name, *flags):
        code = main(["traces", name, str(tmp_path / "p"), "--json", *map(str, flags)])
        out, err = capsys.readouterr()
        return json.loads(out) if code == 0 else err

    return command


def test_the_project_profiles_only_what_the_model_gets_right(project, run):
    signals = project._session.signals
    right = (
        signals.get(OUTPUTS, "train").scores.argmax(axis=1)
        == signals.dataset.labels("train").class_indices
    )
    assert run("build")["items"] == right.sum() <= 291
    pixels = torch.tensor(bars(300, 0)[0][right, None]) / 255
    direct = dp.Chain.profile(signals.model.network().module, pixels.split(50))
    assert direct.transitions().equals(project.chain().transitions())
    covered = run("coverage", "--split", "pool")
    assert covered == pytest.approx(project.chain().coverage(project.chain().trace(bars(90, 1)[0])))
    assert 0 < covered["btcov"] < covered["bscov"] < covered["wscov"] < 1
    assert list(run("coverage", "--split", "train").values())[:4] == [1, 1, 1, 1]


def test_a_new_grid_is_kept_only_if_it_works(project, run, tmp_path):
    coarse = run("build", "--k", 2, "--m", 3, "--prism", tmp_path / "chain")
    assert coarse["states"] <= 11 and len(project.chain().states()) == coarse["states"] + 1
    assert (tmp_path / "chain.tra").read_text().startswith(f"{coarse['states'] + 1} ")
    assert "at most 42" in run("build", "--k", 8, "--m", 99)
    assert run("build") == coarse


def test_traces_reach_both_queues(project):
    scores = project._session.signals.get(TRACE_SCORES, "train").to_label[:, 0]
    assert scores[:9].mean() < scores[9:].mean() / 2
    for name, answer in (("faults", lambda row: str(row % 3)), ("failures", lambda row: "0")):
        project.queue(name).record({str(row): answer(row) for row in range(0, 60, 2)}, "ana")
    with_traces = [project.queue(name).ranking()["score"] for name in ("faults", "failures")]
    shutil.rmtree(project._session.folder / "cache/signals/traces")
    without = [
        dp.Project.open(project._session.folder).queue(n).ranking() for n in ("faults", "failures")
    ]
    assert not any(np.allclose(a, b["score"]) for a, b in zip(with_traces, without, strict=True))


def test_the_detector_is_fitted_on_attacks_that_succeed(project, run):
    table = {row["attack"]: row for row in run("detect")}
    assert list(table)[:3] == ["fgsm", "bim", "deepfool"]
    assert table["bim"]["succeeded"] > 50 and table["deepfool"]["auroc"] > 0.8
    top = run("detect", "--top", 3)
    assert len(top) == 3 and top[0]["score"] >= top[2]["score"]


def test_generated_tests_are_real_and_go_to_review_with_their_seeds(project, run, tmp_path):
    first, last = run("fuzz", "--seconds", 2, "--seeds", 10)
    assert (
        first["calls"] == 10
        and last["btcov"] > first["btcov"]
        and last["finds"] >= last["pairs"] > 0
    )
    session = Session(tmp_path / "p", passive=True)
    generated = GeneratedTests(session.signals, session.store)
    table, network = generated.table(), project._session.signals.model.network()
    predicted = network.predict_rows(generated.tests, np.arange(len(table)))["outputs"].argmax(
        axis=1
    )
    assert list(map(str, predicted)) == list(table["predicted"])
    assert list(table["seed_class"]) == [str(int(seed) % 3) for seed in table["seed"]]
    item = batch_view(generated, generated.open_batch("ana"))["items"][0]
    assert (item["seed"]["id"], item["suggested"]) == (table["seed"][0], table["seed_class"][0])
    assert generated.open_batch("bo") is None


def test_a_model_that_sorts_its_batch_is_traced_item_by_item(tmp_path, run):
    topics = ["food", "sport"] * 20
    texts = sentences(topics)
    train = write_npz(tmp_path / "t.npz", texts=texts, labels=topics)
    project = dp.Project.create(
        tmp_path / "p", train, None, write_net(tmp_path, SORTING), None, "none"
    )
    project._session.set({"traces": {"references": 3}})
    assert [len(t.states) for t in project.chain().trace(texts[:6])] == [4, 5, 6, 7, 8, 4]
    assert reports.Walk.of(project._session.signals, "train", 0, 1).parting == 0
    assert run("fuzz", "--seconds", 1)[1]["calls"] > 40


def test_the_silence_that_pads_a_clip_is_left_out(tmp_path, run):
    for k in range(12):
        path = tmp_path / f"t/{('high', 'low')[k % 2]}/{k}.wav"
        write_tone(path, (1000, 800)[k % 2] + k, seconds=0.1)
    model = ["--model", write_net(tmp_path, LISTENING), "--embedder", "none", "--seconds", "0.25"]
    assert main(["init", str(tmp_path / "p"), "--train", str(tmp_path / "t"), *model]) == 0
    assert dp.Project.open(tmp_path / "p").chain().states()["visits"][1:].sum() == 12 * 8
    assert run("fuzz", "--seconds", 1)[1]["pairs"] > 0


def test_a_project_without_a_recurrent_model_is_told_so(tmp_path, run):
    train = {"images": coloured(np.arange(9) % 3), "labels": np.arange(9) % 3}
    dp.Project.create(tmp_path / "p", train, None, write_net(tmp_path), None, "none")
    for name in ("build", "coverage", "detect", "fuzz"):
        assert "no nn.LSTM, nn.GRU or nn.RNN" in run(name)
