"""Hugging Face's classifiers and tokenizers, by name or from a local folder."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.models.loading.weights import State
from dlprio_core.models.loading.zoo import Loaded, distinct

MOST_TOKENS = 512
TASKS = {"text": "Sequence", "image": "Image", "audio": "Audio"}
TAKES = {"pixel_values": "images", "input_ids": "text"}
TAKES |= {"input_values": "audio", "input_features": "audio"}
_HEAD = re.compile(r"(^|\.)(classifier|score)\.(.*\.)?weight$")


def library() -> Any:
    """Import transformers, without its progress bars and loading reports."""
    import transformers

    transformers.utils.logging.disable_progress_bar()
    transformers.utils.logging.set_verbosity_error()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    return transformers


@contextmanager
def _loading(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's clients share no base class
        raise DlprioError(
            f"{what} could not be loaded ({describe(error)}). Check its name, and the network."
        ) from error


def classifier(name: str, modality: str, state: State | None) -> Loaded:
    """Load a classifier. With `state`, its head is as wide as that one's."""
    transformers, options = library(), {}
    heads = [value for key, value in (state or {}).items() if _HEAD.search(key)]
    with _loading(f"The {modality} classifier hf:{name}"):
        if heads and len(heads[-1]) != transformers.AutoConfig.from_pretrained(name).num_labels:
            options = {"num_labels": len(heads[-1]), "ignore_mismatched_sizes": True}
        auto = getattr(transformers, f"AutoModelFor{TASKS[modality]}Classification")
        module, report = auto.from_pretrained(name, output_loading_info=True, **options)
        bare = Path(name).is_dir() and not list(Path(name).glob("*processor_config.json"))
        prepare, rate = (None, 0) if bare else _preprocessing(name, modality)
    if report["missing_keys"] and state is None:
        raise DlprioError(
            f"hf:{name} has no trained head for classifying, so its outputs would be random. "
            "Give a fine-tuned model, or its weights."
        )
    names = [str(module.config.id2label[index]) for index in range(module.config.num_labels)]
    unnamed = len(names) < 2 or re.fullmatch(r"LABEL_\d+", names[0])
    return Loaded(module.float(), prepare, [] if unnamed else [distinct(names)], rate)


def _preprocessing(name: str, modality: str) -> tuple[Callable[..., Any] | None, int]:
    if modality == "image":
        processor = library().AutoImageProcessor.from_pretrained(name)
        return lambda image: processor(image, return_tensors="pt")["pixel_values"][0], 0
    if modality == "audio":
        extractor = library().AutoFeatureExtractor.from_pretrained(name)
        rate = extractor.sampling_rate
        return partial(extractor, sampling_rate=rate, return_tensors="pt"), rate
    return None, 0


def backbone(name: str, inputs: str, device: torch.device) -> Any:
    """Load a model without its head, as an embedder of these inputs."""
    net = library().AutoModel.from_pretrained(name, dtype=torch.float32).eval().to(device)
    if TAKES.get(net.main_input_name) != inputs:
        raise DlprioError(f'The embedder "{name}" does not take {inputs}.')
    return net


def tokenizer(name: str) -> Any:
    with _loading(f"The tokenizer hf:{name}"):
        return library().AutoTokenizer.from_pretrained(name)


def batch_tokenizer(
    loaded: Any, module: nn.Module, most: int = MOST_TOKENS
) -> Callable[[list[str]], Any]:
    positions = getattr(getattr(module, "config", None), "max_position_embeddings", None) or most
    length = min(loaded.model_max_length, most, positions if positions >= most else positions - 2)
    return partial(loaded, padding=True, truncation=True, max_length=length, return_tensors="pt")
