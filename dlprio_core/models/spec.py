"""Finding the files that a model's settings name, without running any of them."""

import sys
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path

from dlprio_core.errors import DlprioError
from dlprio_core.files import file_key, key_of
from dlprio_core.settings import ModelSettings, resolved_path, stored_path

HUB = "hf:"
FORMS = {
    "spec": (
        "model",
        "file.py:name, package.module:name or hf:NAME, where name is a class or function that "
        "returns a torch.nn.Module",
    ),
    "tokenizer": ("tokenizer", "file.py:name, package.module:name or hf:NAME"),
    "loss": ("loss", "file.py:name or package.module:name"),
}
"""The settings that name code: what each is, and how it is written."""


@dataclass(frozen=True)
class Code:
    """A name in a file or a module; or, if `hub`, something of Hugging Face's."""

    name: str
    module: str = ""
    file: Path | None = None
    search_path: Path | None = None
    hub: bool = False

    def key(self) -> str:
        """Its version, wherever its files are."""
        if self.hub and Path(self.name).is_dir():
            files = sorted(file for file in Path(self.name).iterdir() if file.is_file())
            return key_of([file_key(file) for file in files])
        return key_of(self.module, self.name, self.file and file_key(self.file))

    def __str__(self) -> str:
        if self.hub:
            return Path(self.name).name
        return f"{self.file.name if self.file else self.module}:{self.name}"


@dataclass(frozen=True)
class ModelSpec:
    code: Code
    tokenizer: Code | None
    weights: Path | None
    settings: ModelSettings

    @property
    def hub(self) -> bool:
        return self.code.hub

    def key(self) -> str:
        """The model's version: its code, weights and preprocessing."""
        code = [part.key() for part in (self.code, self.tokenizer) if part]
        preprocessing = self.settings.model_dump(exclude={*FORMS, "weights", "search_path"})
        return key_of(code, self.weights and file_key(self.weights), preprocessing)


def _parts(setting: str, text: str) -> tuple[str, str]:
    place, _, name = text.rpartition(":")
    if not place or not name.isidentifier() or place in ("timm", "torchvision", "hf"):
        raise DlprioError('The {} "{text}" must be {}.'.format(*FORMS[setting], text=text))
    return place, name


def _module_file(module: str, search: list[str]) -> Path | None:
    found = None
    for part in module.split("."):
        found = PathFinder.find_spec(part, search)
        if found is None:
            return None
        search = list(found.submodule_search_locations or [])
    return Path(found.origin) if found and found.origin else None


def stored_code(setting: str, text: str, folder: Path) -> dict[str, str]:
    """The settings for code named from the current folder, so that it is found from any other."""
    if text.startswith(HUB) and Path(local := text.removeprefix(HUB)).expanduser().is_dir():
        return {setting: HUB + stored_path(local, folder)}
    if not text or text.startswith(HUB):
        return {setting: text}
    place, name = _parts(setting, text)
    if place.endswith(".py"):
        return {setting: f"{stored_path(place, folder)}:{name}"}
    here = _module_file(place, [str(Path.cwd())])
    return {setting: text} | ({"search_path": stored_path(Path.cwd(), folder)} if here else {})


def find_code(setting: str, settings: ModelSettings, folder: Path) -> Code | None:
    text: str = getattr(settings, setting)
    if not text:
        return None
    if text.startswith(HUB) and setting != "loss":
        local = resolved_path(name := text.removeprefix(HUB), folder)
        return Code(str(local) if name and local.is_dir() else name, hub=True)
    place, name = _parts(setting, text)
    if place.endswith(".py"):
        file = resolved_path(place, folder)
        if not file.is_file():
            raise DlprioError(
                f"The {FORMS[setting][0]} file {file} does not exist. Check the path."
            )
        return Code(name, "", file, file.parent)
    search = resolved_path(settings.search_path, folder) if settings.search_path else None
    origin = _module_file(place, [str(search), *sys.path] if search else sys.path)
    return Code(name, place, origin, search)


def find(settings: ModelSettings, folder: Path) -> ModelSpec | None:
    code = find_code("spec", settings, folder)
    weights = resolved_path(settings.weights, folder) if settings.weights else None
    if code and weights and not weights.is_file():
        raise DlprioError(f"The weights file {weights} does not exist. Check the path.")
    tokenizer = find_code("tokenizer", settings, folder)
    return ModelSpec(code, tokenizer, weights, settings) if code else None
