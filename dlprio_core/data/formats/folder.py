"""A folder of images. The first folder below it, if there is one, is the label."""

import os
from pathlib import Path

from dlprio_core.data.images import SUFFIXES, FileImages
from dlprio_core.data.source import Format, Source
from dlprio_core.errors import DlprioError
from dlprio_core.settings import FILE_NAME, SourceSettings

SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation"}


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "@eaDir")


def _walk(root: Path) -> tuple[list[Path], int]:
    """The image files in a fixed order, and the number of other files and folders skipped."""
    images, skipped = [], 0
    for here, folders, names in os.walk(root, followlinks=True):
        folder = Path(here)
        kept = [
            name
            for name in folders
            if not _is_clutter(name)
            and not (folder / name / FILE_NAME).exists()
            and not folder.resolve().is_relative_to((folder / name).resolve())  # a link upwards
        ]
        found = [n for n in names if not _is_clutter(n) and Path(n).suffix.lower() in SUFFIXES]
        skipped += len(folders) - len(kept) + len(names) - len(found)
        folders[:] = kept
        images += [folder / name for name in found]
    return sorted(images, key=str), skipped


def _text(name: str) -> str:
    """A file name as valid Unicode, even if its bytes are not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def read(path: Path, settings: SourceSettings) -> Source:
    files, skipped = _walk(path)
    if not files:
        raise DlprioError(
            f"{path} holds no images ({', '.join(sorted(SUFFIXES))}). "
            "For another format, give the file itself."
        )
    parts = [[_text(part) for part in file.relative_to(path).parts] for file in files]
    labels = [part[0] if len(part) > 1 else None for part in parts]
    tops = {label.casefold() for label in labels if label}
    if tops and tops <= SPLIT_NAMES and any(len(part) > 2 for part in parts):
        raise DlprioError(
            f"{path} holds splits ({', '.join(sorted(tops))}), not classes. "
            "Give one of those folders."
        )
    notices = [f"Skipped {skipped:,} hidden or non-image files and folders."] if skipped else []
    if len(tops) == 1 and tops <= {"images", "img", "imgs", "data", "unlabelled", "unlabeled"}:
        labels = [None] * len(files)
        notices.append(f'The only folder, "{tops.pop()}", is not read as a label.')
    return Source(
        ids=["/".join(part) for part in parts],
        labels=labels,
        images=FileImages([str(file) for file in files]),
        notices=notices,
    )


FORMAT = Format("image folder", Path.is_dir, read, lambda path, settings: _walk(path)[0])
