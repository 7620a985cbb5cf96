"""Changes to a batch of images: float NCHW in 0..1, on any device."""

import io
import math

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional

from dlprio_core.monitors.landmarks import shift_steps
from dlprio_core.monitors.pictures import to_picture, to_pixels, to_tensor


def sharpen(images: Tensor, strength: float, seed: int) -> Tensor:
    return functional.adjust_sharpness(images, 1 + strength)


def brightness(images: Tensor, strength: float, seed: int) -> Tensor:
    return functional.adjust_brightness(images, 1 + strength)


def contrast(images: Tensor, strength: float, seed: int) -> Tensor:
    return functional.adjust_contrast(images, 1 + strength)


def blur(images: Tensor, strength: float, seed: int) -> Tensor:
    side = 1 + 2 * min(math.ceil(2 * strength), min(images.shape[2:]) - 1)
    return functional.gaussian_blur(images, [side, side], [strength, strength])


def shift(images: Tensor, strength: float, seed: int) -> Tensor:
    height, width = images.shape[2:]
    right, down = shift_steps(strength, width, height, seed)
    padded = functional.pad(images, [abs(right), abs(down)], padding_mode="edge")
    return functional.crop(padded, abs(down) - down, abs(right) - right, height, width)


def _warped(
    images: Tensor, reach: float, angle: float = 0, scale: float = 1, slant: float = 0
) -> Tensor:
    """Warp, with the edges repeated for `reach` of the longer side so that no black comes in."""
    margin = math.ceil(reach * max(images.shape[2:])) + 1
    padded = functional.pad(images, [margin], padding_mode="edge")
    warped = functional.affine(padded, angle, [0, 0], scale, [slant, 0], InterpolationMode.BILINEAR)
    return functional.center_crop(warped, list(images.shape[2:]))


def rotation(images: Tensor, strength: float, seed: int) -> Tensor:
    return _warped(images, min(0.5, abs(strength) / 110), angle=strength)


def zoom(images: Tensor, strength: float, seed: int) -> Tensor:
    return _warped(images, max(0, -strength), scale=1 + strength)


def shear(images: Tensor, strength: float, seed: int) -> Tensor:
    return _warped(images, abs(strength) / 90, slant=strength)


def mirror(images: Tensor, strength: float, seed: int) -> Tensor:
    return functional.horizontal_flip(images)


def dilation(images: Tensor, strength: float, seed: int) -> Tensor:
    """Take a 3 x 3 maximum per whole pixel, and a blend with it for a part of one."""
    for done in range(math.ceil(strength)):
        wide = functional.pad(images, [1], padding_mode="edge")
        wide = wide[..., :-2].maximum(wide[..., 1:-1]).maximum(wide[..., 2:])
        wide = wide[..., :-2, :].maximum(wide[..., 1:-1, :]).maximum(wide[..., 2:, :])
        images = images.lerp(wide, min(1, strength - done))
    return images


def erosion(images: Tensor, strength: float, seed: int) -> Tensor:
    return -dilation(-images, strength, seed)


def jpeg(images: Tensor, strength: float, seed: int) -> Tensor:
    """Compress and decode by Pillow, since torchvision has deprecated its codecs."""
    decoded = []
    for pixels in to_pixels(images):
        to_picture(pixels).save(buffer := io.BytesIO(), "jpeg", quality=100 - round(strength))
        decoded.append(np.asarray(Image.open(buffer)).reshape(pixels.shape))
    return to_tensor(np.stack(decoded)).to(images)


def noise(images: Tensor, strength: float, seed: int) -> Tensor:
    """Add one pattern to all, so that an item's follow-up does not depend on its neighbours."""
    pattern = torch.randn(images.shape[1:], generator=torch.Generator().manual_seed(seed))
    return (images + strength * pattern.to(images)).clamp(0, 1)


def speckles(images: Tensor, strength: float, seed: int) -> Tensor:
    generator = torch.Generator().manual_seed(seed)
    channels, height, width = images.shape[1:]
    count = math.ceil(strength * height * width)
    places = torch.randint(height * width, (count,), generator=generator).to(images.device)
    changed = images.flatten(2).clone()
    changed[:, :, places] = torch.rand(channels, count, generator=generator).to(images)
    return changed.reshape(images.shape)
