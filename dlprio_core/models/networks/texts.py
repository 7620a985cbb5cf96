"""A model of text: it gets what its tokenizer makes of the texts, or else the texts themselves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from dlprio_core.core.arrays import Arrays, FloatArray, IntArray
from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.data.modalities.base import Inputs
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.split import Split
from dlprio_core.models.loading.code import load_tokenizer
from dlprio_core.models.loading.spec import ModelSpec
from dlprio_core.models.networks import padding
from dlprio_core.models.networks.base import Batch, Groups, Network
from dlprio_core.models.networks.padding import Sharing
from dlprio_core.models.networks.tokens import Tokens, takes_pairs

CHARACTERS_PER_BATCH, CHARACTERS_PER_PASS = 2**14, 2**12
SHORTEST = 3


def _probes(splits: Sequence[Split]) -> list[tuple[Split, IntArray]]:
    """Choose each split's shortest texts, which are padded most, and its median one."""
    orders = (np.argsort(split.items["width"].to_numpy(), kind="stable") for split in splits)
    rows = (np.unique(np.r_[order[:SHORTEST], order[len(order) // 2]]) for order in orders)
    return list(zip(splits, rows, strict=True))


class TextNetwork(Network):
    def __init__(self, spec: ModelSpec, splits: Sequence[Split], device: torch.device) -> None:
        super().__init__(spec, "text", device)
        tokenizer = load_tokenizer(spec)
        self._sharing: Sharing = "any"
        self._pairs = self._reads_pairs(splits, takes_pairs(tokenizer))
        (example,) = self.read(splits[0], np.zeros(1, np.int64))
        self._tokenize = Tokens(tokenizer, example, self.module, self._pairs) if tokenizer else None

    def _reads_pairs(self, splits: Sequence[Split], able: bool) -> bool:
        setting = self.settings.pair
        each = [split.inputs.pairing for split in splits if isinstance(split.inputs, Texts)]
        if setting == "yes" and not able:
            raise DlprioError('model.pair (--pair) is "yes", which needs a Hugging Face tokenizer.')
        if setting == "no" or not able or (setting == "auto" and not any(each)):
            return False
        if setting == "auto" and any(pairing and pairing.titled for pairing in each):
            self.notes.append(
                'The title and the text are joined; model.pair (--pair) "yes" makes them a pair.'
            )
            return False
        self.notes.append(
            'Two texts reach the model as a pair; model.pair (--pair) "no" joins them.'
        )
        return True

    def adapt(self, splits: Sequence[Split]) -> None:
        texts = [text for split, rows in _probes(splits) for text in self.read(split, rows)]
        texts.append(" ".join([max(texts, key=len)] * 2))  # so that all the others are padded
        tolerance = padding.TOLERANCE if self.device.type == "cpu" else padding.ON_A_GPU
        sharing = padding.find_sharing(self._tried, texts, tolerance)
        self._sharing = sharing or "any"
        self.minds_padding = self._sharing != "any"
        if sharing is None:
            self.warnings.append(
                "The model's outputs depend on how texts are padded, but it fails on some texts "
                "alone, so they are still padded. Have the tokenizer pad them as in training."
            )
        elif sharing == "equal lengths" and self._tokenize:
            self.notes.append(
                "Padding changes the model's outputs, so only texts of equal length share a batch."
            )
        elif self.minds_padding:
            self.notes.append("The model's outputs depend on the batch, so each text runs alone.")

    @torch.no_grad()
    def _tried(self, texts: list[str]) -> FloatArray | None:
        try:
            return self.scores(self.run(texts), len(texts)).float().cpu().numpy()
        except DlprioError:
            return None

    def batch_size(self, split: Split) -> int:
        return int(np.clip(CHARACTERS_PER_BATCH // split.side, 8, 128))

    def predict(self, batch: Batch) -> Arrays:
        """On a CPU, padding costs as much as text, so texts of like length go together."""
        lengths = np.array([len(text) for text in batch])
        passes = min(int(lengths.sum()) // CHARACTERS_PER_PASS, len(batch))
        if passes < 2 or self.device.type != "cpu" or self.minds_padding or not self._tokenize:
            return super().predict(batch)
        order, run = np.argsort(lengths, kind="stable"), super().predict
        parts = [run([batch[row] for row in rows]) for rows in np.array_split(order, passes)]
        return {name: np.vstack([p[name] for p in parts])[np.argsort(order)] for name in parts[0]}

    def training_parts(self, batch: Batch) -> list[IntArray]:
        """Keep the few long texts apart, so that a transformer on a CPU pads the others less."""
        if self.device.type != "cpu" or self.minds_padding or not hasattr(self.module, "config"):
            return super().training_parts(batch)
        order = np.argsort([len(text) for text in batch], kind="stable")
        parts = np.split(order, [len(order) // 2, 7 * len(order) // 8])
        return [part for part in parts if len(part)]

    def read_raw(self, inputs: Inputs | None, rows: IntArray) -> Batch:
        assert isinstance(inputs, Texts)
        texts = inputs.texts(rows)
        if not self._pairs or inputs.pairing is None:
            return texts
        return list(map(inputs.pairing.pair, texts, rows.tolist()))

    def feeding(self) -> dict[str, Any]:
        feeding: dict[str, Any] = {"needs": "tokenizer" if self._tokenize else ""}
        feeding |= {"pairs": True} if self._pairs else {}
        return feeding | ({"sharing": self._sharing} if self.minds_padding else {})

    def noise(self, like: Batch, count: int, generator: np.random.Generator) -> Batch:
        """Draw words evenly from those that occur."""
        words = [text.split() for text in like]
        known = sorted({word for text in words for word in text})
        length = int(np.median([len(text) for text in words]))
        return [" ".join(generator.choice(known, length)) for _ in range(count)]

    def groups(self, batch: Batch) -> Groups:
        parts = padding.sharing_batches(list(batch), self._sharing, self._tokenize)
        return [(rows, [batch[row] for row in rows]) for rows in parts]

    def run(self, group: list[str]) -> Any:
        arguments, named = self._tokenize(group, self.device) if self._tokenize else ([group], {})
        try:
            return self.module(*arguments, **named)
        except Exception as error:
            given = "its tokenizer's output" if self._tokenize else "a list of texts"
            hint = "" if self._tokenize else " If it takes token ids, set model.tokenizer."
            raise DlprioError(f"The model failed on {given}: {describe(error)}.{hint}") from error
