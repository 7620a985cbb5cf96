"""A caller's inputs as batches, in the size and channels that the guard's project had."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from dlprio_core.core.errors import DlprioError
from dlprio_core.data.modalities import pairs
from dlprio_core.data.modalities.decoding import WHITE, loaded, on_backdrop
from dlprio_core.monitors import pictures
from dlprio_core.monitors.guard.saved import Saved
from dlprio_core.monitors.manipulations import manipulation_named
from dlprio_core.monitors.policing import Relation
from dlprio_core.monitors.relations import BuiltIn, as_array, as_samples

Groups = list[tuple[list[int], Any]]
"""Positions in a call, and their batch: a float tensor of images or clips, or a list of texts."""
MOST_CHANNELS = 8


class Inputs:
    def __init__(self, saved: Saved, device: torch.device | None) -> None:
        self.saved, self.feeding, self.device = saved, saved.feeding or {}, device

    def groups(self, inputs: Any) -> tuple[Groups, bool]:
        """Return the call's batches, and whether it was of one input alone."""
        if self.saved.feeding is None:
            return [([], inputs)], False
        modality, shape = self.saved.modality, tuple(getattr(inputs, "shape", ()))
        listed = isinstance(inputs, list | tuple)
        if modality == "text":
            inputs = self._as_pair(inputs)
            texts = [inputs] if isinstance(inputs, str) else list(map(self._as_pair, inputs))
            if not all(isinstance(text, str) for text in texts):
                raise DlprioError("This guard takes a text, or a list of texts.")
            groups: Groups = [(list(range(len(texts))), texts)] if texts else []
            return groups, isinstance(inputs, str)
        if modality == "audio":
            stereo = len(shape) == 2 and shape[1] <= MOST_CHANNELS
            of_numbers = listed and any(isinstance(x, Number) for x in inputs[:1])
            single = len(shape) == 1 or stereo or of_numbers
        else:
            if isinstance(inputs, np.ndarray) and len(shape) == 3 and shape[2] > 4:
                if shape[0] == self.feeding["channels"] == 3:
                    raise DlprioError(
                        f"An array has shape {shape}. Give it as HWC, or as a tensor."
                    )
                inputs = inputs[..., None]
            single = getattr(inputs, "ndim", 0) != 4 and not listed
            if not single and not listed and len(inputs):
                return [(list(range(len(inputs))), self._images(inputs))], False
        return list(self._by_shape(dict(enumerate([inputs] if single else inputs)))), single

    def _as_pair(self, given: Any) -> Any:
        """Turn a tuple of two texts into one input, if the model takes pairs."""
        is_two = isinstance(given, tuple) and [isinstance(x, str) for x in given] == [True, True]
        return pairs.Pair.of(*given) if is_two and self.feeding.get("pairs") else given

    def _by_shape(self, items: Mapping[int, Any]) -> Iterator[tuple[list[int], Tensor]]:
        alike: dict[Any, dict[int, Tensor]] = {}
        for position, item in items.items():
            one = self._clip(item) if self.saved.modality == "audio" else self._images(item)
            if len(one) != 1:
                raise DlprioError("A list must hold single images, not batches.")
            alike.setdefault(one.shape, {})[position] = one
        return ((list(part), torch.cat(list(part.values()))) for part in alike.values())

    def _clip(self, given: Any) -> Tensor:
        """Mix a clip down to one channel: (1, samples)."""
        clip = as_samples(given)
        if clip.ndim == 2 and min(clip.shape) <= MOST_CHANNELS:
            clip = clip.mean(axis=int(np.argmin(clip.shape)))
        if clip.ndim != 1:
            raise DlprioError(
                f"A clip has shape {clip.shape}, but must be samples, or channels of them."
            )
        length = self.feeding["length"] or len(clip)
        return functional.pad(torch.tensor(clip)[None], (0, length - len(clip)))

    def _images(self, given: Any) -> Tensor:
        if isinstance(given, Image.Image):
            loader, ranges = self.feeding.get("loader", "upright"), self.feeding.get("ranges", {})
            backdrop = self.feeding.get("backdrop", WHITE)  # as files of format 1 were calibrated
            given = on_backdrop(loaded(given, loader, ranges), backdrop)
        images, channels = pictures.to_tensor(given), self.feeding["channels"]
        height, width = self.feeding["size"] or images.shape[2:]
        if images.shape[1:] == (channels, height, width):
            return images
        # By PIL, as in the project: boxes are tight, and notice another library's rounding.
        mode = "L" if channels == 1 else "RGB"
        each = map(pictures.to_picture, pictures.to_pixels(images))
        fitted = (p.convert(mode).resize((width, height), Image.Resampling.BILINEAR) for p in each)
        return torch.cat(list(map(pictures.to_tensor, fitted)))

    def item(self, batch: Any, row: int) -> Any:
        """Return one input as uint8 HWC pixels, a text, or samples."""
        if self.saved.modality == "image":
            return pictures.to_pixels(pictures.to_tensor(batch[row]))[0]
        return batch[row] if self.saved.modality == "text" else np.float32(as_array(batch[row]))

    def follow_ups(self, chosen: Relation, batch: Any) -> Iterator[tuple[Sequence[int], Any]]:
        """Yield batches of follow-up inputs, each with the rows that it came from."""
        change, modality = chosen.manipulate, self.saved.modality
        if isinstance(change, BuiltIn) and modality == "image" and self.saved.feeding is not None:
            made = manipulation_named(change.name)
            yield range(len(batch)), made(batch.to(self.device), change.strength, change.seed)
            return
        items = [self.item(batch, row) for row in range(len(batch))]
        items = list(map(pictures.to_picture, items)) if modality == "image" else items
        changed = {row: new for row, new in enumerate(map(change, items)) if new is not None}
        if self.saved.feeding is not None and modality != "text":
            yield from self._by_shape(changed)
        elif changed and modality == "text":
            yield list(changed), [pairs.like(batch[row], new) for row, new in changed.items()]
        elif changed:  # in the caller's own form, since the model gets them untouched
            back = [
                pictures.like(pictures.to_tensor(new), batch[row]) if modality == "image" else new
                for row, new in changed.items()
            ]
            stack: Any = {Tensor: torch.stack, np.ndarray: np.stack}.get(type(batch), list)
            yield list(changed), stack(back)
