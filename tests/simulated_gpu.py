"""A stand-in for a CUDA device, which computes on the CPU but is as strict about where tensors are.

It finds a tensor left on the wrong device. It says nothing of kernels, precision or speed.
"""

from contextlib import contextmanager

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU, CPU = torch.device("cuda:0"), torch.device("cpu")
AS_THEY_ARE = {"_parse_to", "_has_compatible_shallow_copy_type", "__set__", "copy_", "backward"}
FIRST_DECIDES = {"__getitem__", "__setitem__", "expand_as", "view_as", "reshape_as", "grad"}


def _memory(tensor):
    return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def _is_there(tensor):
    return getattr(_memory(tensor), "on_gpu", False)


def _tensors(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def _put_there(value):
    for tensor in _tensors(value):
        _memory(tensor).on_gpu = True
    return value


def _names_gpu(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


def _moved(tensor, there):
    if _is_there(tensor) == there:
        return tensor
    return _put_there(tensor.clone()) if there else tensor.clone()


def _to(tensor, *given, **named):
    there = _is_there(tensor)
    for value in (*given, *named.values()):
        if isinstance(value, Tensor | str | torch.device):
            there = _is_there(value) if isinstance(value, Tensor) else _names_gpu(value)
    given = [CPU if _names_gpu(value) else value for value in given]
    result = tensor.to(*given, **{k: CPU if _names_gpu(v) else v for k, v in named.items()})
    if result is tensor:
        return _moved(tensor, there)
    return _put_there(result) if there else result


class SimulatedGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.ran = set()
        """The names of the functions that have run on it."""

    def __torch_function__(self, function, types, given=(), named=None):
        name, named = getattr(function, "__name__", ""), dict(named or {})
        tensors = _tensors((given, named))
        there = [_is_there(tensor) for tensor in tensors]
        if name == "__get__" and any(there):
            facts = {"device": GPU, "is_cuda": True, "is_cpu": False}
            if (attribute := getattr(function.__self__, "__name__", "")) in facts:
                return facts[attribute]
        if name in ("to", "type_as"):
            return _to(*given, **named)
        if name in ("cpu", "cuda"):
            return _moved(given[0], name == "cuda")
        if name in AS_THEY_ARE:
            return function(*given, **named)
        if name in ("numpy", "__array__") and there[0]:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name == "_pack_padded_sequence" and there[1]:
            raise RuntimeError("'lengths' argument should be a 1D CPU int64 tensor")
        named.pop("pin_memory", None)
        if named.get("device") is not None:
            wanted = _names_gpu(named["device"])
            if wanted and named.get("generator") is not None:
                raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
            result = function(*given, **named | {"device": CPU if wanted else named["device"]})
            if any(result is tensor for tensor in tensors):
                return _moved(result, wanted)
            return _put_there(result) if wanted else result
        if not any(there):
            return function(*given, **named)
        # Sequences' lengths stay on the CPU, and a number or an index may.
        packed = "pack" in name or (name in ("lstm", "gru", "rnn_tanh") and tensors[1].ndim == 1)
        indexed = name in FIRST_DECIDES and there[0]
        behind = [t for t, on in zip(tensors, there, strict=True) if not on and t.ndim]
        if behind and not packed and not indexed:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        self.ran.add(name)
        result = function(*given, **named)
        _put_there(result[0] if "pack" in name else result)
        return result


@contextmanager
def simulated_gpu():
    facts = {
        "torch.cuda.is_available": True,
        "torch.cuda.device_count": 1,
        "torch.cuda.is_bf16_supported": False,
        "torch.cuda.is_current_stream_capturing": False,
        "torch.accelerator.current_accelerator": None,
        "torch.backends.cudnn.is_acceptable": False,
        "dlprio_core.numerics.device.has_driver": True,
    }
    with pytest.MonkeyPatch.context() as patch, SimulatedGpu() as gpu:
        for name, fact in facts.items():
            patch.setattr(name, lambda *_, fact=fact, **__: fact)
        yield gpu
