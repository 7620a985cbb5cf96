"""Running one formula with NumPy on every core, or with torch on a GPU.

Such a formula keeps to what both libraries spell alike, and to float32, since MPS has no float64.
"""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from dlprio_core.numerics.device import accelerator, free_memory, is_out_of_memory, to_device
from dlprio_core.numerics.threads import every_core, side_by_side

if TYPE_CHECKING:
    import torch

log = logging.getLogger("dlprio")

Array = Any
"""An array or a tensor, whichever the processor has."""
Result = TypeVar("Result")
CPU_CELLS, GPU_CELLS, FEWEST_ROWS = 2**19, 2**25, 256


@dataclass(frozen=True)
class Processor:
    """Where a formula runs: on `gpu`, or with NumPy if that is None."""

    gpu: "torch.device | None" = None

    @property
    def library(self) -> ModuleType:
        if self.gpu is None:
            return np
        import torch

        return torch

    def put(self, array: NDArray[Any]) -> Array:
        """Hand it an array, as float32 or as int64."""
        array = np.asarray(array, np.float32 if array.dtype.kind == "f" else np.int64)
        return array if self.gpu is None else to_device(np.ascontiguousarray(array), self.gpu)

    def fetch(self, array: Array) -> NDArray[Any]:
        return np.asarray(array if self.gpu is None else array.cpu().numpy())

    def zeros(self, *shape: int) -> Array:
        return self.library.zeros(shape, dtype=self.library.float32, device=self.gpu)

    def each_block(
        self, work: Callable[[slice], Result], count: int, width: int
    ) -> Iterator[Result]:
        """Yield the result for each run of rows. `width` is that of the widest temporary."""
        size = max(FEWEST_ROWS, (CPU_CELLS if self.gpu is None else GPU_CELLS) // width)
        parts = [slice(start, min(count, start + size)) for start in range(0, count, size)]
        return side_by_side(work, parts) if self.gpu is None else map(work, parts)


@every_core()
def on_device(device: str, work: Callable[[Processor], Result]) -> Result:
    """Do the work on the GPU if there is one and its memory suffices, and else on the CPU."""
    if gpu := accelerator(device):
        try:
            return work(Processor(gpu))
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        free_memory()  # out here, the error no longer holds the tensors
        log.warning('The device "%s" has too little memory for a fit. Using the CPU for it.', gpu)
    return work(Processor())
