"""A folder of images, clips or texts. The folders below it, if any, are the labels."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import Reading
from dlprio_core.data import modalities
from dlprio_core.data.columns import NO_COLUMN
from dlprio_core.data.formats import annotated_images
from dlprio_core.data.formats.split_names import SPLIT_NAMES, split_folders
from dlprio_core.data.formats.walking import Listing, list_files, parts_below
from dlprio_core.data.modalities.contents import Files
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.source import FOLDER_LABELS, Format, Source

NO_LABEL = {"images", "img", "imgs", "audio", "clips", "data", "unlabelled", "unlabeled"}
TABLES = (".csv", ".tsv", ".xlsx", ".jsonl", ".parquet")
Paths = Sequence[list[str]]
"""Each file's path from the source, in parts."""


def _wrappers(paths: Paths) -> list[str]:
    """Return the folders that only wrap all the rest, which is then mostly in several folders."""
    in_folders = (parts for parts in paths if len(parts) > 1)
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*in_folders, strict=False))
    shared = [names[0] for names in levels]
    inner = [parts[len(shared)] for parts in paths if len(parts) > len(shared) + 1]
    return shared if len(set(inner)) > 1 and 2 * len(inner) > len(paths) else []


def _unwrapped(paths: Paths) -> Paths:
    depth = len(_wrappers(paths))
    return [parts[depth:] for parts in paths] if depth else paths


def classes_of(paths: Paths, settings: Reading) -> list[str | None]:
    """Return the class that each file's folders give it, or None where it is in no folder."""
    if settings.class_folder != "outer":
        paths = _unwrapped(paths)
    chosen = {"inner": slice(-1, None), "path": slice(None)}.get(settings.class_folder, slice(1))
    return ["/".join(parts[:-1][chosen]) or None for parts in paths]


def check_not_splits(path: Path, paths: Paths) -> None:
    wrappers, paths = _wrappers(paths), _unwrapped(paths)
    tops = {parts[0] for parts in paths if len(parts) > 1}
    nested = {parts[0] for parts in paths if len(parts) > 2}
    flat = {parts[0] for parts in paths if len(parts) == 2}
    splits = split_folders(tops)
    if not splits and len(nested) == 1 and (nested == tops or not nested & flat):
        splits = [name for name in nested if name.casefold() in SPLIT_NAMES]
    if splits:
        first = next((name for name in splits if "train" in name.casefold()), splits[0])
        example = "/".join([*wrappers, first])
        raise DlprioError(
            f"{path} holds splits ({', '.join(splits)}), not classes. Give one of those folders, "
            f"such as {example}; in an archive, as data.zip/train. If they are classes, set "
            'class_folder = "outer" (--class-folder outer).'
        )


def _counted(suffixes: Counter[str]) -> str:
    return ", ".join(f"{count:,} {suffix}" for suffix, count in suffixes.most_common(8))


def _no_inputs(path: Path, listing: Listing) -> DlprioError:
    if unsupported := listing.unsupported():
        return DlprioError(
            f"{path} holds files in unsupported formats ({_counted(unsupported)}). Convert "
            "images to PNG or JPEG, and clips to WAV or FLAC."
        )
    suffixes = Counter(file.suffix.lower() for file in listing.others if file.suffix)
    only = f", only {_counted(suffixes)}" if suffixes else ""
    if splits := split_folders({file.parent.name for file in listing.others}):
        return DlprioError(f"{path} holds splits ({', '.join(splits)}). Give one of those folders.")
    return DlprioError(
        f"{path} holds no images, audio clips or .txt files{only}. "
        "For another format, give the file itself."
    )


def _note_skipped(source: Source, listing: Listing) -> None:
    unsupported = listing.unsupported()
    if skipped := listing.hidden + len(listing.others) - unsupported.total():
        source.note(f"Skipped {skipped:,} hidden or other files and folders.")
    if unsupported:
        source.note(
            f"Skipped files in unsupported formats: {_counted(unsupported)}. To use them, convert "
            "images to PNG or JPEG, and clips to WAV or FLAC."
        )
    tables = [file.name for file in listing.others if file.suffix.lower() in TABLES]
    if tables and len(set(source.labels)) == 1:
        source.note(f"{tables[0]} is not read. If it has the labels, give it instead.", "labels")


def _note_folders(source: Source, paths: Paths) -> None:
    """Say which folders were taken for the classes, where others could have been."""
    if wrappers := "/".join(_wrappers(paths)):
        source.note(f'The classes are the folders inside "{wrappers}".', "labels")
    in_folders = [parts for parts in _unwrapped(paths) if len(parts) > 1]
    inner = {parts[-2].casefold() for parts in in_folders}
    if len(inner) > 1 and all(len(parts) > 2 for parts in in_folders):
        source.note(
            f'Each class holds only folders, such as "{"/".join(in_folders[0][:-1])}". To use '
            'those as the classes, set class_folder = "inner" (--class-folder inner); or "path", '
            "to name each by its whole path.",
            "labels",
        )


def read(path: Path, settings: Reading) -> Source:
    listing = list_files(path)
    files = listing.inputs
    kind = modalities.by_name(files[0].name) if files else None
    if kind is None or (kind is Texts and listing.unsupported().total() >= len(files)):
        raise _no_inputs(path, listing)
    paths = [parts_below(path, file) for file in files]
    source = Source(["/".join(parts) for parts in paths], classes_of(paths, settings))
    source.inputs, source.layout[FOLDER_LABELS] = kind(Files([str(file) for file in files])), True
    classes = set(filter(None, source.labels))
    gives_labels = not settings.labels and settings.label_column != NO_COLUMN
    if gives_labels and settings.class_folder != "outer":
        if kind.modality == "image":
            annotated_images.check_folder(path, listing, source.ids, classes)
        check_not_splits(path, paths)
    if gives_labels and settings.class_folder == "auto":
        _note_folders(source, paths)
    if len(classes) == 1 and (only := classes.pop()).casefold() in NO_LABEL:
        source.drop_labels()
        source.note(f'The only folder, "{only}", is not read as a label.', "labels")
    _note_skipped(source, listing)
    return source


FORMAT = Format("folder", Path.is_dir, read, lambda path, settings: list_files(path).inputs)
