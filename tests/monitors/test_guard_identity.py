"""Which models a guard takes, and the guard files of each released format."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import dlprio_core as dp
from tests.monitors.test_guard import LEFT_NET, POOL, built
from tests.samples import TEXT_NET, coloured, sentences, write_net

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")  # scripts and int8, by torch
GUARDS = Path(__file__).with_name("guards")
DEEP_NET = """
import torch
from torch import nn

def build(seed=0):
    torch.manual_seed(seed)
    net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 16), nn.ReLU(),
                        nn.Linear(16, 3))
    for weight in net.parameters():
        weight.data *= 4
    return net.eval()
"""
build = built(DEEP_NET)[1]["build"]
IMAGES = coloured(np.arange(60) % 3, seed=1)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder, pool = tmp_path_factory.mktemp("identity"), {"images": coloured(np.arange(300) % 3)}
    project = dp.Project.create(folder / "p", None, pool, write_net(folder, DEEP_NET), None, "none")
    project._session.set({"relations": {"use": []}})
    return project.export_guard(folder / "guard")


def as_function(model):
    return lambda batch: model(batch)


def opaque(model):
    """As one behind ONNX Runtime: no module is seen to run."""
    first, _, _, second, _, last = model
    run = torch.nn.functional

    def forward(batch):
        hidden = run.conv2d(batch, *first.parameters()).relu().flatten(1)
        hidden = run.linear(hidden, *second.parameters()).relu()
        return run.linear(hidden, *last.parameters()).numpy()

    return forward


def nudged(model):
    model[-1].weight.data[0] *= 1.02
    return model


def with_layer(position, layer):
    model = build()
    model[position] = layer
    return model


SAME = {
    "loaded afresh": build,
    "double": lambda: build().double(),
    "half": lambda: build().half(),
    "bfloat16": lambda: build().bfloat16(),
    "saved in half": lambda: build().half().float(),
    "int8": lambda: torch.ao.quantization.quantize_dynamic(build(), {nn.Linear}),
    "channels last": lambda: build().to(memory_format=torch.channels_last),
    "scripted": lambda: torch.jit.script(build()),
    "wrapped": lambda: nn.Sequential(nn.Identity(), build()),
    "a function": lambda: as_function(build()),
    "opaque": lambda: opaque(build().half().float()),
}
OTHER = {
    "retrained": lambda: build(1),
    "retrained, in half": lambda: build(1).half(),
    "retrained, as a function": lambda: as_function(build(1)),
    "retrained, opaque": lambda: opaque(build(1)),
    "retrained, in int8": lambda: torch.ao.quantization.quantize_dynamic(build(1), {nn.Linear}),
    "fine-tuned, as a function": lambda: as_function(nudged(build())),
    "fine-tuned": lambda: nudged(build()),
    "fine-tuned and wrapped": lambda: nn.Sequential(nudged(build()), nn.PReLU(init=1.0)),
    "other code": lambda: with_layer(1, nn.Tanh()),
    "another architecture": lambda: built(LEFT_NET)[0],
}


@pytest.mark.parametrize("form", SAME)
def test_the_same_model_is_taken_in_any_form(file, form):
    results = dp.Guard(file, SAME[form]())(IMAGES)
    expected = build()(torch.tensor(IMAGES).permute(0, 3, 1, 2) / 255).softmax(1).detach()
    np.testing.assert_allclose([result.probabilities for result in results], expected, atol=0.06)
    assert np.mean([result.verdict == "accept" for result in results]) > 0.8


@pytest.mark.parametrize("form", OTHER)
def test_another_model_is_refused(file, form):
    with pytest.raises(dp.DlprioError, match=r"guards another model.*export the guard again"):
        dp.Guard(file, OTHER[form]())


def test_weights_that_are_replaced_under_a_guard_are_refused(file):
    guard = dp.Guard(file, model := build())
    model.load_state_dict(build().state_dict())
    assert guard(IMAGES[0]).prediction
    model.load_state_dict(build(1).state_dict())
    with pytest.raises(dp.DlprioError, match="other weights"):
        guard(IMAGES[0])


def test_a_guard_that_has_gone_leaves_no_hook_on_its_model(file):
    dp.Guard(file, model := build())(IMAGES)
    assert not any(layer._forward_pre_hooks for layer in model.modules())


def test_a_model_with_a_fixed_size_of_batch_still_runs(file, caplog):
    model = build()
    guard = dp.Guard(file, lambda batch: model(batch.reshape(4, 3, 8, 8)))
    assert len(guard(IMAGES[:4])) == 4 and "could not try the model" in caplog.text


def test_a_text_model_that_knows_only_its_own_words_is_told_by_its_weights(tmp_path):
    topics, closed = ["food", "sport"] * 20, TEXT_NET.replace(" if word in WORDS", "")
    train, spec = {"texts": sentences(topics), "labels": topics}, write_net(tmp_path, closed)
    project = dp.Project.create(tmp_path / "p", train, None, spec, None, "none")
    file, (model, names) = project.export_guard(tmp_path / "guard"), built(closed)
    assert dp.Guard(file, model, prepare=names["tokenize"])("goal team").verdict == "accept"
    model[0].weight.data[3] = 0.5
    with pytest.raises(dp.DlprioError, match="other weights"):
        dp.Guard(file, model, prepare=names["tokenize"])


def test_a_model_that_ran_elsewhere_is_told_by_its_last_layer(tmp_path):
    generator = np.random.default_rng(0)
    own, other = generator.normal(size=(2, 12, 4))
    features = np.maximum(generator.normal(size=(600, 12)), 0) * (np.arange(12) > 0)
    pool = {"logits": features @ own + 1, "features": features}
    file = dp.Project.create(tmp_path / "p", None, pool).export_guard(tmp_path / "guard")
    guard = dp.Guard(file, lambda given: (np.float16(given @ own + 1), given))
    foreign = 10 * np.eye(12)  # the first wakes a feature that the project never saw
    assert {guard(row[None])[0].verdict for row in foreign} == {"reject"} and guard(features)
    with pytest.raises(dp.DlprioError, match=r"another model.*last layer"):
        dp.Guard(file, lambda given: (given @ other + 1, given))(features[:5])


@pytest.mark.parametrize("file", sorted(GUARDS.glob("*.safetensors")), ids=lambda path: path.stem)
def test_a_released_guard_file_says_what_it_did(file):
    recorded = json.loads((GUARDS / f"{file.stem[:8]}.json").read_text())[file.name]
    results = dp.Guard(file, built(LEFT_NET)[0])(POOL[: len(recorded)])
    assert [[r.prediction, r.verdict, r.reason][: len(recorded[0])] for r in results] == recorded
