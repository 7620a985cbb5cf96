import logging
import runpy

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

import dlprio_core as dp
from dlprio_core.core.arrays import softmax, unit_rows
from dlprio_core.models import embedders
from dlprio_core.numerics.neighbours import nearest, search_with_torch
from dlprio_core.session import Session
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.mutants import MUTANTS
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.space import SPACE
from tests.samples import CLASSES, NET, coloured, write_images, write_net, write_npz

TRUTH = np.arange(30) % 3


@pytest.fixture
def scan(tmp_path):
    """Scan coloured squares with a model; return the session."""

    def run(code=NET, weights=None, embedder="none", device=None, name="p", **model):
        train = write_npz(tmp_path / "t.npz", images=coloured(TRUTH), labels=TRUTH, classes=CLASSES)
        spec = code and write_net(tmp_path, code)
        dp.Project.create(tmp_path / name, train, None, spec, weights, embedder)
        session = Session(tmp_path / name, device=device)
        session.configure({"model": model, "relations": {"use": []}})
        session.scan()
        return session

    return run


def means():
    return coloured(TRUTH).mean(axis=(1, 2)) / 255


def test_the_model_gets_floats_in_unit_range_and_features_enter_its_last_layer(scan):
    outputs = scan().signals.get(OUTPUTS, "train")
    np.testing.assert_allclose(outputs.features, means(), atol=1e-5)
    np.testing.assert_allclose(outputs.scores, 8 * means()[:, ::-1], atol=1e-4)


def test_mean_and_std_are_applied(scan):
    features = scan(mean=[0.5], std=[1, 2, 4]).signals.get(OUTPUTS, "train").features
    np.testing.assert_allclose(features, (means() - 0.5) / [1, 2, 4], atol=1e-5)


def test_softmax_is_not_applied_twice(scan):
    signals = scan(NET.replace("return net", "return net.append(nn.Softmax(1))")).signals
    probs = softmax(signals.get(OUTPUTS, "train").scores)
    np.testing.assert_allclose(probs, softmax(8 * means()[:, ::-1]), atol=1e-5)


def test_a_model_that_calls_view_runs_and_trains(scan):
    code = """
from torch import nn
class build(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv2d(3, 2, 1), nn.Linear(128, 3)
    def forward(self, x):
        return self.head(self.conv(x).view(len(x), -1))
"""
    signals = scan(code).signals
    assert signals.get(OUTPUTS, "train").features.shape == (30, 128)
    assert signals.obstacle(MUTANTS, "train") is None


def test_images_of_mixed_sizes_keep_their_order(tmp_path):
    for index, label in enumerate(TRUTH[:9]):
        pixels = coloured([label], side=5 + index % 2)[0]
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")
    project = dp.Project.create(tmp_path / "p", None, tmp_path, write_net(tmp_path), None, "none")
    ranking = project.queue("failures").ranking().sort_values("id")
    assert list(ranking["predicted"]) == [str(label) for label in TRUTH[:9]]


def flipped_state(tmp_path):
    write_net(tmp_path)
    state = runpy.run_path(tmp_path / "net.py")["build"]().state_dict()
    return state | {"4.weight": torch.eye(3)}


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("w.safetensors", save_file),
        ("w.pt", torch.save),
        ("w.ckpt", lambda s, p: torch.save({"state_dict": {f"model.{k}": s[k] for k in s}}, p)),
        ("w.pth", lambda s, p: torch.save({f"module._orig_mod.{k}": s[k] for k in s}, p)),
    ],
)
def test_weights_load_and_a_wrong_class_order_is_named(tmp_path, scan, caplog, name, save):
    save(flipped_state(tmp_path), tmp_path / name)
    with caplog.at_level(logging.WARNING, "dlprio"):
        logits = scan(weights=tmp_path / name).signals.get(OUTPUTS, "train").scores
    np.testing.assert_allclose(logits, means(), atol=1e-5)
    assert 'classes = ["red", "green", "blue"]' in caplog.text


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda state, path: torch.save({**state, "4.bias": torch.ones(5)}, path), "size mismatch"),
        (lambda state, path: torch.save({"0.bias": state["0.bias"]}, path), "Missing key"),
        (lambda state, path: torch.save(torch.nn.Linear(1, 1), path), "can run code"),
        (lambda state, path: path.write_text("hello"), "damaged"),
    ],
)
def test_bad_weights_are_refused(tmp_path, scan, save, message):
    save(flipped_state(tmp_path), tmp_path / "w.pt")
    with pytest.raises(dp.DlprioError, match=message):
        scan(weights=tmp_path / "w.pt")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def biuld(): ...", 'no "build". Did you mean "biuld"'),
        ("def build(: ...", "SyntaxError"),
        ("def build(): return 3", "returned int"),
        ("def build(width): ...", "with no arguments"),
        ("from torch import nn\nbuild = nn.Linear(5, 3)", "failed on 8 x 8 images"),
        ("from torch import nn\nbuild = nn.Identity()", "not one row of class scores"),
    ],
)
def test_a_bad_model_is_refused(scan, code, message):
    with pytest.raises(dp.DlprioError, match=message):
        scan(code)


def test_a_package_model_is_found_from_another_folder(tmp_path, monkeypatch):
    (tmp_path / "work" / "zoo_of_nets").mkdir(parents=True)
    write_net(tmp_path / "work" / "zoo_of_nets")
    write_images(tmp_path / "work" / "data", ["red/a.png", "green/b.png", "blue/c.png"])
    monkeypatch.chdir(tmp_path / "work")
    dp.Project.create("p", "data", model="zoo_of_nets.net:build", embedder="none")
    monkeypatch.chdir(tmp_path)
    ranking = dp.Project.open("work/p").queue("faults").ranking()
    assert list(ranking.sort_values("id")["predicted"]) == CLASSES
    write_net(tmp_path / "work" / "zoo_of_nets", NET.replace(".flip(0)", ""))
    ranking = dp.Project.open("work/p").queue("faults").ranking()
    assert list(ranking.sort_values("id")["predicted"]) == CLASSES[::-1]


def colour_embedder(name, size, device):
    return embedders.images.ImageEmbedder(
        lambda pixels: pixels.mean(dim=(2, 3)), [0.0], [1.0], 8, device
    )


def test_without_a_network_features_serve_and_the_next_scan_tries_again(scan, monkeypatch, caplog):
    def offline(name, size, device):
        raise ConnectionError("no route")

    monkeypatch.setitem(embedders.LOADERS, ("image", "timm"), offline)
    session = scan(embedder="auto")
    signals = session.signals
    assert "Going on without embeddings" in caplog.text
    features = signals.get(OUTPUTS, "train").features
    assert signals.get(SPACE, "train").vectors.shape == features.shape
    monkeypatch.setitem(embedders.LOADERS, ("image", "timm"), colour_embedder)
    session.scan()
    vectors = session.signals.get(EMBEDDINGS, "train")
    np.testing.assert_allclose(vectors, unit_rows(means()), atol=0.01)


def test_a_misspelt_embedder_is_an_error_not_a_fallback(scan):
    with pytest.raises(dp.DlprioError, match='timm has no model called "resnett18"'):
        scan(embedder="timm:resnett18")


def test_a_labelled_folder_alone_is_enough_to_find_a_fault(tmp_path, monkeypatch):
    monkeypatch.setitem(embedders.LOADERS, ("image", "timm"), colour_embedder)
    names = [f"{CLASSES[label]}/{index}.png" for index, label in enumerate(TRUTH)]
    folder = write_images(tmp_path / "data", [*names, "blue/odd.png"], [*TRUTH, 2])
    first = dp.Project.create(tmp_path / "p", folder).queue("faults").ranking().iloc[0]
    assert (first["id"], first["suggested"]) == ("blue/odd.png", "red")


def test_both_neighbour_searches_match_a_plain_sort():
    vectors = np.random.default_rng(0).normal(size=(50, 6))
    expected = np.argsort(-unit_rows(vectors) @ unit_rows(vectors).T)
    assert (nearest(vectors, vectors, 5, own_rows=np.arange(50))[1] == expected[:, 1:6]).all()
    units = unit_rows(vectors)
    assert (search_with_torch(torch.tensor(units), units, 5)[1] == expected[:, :5]).all()
