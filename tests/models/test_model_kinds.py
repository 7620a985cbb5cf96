import argparse
import contextlib
import importlib
import subprocess
import sys
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
import timm
import torch
import torchvision
from PIL import Image
from torchvision import transforms

import dlprio_core as dp
from dlprio_core.core.queue_kinds import FAILURES
from dlprio_core.models.loading import hub
from dlprio_core.session import Session
from dlprio_core.signals.mutants import MUTANTS
from dlprio_core.signals.outputs import OUTPUTS
from dlprio_core.signals.preview import PREVIEW
from dlprio_core.tasks.classification.signals.surprise import SURPRISE
from tests.samples import CLASSES, NET, coloured, write_images, write_net, write_npz

NAMES = ["blue/a.png", "green/b.png", "red/c.png"]


@pytest.fixture
def folder(tmp_path):
    return write_images(tmp_path / "data", NAMES)


def logits_of(tmp_path, *arguments, **options):
    dp.Project.create(
        tmp_path / "p", tmp_path / "data", None, *arguments, embedder="none", **options
    )
    return Session(tmp_path / "p").signals.get(OUTPUTS, "train").scores


@torch.no_grad()
def by_hand(net, prepare, folder):
    result = net.eval()(torch.stack([prepare(Image.open(folder / name)) for name in NAMES]))
    return getattr(result, "logits", result).numpy()


def colour_net():
    exec(NET, code := {})
    return code["build"]().eval()


@pytest.mark.slow
def test_own_weights_on_a_timm_architecture_get_its_preprocessing(tmp_path, folder):
    net = timm.create_model("test_resnet", num_classes=3)
    torch.save(net.state_dict(), tmp_path / "w.pt")
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
    found = logits_of(tmp_path, "timm:test_resnet", tmp_path / "w.pt")
    np.testing.assert_allclose(found, by_hand(net, prepare, folder), atol=1e-4)
    Session(tmp_path / "p").set({"mutants": {"epochs": 1}})
    assert len(dp.Project.open(tmp_path / "p").queue("faults", "dfaulo").ranking()) == 3


@pytest.mark.slow
def test_a_lightning_checkpoint_loads_into_torchvision_without_running_it(tmp_path, folder):
    class Planted:
        def __reduce__(self):
            return (tmp_path.joinpath("ran").touch, ())

    importlib.import_module("torch_geometric")  # it tells torch that a defaultdict is safe
    net = torchvision.models.squeezenet1_1(num_classes=3)
    state = {"loss.weight": torch.ones(3)} | {
        f"backbone.{k}": v for k, v in net.state_dict().items()
    }
    settings = argparse.Namespace(folder=tmp_path, extra=print, log=defaultdict(list, a=[1]))
    torch.save({"state_dict": state, "hyper_parameters": settings}, tmp_path / "w.ckpt")
    prepare = torchvision.models.SqueezeNet1_1_Weights.DEFAULT.transforms()
    found = logits_of(tmp_path, "torchvision:squeezenet1_1", tmp_path / "w.ckpt")
    np.testing.assert_allclose(found, by_hand(net, prepare, folder), atol=1e-4)
    torch.save({"state_dict": state, "callback": Planted()}, tmp_path / "w.ckpt")
    with contextlib.suppress(dp.DlprioError):
        dp.Project.open(tmp_path / "p").scan()
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_a_hugging_face_image_classifier_brings_its_processor_and_classes(tmp_path, folder):
    transformers, names = hub.library(), dict(enumerate(["red", "green", "blue", "other"]))
    sizes = {"embedding_size": 8, "hidden_sizes": [8], "depths": [1]}
    net = transformers.ResNetForImageClassification(
        transformers.ResNetConfig(id2label=names, **sizes)
    )
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32})
    net.save_pretrained(tmp_path / "hf")
    processor.save_pretrained(tmp_path / "hf")
    expected = by_hand(
        net, lambda image: processor(image, return_tensors="pt")["pixel_values"][0], folder
    )
    np.testing.assert_allclose(logits_of(tmp_path, f"hf:{tmp_path / 'hf'}"), expected, atol=1e-4)
    assert list(Session(tmp_path / "p").dataset.labels("train").class_indices) == [2, 1, 0]


SAVERS = {
    "whole.pt": torch.save,
    "script.pt": lambda net, path: torch.jit.script(net).save(path),
    "fixed.pt2": lambda net, path: torch.export.save(
        torch.export.export(net, (torch.rand(2, 3, 8, 8),)), path
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SAVERS)
def test_a_saved_model_needs_trust_and_is_never_taken_from_an_upload(tmp_path, folder, name):
    with warnings.catch_warnings(action="ignore"):
        SAVERS[name](colour_net(), tmp_path / name)
    with pytest.raises(dp.DlprioError, match="--trust"):
        logits_of(tmp_path, str(tmp_path / name))
    with pytest.raises(dp.DlprioError, match="can run code"):
        logits_of(tmp_path, write_net(tmp_path), tmp_path / name, trust=True)
    found = logits_of(tmp_path, str(tmp_path / name), trust=True)
    np.testing.assert_allclose(
        found, by_hand(colour_net(), transforms.ToTensor(), folder), atol=1e-4
    )
    session = Session(tmp_path / "p")
    session.configure({"pool": {"source": str(folder), "label_column": "none"}})
    assert len(session.queue(FAILURES).ranked()[0]) == 3
    lacking = {
        signal.name
        for signal, split in ((SURPRISE, "pool"), (MUTANTS, "train"))
        if session.signals.obstacle(signal, split)
    }
    assert lacking == {"whole.pt": set(), "script.pt": {"surprise"}}.get(
        name, {"surprise", "mutants"}
    )
    (tmp_path / "p/uploads").mkdir()
    (tmp_path / name).rename(tmp_path / "p/uploads" / name)
    with pytest.raises(dp.DlprioError, match="upload of it is never opened"):
        session.configure({"model": {"spec": f"uploads/{name}"}})


TRANSFORMS = """
from torchvision import transforms as T
invert = T.Compose([T.Resize(4), T.ToTensor(), lambda x: 1 - x])
def augment():
    return T.Compose([T.RandomCrop(4), T.ToTensor()])
"""


def test_a_transform_and_a_feature_layer(tmp_path, folder):
    model = write_net(tmp_path, NET + TRANSFORMS)
    with pytest.raises(dp.DlprioError, match="transform is random"):
        logits_of(tmp_path, model, transform=model.replace("build", "augment"))
    with pytest.raises(dp.DlprioError, match=r'no layer "9" .* Its last are 0, 1'):
        logits_of(tmp_path, model, feature_layer="9")
    found = logits_of(
        tmp_path, model, transform=model.replace("build", "invert"), feature_layer="4"
    )
    assert list(found.argmin(axis=1)) == [0, 1, 2]
    signals = Session(tmp_path / "p").signals
    np.testing.assert_allclose(signals.get(OUTPUTS, "train").features, found)
    assert list(signals.get(PREVIEW, "train").seen_as[:3]) == [3, 4, 4]


@pytest.mark.slow
def test_live_objects_are_kept_so_that_another_process_opens_the_project(tmp_path, folder):
    class Local(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = colour_net()

        def forward(self, images):
            return self.inner(1 - images)

    prepare = transforms.Compose([transforms.ToTensor(), lambda image: 1 - image])
    subset = torch.utils.data.Subset(torchvision.datasets.ImageFolder(folder, prepare), [2, 0])
    pool = {"images": torch.tensor(coloured([1])).permute(0, 3, 1, 2) / 255, "ids": ["new"]}
    model = Local().train()
    dp.Project.create(tmp_path / "p", subset, pool, model, embedder="none")
    assert model.training and subset.dataset.transform is prepare
    command = [
        sys.executable,
        "-m",
        "dlprio_core.cli",
        "rank",
        tmp_path / "p",
        "--queue",
        "failures",
    ]
    assert subprocess.check_output(command, text=True).splitlines()[1].split(",")[2] == "green"
    signals = Session(tmp_path / "p").signals
    assert (list(signals.dataset.split("train").ids), signals.dataset.classes) == (
        NAMES[::-2],
        CLASSES,
    )


def test_a_refused_object_leaves_nothing_behind(tmp_path):
    normalised = torch.utils.data.TensorDataset(torch.randn(3, 3, 4, 4), torch.arange(3))
    with pytest.raises(dp.DlprioError, match="before normalising"):
        dp.Project.create(tmp_path / "p", normalised)
    with pytest.raises(dp.DlprioError, match="must be a path, a Dataset"):
        dp.Project.create(tmp_path, 3)
    assert not list(tmp_path.iterdir())


def test_each_data_set_numbers_its_own_classes(tmp_path, folder, monkeypatch):
    class Own(torch.utils.data.Dataset):
        classes, transform = ("green", "red"), transforms.ToTensor()

        def __len__(self):
            return 2

        def __getitem__(self, index):
            return {"image": self.transform(Image.open(folder / NAMES[index + 1])), "label": index}

    (folder / "red/empty.png").touch()
    train = torchvision.datasets.ImageFolder(folder)
    dp.Project.create(tmp_path / "p", train, Own(), colour_net(), embedder="none")
    signals = Session(tmp_path / "p").signals
    assert list(signals.dataset.labels("pool").class_indices) == [1, 2]
    assert signals.dataset.split("train").set_aside == [("red/empty.png", "it is empty")]
    monkeypatch.chdir(folder)
    dp.Project.create(tmp_path / "q", pd.DataFrame({"path": NAMES, "label": CLASSES}))
    assert list(Session(tmp_path / "q").dataset.split("train").ids) == NAMES


@pytest.mark.slow
def test_a_torchscript_model_is_fine_tuned_as_a_copy(tmp_path):
    truth = np.arange(30) % 3
    train = write_npz(tmp_path / "t.npz", images=coloured(truth), labels=truth, classes=CLASSES)
    with warnings.catch_warnings(action="ignore"):
        SAVERS["script.pt"](colour_net(), tmp_path / "script.pt")
    model = {"spec": str(tmp_path / "script.pt"), "trust": True}
    settings = {"train": {"source": str(train)}, "model": model, "embedder": {"name": "none"}}
    signals = Session.create(tmp_path / "p", settings | {"mutants": {"epochs": 1}}).signals
    mutants, outputs = signals.get(MUTANTS, "train"), signals.get(OUTPUTS, "train")
    assert not np.allclose(mutants.by_layer["output"].scores, outputs.scores)
    assert all(p.grad is None for p in signals.model.network().module.parameters())
