"""Names for exported files and folders that every common file system holds, and keeps apart."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from pathlib import PurePosixPath

from dlprio_core.core.files import digest

LONGEST_NAME, LONGEST_PATH = 255, 700
"""In bytes. The path leaves room for the folder that it is written to."""
_UNSAFE = re.compile(
    r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]|^\.|[. ]\Z'
    r"|^(?=(CON|PRN|AUX|NUL|CON(IN|OUT)\$|(COM|LPT)[\d¹²³]) *(\.|\Z)).",  # Windows's devices
    re.IGNORECASE,
)


def _escaped(found: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in found[0].encode(errors="surrogatepass"))


def safe_name(name: str) -> str:
    """Return the name of one visible file: %-escaped where need be, and cut if it is too long."""
    safe = _UNSAFE.sub(_escaped, name)
    if len(safe.encode()) <= LONGEST_NAME:
        return safe
    suffix = re.search(r"\.[A-Za-z0-9]{1,8}\Z", safe)
    ending = f"~{digest(safe.encode())[:8]}{suffix[0] if suffix else ''}"
    return safe.encode()[: LONGEST_NAME - len(ending)].decode(errors="ignore") + ending


def _folded(name: str) -> str:
    """Return what names have in common that Windows or macOS takes for the same."""
    return unicodedata.normalize("NFC", name.casefold())


def class_folder_names(classes: Iterable[str], reserved: Iterable[str]) -> dict[str, str]:
    """Return a folder of its own for each class, and none that has a reserved name."""
    folders, taken = {}, set(map(_folded, reserved))
    for name in classes:
        literal = re.sub("%(?=[0-9A-Fa-f]{2})", "%25", name)  # or a%2Fb would read as a/b
        options = map(safe_name, chain([literal], (f"{literal}~{n}" for n in count(2))))
        folders[name] = next(option for option in options if _folded(option) not in taken)
        taken.add(_folded(folders[name]))
    return folders


class Places:
    """Gives each file its own path, under as few of its old folders as keep it apart."""

    def __init__(self, by_stem: bool = False) -> None:
        self._by_stem = by_stem
        self._keys: set[str] = set()
        self._files: set[str] = set()
        self._folders: set[str] = set()

    def place(
        self, folder: str, parts: Sequence[str], row: int, whole: bool = False
    ) -> PurePosixPath:
        """Return a free path in `folder`. If `whole`, all the old folders are tried first."""
        for path in self._options(folder, list(map(safe_name, parts)), row, whole):
            name, above = _folded(str(path)), {_folded(str(parent)) for parent in path.parents}
            key = _folded(str(path.with_suffix(""))) if self._by_stem else name
            if key not in self._keys and name not in self._folders and not above & self._files:
                break
        self._keys.add(key)
        self._files.add(name)
        self._folders |= above
        return path

    @staticmethod
    def _options(folder: str, parts: list[str], row: int, whole: bool) -> Iterator[PurePosixPath]:
        depths = [len(parts)] if whole else []
        for depth in chain(depths, range(1, len(parts) + 1)):
            path = PurePosixPath(folder, *parts[-depth:])
            if len(str(path).encode()) <= LONGEST_PATH:
                yield path
        for number in count(row):
            yield PurePosixPath(folder, f"row-{number}", parts[-1])
