"""Taking a batch through the model in the way that the guard's project did."""

import weakref
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dlprio_core.core.arrays import FloatArray, log_softmax
from dlprio_core.core.class_map import merged_logits
from dlprio_core.core.errors import DlprioError
from dlprio_core.data.modalities.decoding import deepened
from dlprio_core.data.outputs import OutputKind, as_logits, output_kind
from dlprio_core.models.networks import padding, results, tapping
from dlprio_core.models.networks.tokens import Tokens, takes_pairs
from dlprio_core.monitors import pictures
from dlprio_core.monitors.guard.saved import Saved
from dlprio_core.monitors.relations import as_array


class Feeder:
    def __init__(
        self, saved: Saved, model: Callable[..., Any], prepare: Callable[[Any], Any] | None
    ) -> None:
        self.saved, self.model, self.prepare = saved, model, prepare
        self.feeding = saved.feeding or {}
        self.device, self._precision = None, torch.float32
        self._tokens: Tokens | None = None
        self.kind: OutputKind | None = None
        """What the model's outputs are, once enough of them have shown it."""
        if not callable(model):
            raise DlprioError(f"The model is {type(model).__name__}, which cannot be called.")
        reads_text = saved.modality == "text" and not isinstance(model, nn.Module)
        if self.feeding.get("needs") and not prepare and not reads_text:
            raise DlprioError(
                f"The project's model has a {self.feeding['needs']}, which is code and is not in "
                "the guard's file. Pass it as `prepare`."
            )
        if isinstance(model, nn.Module):
            self.device = next((p.device for p in model.eval().parameters()), None)
            precisions = (p.dtype for p in model.parameters() if p.is_floating_point())
            self._precision = next(precisions, torch.float32)
            if saved.feature_width and saved.feeding is not None:
                self._tap(model)

    def _tap(self, model: nn.Module) -> None:
        """Listen for the model's features, for as long as this feeder lives."""
        try:
            hooks = tapping.tap(model, self.saved.feature_layer)
        except (AttributeError, RuntimeError):  # the second is a scripted model's
            if self.saved.layer == "features":
                raise DlprioError(f'The model has no layer "{self.saved.feature_layer}".') from None
            return
        for hook in hooks:
            weakref.finalize(self, hook.remove)

    def _placed(self, given: Any) -> Tensor:
        """Return a tensor on the model's device and, unless it holds integers, in its precision."""
        tensor = torch.as_tensor(given).to(self.device)
        return tensor.to(self._precision) if tensor.dtype == torch.float32 else tensor

    def _images(self, batch: Tensor) -> Tensor:
        if self.prepare:
            shown = map(pictures.to_picture, pictures.to_pixels(batch))
            if self.feeding.get("deepens"):
                shown = map(partial(deepened, ranges=self.feeding["ranges"]), shown)
            return torch.stack([torch.as_tensor(self.prepare(picture)) for picture in shown])
        batch = batch.to(self.device)
        if not (self.feeding["mean"] or self.feeding["std"]):
            return batch.clone()  # a model may change its input, which the relations still need
        mean = batch.new_tensor(self.feeding["mean"] or [0.0])[:, None, None]
        return (batch - mean) / batch.new_tensor(self.feeding["std"] or [1.0])[:, None, None]

    def _tokenizer(self, prepare: Callable[[Any], Any], texts: list[str]) -> Tokens:
        if self._tokens is None:
            module = self.model if isinstance(self.model, nn.Module) else nn.Identity()
            pairs = self.feeding.get("pairs", False) and takes_pairs(prepare)
            self._tokens = Tokens(prepare, texts[0], module, pairs)
        return self._tokens

    def _arguments(self, batch: Any) -> tuple[list[Any], dict[str, Any]]:
        modality, prepare = self.saved.modality, self.prepare
        if self.saved.feeding is None or (modality == "text" and not prepare):
            return [prepare(batch) if prepare else batch], {}
        if prepare and modality == "text":
            tokens, named = self._tokenizer(prepare, batch)(batch, self.device)
            return list(map(self._placed, tokens)), {k: self._placed(v) for k, v in named.items()}
        if modality == "image":
            given = self._images(batch)
        elif prepare:
            given = prepare(list(batch.numpy()))
        else:
            given = batch[:, None] if self.feeding["channel"] else batch
        if isinstance(given, Mapping):
            return [], {key: self._placed(value) for key, value in given.items()}
        return [self._placed(given)], {}

    def _kind_of(self, outputs: FloatArray) -> OutputKind:
        saved = self.saved
        if outputs.shape[1] == 1:
            return "one prob" if saved.normalised else "one logit"
        if self.kind:
            return self.kind
        # A few logits near a boundary, such as 0.4 and 0.58, can pass for rounded probabilities.
        expects_logits = saved.limits and not saved.normalised
        if expects_logits and not np.allclose(outputs.sum(axis=1), 1, rtol=0, atol=1e-6):
            return "logits"
        return output_kind(outputs)

    def scores(self, outputs: FloatArray) -> FloatArray:
        """Return outputs in the form that the boxes were built on: logits, or values."""
        own = self.own_scores(outputs)
        return merged_logits(own, self.saved.members) if self.saved.members else own

    def own_scores(self, outputs: FloatArray) -> FloatArray:
        """Return the same with the model's own classes, none of them merged or added."""
        saved, scores = self.saved, np.asarray(outputs, np.float32)
        if saved.classes:
            scores = as_logits(outputs, self._kind_of(outputs))
        if scores.shape[1] != saved.width:
            raise DlprioError(
                f"The model has {scores.shape[1]} outputs, but the guard's had {saved.width}."
            )
        with np.errstate(invalid="ignore"):
            return log_softmax(scores) if saved.classes and saved.normalised else scores

    def run(self, batch: Any) -> tuple[FloatArray, FloatArray | None]:
        """Return the model's own outputs; and its features, if they are as wide as the boxes."""
        if "sharing" not in self.feeding:
            return self._run_together(batch)
        tokens = self._tokenizer(self.prepare, batch) if self.prepare else None
        parts = padding.sharing_batches(batch, self.feeding["sharing"], tokens)
        each = [self._run_together([batch[row] for row in rows]) for rows in parts]
        order = np.argsort(np.concatenate(parts))
        features = [found for _, found in each if found is not None]
        outputs = np.vstack([found for found, _ in each])[order]
        return outputs, np.vstack(features)[order] if len(features) == len(each) else None

    def _run_together(self, batch: Any) -> tuple[FloatArray, FloatArray | None]:
        saved = self.saved
        arguments, named = self._arguments(batch)
        with torch.no_grad(), tapping.listening() as received:
            result = self.model(*arguments, **named)
        if self.feeding.get("output") in (parts := results.parts_of(result)):
            result = parts[self.feeding["output"]]
        elif isinstance(result, tuple) and len(result) == 2:
            if saved.feature_width and not received:
                received = _as_features(result[1])
            result = getattr(result, "logits", result[0])
        if isinstance(result, np.ndarray | list) or hasattr(result, "numpy"):
            result = result if isinstance(result, Tensor) else torch.tensor(np.asarray(result))
        count = len(batch) if saved.feeding is not None else None
        outputs = results.scores_of(results.part_named(result, ""), count, not saved.classes)
        return outputs.float().cpu().numpy(), self._features(received, outputs)

    def _features(self, received: list[Tensor], outputs: Tensor) -> FloatArray | None:
        width = self.saved.feature_width
        if width and received:
            features = tapping.features_of(received, outputs).float().cpu().numpy()
            if features.shape[1] == width:
                return features
        if self.saved.layer != "features":
            return None
        if received:
            raise DlprioError("The model's features are not as wide as those that the boxes watch.")
        raise DlprioError(
            "The boxes watch the model's features, so it must be an nn.Module, or return "
            "(outputs, features)."
        )


def _as_features(given: Any) -> list[Tensor]:
    """Return the second of a model's two results as `tapping` would, unless it is no array."""
    try:
        return [given.detach() if isinstance(given, Tensor) else torch.tensor(as_array(given))]
    except (TypeError, ValueError, RuntimeError):
        return []
