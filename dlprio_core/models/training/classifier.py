"""Making a classifier of a pretrained encoder, in a form that its own library can load."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dlprio_core.core.arrays import FloatArray, IntArray
from dlprio_core.core.errors import DlprioError, describe
from dlprio_core.models.loading import hub
from dlprio_core.models.training.finetune import save_tensors
from dlprio_core.numerics.head import fit_layer

WEIGHTS = "model.safetensors"
PREPARERS = {
    "text": "AutoTokenizer",
    "image": "AutoImageProcessor",
    "audio": "AutoFeatureExtractor",
}


def save_for_transformers(
    module: Any, name: str, modality: str, classes: Sequence[str], folder: Path
) -> None:
    """Save a classifier with its classes, and with the preprocessing of the model `name`."""
    if len(classes) == module.config.num_labels:
        module.config.id2label = dict(enumerate(classes))
        module.config.label2id = {label: index for index, label in enumerate(classes)}
    module.save_pretrained(folder)
    own_files = "tokenizer_config.json" if modality == "text" else "*processor_config.json"
    if not Path(name).is_dir() or list(Path(name).glob(own_files)):
        getattr(hub.library(), PREPARERS[modality]).from_pretrained(name).save_pretrained(folder)


def _from_timm(name: str, size: int, count: int, folder: Path) -> dict[str, Any]:
    import timm

    net = timm.create_model(name, pretrained=True, num_classes=count)
    save_tensors(net.state_dict(), folder / WEIGHTS)
    config = net.pretrained_cfg
    side = config["input_size"][-1] if config.get("fixed_input_size") else size
    return {"spec": f"timm:{name}", "weights": str(folder / WEIGHTS), "size": [side, side]}


def _from_hub(
    name: str, size: int, modality: str, classes: Sequence[str], folder: Path
) -> dict[str, Any]:
    auto = getattr(hub.library(), f"AutoModelFor{hub.TASKS[modality]}Classification")
    options = {"ignore_mismatched_sizes": True, "problem_type": "single_label_classification"}
    net = auto.from_pretrained(name, num_labels=len(classes), **hub.PLAIN, **options)
    if dense := getattr(getattr(net.base_model, "pooler", None), "dense", None):
        # A sentence encoder never trains this layer, which would only blur the first token's state.
        nn.init.eye_(dense.weight)
        nn.init.zeros_(dense.bias)
    save_for_transformers(net, name, modality, classes, folder)
    # DINOv2 takes any size. Most other transformers keep to their processor's.
    resized = modality == "image" and net.config.model_type.startswith("dino")
    side = net.config.patch_size * max(1, round(size / net.config.patch_size)) if resized else 0
    return {"spec": f"hf:{folder}", "size": [side, side] if resized else []}


def from_encoder(
    library: str, name: str, size: int, modality: str, classes: Sequence[str], folder: Path
) -> dict[str, Any]:
    """Save the encoder with an untrained last layer, and return the model settings that load it."""
    try:
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            if library == "timm":
                return _from_timm(name, size, len(classes), folder)
            return _from_hub(name, size, modality, classes, folder)
    except Exception as error:  # the libraries share no base class
        raise DlprioError(
            f"The embedder {name} could not be made a classifier ({describe(error)}). Mend that, "
            "or set embedder.name (--embedder) to another."
        ) from error


def _last_layer(module: nn.Module, count: int) -> tuple[str, nn.Linear]:
    layers = [(name, m) for name, m in module.named_modules() if isinstance(m, nn.Linear)]
    if not layers or layers[-1][1].out_features != count:
        raise DlprioError("The embedder's classifier does not end in a linear layer. Use another.")
    return layers[-1]


@torch.no_grad()
def fit_last_layer(module: nn.Module, features: FloatArray, labels: IntArray, count: int) -> None:
    """Fit the head first, so that fine-tuning keeps the encoder's features (Kumar et al. 2022)."""
    slopes, bias = fit_layer(features, labels, count)
    layer = _last_layer(module, count)[1]
    layer.weight.copy_(torch.tensor(slopes.T))
    if layer.bias is not None:
        layer.bias.copy_(torch.tensor(bias))


def with_columns(module: nn.Module, columns: Sequence[int]) -> dict[str, Tensor]:
    """Return weights that give these outputs. A repeated one shares its probability."""
    name, state = _last_layer(module, max(columns) + 1)[0], dict(module.state_dict())
    state[f"{name}.weight"] = state[f"{name}.weight"][list(columns)]
    if (bias := state.get(f"{name}.bias")) is not None:
        log_repeats = bias.new_tensor(np.log(np.bincount(columns))[list(columns)])
        state[f"{name}.bias"] = bias[list(columns)] - log_repeats
    return state
