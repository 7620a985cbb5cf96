"""Building a user's module from its spec, and loading its weights strictly."""

import importlib
import pickle
import sys
import types
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from dlprio_core.errors import DlprioError, describe, did_you_mean
from dlprio_core.files import key_of
from dlprio_core.models.spec import ModelSpec

WRAPPERS = ("state_dict", "model_state_dict", "model", "net")
PREFIXES = ("module.", "_orig_mod.", "model.", "net.")


def load_module(spec: ModelSpec) -> nn.Module:
    """The model in evaluation mode, on the CPU."""
    # Standard output is for tables, and a user's code may print.
    with _importable(spec.search_path), redirect_stdout(sys.stderr), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        module = _build(spec)
    if spec.weights:
        _load_weights(module, spec.weights)
    return module.eval()


@contextmanager
def _importable(folder: Path | None) -> Iterator[None]:
    """Let the model import its sibling files, and write no bytecode beside them."""
    path, no_bytecode = list(sys.path), sys.dont_write_bytecode
    sys.path[:0] = [str(folder)] if folder else []
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path[:], sys.dont_write_bytecode = path, no_bytecode


def _import(spec: ModelSpec) -> types.ModuleType:
    """The user's own file is run afresh each time: an import would miss an edit in a notebook."""
    file = spec.file
    if file is None or spec.search_path is None:
        return importlib.import_module(spec.module)
    module = types.ModuleType(f"dlprio_model_{key_of(file)}")
    module.__file__ = str(file)
    module.__package__ = spec.module if file.stem == "__init__" else spec.module.rpartition(".")[0]
    sys.modules[module.__name__] = module
    exec(compile(file.read_bytes(), file, "exec"), module.__dict__)
    return module


def _build(spec: ModelSpec) -> nn.Module:
    place = spec.module or spec.file
    try:
        code = _import(spec)
    except (Exception, SystemExit) as error:
        raise DlprioError(f"Importing {place} failed with {describe(error)}") from error
    if not hasattr(code, spec.name):
        raise DlprioError(f'{place} defines no "{spec.name}".{did_you_mean(spec.name, dir(code))}')
    target = getattr(code, spec.name)
    try:
        module = target if isinstance(target, nn.Module) else target()
    except Exception as error:
        raise DlprioError(
            f"{place}: calling {spec.name}() failed with {describe(error)}. "
            "It must build the model with no arguments."
        ) from error
    if not isinstance(module, nn.Module):
        raise DlprioError(
            f"{place}: {spec.name}() returned {type(module).__name__}, not a torch.nn.Module."
        )
    return module


def _read_state(path: Path) -> Mapping[str, Any]:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        runs_code = isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error)
        if runs_code or "TorchScript" in str(error):
            raise DlprioError(
                f"{path} holds Python objects or a whole model, which can run code when loaded. "
                "Save the weights alone: torch.save(model.state_dict(), path)."
            ) from None
        raise DlprioError(
            f"{path} is damaged, or is neither a .safetensors file nor a PyTorch state dict."
        ) from error
    for wrapper in WRAPPERS:
        if isinstance(state, Mapping) and isinstance(state.get(wrapper), Mapping):
            state = state[wrapper]
    if not isinstance(state, Mapping) or not all(isinstance(key, str) for key in state):
        raise DlprioError(f"{path} holds {type(state).__name__}, not a state dict.")
    return state


def _load_weights(module: nn.Module, path: Path) -> None:
    state, expected = _read_state(path), module.state_dict()
    while state and not state.keys() & expected.keys():
        prefix = next((p for p in PREFIXES if all(key.startswith(p) for key in state)), None)
        if prefix is None:
            break
        state = {key.removeprefix(prefix): value for key, value in state.items()}
    try:
        module.load_state_dict(state, strict=True)
    except RuntimeError as error:
        causes = [line.strip()[:200] for line in str(error).splitlines()[1:3]]
        raise DlprioError(f"{path} does not fit this model. {' '.join(causes)}") from None
