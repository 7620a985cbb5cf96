"""Whether a pool's folders are its labels, or only group its items, as by day or by camera."""

from collections.abc import Sequence
from difflib import get_close_matches

from dlprio_core.data.classes import is_index, positions, spelling
from dlprio_core.data.label_format import ModelHead
from dlprio_core.data.numbers import parse
from dlprio_core.data.split import Split

MOST_COMPARED = 20


def _resemble(folders: Sequence[str], classes: Sequence[str]) -> bool:
    """Return whether most folders are classes in another form, as cats and cat, or neg."""
    known, tried = list(map(spelling, classes)), list(map(spelling, folders[:MOST_COMPARED]))
    # Among many more classes than folders, some would start with "mon" or "sun" by chance.
    shortened = known if len(classes) <= len(folders) + 1 else []
    alike = [
        name
        for name in tried
        if get_close_matches(name, known, 1, 0.8) or any(k.startswith(name) for k in shortened)
    ]
    return 2 * len(alike) > len(tried)


def _count_on(classes: Sequence[str], folders: Sequence[str]) -> bool:
    """Return whether the folders are numbers that go on from the classes', as dates do not."""
    if not all(map(is_index, (*classes, *folders))):
        return False
    return max(map(int, folders)) <= max(map(int, classes)) + len(folders)


def are_classes(
    pool: Split, configured: Sequence[str], splits: Sequence[Split], head: ModelHead | None
) -> bool:
    """Return whether the pool's folders are meant as classes, by all else that names or counts any.

    One folder that is a class is enough, so that a misspelt one beside it is refused by name.
    """
    folders = pool.label_names
    width, namings = head or (None, [])
    given = [name for split in splits if split is not pool for name in split.label_names]
    offered = [configured] if configured else [*namings, *(s.classes for s in splits), given]
    known = [names for names in offered if names]
    spellings = {spelling(name) for names in known for name in names}
    if spellings.intersection(map(spelling, folders)) or any(_resemble(folders, n) for n in known):
        return True
    if configured or namings or any(split.classes for split in splits):
        return any(positions(folders, names) for names in known)  # as indices
    if width is None:
        return not given or _count_on(given, folders)
    are_indices = any(is_index(name) and int(name) < width for name in folders)
    return are_indices or len(given) + len(folders) == width


def are_numbers(folders: Sequence[str]) -> bool:
    return any(map(parse, folders))


def notice(folders: Sequence[str], numeric: bool) -> str:
    shown = ", ".join(folders[:5]) + (", ..." if len(folders) > 5 else "")
    text = (
        f"The folders ({shown}) are not {'numbers' if numeric else 'among the classes'}, so the "
        'pool is read as unlabelled, with "Folder" as a slice.'
    )
    remedy = (
        " If they are classes, list them in `classes` (--classes). If the folders inside them "
        'are, set class_folder = "inner" (--class-folder inner).'
    )
    return text if numeric else text + remedy
