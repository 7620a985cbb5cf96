"""A GPU gives the CPU's results. Each test runs on a simulated one, and on CUDA if it is there."""

from contextlib import nullcontext

import numpy as np
import pytest
import timm
import torch

import dlprio_core as dp
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.core.settings import GENERATED
from dlprio_core.insights import checks
from dlprio_core.monitors.jobs import export_guard
from dlprio_core.monitors.signals.boxes import BOX_VERDICTS
from dlprio_core.monitors.signals.violations import VIOLATIONS
from dlprio_core.numerics import neighbours
from dlprio_core.numerics.device import Shrinking
from dlprio_core.session import Session
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.losses import LOSSES
from dlprio_core.signals.mutants import MUTANTS
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.tasks.classification.signals.surprise import SURPRISE
from dlprio_core.traces import jobs, reports
from tests import samples
from tests.samples import CLASSES, NET, coloured, write_net, write_npz
from tests.simulated_gpu import simulated_gpu
from tests.traces.test_traces import ROWS, bars

pytestmark = pytest.mark.slow

TRUTH = np.arange(90) % 3
LABELS = np.where(np.arange(90) % 10 == 0, (TRUTH + 1) % 3, TRUTH)
WEIGHTED = NET + "\nloss = nn.CrossEntropyLoss(torch.tensor([1.0, 2.0, 3.0]))\n"


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.cuda)])
def gpu(request):
    with simulated_gpu() if request.param == "simulated" else nullcontext() as simulated:
        yield simulated


@pytest.fixture
def both(gpu, tmp_path, monkeypatch):
    """The same project on the CPU and on the GPU."""
    monkeypatch.setattr("dlprio_core.models.training.vae.EPOCHS", 1)

    def create(code, train, pool=None, devices=("cpu", "cuda"), **changes):
        given = {"train": train, "pool": train if pool is None else pool}
        settings = {
            **{name: {"source": str(source)} for name, source in given.items()},
            "embedder": {"name": "none"},
            "mutants": {"epochs": 1},
            **changes,
            "model": {"spec": write_net(tmp_path, code), **changes.get("model", {})},
        }
        return [Session.create(tmp_path / name, settings, device=name) for name in devices]

    return create


@pytest.fixture
def photos(tmp_path):
    train = write_npz(tmp_path / "t.npz", images=coloured(TRUTH), labels=LABELS, classes=CLASSES)
    return train, write_npz(tmp_path / "n.npz", images=coloured(TRUTH, seed=1))


def assert_alike(sessions, signal, split, part=np.asarray, tolerance=1e-2):
    expected, actual = (part(session.signals.get(signal, split)) for session in sessions)
    np.testing.assert_allclose(actual, expected, atol=tolerance, err_msg=signal.name)


def assert_trained_alike(sessions, layer):
    assert_alike(sessions, OUTPUTS, "train", lambda outputs: outputs.scores)
    assert_alike(sessions, MUTANTS, "train", lambda mutants: mutants.by_layer[layer].losses)


def test_a_scan_of_images(gpu, both, photos, tmp_path):
    code = WEIGHTED.replace("Dropout(0.2)", "Dropout(1e-9)")  # each device draws its own
    sessions = both(code, *photos, model={"loss": f"{tmp_path}/net.py:loss"})
    for session in sessions:
        session.scan(mutants=True)
    assert sessions[1].signals.model.network().device.type == "cuda"
    assert_trained_alike(sessions, "hidden")
    assert_alike(sessions, LOSSES, "train")
    assert_alike(sessions, VIOLATIONS, "pool", lambda violations: violations.mean, 0.05)
    assert_alike(sessions, SURPRISE, "pool", tolerance=0.05)
    cpu, cuda = (s.signals.get(BOX_VERDICTS, "pool").verdicts for s in sessions)
    assert (cpu == cuda).mean() > 0.95 and len(set(cpu)) > 1
    assert len(sessions[1].queue(FAILURES, None, "dropout").ranked()[0]) == len(TRUTH)
    assert gpu is None or {"conv2d", "topk"} <= gpu.ran


def test_embedders(both, photos, monkeypatch):
    create = timm.create_model

    def untrained(name, pretrained, **options):
        torch.manual_seed(0)
        return create(name, **options)

    monkeypatch.setattr(timm, "create_model", untrained)
    sessions = both(NET, *photos, embedder={"name": "timm:resnet10t", "size": 32, "epochs": 1})
    for name in ("timm:resnet10t", "byol"):
        for session in sessions:
            session.set({"embedder": {"name": name}})
        cpu, cuda = (s.signals.get(EMBEDDINGS, "pool") for s in sessions)
        assert (cpu * cuda).sum(axis=1).min() > 0.95


def test_a_round_from_an_encoder(gpu, tmp_path):
    topics = ["food", "sport"] * 30
    train = write_npz(tmp_path / "t.npz", texts=samples.sentences(topics), labels=topics)
    options = {"embedder": samples.write_encoder(tmp_path), "device": "cuda"}
    project = dp.Project.create(tmp_path / "p", train, **options)
    project.adopt(project.train(epochs=1))
    assert project.items()["predicted"].tolist() == topics


def test_text(both, tmp_path):
    topics = ["food", "sport"] * 15
    train = write_npz(tmp_path / "t.npz", texts=samples.sentences(topics), labels=topics)
    sessions = both(samples.TEXT_NET, train)
    assert_trained_alike(sessions, "output")


def test_audio(both, tmp_path):
    for index in range(12):
        name, hertz = ("high", 2000) if index % 2 else ("low", 300)
        samples.write_tone(tmp_path / "clips" / name / f"{index}.wav", hertz + 20 * index)
    sessions = both(samples.AUDIO_NET, tmp_path / "clips")
    assert_trained_alike(sessions, "output")


def test_testrank(gpu, tmp_path):
    given, truth = samples.clustered(600, seed=0)
    pool = write_npz(tmp_path / "x.npz", labels=np.where(np.arange(600) < 200, truth, -1), **given)
    projects = [dp.Project.create(tmp_path / d, pool=pool, device=d) for d in ("cpu", "cuda")]
    for project in projects:
        project._session.set({"testrank": {"epochs": 150}})
    cpu, cuda = (p.queue("failures", "testrank").ranking().set_index("id") for p in projects)
    assert cpu["score"].corr(cuda["score"]) > 0.99
    assert gpu is None or "binary_cross_entropy_with_logits" in gpu.ran


def test_neighbours_are_exact_until_there_are_too_many_pairs(gpu, monkeypatch):
    vectors = np.random.default_rng(0).normal(size=(3000, 16))
    expected = neighbours.nearest(vectors, vectors, 5)[1]
    monkeypatch.setattr(neighbours, "EXACT_UP_TO", 100)
    assert (neighbours.nearest(vectors, vectors, 5, "cuda", probes=1)[1] == expected).mean() > 0.999
    monkeypatch.setitem(neighbours.GPU_PAIRS, "cuda", 3000**2 - 1)
    assert (neighbours.nearest(vectors, vectors, 5, "cuda", probes=1)[1] == expected).mean() < 0.9


def test_traces_attacks_and_guided_testing(both, tmp_path):
    images, _ = bars(120, 0)
    traces = {"attacked": 30, "epsilons": [0.3], "references": 5}
    exec(ROWS, names := {})
    torch.manual_seed(0)  # as when the model is loaded, so that it is right on every item
    labels = names["build"]()(torch.tensor(images[:, None]) / 255).argmax(dim=1).numpy()
    train = write_npz(tmp_path / "t.npz", images=images, labels=labels, classes=CLASSES)
    sessions = both(ROWS, train, traces=traces)
    cpu, cuda = (dp.Project.open(s.folder, device=s.device).chain().states() for s in sessions)
    assert abs(len(cpu) - len(cuda)) <= 0.05 * len(cpu)
    cpu, cuda = (reports.detection_table(s.signals)["succeeded"] for s in sessions)
    np.testing.assert_allclose(cuda, cpu, rtol=0.1, atol=2)
    jobs.fuzz(sessions[1], 1, 5, "transitions")
    assert len(sessions[1].dataset.split(GENERATED))


def test_a_chain_takes_batches_to_its_model(gpu):
    class Packed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn = torch.nn.GRU(4, 6)

        def forward(self, lengths, steps, gains, start):
            steps = steps * gains[:, None, None]
            return self.rnn(torch.nn.utils.rnn.pack_padded_sequence(steps, lengths, True), *start)

    torch.manual_seed(0)
    model, start = Packed(), (torch.zeros(1, 3, 6),)
    batch = torch.tensor([7, 5, 2]), torch.randn(3, 7, 4), torch.rand(3), start
    cpu, cuda = (dp.Chain.profile(model.to(d), [batch], 2).trace(batch) for d in ("cpu", "cuda"))
    for expected, found in zip(cpu, cuda, strict=True):
        np.testing.assert_allclose(found.points, expected.points, atol=1e-2)


def test_a_guard_follows_its_model(both, photos, tmp_path):
    (session,) = both(NET, *photos, devices=["cpu"], boxes={"layer": "features"})
    session.scan()
    export_guard(session, tmp_path / "guard.safetensors")
    exec(NET, names := {})
    guards = [
        dp.Guard(tmp_path / "guard.safetensors", names["build"]().to(d)) for d in ("cpu", "cuda")
    ]
    cpu, cuda = ([r.prediction for r in guard(coloured([0, 1, 2]))] for guard in guards)
    assert cpu == cuda == CLASSES


def test_a_model_that_works_only_on_the_cpu_runs_there(both, tmp_path, caplog):
    images, targets = samples.dotted(40)
    train = write_npz(tmp_path / "t.npz", images=images, targets=targets)
    (session,) = both(samples.POINT_NET, train, devices=["auto"])
    predictions = session.signals.get(OUTPUTS, "train").scores
    np.testing.assert_allclose(predictions, targets, atol=0.5)
    assert "same device" in checks.device_notice(session.signals) in caplog.text
    with pytest.raises(dp.DlprioError, match=r"fails on cuda .* works on the CPU"):
        both(samples.POINT_NET, train, devices=["cuda"])
    (session := Session(session.folder, device="cpu")).scan()
    assert checks.device_notice(session.signals) == ""


def test_a_model_that_trains_only_on_the_cpu_says_so(both, photos):
    code = (
        NET
        + """
class Noisy(nn.Sequential):
    def forward(self, x):
        return super().forward(x + 0.01 * torch.randn(x.shape) if self.training else x)
plain, build = build, lambda: Noisy(*plain())
"""
    )
    (session,) = both(code, *photos, devices=["auto"], relations={"use": []})
    with pytest.raises(dp.DlprioError, match=r"cannot be trained on cuda .*same device"):
        session.scan(mutants=True)
    (session := Session(session.folder, device="cpu")).scan(mutants=True)
    assert session.signals.lookup(MUTANTS, "train") is not None


def test_a_model_that_works_nowhere_does_not_blame_the_device(both, photos):
    with pytest.raises(dp.DlprioError, match=r"item .* The model failed on 8 x 8 images"):
        both(NET.replace("nn.Flatten()", "nn.Flatten(0)"), *photos, devices=["cuda"])


@pytest.mark.cuda
def test_a_real_shortage_of_gpu_memory_shrinks_the_batch():
    free, shrinking = torch.cuda.mem_get_info()[0], Shrinking()

    def hungry(items):
        return torch.empty((len(items), free // 3), dtype=torch.uint8, device="cuda").shape[0]

    assert sum(shrinking.each(hungry, range(8))) == 8 and shrinking.size == 2
