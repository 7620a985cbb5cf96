"""FGSM, BIM and DeepFool, from the Adversarial Robustness Toolbox."""

import logging
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from dlprio_core.core.arrays import FloatArray

BIM_STEPS, DEEPFOOL_STEPS, OVERSHOOT = 10, 30, 0.02
DEEPFOOL_CLASSES = 10


class _Wrapped(nn.Module):
    """Holds a function and not the model, so that the toolbox cannot move it or change its mode."""

    def __init__(self, logits: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.logits = logits

    def forward(self, inputs: Tensor) -> Tensor:
        return self.logits(inputs)


def attack(
    name: str,
    logits: Callable[[Tensor], Tensor],
    inputs: FloatArray,
    bounds: tuple[float, float],
    epsilon: float,
) -> FloatArray:
    """Move inputs so as to change their predictions. `epsilon` is a share of the bounds' range.

    `logits` always gets the whole batch. DeepFool finds its own distance.
    """
    from art.attacks.evasion import BasicIterativeMethod, DeepFool, FastGradientMethod
    from art.estimators.classification import PyTorchClassifier

    logging.getLogger("art").setLevel(logging.ERROR)
    with torch.no_grad():
        classes = logits(torch.tensor(inputs)).shape[1]
    net, loss, shape = _Wrapped(logits), nn.CrossEntropyLoss(), inputs.shape[1:]
    model = PyTorchClassifier(net, loss, shape, classes, clip_values=bounds, device_type="cpu")
    reach = epsilon * (bounds[1] - bounds[0])
    quiet_batch = {"batch_size": len(inputs), "verbose": False}
    if name == "fgsm":
        method = FastGradientMethod(model, eps=reach, batch_size=len(inputs))
    elif name == "bim":
        method = BasicIterativeMethod(model, reach, reach / 4, BIM_STEPS, **quiet_batch)
    else:
        tried = min(classes, DEEPFOOL_CLASSES)
        method = DeepFool(model, DEEPFOOL_STEPS, OVERSHOOT, tried, **quiet_batch)
    with torch.backends.cudnn.flags(enabled=False):  # its RNNs give no gradients in evaluation mode
        return np.nan_to_num(method.generate(inputs)).astype(np.float32)


def noisy_like(
    inputs: FloatArray, attacked: FloatArray, bounds: tuple[float, float], seed: int
) -> FloatArray:
    """Make the control: steps of random sign, as large in all as the attack's on that input."""
    axes = tuple(range(1, inputs.ndim))

    def size(change: FloatArray) -> FloatArray:
        return np.sqrt(np.square(change).mean(axis=axes, keepdims=True))

    signs = 2.0 * np.random.default_rng(seed).integers(2, size=inputs.shape) - 1
    wanted = size(attacked - inputs)
    left = size(np.clip(inputs + wanted * signs, *bounds) - inputs)  # the bounds take some away
    return np.clip(inputs + wanted**2 / np.maximum(left, 1e-12) * signs, *bounds).astype(np.float32)
