"""Turning texts into a model's arguments, whatever shape its tokenizer has."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.data.modalities.pairs import halves_of
from dlprio_core.models.loading import hub


def takes_pairs(tokenizer: Callable[..., Any] | None) -> bool:
    """Return whether it is one of Hugging Face's, which all take a second text."""
    return hasattr(tokenizer, "model_max_length")


def _for_batches(
    tokenizer: Callable[..., Any], example: str, module: nn.Module
) -> Callable[..., Any]:
    """Make a user's tokenizer take a list of texts, even if it was written for one text."""
    if hasattr(tokenizer, "model_max_length"):
        return hub.batch_tokenizer(tokenizer, module)
    with suppress(Exception):  # whatever a function for one text raises when it is given a list
        tried = tokenizer([example] * 3)
        parts = tried.values() if isinstance(tried, Mapping) else tried
        first = next(iter(parts)) if isinstance(tried, Mapping | tuple) else tried
        if len(first) == 3 and np.ndim(first[0]):
            return tokenizer
    return lambda texts: _collated([tokenizer(text) for text in texts])


def _collated(each: list[Any]) -> Any:
    """Gather each text's tokens into one batch's."""
    if isinstance(each[0], Mapping):
        return {key: _collated([tokens[key] for tokens in each]) for key in each[0]}
    if isinstance(each[0], tuple):
        return tuple(_collated(list(part)) for part in zip(*each, strict=True))
    return [ids[0] if np.ndim(ids) > 1 and len(ids) == 1 else ids for ids in each]


class Tokens:
    """Collates and pads as well. `example` is any text that the tokenizer can take."""

    def __init__(
        self, tokenizer: Callable[..., Any], example: str, module: nn.Module, pairs: bool = False
    ) -> None:
        self._tokenize = _for_batches(tokenizer, example, module)
        self._pairs = pairs
        tables = (m for m in module.modules() if isinstance(m, nn.Embedding | nn.EmbeddingBag))
        self._padding = getattr(next(tables, None), "padding_idx", None) or 0

    def _tensor(self, value: Any, device: torch.device | None) -> Any:
        if isinstance(value, list) and value and np.ndim(value[0]):
            rows = [torch.as_tensor(ids if len(ids) else [self._padding]) for ids in value]
            value = pad_sequence(rows, batch_first=True, padding_value=self._padding)
        return torch.as_tensor(value).to(device)

    def shapes(self, text: str) -> tuple[torch.Size, ...]:
        """Return the shape of each of the model's arguments for this text alone."""
        arguments, named = self([text], None)
        return tuple(tensor.shape for tensor in (*arguments, *named.values()))

    def __call__(
        self, texts: list[str], device: torch.device | None
    ) -> tuple[list[Any], dict[str, Any]]:
        """Return the model's positional and named arguments for these texts."""
        try:
            if self._pairs:
                firsts, seconds = zip(*map(halves_of, texts), strict=True)
                tokens = self._tokenize(list(firsts), list(seconds))
            else:
                tokens = self._tokenize(texts)
            if isinstance(tokens, Mapping):
                return [], {key: self._tensor(value, device) for key, value in tokens.items()}
            parts = tokens if isinstance(tokens, tuple) else [tokens]
            return [self._tensor(part, device) for part in parts], {}
        except Exception as error:
            raise DlprioError(
                f"The tokenizer failed: {describe(error)}. It must turn texts into token ids."
            ) from error
