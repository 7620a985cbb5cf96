"""Reading a file of weights without running any of it, and loading it strictly."""

import pickle
import textwrap
import zipfile
from collections import OrderedDict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import _weights_only_unpickler as unpickler
from torch import nn

from dlprio_core.core.errors import DlprioError

WRAPPERS = ("state_dict", "model_state_dict", "model_state", "weights", "model", "net")
PREFIXES = ("module.", "_orig_mod.", "model.", "net.")
DEEPEST = 3
HOW_TO_CHOOSE = "Set model.weights_key (--weights-key) to the one that you evaluate with."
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


def _other_objects(path: Path) -> Collection[str]:
    """Name the classes and functions in a checkpoint that torch does not know to be safe."""
    if zipfile.is_zipfile(path):
        return torch.serialization.get_unsafe_globals_in_checkpoint(path)
    with path.open("rb") as file:  # torch's older format: three pickles of header, then the content
        names = [unpickler.get_globals_in_pkl(file) for _ in range(4)][-1]
    return names - unpickler._get_allowed_globals().keys()


def _with_stand_ins(path: Path) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        if "GLOBAL" not in str(error):
            raise
    stand_ins: list[Any] = [(_stand_in(name), name) for name in _other_objects(path)]
    try:
        with torch.serialization.safe_globals(stand_ins):
            return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, TypeError):
        return _Inert()


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    state: State
    """The weights to load, which may still have a prefix."""
    whole: State
    """All that the file holds, with the keys of nested parts joined by dots."""

    def copies_of(self, state: State) -> dict[str, State]:
        """Return by its key each set of these weights that the file holds."""
        first = next(iter(state), "")
        prefixes = [key.removesuffix(first) for key in self.whole if key.endswith(f".{first}")]
        parts = {p[:-1].removesuffix(".module"): _under(self.whole, p) for p in prefixes}
        return {name: part for name, part in parts.items() if part.keys() >= state.keys()}

    def warning(self, loaded: State) -> str:
        """Return a warning if the file holds other weights that fit as well as those loaded."""
        copies, first = self.copies_of(loaded), next(iter(loaded), "")
        taken = [name for name, part in copies.items() if part[first] is loaded[first]]
        if len(copies) < 2 or not taken:
            return ""
        return f"{_several(self.path, copies)}, and {taken[0]} is loaded. {HOW_TO_CHOOSE}"

    def misfit(self, expected: State, causes: str) -> DlprioError:
        """Return the error for weights that did not load."""
        copies = self.copies_of(expected)
        if len(copies) > 1 and own_part(self.state, expected).keys() != expected.keys():
            return DlprioError(f"{_several(self.path, copies)}. {HOW_TO_CHOOSE}")
        return DlprioError(f"{self.path} does not fit this model. {causes}")


def _several(path: Path, names: Collection[str]) -> str:
    return f"{path.name} holds {len(names)} sets of weights ({', '.join(names)})"


def _flattened(content: Mapping[Any, Any], depth: int = DEEPEST) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, part in content.items():
        if depth and isinstance(part, Mapping) and not str(name).endswith("_extra_state"):
            flat |= {f"{name}.{key}": value for key, value in _flattened(part, depth - 1).items()}
        else:
            flat[str(name)] = part
    return flat


def _content(path: Path) -> Any:
    try:
        return load_file(path) if path.suffix.lower() == ".safetensors" else _unpickled(path)
    except Exception as error:
        if "TorchScript" not in str(error) and path.suffix != ".pt2":
            raise DlprioError(
                f"{path} is damaged, or is neither a .safetensors file nor a PyTorch state dict."
            ) from error
        return _Inert()


def read_checkpoint(path: Path, key: str = "") -> Checkpoint:
    """Read the weights under `key`, or else under the usual wrappers."""
    state = content = _content(path)
    whole = _flattened(content) if isinstance(content, Mapping) else {}
    if key and (chosen := _under(whole, f"{key}.")):
        return Checkpoint(path, chosen, {})
    # A file of one set, such as repaired weights, leaves nothing to choose.
    if key and whole and any(isinstance(part, Mapping) for part in content.values()):
        raise DlprioError(
            f'model.weights_key (--weights-key) is "{key}", but {path} holds only '
            f"{', '.join(map(str, content))}."
        )
    for wrapper in WRAPPERS:
        if isinstance(state, Mapping) and isinstance(state.get(wrapper), Mapping | _Inert):
            state = state[wrapper]
    if isinstance(state, _Inert):
        raise DlprioError(
            f"{path} holds Python objects or a whole model, which can run code when loaded. Save "
            "the weights alone, with torch.save(model.state_dict(), path); or, if you trust the "
            "file, give it as the model, and set model.trust (--trust)."
        )
    if not isinstance(state, Mapping) or not all(isinstance(key, str) for key in state):
        raise DlprioError(f"{path} holds {type(state).__name__}, not a state dict.")
    is_nested = any(isinstance(part, Mapping) for part in state.values())
    return Checkpoint(path, _flattened(state) if is_nested else state, whole)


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


def shortened(causes: list[str]) -> str:
    return " ".join(textwrap.shorten(cause, 200, placeholder=" ...") for cause in causes)


def load_state(module: nn.Module, checkpoint: Checkpoint) -> State:
    """Load the module's part of the checkpoint strictly, and return that part."""
    own = own_part(checkpoint.state, expected := module.state_dict())
    try:
        module.load_state_dict(own, strict=True)
    except RuntimeError as error:
        raise checkpoint.misfit(expected, shortened(str(error).splitlines()[1:3])) from None
    return own
