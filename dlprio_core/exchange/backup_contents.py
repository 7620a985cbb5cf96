"""Saying what a backup holds, and which of the project's data and code it does not."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from dlprio_core.core import settings
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.settings import ROUNDS, SPLITS, Settings, resolved_path
from dlprio_core.data.archives import archive_in
from dlprio_core.data.formats import format_of
from dlprio_core.data.locating import unwrapped
from dlprio_core.models.loading import spec


def _parts(project: Settings, folder: Path) -> Iterator[tuple[str, str, list[Path]]]:
    """Yield what each part of the project is, what the settings call it, and its files."""
    for split in SPLITS:
        reading = project.source(split)
        if reading.source:
            path = resolved_path(reading.source, folder)
            files = [archive_in(path) or path]
            if folder in path.parents and not archive_in(path):  # a table may name outside files
                with suppress(DlprioError):
                    path = unwrapped(path)
                    files = list(format_of(path, reading).files(path, reading))
            yield f"the {split} data", reading.source, files
        for noun, stored in (("labels", reading.labels), ("predictions", reading.predictions)):
            if stored:
                yield f"the {split} {noun}", stored, [resolved_path(stored, folder)]
    for setting, text in spec.named_code(project):
        noun = spec.FORMS[setting][0] if setting in spec.FORMS else setting
        file = text if text.lower().endswith(spec.WHOLE) else text.rpartition(":")[0]
        is_round = text.startswith(f"hf:{ROUNDS}/")
        files = [resolved_path(f"{text[3:]}/config.json" if is_round else file, folder)]
        yield f"the {noun}", text, files
    for weights in filter(None, (project.model.weights, project.traces.weights)):
        yield "the weights", weights, [resolved_path(weights, folder)]


def summary(folder: Path, held: Collection[Path]) -> list[str]:
    """Return a few lines on a backup that holds these files from the project's own folders."""
    counts = Counter(file.relative_to(folder).parts[0] for file in held)
    folders = [f"{name}/ ({n:,} {'file' if n == 1 else 'files'})" for name, n in counts.items()]
    lines = [f"It holds {', '.join(['the settings', 'the verdicts and accounts', *folders])}."]
    try:
        project = settings.load(folder)
    except DlprioError:
        return [*lines, "Any data or model outside those folders is not in it."]
    inside, outside, kept = [], [], set(held)
    for title, name, files in _parts(project, folder):
        if kept.issuperset(files):
            inside.append(f"{title} ({name})")
        elif kept.isdisjoint(files):
            outside.append(f"{title} ({name})")
        else:
            inside.append(f"the table of {title} ({name})")
            outside.append(f"the files that {name} names")
    if inside:
        lines.append(f"That includes {', '.join(inside)}.")
    if outside:
        lines.append(f"It does not hold {', '.join(outside)}.")
    return lines
