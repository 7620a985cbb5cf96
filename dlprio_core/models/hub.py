"""Hugging Face's text classifiers and tokenizers, by name or from a local folder."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch import nn

from dlprio_core.errors import DlprioError, describe

MOST_TOKENS = 512


def library() -> Any:
    """transformers, without its progress bars and loading reports."""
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


def text_classifier(name: str, has_weights: bool) -> nn.Module:
    with _loading(f"The text classifier hf:{name}"):
        auto = library().AutoModelForSequenceClassification
        module, report = auto.from_pretrained(name, output_loading_info=True)
    if report["missing_keys"] and not has_weights:
        raise DlprioError(
            f"hf:{name} has no trained head for classifying text, so its outputs would be random. "
            "Give a fine-tuned model."
        )
    return module.float()


def class_names(module: nn.Module) -> list[str]:
    config: Any = module.config
    names = [str(config.id2label[index]) for index in range(config.num_labels)]
    return [] if len(names) < 2 or re.fullmatch(r"LABEL_\d+", names[0]) else names


def tokenizer(name: str) -> Any:
    with _loading(f"The tokenizer hf:{name}"):
        return library().AutoTokenizer.from_pretrained(name)


def batch_tokenizer(
    loaded: Any, module: nn.Module, most: int = MOST_TOKENS
) -> Callable[[list[str]], Any]:
    positions = getattr(getattr(module, "config", None), "max_position_embeddings", None) or most
    length = min(loaded.model_max_length, most, positions if positions >= most else positions - 2)
    return partial(loaded, padding=True, truncation=True, max_length=length, return_tensors="pt")
