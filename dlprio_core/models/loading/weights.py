"""Reading a file of weights without running any of it, and loading it strictly."""

import pickle
import textwrap
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from dlprio_core.core.errors import DlprioError

WRAPPERS = ("state_dict", "model_state_dict", "model_state", "weights", "model", "net")
PREFIXES = ("module.", "_orig_mod.", "model.", "net.")
State = Mapping[str, Any]


class _Inert:
    """Stands for any other object in a checkpoint, such as Lightning's settings and callbacks."""

    def __new__(cls, *_arguments: Any) -> "_Inert":
        return super().__new__(cls)

    def __setstate__(self, _state: Any) -> None:
        pass


def _stand_in(name: str) -> Any:
    """Return what is built in place of the named class. torch fills only real dicts with items."""
    if name == "collections.defaultdict":
        return lambda *_factory: {}
    return OrderedDict if name.lower().endswith("dict") else _Inert


def _unpickled(path: Path) -> Any:
    # Libraries add to torch's list of allowed objects, which must not change what loads here.
    allowed = torch.serialization.get_safe_globals()
    torch.serialization.clear_safe_globals()
    try:
        return _with_stand_ins(path)
    finally:
        torch.serialization.add_safe_globals(allowed)


def _with_stand_ins(path: Path) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        if "GLOBAL" not in str(error):
            raise
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    stand_ins: list[Any] = [(_stand_in(name), name) for name in names]
    try:
        with torch.serialization.safe_globals(stand_ins):
            return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, TypeError):
        return _Inert()


def read_state(path: Path) -> State:
    try:
        state = load_file(path) if path.suffix == ".safetensors" else _unpickled(path)
    except Exception as error:
        if "TorchScript" not in str(error) and path.suffix != ".pt2":
            raise DlprioError(
                f"{path} is damaged, or is neither a .safetensors file nor a PyTorch state dict."
            ) from error
        state = _Inert()
    for wrapper in WRAPPERS:
        if isinstance(state, Mapping) and isinstance(state.get(wrapper), Mapping | _Inert):
            state = state[wrapper]
    if isinstance(state, _Inert):
        raise DlprioError(
            f"{path} holds Python objects or a whole model, which can run code when loaded. Save "
            "the weights alone, with torch.save(model.state_dict(), path); or, if you trust the "
            "file, give it as the model, with --trust."
        )
    if not isinstance(state, Mapping) or not all(isinstance(key, str) for key in state):
        raise DlprioError(f"{path} holds {type(state).__name__}, not a state dict.")
    return state


def _under(state: State, prefix: str) -> State:
    return {key.removeprefix(prefix): v for key, v in state.items() if key.startswith(prefix)}


def own_part(state: State, expected: State) -> State:
    """Return the model's part of a checkpoint that wraps it, as DataParallel and Lightning do."""
    first = next(iter(expected), "")
    prefixes = [key.removesuffix(first) for key in state if key.endswith(f".{first}")]
    fitting = [prefix for prefix in prefixes if _under(state, prefix).keys() == expected.keys()]
    if len(fitting) > 1:  # a running average beside the model, say
        fitting = [prefix for prefix in fitting if prefix in PREFIXES]
    if len(fitting) == 1 and not state.keys() & expected.keys():
        return _under(state, fitting[0])
    while state and not state.keys() & expected.keys():
        prefix = next((p for p in PREFIXES if all(key.startswith(p) for key in state)), None)
        if prefix is None:
            break
        state = _under(state, prefix)
    return state


def load_state(module: nn.Module, state: State, path: Path) -> None:
    try:
        module.load_state_dict(own_part(state, module.state_dict()), strict=True)
    except RuntimeError as error:
        lines = str(error).splitlines()[1:3]
        causes = " ".join(textwrap.shorten(line, 200, placeholder=" ...") for line in lines)
        raise DlprioError(f"{path} does not fit this model. {causes}") from None
