"""The one place that decides where numeric code runs: CUDA, then MPS, then the CPU."""

import platform
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dlprio_core.errors import DlprioError

if TYPE_CHECKING:
    import torch


def choose(setting: str) -> "torch.device":
    import torch

    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if setting == "auto":
        return torch.device(next((name for name, there in available.items() if there), "cpu"))
    device = torch.device(setting)
    beyond = device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count()
    if beyond or not available.get(device.type, True):
        raise DlprioError(f'The device "{setting}" is not available here. Use "auto" or "cpu".')
    return device


def accelerator(setting: str) -> "torch.device | None":
    """The GPU to use, or None. A machine without a GPU driver does not import torch to ask."""
    drivers = ("/proc/driver/nvidia", "/dev/kfd", "/dev/dxg", "C:/Windows/System32/nvcuda.dll")
    apple = sys.platform == "darwin" and platform.machine() == "arm64"
    plausible = apple or any(Path(driver).exists() for driver in drivers)
    if setting == "cpu" or (setting == "auto" and not plausible):
        return None
    device = choose(setting)
    return None if device.type == "cpu" else device


def reduced_precision(device: "torch.device") -> AbstractContextManager[Any]:
    """bfloat16 where the hardware has it. For embeddings only, never a model's own outputs."""
    import torch

    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        check = getattr(torch.cpu, "_is_avx512_bf16_supported", None)
        native = device.type == "cpu" and check is not None and check()
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", torch.bfloat16, native)
