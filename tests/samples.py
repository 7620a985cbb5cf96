"""Small data sets that the tests write for themselves."""

import io

import numpy as np
from PIL import Image

CLASSES = ["blue", "green", "red"]
NET = '''
import torch
from torch import nn

def build():
    """Names an image by its strongest colour, and can still be trained."""
    net = nn.Sequential(nn.Conv2d(3, 3, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(),
                        nn.Dropout(0.2), nn.Linear(3, 3))
    with torch.no_grad():
        net[0].weight.copy_(torch.eye(3).view(3, 3, 1, 1))
        net[-1].weight.copy_(8 * torch.eye(3).flip(0))
        net[0].bias.zero_(), net[-1].bias.zero_()
    return net
'''


def coloured(labels, seed=0, side=8):
    """Noisy squares whose strongest channel is their class in CLASSES."""
    images = np.random.default_rng(seed).integers(0, 90, (len(labels), side, side, 3), np.uint8)
    images[np.arange(len(labels)), :, :, 2 - np.asarray(labels)] += 140
    return images


def encoded(pixels, kind="png"):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind)
    return buffer.getvalue()


def write_images(folder, names, labels=None, seed=0):
    """One file per name. Without labels, a file's folder says its colour."""
    if labels is None:
        labels = [
            CLASSES.index(n.split("/")[0]) if n.split("/")[0] in CLASSES else 0 for n in names
        ]
    for name, pixels in zip(names, coloured(labels, seed), strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(encoded(pixels))
    return folder


def write_net(folder, code=NET):
    (folder / "net.py").write_text(code)
    return f"{folder / 'net.py'}:build"


def clustered(count, seed, classes=4):
    """Outputs of a model that is unsure at random, and confidently calls class 3 class 0.

    Returns the arrays of an .npz, and the truth. The embeddings tell all classes apart.
    """
    generator = np.random.default_rng(seed)
    truth = generator.integers(0, classes, count)
    seen_as = np.where((truth == 3) & (generator.random(count) < 0.6), 0, truth)
    logits = 4 * np.eye(classes)[seen_as] + generator.normal(size=(count, classes))
    embeddings = 4 * np.eye(classes, 12)[truth] + generator.normal(size=(count, 12))
    features = np.hstack([logits, generator.normal(size=(count, 2))])
    return {"logits": logits, "embeddings": embeddings, "features": features}, truth


def write_npz(path, **arrays):
    np.savez(path, **arrays)
    return path
