"""Hugging Face's classifiers and tokenizers, by name or from a local folder."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import nn

from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.core.settings import ModelSettings
from dlprio_core.models.loading import other_tasks
from dlprio_core.models.loading.weights import Checkpoint, own_part, shortened
from dlprio_core.models.loading.zoo import Loaded, distinct

MOST_TOKENS = 512
TASKS = {"text": "Sequence", "image": "Image", "audio": "Audio"}
TAKES = {"pixel_values": "images", "input_ids": "text"}
TAKES |= {"input_values": "audio", "input_features": "audio"}
_HEAD = re.compile(r"(^|\.)(classifier|classification_head|score)\.(.*\.)?weight$")
PLAIN = {"dtype": torch.float32, "use_kernels": False}
"""On a GPU, the library would otherwise download compiled layers from the hub, and run them."""
_OPTIONS = {"output_loading_info": True, **PLAIN}
OTHER_HEADS = {
    "TokenClassification": other_tasks.TAGGING,
    "ObjectDetection": other_tasks.DETECTION,
    "Segmentation": other_tasks.SEGMENTATION,
    "QuestionAnswering": other_tasks.ANSWERING,
    "QuestionAnsweringSimple": other_tasks.ANSWERING,
    "MultipleChoice": "multiple-choice questions",
    "DepthEstimation": "depth estimation",
    "PoseEstimation": "pose estimation",
    "VideoClassification": "video classification",
    "AudioFrameClassification": "the classification of frames",
    "XVector": "speaker verification",
}
"""The task of an architecture, by the end of its name."""
PRETRAINING_HEADS = {
    "CausalLM": other_tasks.GENERATION,
    "LMHeadModel": other_tasks.GENERATION,
    "ConditionalGeneration": other_tasks.GENERATION,
    "EncoderDecoderModel": other_tasks.GENERATION,
    "MTModel": "translation",
    "MaskedLM": "filling in masked words, with no trained head for classifying",
    "CTC": other_tasks.TRANSCRIPTION,
}
"""The same, of those from which classifiers are commonly fine-tuned."""


def library() -> Any:
    """Import transformers, without its progress bars and loading reports."""
    import transformers

    transformers.utils.logging.disable_progress_bar()
    transformers.utils.logging.set_verbosity_error()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    return transformers


@contextmanager
def _loading(what: str, name: str) -> Iterator[None]:
    try:
        yield
    except DlprioError:
        raise
    except Exception as error:  # the hub's clients share no base class
        fetched = isinstance(error, OSError) and not Path(name).is_dir()
        advice = " Check its name, and the network." if fetched else ""
        raise DlprioError(f"{what} could not be loaded ({describe(error)}).{advice}") from error


def _refuse_other_task(name: str, config: Any, tasks: dict[str, str]) -> None:
    for architecture in config.architectures or []:
        for ending, task in tasks.items():
            if architecture.endswith(ending):
                raise other_tasks.OtherTaskError(task, f"hf:{name} is a {architecture}")


def _with_weights(auto: Any, config: Any, checkpoint: Checkpoint) -> tuple[Any, str]:
    """Build a classifier with the user's weights, and a head as wide as theirs; and any warning."""
    with torch.device("meta"):
        outline = auto.from_config(config)
    own = own_part(checkpoint.state, outline.state_dict())
    heads = [value for key, value in own.items() if _HEAD.search(key)]
    if heads and len(heads[-1]) != config.num_labels:
        config.num_labels, config.problem_type = len(heads[-1]), None
    # The library saves some layers under other names than they have, and only it can map them.
    module, report = type(outline).from_pretrained(
        None, config=config, state_dict=dict(own), ignore_mismatched_sizes=True, **_OPTIONS
    )
    faults = [
        f"{kind.capitalize()} keys: {', '.join(sorted(map(str, report[f'{kind}_keys'])))}."
        for kind in ("missing", "unexpected", "mismatched")
        if report[f"{kind}_keys"]
    ]
    if faults:
        raise checkpoint.misfit(outline.state_dict(), shortened(faults))
    return module, checkpoint.warning(own)


def _module(name: str, modality: str, checkpoint: Checkpoint | None) -> tuple[Any, str]:
    config = library().AutoConfig.from_pretrained(name)
    auto = getattr(library(), f"AutoModelFor{TASKS[modality]}Classification")
    if checkpoint is None or type(config) not in auto._model_mapping:
        _refuse_other_task(name, config, OTHER_HEADS | PRETRAINING_HEADS)
    if type(config) not in auto._model_mapping:
        raise DlprioError(
            f"hf:{name} is a {config.model_type} model, and no {modality} classifier."
        )
    if checkpoint:
        try:
            return _with_weights(auto, config, checkpoint)
        except DlprioError:
            _refuse_other_task(name, config, OTHER_HEADS)
            raise
    module, report = auto.from_pretrained(name, **_OPTIONS)
    if report["missing_keys"]:
        raise DlprioError(
            f"hf:{name} has no trained head for classifying, so its outputs would be random. "
            "Give a fine-tuned model, or its weights."
        )
    return module, ""


def classifier(
    name: str, modality: str, checkpoint: Checkpoint | None, settings: ModelSettings
) -> Loaded:
    """Load a model that gives each item one row of scores, with its own preprocessing."""
    with _loading(f"The {modality} classifier hf:{name}", name):
        module, warning = _module(name, modality, checkpoint)
        bare = Path(name).is_dir() and not list(Path(name).glob("*processor_config.json"))
        prepare, rate = (None, 0) if bare else _preprocessing(name, modality, settings)
    config = module.config
    names = [str(config.id2label[index]) for index in range(config.num_labels)]
    unnamed = len(names) < 2 or re.fullmatch(r"LABEL_\d+", names[0])
    namings = [] if unnamed else [distinct(names)]
    return Loaded(module.float(), prepare, namings, rate, warning=warning)


def _image_preprocessing(name: str, settings: ModelSettings) -> Callable[..., Any] | None:
    """Return the model's processor, with only those steps replaced that the settings give."""
    if settings.size and settings.mean and settings.std:
        return None
    processor = library().AutoImageProcessor.from_pretrained(name)
    if settings.mean or settings.std:
        if not getattr(processor, "do_normalize", False):
            processor.image_mean, processor.image_std, processor.do_normalize = 0.0, 1.0, True
        for own, given in (("image_mean", settings.mean), ("image_std", settings.std)):
            if given:
                setattr(processor, own, tuple(given) if len(given) > 1 else given[0])
    if settings.size:
        processor.do_resize = processor.do_center_crop = False

    def prepare(image: Image.Image) -> torch.Tensor:
        if size := settings.size:
            image = image.resize((size[-1], size[0]), Image.Resampling.BILINEAR)
        pixels: torch.Tensor = processor(image, return_tensors="pt")["pixel_values"][0]
        return pixels

    return prepare


def _preprocessing(
    name: str, modality: str, settings: ModelSettings
) -> tuple[Callable[..., Any] | None, int]:
    if modality == "image":
        return _image_preprocessing(name, settings), 0
    if modality == "audio":
        extractor = library().AutoFeatureExtractor.from_pretrained(name)
        rate = extractor.sampling_rate
        return partial(extractor, sampling_rate=rate, return_tensors="pt"), rate
    return None, 0


def backbone(name: str, inputs: str, device: torch.device) -> Any:
    """Load a model without its head, as an embedder of these inputs."""
    net = library().AutoModel.from_pretrained(name, **PLAIN).eval().to(device)
    if TAKES.get(net.main_input_name) != inputs:
        raise DlprioError(f'The embedder "{name}" does not take {inputs}.')
    return net


def tokenizer(name: str) -> Any:
    with _loading(f"The tokenizer hf:{name}", name):
        return library().AutoTokenizer.from_pretrained(name)


def batch_tokenizer(loaded: Any, module: nn.Module, most: int = MOST_TOKENS) -> Callable[..., Any]:
    positions = getattr(getattr(module, "config", None), "max_position_embeddings", None) or most
    length = min(loaded.model_max_length, most, positions if positions >= most else positions - 2)
    pads = getattr(loaded, "pad_token", "") is not None
    return partial(loaded, padding=pads, truncation=True, max_length=length, return_tensors="pt")
