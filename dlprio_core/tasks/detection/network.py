"""Running a detector: torchvision's, Hugging Face's, or the user's own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from dlprio_core.core.arrays import Arrays, IntArray
from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.data.modalities.base import Inputs
from dlprio_core.data.modalities.images import Images
from dlprio_core.data.split import Split
from dlprio_core.models.loading import hub
from dlprio_core.models.loading.code import load_model
from dlprio_core.models.loading.spec import ModelSpec
from dlprio_core.models.loading.weights import load_state, read_checkpoint
from dlprio_core.models.loading.zoo import Loaded
from dlprio_core.models.networks.base import Batch, Network
from dlprio_core.models.networks.images import as_tensor
from dlprio_core.tasks.detection.formats import MOST_BOXES, UNNAMED
from dlprio_core.tasks.detection.labels import WIDTH
from dlprio_core.tasks.detection.task import LEAST, Detection

RESULT = "a dict of `boxes` (x1, y1, x2, y2 in pixels), `scores` and `labels` for each image"


def _from_hub(spec: ModelSpec) -> Loaded:
    library, name = hub.library(), spec.code.name
    module, report = library.AutoModelForObjectDetection.from_pretrained(
        name, output_loading_info=True, **hub.PLAIN
    )
    if report["missing_keys"] and not spec.weights:
        raise DlprioError(f"hf:{name} has no trained head for detecting. Give its weights.")
    names = [
        str(module.config.id2label.get(number, UNNAMED))
        for number in range(module.config.num_labels)
    ]
    processor = library.AutoImageProcessor.from_pretrained(name)
    if size := spec.settings.size:
        processor.size = type(processor.size)(
            **(
                {"height": size[0], "width": size[1]}
                if size[1:]
                else {"shortest_edge": size[0], "longest_edge": 2 * size[0]}
            )
        )
    return Loaded(module, processor, [] if names[0].startswith("LABEL_") else [names])


def _from_torchvision(spec: ModelSpec, state: Any) -> Loaded:
    from torchvision import models

    name, _, version = spec.code.name.partition(".")
    if name not in (known := models.list_models(models.detection)):
        raise DlprioError(
            f'torchvision has no detector called "{name}". It has {", ".join(known)}.'
        )
    if state is None:
        weights = models.get_model_weights(name)[version or "DEFAULT"]
        return Loaded(models.get_model(name, weights=weights), None, [weights.meta["categories"]])

    def build(classes: int) -> Any:
        return models.get_model(name, weights_backbone=None, num_classes=classes)

    # The layers that grow with the classes tell how many the weights have.
    one, two = (build(classes).state_dict() for classes in (2, 3))
    key = next(key for key in one if one[key].shape != two[key].shape)
    own = next((value for found, value in state.items() if found.endswith(key)), one[key])
    module = build(len(own) // (len(two[key]) - len(one[key])))
    were_frozen = not any(found.endswith("num_batches_tracked") for found in state)
    if were_frozen:  # its batch norms then saved no counter
        for layer in module.modules():
            layer._buffers.pop("num_batches_tracked", None)
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.track_running_stats = False
    return Loaded(module)


class Detector(Network):
    """Images go through it one by one, so that no padding changes a result."""

    def __init__(self, spec: ModelSpec, splits: Sequence[Split], device: torch.device) -> None:
        if splits[0].modality != "image":
            raise DlprioError(f"A detector takes images, but the inputs are {splits[0].modality}.")
        if spec.transform:
            raise DlprioError(
                "A detector takes no transform, since its boxes must be in the image's own "
                "pixels. Put those steps into the model."
            )
        super().__init__(spec, "image", device)

    def load(self, spec: ModelSpec, modality: str) -> Loaded:
        if spec.code.library not in ("hf", "torchvision"):
            loaded = load_model(spec, modality)
            names = getattr(loaded.module, "classes", None)
            return replace(
                loaded, namings=[list(map(str, names))] if isinstance(names, list | tuple) else []
            )
        checkpoint = (
            read_checkpoint(spec.weights, spec.settings.weights_key) if spec.weights else None
        )
        try:
            loaded = (
                _from_hub(spec)
                if spec.code.hub
                else _from_torchvision(spec, checkpoint and checkpoint.state)
            )
        except DlprioError:
            raise
        except Exception as error:  # the libraries share no base class
            raise DlprioError(
                f"The detector {spec.code} could not be loaded ({describe(error)})."
            ) from error
        if checkpoint:
            load_state(loaded.module, checkpoint)
        loaded.module.eval()
        return loaded

    def batch_size(self, split: Split) -> int:
        return 2

    def read_raw(self, inputs: Inputs | None, rows: IntArray) -> Batch:
        assert isinstance(inputs, Images)
        return list(inputs.pixels(rows, self.settings.channels or 3, None, "upright"))

    def feeding(self) -> dict[str, Any]:
        raise DlprioError("A guard cannot watch a detector.")

    def noise(self, like: Batch, count: int, generator: np.random.Generator) -> Batch:
        return generator.integers(0, 256, (count, *like[0].shape), dtype=np.uint8)

    def _found(self, pixels: Any) -> Any:
        height, width = pixels.shape[:2]
        if processor := self.loaded.prepare:
            result = self.module(
                **processor(Image.fromarray(pixels), return_tensors="pt").to(self.device)
            )
            return processor.post_process_object_detection(result, LEAST, [(height, width)])[0]  # type: ignore[attr-defined]
        image, size = as_tensor(pixels[None].copy(), self.device), self.settings.size
        if size:
            image = torch.nn.functional.interpolate(
                image, (size[0], size[-1]), mode="bilinear", antialias=True
            )
        mean, std = (
            image.new_tensor(v).view(-1, 1, 1)
            for v in (self.settings.mean or [0], self.settings.std or [1])
        )
        (found,) = self.module((image - mean) / std)
        scale = image.new_tensor([width / image.shape[3], height / image.shape[2]] * 2)
        return {**found, "boxes": found["boxes"].reshape(-1, 4) * scale}

    def _slots(self, pixels: Any) -> Tensor:
        found = self._found(pixels)
        table = torch.column_stack([found[name].float() for name in ("boxes", "scores", "labels")])
        table = table[table[:, 4] >= LEAST]
        table = table[table[:, 4].argsort(descending=True, stable=True)[:MOST_BOXES]]
        return torch.cat([table.flatten(), table.new_zeros(WIDTH * (MOST_BOXES - len(table)))])

    def run(self, group: Any) -> Tensor:
        try:
            return torch.stack([self._slots(pixels) for pixels in group])
        except Exception as error:
            raise DlprioError(
                f"The detector failed: {describe(error)}. It must take a batch of images, and "
                f"return {RESULT}."
            ) from error

    def scores(self, result: Any, count: int) -> Tensor:
        return torch.as_tensor(result)

    @torch.no_grad()
    def predict(self, batch: Batch) -> Arrays:
        outputs = self.run(batch).cpu().numpy()
        return {"outputs": outputs, "features": Detection().summary(np.nan_to_num(outputs))}


NETWORK = Detector
