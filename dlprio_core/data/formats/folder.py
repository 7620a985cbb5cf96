"""A folder of images, clips or texts. The first folder below it, if any, is the label."""

import os
from pathlib import Path

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import FILE_NAME, Reading
from dlprio_core.data import modalities
from dlprio_core.data.modalities.contents import Files
from dlprio_core.data.source import Format, Source

SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation"}
NO_LABEL = {"images", "img", "imgs", "audio", "clips", "data", "unlabelled", "unlabeled"}


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "@eaDir")


def _walk(root: Path) -> tuple[list[Path], int]:
    """Return the files of one modality in a fixed order, and how many others were skipped."""
    files, skipped = [], 0
    for here, folders, names in os.walk(root, followlinks=True):
        folder = Path(here)
        kept = [
            name
            for name in folders
            if not is_clutter(name)
            and not (folder / name / FILE_NAME).exists()
            and not folder.resolve().is_relative_to((folder / name).resolve())  # a link upwards
        ]
        found = [n for n in names if not is_clutter(n) and modalities.by_name(n)]
        skipped += len(folders) - len(kept) + len(names) - len(found)
        folders[:] = kept
        files += [folder / name for name in found]
    kind = modalities.commonest(file.name for file in files)
    inputs = sorted((file for file in files if modalities.by_name(file.name) is kind), key=str)
    return inputs, skipped + len(files) - len(inputs)


def _text(name: str) -> str:
    """Return a file name as valid Unicode, even if its bytes are not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def read(path: Path, settings: Reading) -> Source:
    files, skipped = _walk(path)
    kind = modalities.by_name(files[0].name) if files else None
    if kind is None:
        raise DlprioError(
            f"{path} holds no images, audio clips or .txt files. "
            "For another format, give the file itself."
        )
    parts = [[_text(part) for part in file.relative_to(path).parts] for file in files]
    labels = [part[0] if len(part) > 1 else None for part in parts]
    tops = {label.casefold() for label in labels if label}
    if tops and tops <= SPLIT_NAMES and (len(tops) > 1 or any(len(part) > 2 for part in parts)):
        raise DlprioError(
            f"{path} holds splits ({', '.join(sorted(tops))}), not classes. "
            "Give one of those folders; in an archive, as data.zip/train."
        )
    source = Source(["/".join(part) for part in parts], labels)
    source.inputs = kind(Files([str(file) for file in files]))
    if skipped:
        source.note(f"Skipped {skipped:,} hidden or other files and folders.")
    if len(tops) == 1 and tops <= NO_LABEL:
        source.drop_labels()
        source.note(f'The only folder, "{tops.pop()}", is not read as a label.', "labels")
    return source


FORMAT = Format("folder", Path.is_dir, read, lambda path, settings: _walk(path)[0])
