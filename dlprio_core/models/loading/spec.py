"""Finding the files that a model's settings name, without running any of them."""

import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.files import file_key, key_of
from dlprio_core.core.settings import ModelSettings, Settings, resolved_path, stored_path
from dlprio_core.models.loading.trust import UntrustedError, untrusted

LIBRARIES = {"spec": ("hf", "timm", "torchvision"), "tokenizer": ("hf",)}
WHOLE = (".pt", ".pth", ".pt2", ".ts", ".torchscript", ".pkl")
"""Files that hold a whole model or function, and can run code when loaded."""
UPLOADS, OBJECTS = "uploads", "objects"
"""A project's folders of uploaded files, and of what it saved from a notebook itself."""
FORMS = {
    "spec": (
        "model",
        "file.py:name or package.module:name, where name is a class or function that returns a "
        "torch.nn.Module; timm:NAME, torchvision:NAME or hf:NAME; or a saved model",
    ),
    "tokenizer": ("tokenizer", "file.py:name, package.module:name or hf:NAME"),
    "transform": ("transform", "file.py:name or package.module:name"),
    "loss": ("loss", "file.py:name or package.module:name"),
}
"""The settings that name code: what each is, and how it is written."""
KEYED_IF_SET = ("weights_key", "output", "pair")
"""Settings that stay out of a model's key at their defaults, since projects store those keys."""


@dataclass(frozen=True)
class Code:
    """A name in a file, a module or a `library`; or, with no name, a whole saved object."""

    name: str
    module: str = ""
    file: Path | None = None
    search_path: Path | None = None
    library: str = ""

    @property
    def hub(self) -> bool:
        return self.library == "hf"

    def key(self) -> str:
        """Name the code's version, wherever its files are."""
        if self.hub and Path(self.name).is_dir():
            files = sorted(file for file in Path(self.name).iterdir() if file.is_file())
            return key_of([file_key(file) for file in files])
        return key_of(self.module or self.library, self.name, self.file and file_key(self.file))

    def __str__(self) -> str:
        if self.library or not self.name:
            return Path(self.name or self.file or "").name
        return f"{self.file.name if self.file else self.module}:{self.name}"


@dataclass(frozen=True)
class ModelSpec:
    code: Code
    tokenizer: Code | None
    transform: Code | None
    weights: Path | None
    settings: ModelSettings

    def key(self) -> str:
        """Name the model's version: its code, weights and preprocessing."""
        code = [part.key() for part in (self.code, self.tokenizer, self.transform) if part]
        elsewhere = {*FORMS, "weights", "search_path", "trust"}
        if self.settings.loader == "upright":  # stored keys were made without it
            elsewhere.add("loader")
        elsewhere |= {n for n in KEYED_IF_SET if getattr(self.settings, n) in ("", "auto")}
        preprocessing = self.settings.model_dump(exclude=elsewhere)
        return key_of(code, self.weights and file_key(self.weights), preprocessing)


def _parts(setting: str, text: str) -> tuple[str, str]:
    place, _, name = text.rpartition(":")
    if not place or not name.isidentifier() or place in ("timm", "torchvision", "hf"):
        noun, form = FORMS.get(setting, (setting, FORMS["loss"][1]))
        raise DlprioError(f'The {noun} "{text}" must be {form}.')
    return place, name


def _in_library(setting: str, text: str) -> tuple[str, str]:
    """Return the library that the text starts with, or none; and the rest."""
    library, _, name = text.partition(":")
    return (library, name) if name and library in LIBRARIES.get(setting, ()) else ("", text)


def _whole(text: str, settings: ModelSettings, folder: Path) -> Code:
    file = resolved_path(text, folder)
    if not file.is_file():
        raise DlprioError(f"{file} does not exist. Check the path.")
    if (folder / UPLOADS).resolve() in file.resolve().parents:
        raise DlprioError(
            f"{file.name} can run code when loaded, so an upload of it is never opened."
        )
    if not settings.trust and file.resolve().parent != (folder / OBJECTS).resolve():
        raise DlprioError(
            f"{file} can run code when loaded. If it holds a whole model and you trust where it "
            "came from, set model.trust (--trust). If it holds weights, give it as those."
        )
    return Code("", "", file, file.parent)


def _module_file(module: str, search: list[str]) -> Path | None:
    located = None
    for part in module.split("."):
        located = PathFinder.find_spec(part, search)
        if located is None:
            return None
        search = list(located.submodule_search_locations or [])
    return Path(located.origin) if located and located.origin else None


def stored_code(setting: str, text: str, folder: Path) -> dict[str, str]:
    """Return settings for code named from the current folder, which hold from any other too."""
    library, name = _in_library(setting, text)
    if library == "hf" and Path(name).expanduser().is_dir():
        return {setting: f"hf:{stored_path(name, folder)}"}
    if library or not text:
        return {setting: text}
    if text.lower().endswith(WHOLE):
        return {setting: stored_path(text, folder)}
    place, name = _parts(setting, text)
    if place.endswith(".py"):
        return {setting: f"{stored_path(place, folder)}:{name}"}
    here = _module_file(place, [str(Path.cwd())])
    return {setting: text} | ({"search_path": stored_path(Path.cwd(), folder)} if here else {})


def place_of(setting: str, text: str) -> str:
    """Return the file or folder that `stored_code` would read; empty for installed code."""
    library, name = _in_library(setting, text)
    if library or not text:
        return name if library == "hf" and Path(name).expanduser().is_dir() else ""
    if text.lower().endswith(WHOLE):
        return text
    place = _parts(setting, text)[0]
    return place if place.endswith(".py") else str(_module_file(place, [str(Path.cwd())]) or "")


def code_named(setting: str, settings: ModelSettings, folder: Path, text: str = "") -> Code | None:
    """Find the code that a setting names, and refuse it if it awaits trust.

    `text` is the value of a setting that is not the model's own.
    """
    text = getattr(settings, setting, text)
    if not text:
        return None
    code = _locate(setting, text, settings, folder)
    if _awaits_trust(setting, text, code, folder):
        raise UntrustedError(f'"{text}"', folder)
    return code


def _awaits_trust(setting: str, text: str, code: Code, folder: Path) -> bool:
    """Return whether the code lies in a backup's files, or could run what does.

    The user's own code elsewhere on the machine needs none. A saved object always does, since the
    `trust` beside it in the settings is only the backup's word.
    """
    backup = untrusted(folder)
    if backup is None or (code.library and not code.hub):
        return False
    if code.hub:
        return Path(code.name).is_absolute() and backup.brought([Path(code.name)], folder)
    if backup.brought(filter(None, [code.search_path, code.file and code.file.parent]), folder):
        return True
    if text not in backup.named:
        return False
    if not code.name or code.file is None or not code.file.is_file():
        return True
    if code.search_path and not code.search_path.is_dir():  # Python imports from a zip, too
        return True
    # A tokenizer is handed the backup's texts, and Python has functions that would run them.
    installed = (Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix))
    return setting == "tokenizer" and any(map(code.file.resolve().is_relative_to, installed))


def named_code(settings: Settings) -> list[tuple[str, str]]:
    """Return every setting that names code, as `code_named` calls it, with its value."""
    named = [(setting, getattr(settings.model, setting)) for setting in FORMS]
    named += [("spec", settings.traces.model), ("states", settings.traces.states)]
    named += [("relations", settings.relations.own)]
    return [(setting, text) for setting, text in named if text]


def awaiting_trust(settings: Settings, folder: Path) -> list[str]:
    """Return the code that the settings name, and that may not run until it is trusted."""
    waiting = []
    for setting, text in named_code(settings):
        with suppress(DlprioError):  # code that is missing is reported when it is needed
            if _awaits_trust(setting, text, _locate(setting, text, settings.model, folder), folder):
                waiting.append(text)
    return waiting


def _locate(setting: str, text: str, settings: ModelSettings, folder: Path) -> Code:
    library, name = _in_library(setting, text)
    if library:
        local = resolved_path(name, folder)
        return Code(str(local) if library == "hf" and local.is_dir() else name, library=library)
    if text.lower().endswith(WHOLE):
        return _whole(text, settings, folder)
    place, name = _parts(setting, text)
    if place.endswith(".py"):
        file = resolved_path(place, folder)
        if not file.is_file():
            noun = FORMS[setting][0] if setting in FORMS else setting
            raise DlprioError(f"The {noun} file {file} does not exist. Check the path.")
        return Code(name, "", file, file.parent)
    search = resolved_path(settings.search_path, folder) if settings.search_path else None
    origin = _module_file(place, [str(search), *sys.path] if search else sys.path)
    return Code(name, place, origin, search)


def model_named(settings: ModelSettings, folder: Path) -> ModelSpec | None:
    code = code_named("spec", settings, folder)
    weights = resolved_path(settings.weights, folder) if settings.weights else None
    if code and weights and not weights.is_file():
        raise DlprioError(f"The weights file {weights} does not exist. Check the path.")
    tokenizer = code_named("tokenizer", settings, folder)
    transform = code_named("transform", settings, folder)
    return ModelSpec(code, tokenizer, transform, weights, settings) if code else None
