"""A model of images: it gets float NCHW, in 0..1 unless its preprocessing says otherwise."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from dlprio_core.core.arrays import Arrays, FloatArray, IntArray, Pixels
from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.data.modalities.base import Inputs
from dlprio_core.data.modalities.decoding import deepened, on_backdrop
from dlprio_core.data.modalities.images import EncodedImages, Images
from dlprio_core.data.split import Split
from dlprio_core.models.loading.code import load_function
from dlprio_core.models.loading.spec import ModelSpec
from dlprio_core.models.networks.base import Batch, Network
from dlprio_core.numerics.device import is_out_of_memory, to_device

PIXELS_PER_BATCH = 2**18
SEEN_SIDE = 128
USUAL_BACKDROPS = (255, 0, 128, 127, 114)


def images_per_batch(side: int) -> int:
    return int(np.clip(PIXELS_PER_BATCH // max(side, 1) ** 2, 1, 256))


def as_tensor(pixels: Pixels, device: torch.device) -> Tensor:
    """Turn uint8 NHWC into float NCHW in 0..1."""
    return to_device(pixels, device).permute(0, 3, 1, 2).float().div_(255)


class ImageNetwork(Network):
    def __init__(self, spec: ModelSpec, splits: Sequence[Split], device: torch.device) -> None:
        super().__init__(spec, "image", device)
        settings = self.settings = spec.settings.model_copy(update=self.loaded.scaling)
        first = next((p for p in self.module.parameters() if p.ndim in (2, 4)), None)
        wanted = first.shape[1] if first is not None and first.ndim == 4 else 0
        own = max(split.channels for split in splits)
        self.channels = settings.channels or (wanted if wanted in (1, 3) else own)
        self.size = (settings.size[0], settings.size[-1]) if settings.size else None
        for name, values in (("mean", settings.mean), ("std", settings.std)):
            if len(values) not in (0, 1, self.channels):
                raise DlprioError(
                    f"model.{name} has {len(values)} values, but the model takes {self.channels} "
                    "channel(s). Give one value, or one per channel."
                )
        self._mean = torch.tensor(settings.mean or [0.0], device=device).view(1, -1, 1, 1)
        self._std = torch.tensor(settings.std or [1.0], device=device).view(1, -1, 1, 1)
        # Faster on a CPU, but a model that calls .view() on its activations cannot take it.
        self._layout = torch.channels_last
        by_hand = settings.size or settings.mean or settings.std
        if spec.transform and by_hand:
            raise DlprioError("Give a transform, or a size, mean and std; not both.")
        own_way = self.loaded.prepare
        self._transform = load_function(spec.transform) if spec.transform else own_way
        # An ImageFolder hands its transform RGB, whatever the model takes.
        wants_rgb = self.channels == 3 or (spec.transform and settings.loader == "torchvision")
        self._mode = "RGB" if wants_rgb else "L"
        last = splits[-1].inputs
        self.ranges = last.ranges() if isinstance(last, EncodedImages) else {}
        """Black and white, for deep images from outside the project."""
        self._takes_untouched = bool(spec.transform) and settings.loader == "raw"
        self._deepens = self._takes_untouched and bool(self.ranges) and own == 1
        # Threads read ahead, and a user's own transform may keep state.
        self._in_turn = threading.Lock() if spec.transform else nullcontext()
        if self._transform:
            with torch.random.fork_rng([]):
                tries = self.read(splits[0], np.zeros(8, np.int64))
            if any(not np.array_equal(other, tries[0]) for other in tries):
                raise DlprioError("The transform is random. Give the one that you evaluate with.")
            self.size = tries[0].shape[:2]

    def _transformed(self, image: Image.Image) -> FloatArray:
        """Transform an 8-bit image, once it is in the form that the transform takes."""
        if self._deepens:
            return self._applied(deepened(image, self.ranges))
        return self._applied(image.convert(self._mode))

    def _applied(self, image: Image.Image) -> FloatArray:
        """Apply the transform, and return the result as HWC."""
        assert self._transform is not None
        try:
            with self._in_turn:
                result = self._transform(image)
                if isinstance(result, Image.Image):
                    return np.atleast_3d(np.asarray(result, np.float32)) / 255
                return np.moveaxis(np.asarray(result, np.float32).copy(), 0, 2)
        except Exception as error:
            raise DlprioError(
                f"The transform failed: {describe(error)}. It must turn a PIL image into a tensor."
            ) from error

    def seen(self, batch: Batch) -> Arrays:
        """Return the images in a row, and `seen_as`: channels, height, width, least and most."""
        inputs = [self._prepared(item[None])[0].cpu() for item in batch]
        least = torch.stack([item.amin(dim=(1, 2)) for item in inputs]).amin(dim=0)[:, None, None]
        most = torch.stack([item.amax(dim=(1, 2)) for item in inputs]).amax(dim=0)[:, None, None]
        pictures = []
        for item in inputs:
            pixels = (255 * (item - least) / (most - least).clamp_min(1e-9)).expand(3, -1, -1)
            picture = Image.fromarray(pixels.byte().permute(1, 2, 0).numpy())
            width = min(3 * SEEN_SIDE, max(1, SEEN_SIDE * picture.width // picture.height))
            pictures.append(picture.resize((width, SEEN_SIDE), Image.Resampling.NEAREST))
        facts = [*inputs[0].shape, float(least.min()), float(most.max())]
        return {"seen": np.hstack(list(map(np.asarray, pictures))), "seen_as": np.array(facts)}

    def _prepared(self, group: NDArray[Any]) -> Tensor:
        if self._transform:
            return to_device(np.ascontiguousarray(group), self.device).permute(0, 3, 1, 2)
        pixels = as_tensor(group, self.device)
        scaled = self.settings.mean or self.settings.std
        return pixels.sub_(self._mean).div_(self._std) if scaled else pixels

    def batch_size(self, split: Split) -> int:
        size = images_per_batch(max(self.size or [split.side]))
        return size if self.device.type == "cpu" else min(1024, 16 * size)

    def read(self, split: Split, rows: IntArray) -> Batch:
        if not self._transform:
            return super().read(split, rows)
        assert isinstance(split.inputs, Images)
        if self._takes_untouched:
            return [self._applied(split.inputs.untouched(row)) for row in rows.tolist()]
        images = (split.inputs.load(row, self.settings.loader) for row in rows.tolist())
        return list(map(self._transformed_with_alpha, images))

    def _transformed_with_alpha(self, image: Image.Image) -> FloatArray:
        """Let the transform deal with transparency if it can. Otherwise alpha is dropped first."""
        if image.mode == "RGBA":
            with suppress(DlprioError):
                if (result := self._applied(image.copy())).shape[2:] == (self.channels,):
                    return result
        return self._transformed(image)

    @cached_property
    def _backdrop(self) -> int | None:
        """The grey on which the transform lays transparency, if it does.

        Relations and guards work on pixels without alpha, so they must lay it there themselves.
        """
        if not self._transform or self.settings.loader == "torchvision":
            return None
        clear = Image.new("RGBA", (SEEN_SIDE, SEEN_SIDE), (200, 30, 30, 0))
        with suppress(DlprioError):  # a transform may insist on the size of the project's images
            result = self._transformed_with_alpha(clear)
            if np.array_equal(result, self._transformed(clear)):
                return None
            for grey in USUAL_BACKDROPS:
                if np.array_equal(result, self._transformed(on_backdrop(clear, grey))):
                    return grey
        return None

    def read_raw(self, inputs: Inputs | None, rows: IntArray) -> Batch:
        assert isinstance(inputs, Images)
        size = None if self._transform else self.size
        return inputs.pixels(rows, self.channels, size, self.settings.loader, self._backdrop)

    def prepared(self, raw: Batch) -> Batch:
        if not self._transform:
            return raw
        grey = self.channels == 1
        return [self._transformed(Image.fromarray(p[..., 0] if grey else p)) for p in raw]

    def feeding(self) -> dict[str, Any]:
        size, needs = (None, "transform") if self._transform else (self.size, "")
        scaling = {"mean": self.settings.mean, "std": self.settings.std}
        loading = {"loader": self.settings.loader, "ranges": self.ranges, "deepens": self._deepens}
        shape = {"channels": self.channels, "size": size, "backdrop": self._backdrop}
        return {**shape, **scaling, **loading, "needs": needs}

    def noise(self, like: Batch, count: int, generator: np.random.Generator) -> Batch:
        noise = generator.integers(0, 256, (count, *like[0].shape), dtype=np.uint8)
        if self._transform:
            return [self._transformed(Image.fromarray(pixels.squeeze())) for pixels in noise]
        return noise

    def run(self, group: NDArray[Any]) -> Any:
        prepared = self._prepared(group)
        try:
            return self.module(prepared.clone(memory_format=self._layout))
        except Exception as error:
            if self._layout != torch.contiguous_format and not is_out_of_memory(error):
                self._layout = torch.contiguous_format
                return self.run(group)
            _, height, width, channels = group.shape
            raise DlprioError(
                f"The model failed on {height} x {width} images with {channels} channel(s): "
                f"{describe(error)}. If it expects another size, set model.size."
            ) from error
