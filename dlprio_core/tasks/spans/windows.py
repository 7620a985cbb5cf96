"""Running a transformer on texts of any length, and reading its result for each word."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from dlprio_core.core.arrays import FloatArray, chunks
from dlprio_core.core.errors import DlprioError
from dlprio_core.tasks.spans.words import Words

MOST_TOKENS, AT_ONCE = 512, 16


@torch.no_grad()
def by_word(
    net: Any,
    tokenizer: Any,
    read: Callable[[Any], torch.Tensor],
    texts: Sequence[str],
    every: Sequence[Words],
) -> list[FloatArray]:
    """Return for each text what its words' first sub-words give; zeros for a word without one.

    A long text goes in windows that overlap, and a word is read where it is furthest from an edge.
    """
    if not tokenizer.is_fast:
        raise DlprioError("The model's tokenizer gives no offsets, so it cannot mark spans.")
    positions = getattr(net.config, "max_position_embeddings", MOST_TOKENS + 2) - 2
    length = min(tokenizer.model_max_length, MOST_TOKENS, positions)
    asked = {
        "return_offsets_mapping": True,
        "return_overflowing_tokens": True,
        "stride": length // 4,
    }
    windows = tokenizer(
        list(texts), truncation=True, max_length=length, padding=True, return_tensors="pt", **asked
    )
    offsets, homes = (
        windows.pop(key).numpy() for key in ("offset_mapping", "overflow_to_sample_mapping")
    )
    found: dict[int, FloatArray] = {}
    margins = [np.full(len(words.starts), -1) for words in every]
    for some in chunks(np.arange(len(homes)), AT_ONCE):
        given = {key: value[some].to(net.device) for key, value in windows.items()}
        for window, values in zip(some, read(net(**given)).float().cpu().numpy(), strict=True):
            home, real = homes[window], np.flatnonzero(np.diff(offsets[window])[:, 0] > 0)
            own = found.setdefault(
                home, np.zeros((len(margins[home]), values.shape[1]), np.float32)
            )
            if not len(real) or not len(own):
                continue
            (begins, stops), (starts, ends) = offsets[window][real].T, np.array(every[home])
            first = np.searchsorted(stops, starts, "right").clip(max=len(real) - 1)
            margin = np.minimum(first, len(real) - 1 - first)
            better = (begins[first] < ends) & (stops[first] > starts) & (margin > margins[home])
            own[better], margins[home][better] = values[real[first[better]]], margin[better]
    return [found[home] for home in range(len(texts))]
