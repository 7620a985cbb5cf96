"""A model of text: it gets what its tokenizer makes of the texts, or else the texts themselves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from dlprio_core.core.arrays import IntArray
from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.data.modalities.base import Inputs
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.split import Split
from dlprio_core.models.loading.code import load_tokenizer
from dlprio_core.models.loading.spec import ModelSpec
from dlprio_core.models.networks.base import Batch, Groups, Network
from dlprio_core.models.networks.tokens import Tokens

CHARACTERS_PER_BATCH = 2**14


class TextNetwork(Network):
    def __init__(self, spec: ModelSpec, splits: Sequence[Split], device: torch.device) -> None:
        super().__init__(spec, "text", device)
        tokenizer = load_tokenizer(spec)
        (example,) = self.read(splits[0], np.zeros(1, np.int64))
        self._tokenize = Tokens(tokenizer, example, self.module) if tokenizer else None

    def batch_size(self, split: Split) -> int:
        return int(np.clip(CHARACTERS_PER_BATCH // split.side, 8, 128))

    def read_raw(self, inputs: Inputs | None, rows: IntArray) -> Batch:
        assert isinstance(inputs, Texts)
        return inputs.texts(rows)

    def feeding(self) -> dict[str, Any]:
        return {"needs": "tokenizer" if self._tokenize else ""}

    def noise(self, like: Batch, count: int, generator: np.random.Generator) -> Batch:
        """Draw words evenly from those that occur."""
        words = [text.split() for text in like]
        known = sorted({word for text in words for word in text})
        length = int(np.median([len(text) for text in words]))
        return [" ".join(generator.choice(known, length)) for _ in range(count)]

    def groups(self, batch: Batch) -> Groups:
        return [(np.arange(len(batch)), list(batch))]

    def run(self, group: list[str]) -> Any:
        arguments, named = self._tokenize(group, self.device) if self._tokenize else ([group], {})
        try:
            return self.module(*arguments, **named)
        except Exception as error:
            given = "its tokenizer's output" if self._tokenize else "a list of texts"
            hint = "" if self._tokenize else " If it takes token ids, set model.tokenizer."
            raise DlprioError(f"The model failed on {given}: {describe(error)}.{hint}") from error
