"""Running the code that a model's settings name."""

import importlib
import inspect
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from dlprio_core.core.errors import DlprioError, describe, did_you_mean
from dlprio_core.core.files import key_of
from dlprio_core.models.loading import hub, zoo
from dlprio_core.models.loading.saved import is_sealed, load_saved
from dlprio_core.models.loading.spec import Code, ModelSpec
from dlprio_core.models.loading.weights import load_state, read_checkpoint

SIBLING = "__imported_by_a_model__"
TOKENIZERS = ("tokenize", "tokenizer", "tokenise", "tokeniser")


def load_model(spec: ModelSpec, modality: str) -> zoo.Loaded:
    """Load the model in evaluation mode, on the CPU."""
    code, settings = spec.code, spec.settings
    checkpoint = read_checkpoint(spec.weights, settings.weights_key) if spec.weights else None
    state = checkpoint.state if checkpoint else None
    if code.library in ("timm", "torchvision") and modality != "image":
        raise DlprioError(f"A {code.library} model takes images, but the inputs are {modality}.")
    _forget_siblings()
    with _importable(code.search_path), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        if code.hub:
            loaded = hub.classifier(code.name, modality, checkpoint, settings)
        elif code.library == "timm":
            loaded = zoo.from_timm(code.name, state, settings)
        elif code.library:
            loaded = zoo.from_torchvision(code.name, state, settings)
        else:
            loaded = zoo.Loaded(_build(code))
    if checkpoint and not code.hub:
        loaded = replace(loaded, warning=checkpoint.warning(load_state(loaded.module, checkpoint)))
    if not code.name and not is_sealed(loaded.module):
        loaded.module.float()  # it may have been saved in half precision
    loaded.module.eval()
    return loaded


def load_object(code: Code) -> Any:
    """Load what the code names. A class, or a function of no arguments, stands for its result."""
    with _importable(code.search_path):
        target = _named(code)
        is_factory = inspect.isfunction(target) and not inspect.signature(target).parameters
        return _called(target, code) if isinstance(target, type) or is_factory else target


def load_function(code: Code) -> Callable[..., Any]:
    if not callable(target := load_object(code)):
        raise DlprioError(f"{code} is {type(target).__name__}, which cannot be called.")
    return target


def load_tokenizer(spec: ModelSpec) -> Callable[..., Any] | None:
    """Load the one that the settings name, else the model's own, else one in the model's file."""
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
    before = set(sys.modules)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.path[:], sys.dont_write_bytecode = path, no_bytecode
        for name in sys.modules.keys() - before:
            if folder and _is_sibling(name, folder):
                setattr(sys.modules[name], SIBLING, True)


def _is_sibling(name: str, folder: Path) -> bool:
    top, file = name.partition(".")[0], getattr(sys.modules[name], "__file__", None) or ""
    is_there = Path(file) == folder / f"{top}.py" or folder / top in Path(file).parents
    return is_there and file.endswith(".py") and top != "dlprio_core"


def _forget_siblings() -> None:
    """Have the files that a model imported run afresh, since they may have been edited."""
    for name, module in list(sys.modules.items()):
        if type(module) is types.ModuleType and SIBLING in vars(module):
            del sys.modules[name]


def _module_name(code: Code) -> str:
    return f"dlprio_model_{key_of(code.file)}" if code.file and code.search_path else code.module


def _import(code: Code) -> types.ModuleType:
    """Import a module. The user's own file is run afresh, or a notebook would miss an edit."""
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
    if code.file and not code.name:
        return load_saved(code.file)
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
    if isinstance(target, Mapping) and not code.name:
        raise DlprioError(f"{code.file} holds weights. Give it as those, with the model's code.")
    module = target if isinstance(target, nn.Module) else _called(target, code)
    if not isinstance(module, nn.Module):
        raise DlprioError(f"{code}() returned {type(module).__name__}, not a torch.nn.Module.")
    return module
