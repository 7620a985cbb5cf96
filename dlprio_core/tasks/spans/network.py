"""Running a Hugging Face token classifier."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from dlprio_core.core.arrays import Arrays, IntArray
from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.data.modalities.base import Inputs
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.split import Split
from dlprio_core.models.loading import hub
from dlprio_core.models.loading.spec import ModelSpec
from dlprio_core.models.loading.weights import load_state, read_checkpoint
from dlprio_core.models.loading.zoo import Loaded
from dlprio_core.models.networks.base import Batch, Network
from dlprio_core.tasks.spans.candidates import MOST_SLOTS, Scheme, Slots, as_scores
from dlprio_core.tasks.spans.task import SpanTask
from dlprio_core.tasks.spans.windows import by_word
from dlprio_core.tasks.spans.words import words_in, words_of


def _scheme(module: Any) -> Scheme:
    return Scheme.of([str(module.config.id2label[n]) for n in range(module.config.num_labels)])


class Tagger(Network):
    """A batch has each item's text and words."""

    def __init__(self, spec: ModelSpec, splits: Sequence[Split], device: torch.device) -> None:
        super().__init__(spec, "text", device)
        self._slots = Slots(_scheme(self.module))

    def load(self, spec: ModelSpec, modality: str) -> Loaded:
        if not spec.code.hub:
            raise DlprioError(
                "For spans, the model must be hf:NAME or hf:FOLDER. Save any other's "
                "probabilities, and give those as predictions (--train-predictions)."
            )
        auto, name = hub.library().AutoModelForTokenClassification, spec.code.name
        try:
            module, report = auto.from_pretrained(name, output_loading_info=True, **hub.PLAIN)
        except Exception as error:  # the hub's clients share no base class
            raise DlprioError(f"hf:{name} could not be loaded ({describe(error)}).") from error
        if spec.weights:
            load_state(module, read_checkpoint(spec.weights, spec.settings.weights_key))
        elif report["missing_keys"]:
            raise DlprioError(f"hf:{name} has no trained head for tagging. Give its weights.")
        if "O" not in _scheme(module).tags:
            raise DlprioError(f"hf:{name} has no tag O. Name its tags in its config's id2label.")
        self._tokenizer = hub.tokenizer(name)
        return Loaded(module.eval(), None, [_scheme(module).classes])

    def batch_size(self, split: Split) -> int:
        return 16

    def read(self, split: Split, rows: IntArray) -> Batch:
        texts = [text for text, _ in self.read_raw(split.inputs, rows)]
        return [(t, words_of(split, row, t)) for row, t in zip(rows.tolist(), texts, strict=True)]

    def read_raw(self, inputs: Inputs | None, rows: IntArray) -> Batch:
        assert isinstance(inputs, Texts)
        return [(text, words_in(text)) for text in inputs.texts(rows)]

    def groups(self, batch: Batch) -> list[tuple[IntArray, Any]]:
        return [(np.arange(len(batch)), batch)]

    def feeding(self) -> dict[str, Any]:
        raise DlprioError("A guard cannot watch a tagger.")

    def noise(self, like: Batch, count: int, generator: np.random.Generator) -> Batch:
        raise DlprioError("A tagger takes no noise.")

    def run(self, group: Any) -> torch.Tensor:
        texts, words = zip(*group, strict=True)
        each = by_word(self.module, self._tokenizer, lambda r: r.logits.softmax(-1), texts, words)
        for chances in each:
            chances[chances.sum(axis=1) == 0, list(self._slots.scheme.tags).index("O")] = 1
        return torch.tensor(as_scores(list(map(self._slots.of, each, words)), MOST_SLOTS))

    def scores(self, result: Any, count: int) -> torch.Tensor:
        return torch.as_tensor(result)

    def predict(self, batch: Batch) -> Arrays:
        outputs = self.run(batch).numpy()
        return {"outputs": outputs, "features": SpanTask().summary(outputs)}


NETWORK = Tagger
