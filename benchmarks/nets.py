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


def head() -> nn.Sequential:
    """For the default embedder's vectors."""
    hidden = [nn.Linear(1536, 512), nn.ReLU(), nn.Dropout(0.2)]
    return nn.Sequential(nn.BatchNorm1d(1536), nn.Dropout(0.3), *hidden, nn.Linear(512, 10))


def lenet5() -> nn.Module:
    """For 28 x 28 grey images."""
    layers: list[nn.Module] = [nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
    layers += [nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Dropout(0.2)]
    return nn.Sequential(*layers, nn.Linear(84, 10))


def resnet18() -> nn.Module:
    """Only for timing, so its weights do not matter."""
    from torchvision import models

    net: nn.Module = models.resnet18(num_classes=10)
    return net


def photo_resnet() -> nn.Module:
    """For the crops of `everyday`."""
    import timm

    return timm.create_model("resnet18", num_classes=20)
