"""An image in whatever form a caller has it, as a tensor and back."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from dlprio_core.core.arrays import Pixels
from dlprio_core.core.errors import DlprioError

FORMS = (
    "a PIL image; a NumPy array HW or HWC; or a tensor CHW or NCHW. Values are uint8, or floats "
    "from 0 to 1"
)


def to_tensor(given: Any) -> Tensor:
    """Turn images of any form into float NCHW in 0..1. An array of four axes is NHWC."""
    if isinstance(given, Image.Image):
        from dlprio_core.data.modalities.decoding import GREY_MODES, in_mode, upright

        given = np.asarray(in_mode(upright(given, {}), "L" if given.mode in GREY_MODES else "RGB"))
    is_array = isinstance(given, np.ndarray) and given.ndim in (2, 3, 4)
    if is_array and (given.dtype.kind == "f" or given.dtype == np.uint8):
        array = given[..., None] if given.ndim == 2 else given
        given = torch.tensor(np.ascontiguousarray(array)).movedim(-1, -3)
    if not isinstance(given, Tensor) or given.ndim not in (3, 4) or given.shape[-3] not in (1, 3):
        shape = f" of {given.dtype}, shape {tuple(given.shape)}" if hasattr(given, "shape") else ""
        raise DlprioError(f"An image is {type(given).__name__}{shape}, but must be {FORMS}.")
    images = given.detach().reshape(-1, *given.shape[-3:])
    if images.dtype == torch.uint8:
        return images.float().div(255)
    least, most = map(float, images.aminmax())
    if least < -0.01 or most > 1.01:
        raise DlprioError(
            f"An image's values run from {least:.3g} to {most:.3g}. Give uint8, or floats from 0 "
            "to 1, before any normalising."
        )
    return images.float()


def to_pixels(images: Tensor) -> Pixels:
    """Turn float NCHW into uint8 NHWC."""
    return (255 * images.nan_to_num().clamp(0, 1)).round().byte().permute(0, 2, 3, 1).cpu().numpy()


def to_picture(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def like(images: Tensor, given: Any) -> Any:
    """Undo `to_tensor`, so that the images have the form of `given`."""
    if isinstance(given, Image.Image):
        return to_picture(to_pixels(images)[0])
    if isinstance(given, np.ndarray):
        whole = given.dtype == np.uint8
        array = to_pixels(images) if whole else images.permute(0, 2, 3, 1).numpy()
        return array.reshape(given.shape).astype(given.dtype)
    scaled = (255 * images).round() if given.dtype == torch.uint8 else images
    return scaled.reshape(given.shape).to(given.dtype)
