"""Checkpoints, links, and libraries' models for other tasks."""

import argparse

import pytest
import torch
from safetensors.torch import save_file

import dlprio_core as dp
from dlprio_core.core.files import key_of
from dlprio_core.core.settings import ModelSettings
from dlprio_core.insights.checks import warnings_for
from dlprio_core.models.loading import hub
from dlprio_core.models.loading.spec import Code, ModelSpec
from dlprio_core.web.server.roots import Roots
from tests.models import pipelines
from tests.models.pipelines import GRU, TEXTS, Pipeline, bert, own_code, pictures, saved, table


@pytest.fixture
def gru(tmp_path):
    """Return a pipeline whose code alone gives other outputs; its weights; and other weights."""
    pipeline, state = pipelines.own_gru(tmp_path), own_code(tmp_path, GRU)[1].state_dict()
    other = own_code(tmp_path, GRU.replace("manual_seed(", "manual_seed(1 + "))[1].state_dict()
    return pipeline, state, other


def prefixed(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def test_a_running_average_beside_the_weights_is_named_and_can_be_chosen(tmp_path, gru):
    pipeline, state, other = gru
    averaged = prefixed("module.", state) | {"n_averaged": torch.tensor(4)}
    torch.save({"model": other, "model_ema": averaged, "step": 9}, file := tmp_path / "w.pt")
    (warning,) = warnings_for(pipeline.scanned(tmp_path / "p", weights=file))
    assert "(model, model_ema), and model is loaded" in warning and "--weights-key" in warning
    with pytest.raises(dp.DlprioError, match="holds only model, model_ema, step"):
        pipeline.scanned(tmp_path / "q", weights=file, weights_key="ema")
    pipeline.check(
        signals := pipeline.scanned(tmp_path / "q", weights=file, weights_key="model_ema")
    )
    assert not warnings_for(signals)


def test_two_sets_of_weights_with_no_usual_name_are_refused(tmp_path, gru):
    pipeline, state, other = gru
    save_file(prefixed("pupil.", other) | prefixed("tutor.", state), tmp_path / "w.safetensors")
    pipeline.options["weights"] = tmp_path / "w.safetensors"
    with pytest.raises(dp.DlprioError, match=r"2 sets of weights \(pupil, tutor\)"):
        pipeline.scanned(tmp_path / "p")
    pipeline.check(pipeline.scanned(tmp_path / "p", weights_key="tutor"))


def test_a_checkpoint_in_the_format_before_zip_loads_without_running(tmp_path, gru):
    class Planted:
        def __reduce__(self):
            return (open, (str(tmp_path / "ran"), "w"))

    pipeline, state, _ = gru
    content = {"params": state, "options": argparse.Namespace(seen={1}), "hook": Planted()}
    torch.save(content, tmp_path / "w.pt", _use_new_zipfile_serialization=False)
    pipeline.check(pipeline.scanned(tmp_path / "p", weights=tmp_path / "w.pt"))
    assert not (tmp_path / "ran").exists()


def test_a_links_name_gives_the_format(tmp_path, gru):
    pipeline, state, _ = gru
    save_file(state, weights := tmp_path / "w.safetensors")
    for number, link in enumerate([weights, pipeline.source, tmp_path / "net.py"]):
        link.symlink_to(link.rename(tmp_path / f"blob{number}"))
    pipeline.check(pipeline.scanned(tmp_path / "p", weights=weights))


def test_both_ends_of_such_a_link_must_lie_in_the_allowed_folders(tmp_path):
    for folder in ("in", "out"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "blob").touch()
    allowed = {}
    for ends in (("in", "in"), ("in", "out"), ("out", "in")):
        (link := tmp_path / ends[0] / f"{ends[1]}.csv").symlink_to(tmp_path / ends[1] / "blob")
        allowed[ends] = Roots([tmp_path / "in"]).allows(link)
    assert [ends for ends, is_allowed in allowed.items() if is_allowed] == [("in", "in")]


def test_settings_that_are_not_given_leave_a_models_key():
    code = Code("resnet18", library="timm")
    plain = {"feature_layer": "", "sample_rate": 0, "seconds": 0, "size": [], "channels": 0}
    expected = key_of([code.key()], None, plain | {"mean": [], "std": []})
    assert ModelSpec(code, None, None, None, ModelSettings()).key() == expected
    assert ModelSpec(code, None, None, None, ModelSettings(output="1")).key() != expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("head", "config", "message"),
    [
        ("TokenClassification", {}, "named-entity recognition"),
        ("QuestionAnswering", {}, "question answering"),
        ("MaskedLM", {}, "no trained head"),
        ("SequenceClassification", {"problem_type": "multi_label_classification"}, "multi-label"),
        ("SequenceClassification", {"problem_type": "regression"}, "--task regression"),
        ("SequenceClassification", {"num_labels": 1}, "--task regression"),
    ],
)
def test_a_hugging_face_model_for_another_task_is_refused_by_name(tmp_path, head, config, message):
    pipeline = Pipeline(table(tmp_path, text=TEXTS), bert(tmp_path, head, **config)[0], [])
    with pytest.raises(dp.DlprioError, match=message):
        pipeline.scanned(tmp_path / "p")
    if "--task" in message:
        assert pipeline.scanned(tmp_path / "p", task="regression").dataset.classes == []


@pytest.mark.slow
def test_a_pretrained_language_model_takes_a_classifiers_weights(tmp_path):
    pipeline = pipelines.hf_text(tmp_path)
    weights = (tmp_path / "hf/model.safetensors").rename(tmp_path / "tuned.safetensors")
    bert(tmp_path, "MaskedLM")
    pipeline.check(pipeline.scanned(tmp_path / "p", weights=weights))
    with pytest.raises(dp.DlprioError, match=r"does not fit this model\. Missing keys"):
        pipeline.scanned(tmp_path / "q", weights=tmp_path / "hf/model.safetensors")


@pytest.mark.slow
def test_a_librarys_detector_or_segmenter_is_refused_by_name(tmp_path):
    pictures(tmp_path / "data")
    detector = saved(tmp_path, hub.library().YolosConfig(architectures=["YolosForObjectDetection"]))
    for spec, task in {
        detector: "object detection",
        "torchvision:ssd300_vgg16": "object detection",
        "torchvision:fcn_resnet50": "segmentation",
    }.items():
        with pytest.raises(dp.DlprioError, match=f"a model for {task}"):
            Pipeline(tmp_path / "data", spec, []).scanned(tmp_path / "p")
