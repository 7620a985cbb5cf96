"""The server's folders in which an engineer may name a path."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import absolute_path
from dlprio_core.models.loading.spec import place_of
from dlprio_core.web.server.uploads import typed_path


@dataclass(frozen=True)
class Roots:
    folders: Sequence[Path]
    """Empty for someone who works alone, and may name any path."""
    start: Path = Path()
    """Where a relative path starts: the project's folder."""

    def allows(self, path: Path) -> bool:
        """Return whether it is allowed. A link that is stored as one must be so at both ends."""
        ends = path.expanduser().resolve(), absolute_path(path)
        return not self.folders or all(any(map(end.is_relative_to, self.folders)) for end in ends)

    def path(self, typed: str) -> str:
        """Return what was typed as a whole path, or refuse it if it is not allowed."""
        text = typed_path(typed) and str(self.start / Path(typed_path(typed)).expanduser())
        if text and not self.allows(Path(text)):
            raise DlprioError(
                f"{text} is outside the allowed folders: {', '.join(map(str, self.folders))}. "
                "Upload it, or ask whoever starts the server to allow its folder."
            )
        return text

    def code(self, setting: str, typed: str) -> str:
        """Do the same for a model or a function, which may be a library's and so have no path."""
        text = typed_path(typed)
        if text.startswith("hf:") and text[3:] and (self.start / text[3:]).is_dir():
            text = f"hf:{self.start / text[3:]}"
        place = place_of(setting, text)
        whole = self.path(place)
        return text.replace(place, whole, 1) if text.startswith(place) else text
