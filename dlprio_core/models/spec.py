"""Finding the files that a model's settings name, without running any of them."""

import sys
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path

from dlprio_core.errors import DlprioError
from dlprio_core.files import file_key, key_of
from dlprio_core.settings import ModelSettings, resolved_path, stored_path


@dataclass(frozen=True)
class ModelSpec:
    """`module` is empty for a model given as `file.py:name`."""

    module: str
    name: str
    file: Path | None
    search_path: Path | None
    weights: Path | None
    settings: ModelSettings

    def key(self) -> str:
        """The model's version: its code, weights and preprocessing, wherever the files are."""
        files = [file_key(file) for file in (self.file, self.weights) if file]
        preprocessing = self.settings.model_dump(exclude={"spec", "weights", "search_path"})
        return key_of(self.module, self.name, files, preprocessing)


def _parts(spec: str) -> tuple[str, str]:
    place, _, name = spec.rpartition(":")
    if not place or not name.isidentifier() or place in ("timm", "torchvision", "hf"):
        raise DlprioError(
            f'The model "{spec}" must be file.py:name or package.module:name, where name is a '
            "class or function that returns a torch.nn.Module."
        )
    return place, name


def _module_file(module: str, search: list[str]) -> Path | None:
    found = None
    for part in module.split("."):
        found = PathFinder.find_spec(part, search)
        if found is None:
            return None
        search = list(found.submodule_search_locations or [])
    return Path(found.origin) if found and found.origin else None


def stored_spec(spec: str, folder: Path) -> dict[str, str]:
    """The settings for a spec typed in the current folder, so that it works from any other."""
    if not spec:
        return {"spec": "", "search_path": ""}
    place, name = _parts(spec)
    if place.endswith(".py"):
        return {"spec": f"{stored_path(place, folder)}:{name}", "search_path": ""}
    local = _module_file(place, [str(Path.cwd())])
    return {"spec": spec, "search_path": stored_path(Path.cwd(), folder) if local else ""}


def find(settings: ModelSettings, folder: Path) -> ModelSpec:
    place, name = _parts(settings.spec)
    weights = resolved_path(settings.weights, folder) if settings.weights else None
    if weights and not weights.is_file():
        raise DlprioError(f"The weights file {weights} does not exist. Check the path.")
    if place.endswith(".py"):
        file = resolved_path(place, folder)
        if not file.is_file():
            raise DlprioError(f"The model file {file} does not exist. Check the path.")
        return ModelSpec("", name, file, file.parent, weights, settings)
    search = resolved_path(settings.search_path, folder) if settings.search_path else None
    origin = _module_file(place, [str(search), *sys.path] if search else sys.path)
    return ModelSpec(place, name, origin, search, weights, settings)
