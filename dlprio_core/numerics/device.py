"""The one place that decides where numeric code runs: CUDA, then MPS, then the CPU."""

import logging
import platform
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.arrays import Arrays
from dlprio_core.core.errors import DlprioError, describe

if TYPE_CHECKING:
    import torch

log = logging.getLogger("dlprio")

Result = TypeVar("Result")


@cache
def _fault_of(name: str) -> str | None:
    """Try a GPU once. torch also lists those for which it has no kernels, such as older cards."""
    import torch

    try:
        pixels = torch.ones(1, 1, 4, 4, device=name)
        torch.nn.functional.conv2d(pixels @ pixels, pixels).relu().cpu()
    except RuntimeError as error:
        return (
            f'The device "{name}" cannot be used ({describe(error).rstrip(".")}). Install a build '
            "of PyTorch that supports it."
        )
    return None


@cache
def _first_working(*gpus: str) -> str:
    for name in gpus:
        if not (fault := _fault_of(name)):
            return name
        log.warning("%s Going on without it.", fault)
    return "cpu"


def choose(setting: str) -> "torch.device":
    import torch

    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if setting == "auto":
        return torch.device(_first_working(*(name for name, there in available.items() if there)))
    device = torch.device(setting)
    beyond = device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count()
    if beyond or not available.get(device.type, True):
        raise DlprioError(f'The device "{setting}" is not available here. Use "auto" or "cpu".')
    if device.type != "cpu" and (fault := _fault_of(setting)):
        raise DlprioError(f'{fault} Or use the device "cpu".')
    return device


def has_driver() -> bool:
    drivers = ("/proc/driver/nvidia", "/dev/kfd", "/dev/dxg", "C:/Windows/System32/nvcuda.dll")
    apple = sys.platform == "darwin" and platform.machine() == "arm64"
    return apple or any(Path(driver).exists() for driver in drivers)


def accelerator(setting: str) -> "torch.device | None":
    """Return the GPU to use, or None. A machine with no GPU driver does not import torch to ask."""
    if setting == "cpu" or (setting == "auto" and not has_driver()):
        return None
    device = choose(setting)
    return None if device.type == "cpu" else device


def reduced_precision(device: "torch.device") -> AbstractContextManager[Any]:
    """Use bfloat16 where the hardware has it: for embeddings, never for a model's own outputs."""
    import torch

    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        check = getattr(torch.cpu, "_is_avx512_bf16_supported", None)
        native = device.type == "cpu" and check is not None and check()
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", torch.bfloat16, native)


def to_device(array: NDArray[Any], device: "torch.device") -> "torch.Tensor":
    """Copy an array. To a GPU it goes through pinned memory, and the CPU does not wait for it."""
    import torch

    if device.type != "cuda":
        return torch.tensor(array, device=device)
    pinned = torch.empty(array.shape, dtype=torch.tensor(array[:0]).dtype, pin_memory=True)
    pinned.numpy()[...] = array
    return pinned.to(device, non_blocking=True)


def is_out_of_memory(error: BaseException | None) -> bool:
    """Return whether it or a cause says so. MPS and the CPU raise a plain RuntimeError."""
    while error is not None:
        said = str(error).lower() if isinstance(error, RuntimeError) else ""
        if isinstance(error, MemoryError) or "out of memory" in said or "can't allocate" in said:
            return True
        error = error.__cause__
    return False


def free_memory() -> None:
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.empty_cache()


class Shrinking:
    """Runs at most `size` items at once. Running out of memory halves that for good."""

    def __init__(self, size: int = sys.maxsize) -> None:
        self.size = size

    def shrink(self, error: Exception, tried: int) -> None:
        """Halve the size if fewer items may mend the error, and else raise it again."""
        if not is_out_of_memory(error):
            raise error
        if tried <= 1:
            raise DlprioError(
                "The device runs out of memory on a single item. Set a smaller model.size or "
                "embedder.size, or work on the CPU (--device cpu)."
            ) from None
        self.size = tried // 2

    def each(self, compute: Callable[[Any], Result], items: Any) -> list[Result]:
        results: list[Result] = []
        done = 0
        while done < len(items) or not results:
            part = items[done : done + self.size]
            try:
                results.append(compute(part))
                done += len(part)
                continue
            except Exception as error:
                self.shrink(error, len(part))
            free_memory()  # out here, the error no longer holds the batch's tensors
        return results

    def joined(self, compute: Callable[[Any], Arrays], items: Any) -> Arrays:
        first, *rest = self.each(compute, items)
        if not rest:
            return first
        return {name: np.concatenate([part[name] for part in (first, *rest)]) for name in first}
