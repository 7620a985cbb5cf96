"""A user's model with its preprocessing: inputs in, outputs and features out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dlprio_core.core.arrays import Arrays, FloatArray, IntArray, positions_by
from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.data.modalities.base import Inputs
from dlprio_core.data.split import Split
from dlprio_core.models.loading.code import load_model
from dlprio_core.models.loading.saved import is_sealed
from dlprio_core.models.loading.spec import ModelSpec
from dlprio_core.models.loading.zoo import Loaded
from dlprio_core.models.networks import results, tapping
from dlprio_core.numerics.device import Shrinking

RECURRENT = (nn.RNNBase, nn.RNNCellBase)
Batch = Sequence[Any] | NDArray[Any]
"""One entry per item: pixels, samples or a text."""
Groups = list[tuple[IntArray, Any]]
"""The parts of a batch that can each go through the model at once, with their positions in it."""


def by_shape(batch: Batch) -> Groups:
    """Stack the arrays that have the same shape."""
    if isinstance(batch, np.ndarray):
        return [(np.arange(len(batch)), batch)]
    parts = positions_by(item.shape for item in batch)
    return [(rows, np.stack([batch[row] for row in rows])) for rows in parts]


def _in_order(groups: Groups, parts: list[Tensor]) -> Tensor:
    if len(parts) == 1:
        return parts[0]
    return torch.cat(parts)[np.argsort(np.concatenate([rows for rows, _ in groups]))]


class Network(ABC):
    """A subclass per modality says how inputs reach the model."""

    rate = length = 0
    """For audio: the samples per second, and per clip if the model takes only one length."""
    minds_padding = False
    """Its outputs would change if inputs of different lengths shared a batch."""

    def __init__(self, spec: ModelSpec, modality: str, device: torch.device) -> None:
        self.loaded = self.load(spec, modality)
        self.module = self.loaded.module.to(device)
        self.settings, self.device = spec.settings, device
        self.sealed = is_sealed(self.module)
        wanted = self.settings.feature_layer
        names = [n for n, _ in self.module.named_modules() if n]
        if wanted and (self.sealed or wanted not in names):
            known = f"Its last are {', '.join(names[-6:])}.{did_you_mean(wanted, names)}"
            raise DlprioError(
                f'The model has no layer "{wanted}" to take features from. '
                + ("A saved program's layers cannot be reached." if self.sealed else known)
            )
        self.flattens, self.shrinking = False, Shrinking()
        self.notice = ""
        """Why it is not on the GPU, if there is one."""
        self.modality = modality
        self.part = self.settings.output or None
        """Which of its results holds the scores: "" for the usual, None until it has run."""
        self.notes: list[str] = []
        """What was found out about how to call the model."""
        self.warnings = [self.loaded.warning] if self.loaded.warning else []

    def load(self, spec: ModelSpec, modality: str) -> Loaded:
        return load_model(spec, modality)

    def adapt(self, splits: Sequence[Split]) -> None:  # noqa: B027 (images need no trial)
        """Try the model, to find how inputs must reach it."""

    @abstractmethod
    def batch_size(self, split: Split) -> int:
        """Return the items per forward pass that keep activations small at the inputs' size."""

    def read(self, split: Split, rows: IntArray) -> Batch:
        return self.prepared(self.read_raw(split.inputs, rows))

    @abstractmethod
    def read_raw(self, inputs: Inputs | None, rows: IntArray) -> Batch:
        """Read the inputs, prepared only so far that they are still pixels, samples or texts."""

    def prepared(self, raw: Batch) -> Batch:
        """Finish preparing what `read_raw` gave."""
        return raw

    @abstractmethod
    def feeding(self) -> dict[str, Any]:
        """Say how a guard must feed the model. `needs` names code that its file lacks."""

    @abstractmethod
    def noise(self, like: Batch, count: int, generator: np.random.Generator) -> Batch:
        """Draw uniform noise in the form of these inputs."""

    @abstractmethod
    def run(self, group: Any) -> Any:
        """Run the model on one of `groups`, and return whatever it does."""

    @property
    def is_recurrent(self) -> bool:
        return any(isinstance(layer, RECURRENT) for layer in self.module.modules())

    def seen(self, batch: Batch) -> Arrays:
        """Return what shows a person how these inputs reach the model."""
        return {}

    def groups(self, batch: Batch) -> Groups:
        return by_shape(batch)

    def training_parts(self, batch: Batch) -> list[IntArray]:
        """Return the positions of the parts in which a batch's gradients are quickest to add up."""
        return [np.arange(len(batch))]

    def outputs(self, batch: Batch) -> Tensor:
        """Return the model's own outputs, (items, width)."""
        groups = self.groups(batch)
        return _in_order(groups, [self.scores(self.run(part), len(r)) for r, part in groups])

    def predict(self, batch: Batch) -> Arrays:
        """Return `outputs`, and `features`: the chosen layer's, or the last one's input."""
        return self.shrinking.joined(self._predict, batch)

    @torch.no_grad()
    def _predict(self, batch: Batch) -> Arrays:
        hooks = [] if self.sealed else tapping.tap(self.module, self.settings.feature_layer)
        groups, outputs, features = self.groups(batch), [], []
        try:
            for rows, part in groups:
                with tapping.listening() as received:
                    outputs.append(self.scores(self.run(part), len(rows)))
                features.append(tapping.features_of(received, outputs[-1]))
        finally:
            for hook in hooks:
                hook.remove()
        return {
            name: _in_order(groups, parts).float().cpu().numpy()
            for name, parts in (("outputs", outputs), ("features", features))
        }

    def predict_rows(self, split: Split, rows: IntArray, batch: Batch | None = None) -> Arrays:
        """Predict a split's rows. An error names the first item on which the model fails."""
        batch = self.read(split, rows) if batch is None else batch
        try:
            return self.predict(batch)
        except DlprioError as error:
            for positions, part in self.groups(batch):
                try:
                    with torch.no_grad():
                        self.run(part)
                except DlprioError:
                    raise DlprioError(f"{split.where(rows[positions[0]])}: {error}") from error
            raise

    @property
    def dropout_layers(self) -> list[nn.Module]:
        kinds = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d, nn.AlphaDropout)
        return [part for part in self.module.modules() if isinstance(part, kinds) and part.p > 0]

    @torch.no_grad()
    def with_dropout(self, batch: Batch, passes: int, seed: int) -> list[FloatArray]:
        """Return the outputs of several passes with only the dropout layers in training mode."""
        try:
            for layer in self.dropout_layers:
                layer.train()
            with torch.random.fork_rng([]):
                torch.manual_seed(seed)
                each = (self.shrinking.each(self.outputs, batch) for _ in range(passes))
                return [torch.cat(parts).float().cpu().numpy() for parts in each]
        finally:
            self.module.eval()

    def scores(self, result: Any, count: int) -> Tensor:
        """Take (items, width) from whatever the model returned for `count` items."""
        if self.part is None:
            found = results.choose_part(result, count, self.flattens, self.module, self.modality)
            self.part, note = found
            self.notes += [note] if note else []
        part = results.part_named(result, self.part)
        return results.scores_of(part, count, self.flattens, self.modality)

    @torch.no_grad()
    def ends_in_sigmoid(self, batch: Batch) -> bool:
        """Return whether the outputs are the sigmoid of what a linear layer gives."""
        (rows, group), *_ = self.groups(batch)
        given: list[Tensor] = []
        with ExitStack() as hooks:
            for layer in self.module.modules():
                if isinstance(layer, nn.Linear):
                    hook = layer.register_forward_hook(lambda *call: given.append(call[2]))
                    hooks.enter_context(hook)
            outputs = self.scores(self.run(group), len(rows))
        alike = (each for each in given if each.shape == outputs.shape)
        return any(torch.allclose(each.sigmoid().float(), outputs.float()) for each in alike)
