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

    def allows(self, path: Path) -> bool:
        """Return whether it is allowed. A link that is stored as one must be so at both ends."""
        ends = path.expanduser().resolve(), absolute_path(path)
        return not self.folders or all(any(map(end.is_relative_to, self.folders)) for end in ends)

    def path(self, typed: str) -> str:
        """Return what was typed without its quotes, or refuse it if it is not allowed."""
        text = typed_path(typed)
        if text and not self.allows(Path(text)):
            raise DlprioError(
                f"{text} is outside the allowed folders: {', '.join(map(str, self.folders))}. "
                "`dlprio serve --root FOLDER` allows another."
            )
        return text

    def code(self, setting: str, typed: str) -> str:
        """Do the same for a model or a function, which may be a library's and so have no path."""
        text = typed_path(typed)
        self.path(place_of(setting, text))
        return text
