"""Running the code that a model's settings name, and loading its weights strictly."""

import importlib
import pickle
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from dlprio_core.errors import DlprioError, describe, did_you_mean
from dlprio_core.files import key_of
from dlprio_core.models import hub
from dlprio_core.models.spec import Code, ModelSpec

TOKENIZERS = ("tokenize", "tokenizer", "tokenise", "tokeniser")
WRAPPERS = ("state_dict", "model_state_dict", "model", "net")
PREFIXES = ("module.", "_orig_mod.", "model.", "net.")


def load_module(spec: ModelSpec) -> nn.Module:
    """The model in evaluation mode, on the CPU."""
    if spec.hub:
        module = hub.text_classifier(spec.code.name, spec.weights is not None)
    else:
        with _importable(spec.code.search_path), torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            module = _build(spec.code)
    if spec.weights:
        _load_weights(module, spec.weights)
    return module.eval()


def load_function(code: Code) -> Callable[..., Any]:
    """A function or another callable. A class stands for an instance of it."""
    with _importable(code.search_path):
        target = _named(code)
        target = _called(target, code) if isinstance(target, type) else target
    if not callable(target):
        raise DlprioError(f"{code} is {type(target).__name__}, which cannot be called.")
    return target


def load_tokenizer(spec: ModelSpec) -> Callable[..., Any] | None:
    """The one that the settings name, else the model's own, else one beside it in its file."""
    code = spec.tokenizer or spec.code
    if code.hub:
        return hub.tokenizer(code.name)
    if spec.tokenizer:
        return load_function(code)
    beside = sys.modules.get(_module_name(code))
    return next(filter(callable, (getattr(beside, name, None) for name in TOKENIZERS)), None)


@contextmanager
def _importable(folder: Path | None) -> Iterator[None]:
    """Let the model import its sibling files, and write no bytecode beside them.

    What it prints goes to standard error, since standard output is for tables.
    """
    path, no_bytecode = list(sys.path), sys.dont_write_bytecode
    sys.path[:0] = [str(folder)] if folder else []
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.path[:], sys.dont_write_bytecode = path, no_bytecode


def _module_name(code: Code) -> str:
    return f"dlprio_model_{key_of(code.file)}" if code.file and code.search_path else code.module


def _import(code: Code) -> types.ModuleType:
    """The user's own file is run afresh each time: an import would miss an edit in a notebook."""
    file = code.file
    if file is None or code.search_path is None:
        return importlib.import_module(code.module)
    module = types.ModuleType(_module_name(code))
    module.__file__ = str(file)
    module.__package__ = code.module if file.stem == "__init__" else code.module.rpartition(".")[0]
    sys.modules[module.__name__] = module
    exec(compile(file.read_bytes(), file, "exec"), module.__dict__)
    return module


def _named(code: Code) -> Any:
    place = code.module or code.file
    try:
        module = _import(code)
    except (Exception, SystemExit) as error:
        raise DlprioError(f"Importing {place} failed with {describe(error)}") from error
    if not hasattr(module, code.name):
        hint = did_you_mean(code.name, dir(module))
        raise DlprioError(f'{place} defines no "{code.name}".{hint}')
    return getattr(module, code.name)


def _called(target: Any, code: Code) -> Any:
    try:
        return target()
    except Exception as error:
        raise DlprioError(
            f"{code.module or code.file}: calling {code.name}() failed with {describe(error)}. "
            "It must work with no arguments."
        ) from error


def _build(code: Code) -> nn.Module:
    target = _named(code)
    module = target if isinstance(target, nn.Module) else _called(target, code)
    if not isinstance(module, nn.Module):
        raise DlprioError(f"{code}() returned {type(module).__name__}, not a torch.nn.Module.")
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
