"""Whole saved models: pickled, TorchScript and exported. Only a trusted file reaches this code."""

import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from dlprio_core.core.errors import DlprioError, describe


class Exported(nn.Module):
    """An exported program, which has no training mode and may take only one size of batch."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        program = torch.export.load(path)
        self.program = program.module()
        name = program.graph_signature.user_inputs[0]
        size = next(node.meta["val"].shape[0] for node in program.graph.nodes if node.name == name)
        self.batch = size if isinstance(size, int) else 0

    def train(self, mode: bool = True) -> "Exported":
        if mode:
            raise DlprioError("An exported program cannot be trained.")
        return self

    def forward(self, inputs: Tensor) -> Any:
        if not self.batch:
            return self.program(inputs)
        padded = inputs[torch.arange(-(-len(inputs) // self.batch) * self.batch) % len(inputs)]
        parts = [self.program(part) for part in padded.split(self.batch)]

        def joined(*each: Any) -> Any:
            has_rows = isinstance(each[0], Tensor) and each[0].shape[:1] == (self.batch,)
            return torch.cat(each)[: len(inputs)] if has_rows else each[0]

        return tree_map(joined, *parts)


def is_sealed(module: nn.Module) -> bool:
    """Return whether hooks cannot see the module's layers."""
    return isinstance(module, Exported | torch.jit.ScriptModule)


def load_saved(path: Path) -> Any:
    try:
        names = zipfile.ZipFile(path).namelist() if zipfile.is_zipfile(path) else []
        with warnings.catch_warnings(action="ignore"):  # such as that TorchScript is deprecated
            if path.suffix.lower() == ".pt2":
                return Exported(path)
            if any(name.endswith("/constants.pkl") for name in names):
                return torch.jit.load(path, map_location="cpu")
            return torch.load(path, map_location="cpu", weights_only=False)
    except Exception as error:
        raise DlprioError(
            f"{path} could not be loaded ({describe(error)}). A pickled model needs the code that "
            "defined it: put that beside it, or give the code and the weights instead."
        ) from error
