"""The architecture of the benchmark subjects, loadable as `nets.py:name`."""

from torch import nn


def _convnet(channels: int, side: int) -> nn.Module:
    layers: list[nn.Module] = []
    for width in (16, 32, 64):
        convolution = nn.Conv2d(channels, width, 3, padding=1)
        layers += [convolution, nn.BatchNorm2d(width), nn.ReLU(), nn.MaxPool2d(2)]
        channels, side = width, side // 2
    head = [nn.Linear(channels * side * side, 128), nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, 10)]
    return nn.Sequential(*layers, nn.Flatten(), *head)


def colour() -> nn.Module:
    """For 32 x 32 RGB images."""
    return _convnet(3, 32)


def grey() -> nn.Module:
    """For 28 x 28 grey images."""
    return _convnet(1, 28)
