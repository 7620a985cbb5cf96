"""How inputs reach a model, and how its scores are found in what it returns."""

import numpy as np
import pytest
import torch
from torchvision import transforms

import dlprio_core as dp
from dlprio_core.core.arrays import softmax
from dlprio_core.data.modalities.pairs import Pair, halves_of
from dlprio_core.insights.checks import model_notes, warnings_for
from dlprio_core.models.networks import results
from dlprio_core.models.networks.texts import TextNetwork
from dlprio_core.monitors.relations import follow_ups
from dlprio_core.session import Session
from dlprio_core.signals.outputs import OUTPUTS
from tests.models import pipelines
from tests.models.pipelines import GRU, TEXTS, Pipeline, bert, own_code, pictures, table

HEADS = """
import collections
import torch
from torch import nn

Both = collections.namedtuple("Both", "hidden answer")

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.body, self.side = nn.Linear(3, 7), nn.Linear(7, 4)
        nn.init.constant_(self.side.bias, 2)
        self.head = nn.Sequential(nn.Linear(7, 5), nn.Linear(5, 2))

    def forward(self, images):
        features = self.body(images.mean(dim=(2, 3)))
        logits, side = self.head(features), self.side(features)
        self.scores = logits
        return RESULT
"""


def returning(folder, result):
    spec, net, _ = own_code(folder, HEADS.replace("RESULT", result))
    expected = []
    for image in pictures(folder / "data"):
        net(transforms.ToTensor()(image)[None])
        expected.append(net.scores)
    return Pipeline(folder / "data", spec, expected)


def guard_of(folder, model, **options):
    dp.Project.open(folder).export_guard(folder / "guard.safetensors")
    return dp.Guard(folder / "guard.safetensors", model, **options)


@pytest.mark.parametrize(
    "result",
    [
        "features, logits",
        "logits, features",
        "logits, side",
        "logits.sum(), logits",
        "[images, features, logits]",
        "Both(features, logits)",
        "{'embedding': features, 'y': logits}",
        "{'aux': side, 'out': logits}",
    ],
)
def test_the_scores_are_found_among_several_results(tmp_path, result):
    pipeline = returning(tmp_path, result)
    pipeline.check(pipeline.scanned(tmp_path / "p"))


@pytest.mark.slow
def test_the_scores_of_an_exported_program_are_found_too(tmp_path):
    pixels = torch.rand(5, 3, 4, 4).mul(255).round() / 255
    net = own_code(
        tmp_path, HEADS.replace("self.scores = logits", "").replace("RESULT", "features, logits")
    )[1]
    torch.export.save(torch.export.export(net, (pixels[:3],)), file := tmp_path / "net.pt2")
    pipeline = Pipeline({"images": pixels}, str(file), [net(pixels)[1]], {"trust": True})
    pipeline.check(pipeline.scanned(tmp_path / "p"))


def test_two_heads_are_told_apart_by_a_setting(tmp_path):
    pipeline = returning(tmp_path, "{'colour': side, 'shape': logits}")
    with pytest.raises(dp.DlprioError, match=r'"colour" \(4 per item\), "shape" .*--output'):
        pipeline.scanned(tmp_path / "p")
    with pytest.raises(dp.DlprioError, match='is "size", but the model returns "colour'):
        pipeline.scanned(tmp_path / "p", output="size")
    pipeline.check(pipeline.scanned(tmp_path / "p", output="shape"))
    pipeline = returning(tmp_path, "side, logits")
    assert 'of which "0" is read' in model_notes(pipeline.scanned(tmp_path / "q"))[0]
    pipeline.check(pipeline.scanned(tmp_path / "r", output=1))


@pytest.mark.parametrize(
    ("result", "task"),
    [
        ("[{'boxes': row, 'scores': row} for row in side]", "object detection"),
        ("{'logits': logits, 'pred_boxes': side}", "object detection"),
        ("{'out': images, 'aux': images}", "segmentation"),
        ("images.flatten(2), [features]", "object detection"),
        ("side.sigmoid()", "multi-label"),
        ("['a cat'] * len(images)", "text generation"),
    ],
)
def test_own_code_for_another_task_is_refused_by_that_name(tmp_path, result, task):
    with pytest.raises(dp.DlprioError, match=f"a model for {task}"):
        returning(tmp_path, result).scanned(tmp_path / "p")


@pytest.mark.parametrize(
    ("ending", "task"),
    [
        (")", "named-entity"),
        (").unbind(-1)", "question answering"),
        (").argmax(2).tolist()", "named-entity"),
    ],
)
def test_own_code_that_scores_each_token_is_refused_by_name(tmp_path, ending, task):
    spec = own_code(tmp_path, GRU.replace("[:, -1])", ending))[0]
    with pytest.raises(dp.DlprioError, match=task):
        Pipeline(table(tmp_path, text=TEXTS), spec, []).scanned(tmp_path / "p")


def test_sigmoids_are_class_scores_if_the_task_is_named(tmp_path):
    pipeline = returning(tmp_path, "side.sigmoid()")
    assert len(pipeline.scanned(tmp_path / "p", task="classification").dataset.classes) == 4


def stretched(mean, std):
    steps = transforms.Resize((40, 36)), transforms.ToTensor(), transforms.Normalize(mean, std)
    return transforms.Compose(steps)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "mean", "std"),
    [
        (pipelines.timm_image, 0.5, 0.5),
        (pipelines.torchvision_image, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        (pipelines.hf_image, 0.5, 0.5),
    ],
)
def test_a_size_leaves_a_librarys_normalisation(tmp_path, kind, mean, std):
    pipeline = kind(tmp_path, stretched(mean, std))
    pipeline.check(pipeline.scanned(tmp_path / "p", size=(40, 36)))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [pipelines.timm_image, pipelines.hf_image])
def test_a_mean_leaves_a_librarys_size_and_std(tmp_path, kind):
    pipeline = kind(tmp_path)
    usual, own = (pipeline.scanned(tmp_path / f"p{len(m)}", mean=m) for m in ([], [0.25]))
    before, after = (
        np.array(each.model.network().read(each.dataset.split("pool"), np.arange(2)))
        for each in (usual, own)
    )
    np.testing.assert_allclose(after, before + (0.5 - 0.25) / 0.5, atol=1e-5)


@pytest.mark.slow
def test_a_title_is_joined_to_its_text_unless_they_are_called_a_pair(tmp_path):
    spec, net, tokenizer = bert(tmp_path)
    source = table(tmp_path, title=TEXTS[::-1], text=TEXTS)
    rows = list(zip(TEXTS[::-1], TEXTS, strict=True))
    keys = set()
    for pair, given in (("auto", [["\n".join(row)] for row in rows]), ("yes", rows)):
        expected = [net(**tokenizer(*texts, return_tensors="pt")) for texts in given]
        pipeline = Pipeline(source, spec, expected)
        pipeline.check(signals := pipeline.scanned(tmp_path / pair, pair=pair))
        keys.add(signals.dataset.split("pool").key)
    assert len(keys) == 1
    assert signals.dataset.split("pool").inputs.text(0) == "\n".join(rows[0])


def test_a_relation_keeps_a_pairs_texts_apart():
    pair = Pair.of("One\nTwo", "Three")
    (changed,) = follow_ups(dp.relation("lowercase", 1).manipulate, [pair], "text")
    assert halves_of(changed) == ("one\ntwo", "three")


def check_guard(guard, inputs, expected):
    found = [result.probabilities for result in guard(inputs)]
    np.testing.assert_allclose(found, softmax(expected), atol=1e-4)


@pytest.mark.slow
def test_a_guard_takes_pairs(tmp_path):
    spec, net, tokenizer = bert(tmp_path)
    source = table(tmp_path, sentence1=TEXTS, sentence2=TEXTS[::-1])
    outputs = Pipeline(source, spec, []).scanned(tmp_path / "p").get(OUTPUTS, "pool")
    guard = guard_of(tmp_path / "p", net, prepare=tokenizer)
    check_guard(guard, list(zip(TEXTS, TEXTS[::-1], strict=True)), outputs.scores)


def test_a_guard_pads_no_more_than_its_project_did(tmp_path):
    signals = pipelines.own_gru(tmp_path).scanned(tmp_path / "p")
    assert "only texts of equal length" in model_notes(signals)[0]
    _, net, names = own_code(tmp_path, GRU)
    guard = guard_of(tmp_path / "p", net, prepare=names["tokenize"])
    check_guard(guard, TEXTS, signals.get(OUTPUTS, "pool").scores)


def test_a_guard_reads_the_result_that_its_project_did(tmp_path):
    outputs = returning(tmp_path, "features, logits").scanned(tmp_path / "p").get(OUTPUTS, "pool")
    net = own_code(tmp_path, HEADS.replace("RESULT", "features, logits"))[1]
    check_guard(guard_of(tmp_path / "p", net), pictures(tmp_path / "data"), outputs.scores)


@pytest.mark.slow
def test_outputs_that_were_cached_with_padding_are_computed_again_once(tmp_path, monkeypatch):
    pipeline = pipelines.own_gru(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(TextNetwork, "adapt", lambda *_: None)
        pipeline.scanned(tmp_path / "p").get(OUTPUTS, "pool")
    keys = set()
    for session in (Session(tmp_path / "p"), Session(tmp_path / "p")):
        session.scan()
        pipeline.check(session.signals)
        keys.add(session.signals.model.key)
    assert len(keys) == 1


def test_a_model_that_ignores_padding_keeps_whole_batches(tmp_path):
    last = "[torch.arange(len(ids)), (ids > 0).sum(dim=1) - 1]"
    spec = own_code(tmp_path, GRU.replace("[:, -1]", last))[0]
    signals = Pipeline(table(tmp_path, text=TEXTS), spec, []).scanned(tmp_path / "p")
    assert len(signals.model.network().groups(TEXTS)) == 1


def test_a_model_that_needs_padding_and_minds_it_is_warned_of(tmp_path):
    windows = "self.words(ids).unfold(1, 3, 1).mean(dim=3)"
    spec = own_code(tmp_path, GRU.replace("self.words(ids)", windows))[0]
    signals = Pipeline(table(tmp_path, text=TEXTS), spec, []).scanned(tmp_path / "p")
    assert "pad them as in training" in warnings_for(signals)[0]


def test_a_deep_layer_as_wide_as_the_scores_does_not_make_them_features():
    sizes = [(8, 4), (4, 8), (8, 16), (16, 4), (16, 2)]
    module = torch.nn.ModuleList(torch.nn.Linear(*size) for size in sizes)
    result = torch.zeros(3, 4), torch.zeros(3, 2)
    name, _ = results.choose_part(result, 3, False, module, "image")
    assert results.part_named(result, name) is result[0]
