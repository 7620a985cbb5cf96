"""Named architectures from timm and torchvision, each with its library's own preprocessing."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from torch import nn

from dlprio_core.core.errors import DlprioError, describe, did_you_mean
from dlprio_core.core.settings import ModelSettings
from dlprio_core.models.loading import other_tasks
from dlprio_core.models.loading.weights import State, own_part

TORCHVISION_TASKS = {
    "detection": other_tasks.DETECTION,
    "segmentation": other_tasks.SEGMENTATION,
    "video": "video classification",
    "optical_flow": "optical flow",
}
ODD_WIDTH = 977
"""A model that is built for so many classes has no layer of this width but its head."""


@dataclass(frozen=True)
class Loaded:
    module: nn.Module
    prepare: Callable[..., Any] | None = None
    """The library's preprocessing: of an image, or of clips."""
    namings: list[list[str]] = field(default_factory=list)
    """Each way in which its classes are named, the most readable first."""
    rate: int = 0
    scaling: dict[str, list[float]] = field(default_factory=dict)
    """The `mean` and `std` for images, where model.size has taken the place of `prepare`."""
    warning: str = ""
    """Says that other weights may have been meant."""


def distinct(names: list[str]) -> list[str]:
    """Number the names that occur twice, as ImageNet's two cranes do."""
    counts = Counter(names)
    return [f"{name} ({index})" if counts[name] > 1 else name for index, name in enumerate(names)]


def _imagenet_namings() -> list[list[str]]:
    from timm.data import ImageNetInfo

    info = ImageNetInfo()
    names = [text.split(",")[0] for text in info.label_descriptions()]
    return [distinct(names), list(info.label_names())]


def _shape_of(state: State, build: Callable[..., nn.Module]) -> tuple[int, int]:
    """Return the number of classes that the weights are for, and of channels that they take."""
    expected = build(num_classes=ODD_WIDTH).state_dict()
    own = own_part(state, expected)
    heads = [key for key, value in expected.items() if value.ndim > 1 and len(value) == ODD_WIDTH]
    first = next((key for key, value in expected.items() if value.ndim == 4), "")
    classes = len(own[heads[-1]]) if heads and heads[-1] in own else ODD_WIDTH
    return classes, own[first].shape[1] if first in own else 3


def _downloaded(name: str, build: Callable[[], nn.Module]) -> nn.Module:
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return build()
    except Exception as error:  # the clients share no base class for a network's faults
        raise DlprioError(
            f"The weights of {name} could not be fetched ({describe(error)}). Check its name and "
            "the network, or give your own weights."
        ) from error


def _scaling(settings: ModelSettings, mean: Any, std: Any) -> dict[str, list[float]]:
    """Return the library's mean and std, except where the settings give their own."""
    return {"mean": list(settings.mean or mean), "std": list(settings.std or std)}


def from_timm(name: str, state: State | None, settings: ModelSettings) -> Loaded:
    import timm

    if not timm.is_model(name):
        hint = did_you_mean(name, timm.list_models())
        raise DlprioError(f'timm has no model called "{name}".{hint}')
    build = partial(timm.create_model, name)
    if settings.size and timm.get_pretrained_cfg_value(name.split(".")[0], "fixed_input_size"):
        build = partial(build, img_size=(settings.size[0], settings.size[-1]))
    if state is None:
        module = _downloaded(f"timm:{name}", partial(build, pretrained=True))
    else:
        classes, channels = _shape_of(state, build)
        module = build(num_classes=classes, in_chans=channels)
    config = timm.data.resolve_model_data_config(module)
    if state is not None and channels == 1:
        config |= {key: [sum(config[key]) / 3] for key in ("mean", "std")}
    namings = _imagenet_namings() if state is None and module.num_classes == 1000 else []
    scaling = _scaling(settings, config["mean"], config["std"])
    if settings.size:
        return Loaded(module, None, namings, scaling=scaling)
    return Loaded(module, timm.data.create_transform(**config | scaling), namings)


def from_torchvision(name: str, state: State | None, settings: ModelSettings) -> Loaded:
    from torchvision import models

    name, _, version = name.partition(".")
    for package, task in TORCHVISION_TASKS.items():
        if name in models.list_models(getattr(models, package)):
            raise other_tasks.OtherTaskError(task, f"{name} is in torchvision.models.{package}")
    if name not in (known := models.list_models(models)):
        hint = did_you_mean(name, known)
        raise DlprioError(f'torchvision has no classifier called "{name}".{hint}')
    versions = models.get_model_weights(name).__members__
    if version and version not in versions:
        offered = ", ".join(versions)
        raise DlprioError(f"torchvision:{name} has the weights {offered}, not {version}.")
    weights = versions[version or "DEFAULT"]
    usual = weights.transforms()
    scaling = _scaling(settings, usual.mean, usual.std)
    prepare, scaling = (None, scaling) if settings.size else (weights.transforms(**scaling), {})
    if state is None:
        module = _downloaded(f"torchvision:{name}", lambda: models.get_model(name, weights=weights))
        return Loaded(module, prepare, _imagenet_namings(), scaling=scaling)
    options = {}
    if name in ("googlenet", "inception_v3"):  # as their pretrained forms are built
        has_aux = any("aux" in key.lower() for key in state)
        options = {"aux_logits": has_aux, "init_weights": False, "transform_input": True}
    build = partial(models.get_model, name, **options)
    classes = _shape_of(state, build)[0]
    return Loaded(build(num_classes=classes), prepare, scaling=scaling)
