"""How a sentence encoder makes one vector of a text's states, as sentence-transformers saves it."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import normalize

from dlprio_core.core.errors import DlprioError


def _weighted(states: Tensor, weights: Tensor) -> Tensor:
    return (states * weights[..., None]).sum(dim=1) / weights.sum(dim=1, keepdim=True).clamp_min(1)


def _at(states: Tensor, positions: Tensor) -> Tensor:
    return states[torch.arange(len(states), device=states.device), positions]


def _largest(states: Tensor, mask: Tensor) -> Tensor:
    return states.masked_fill(mask[..., None] == 0, -1e9).amax(dim=1)


MODES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda states, mask: _at(states, mask.argmax(dim=1)),
    "max": _largest,
    "mean": _weighted,
    "mean_sqrt_len": lambda states, mask: _weighted(states, mask) * mask.sum(1, True).sqrt(),
    "weightedmean": lambda states, mask: _weighted(states, mask * mask.cumsum(dim=1)),
    "lasttoken": lambda states, mask: _at(states, mask.cumsum(dim=1).argmax(dim=1)),
}
"""(texts, tokens, width) and a mask (texts, tokens), padded on either side -> (texts, width)."""


class Pooling(nn.Module):
    """Joins the results of its modes, and passes them through any further layers."""

    def __init__(self, modes: Sequence[str], layers: Sequence[nn.Module] = ()) -> None:
        super().__init__()
        self.modes, self.layers = modes, nn.Sequential(*layers)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        pooled = torch.cat([MODES[mode](states, mask.float()) for mode in self.modes], dim=1)
        vectors: Tensor = self.layers(pooled)
        return vectors


class _Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return normalize(vectors)


def _file(name: str, path: str) -> Path | None:
    """Return a file of a model in a folder or on the hub; None if it has no such file."""
    from huggingface_hub import errors, hf_hub_download

    if Path(name).is_dir():
        return file if (file := Path(name, path)).is_file() else None
    try:
        return Path(hf_hub_download(name, path))
    except errors.EntryNotFoundError:
        return None


def _config(name: str, folder: str) -> Any:
    if (file := _file(name, f"{folder}/config.json")) is None:
        raise FileNotFoundError(f"its modules.json names {folder}, which has no config.json")
    return json.loads(file.read_bytes())


def _modes(config: dict[str, Any]) -> list[str]:
    """Read a list of modes; or a switch for each, which are joined in the order of MODES."""

    def bare(key: str) -> str:
        return key.removeprefix("pooling_mode_").removesuffix("_tokens").removesuffix("_token")

    if named := config.get("pooling_mode"):
        return list(map(bare, [named] if isinstance(named, str) else named))
    switched_on = {bare(key) for key, value in config.items() if value}
    return [mode for mode in MODES if mode in switched_on]


def _dense(name: str, folder: str) -> list[nn.Module]:
    config = _config(name, folder)
    if file := _file(name, f"{folder}/model.safetensors"):
        state = load_file(file)
    elif file := _file(name, f"{folder}/pytorch_model.bin"):
        state = torch.load(file, "cpu", weights_only=True)
    else:
        raise FileNotFoundError(f"its modules.json names {folder}, which has no weights")
    linear = nn.Linear(config["in_features"], config["out_features"], config.get("bias", True))
    nn.ModuleDict({"linear": linear}).load_state_dict(state)
    return [linear, getattr(nn, config.get("activation_function", "Tanh").rpartition(".")[2])()]


def own_pooling(name: str) -> Pooling:
    """Return the pooling that the model's modules.json describes; without one, the mean."""
    listing = _file(name, "modules.json")
    modes: list[str] = []
    layers: list[nn.Module] = []
    for module in json.loads(listing.read_bytes()) if listing else []:
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            modes = _modes(_config(name, module["path"]))
        elif kind == "Dense":
            layers += _dense(name, module["path"])
        elif kind == "Normalize":
            layers.append(_Normalize())
        elif kind not in ("Transformer", "Dropout"):
            raise DlprioError(
                f'The embedder "{name}" has a {kind} module, which dlprio cannot run. Choose '
                "another embedder, or give your own `embeddings`."
            )
    return Pooling(modes or ["mean"], layers).eval()
