"""Which of a table's columns hold the input, the label and the id."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dlprio_core.core.errors import DlprioError, did_you_mean

NO_COLUMN = "none"
NAMES = {
    "input": (
        "image img path filepath filename file imagepath imgpath imagefile imagename "
        "audio audiopath audiofile wav clip"
    ),
    "text": (
        "text sentence content review body message comment tweet document utterance question "
        "description abstract title headline"
    ),
    "label": (
        "label labels class classname labelname category target targets y classid labelid "
        "givenlabel truelabel ytrue"
    ),
    "id": "id imageid itemid sampleid uid uuid",
}
ANNOTATOR = ("annotator", "reviewer", "worker", "workerid", "user", "labeler", "labeller")
COORDINATE = re.compile(r"[xyz]\d*|.*[\W_\d][xyz]\d*|[xyz][\W_].*", re.IGNORECASE)


class NoSuchColumn(DlprioError):
    """A setting names a column that the table lacks."""

    setting = ""


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


def is_known(name: str) -> bool:
    return any(plain(name) in names.split() for names in NAMES.values())


def matching(role: str, header: Sequence[str], chosen: str, path: Path) -> int | None:
    """Return the column that a setting names or numbers from 1, else one named as usual."""
    plain_header = [plain(name) for name in header]
    if chosen == NO_COLUMN:
        return None
    if not chosen:
        for name in NAMES[role].split():
            if plain_header.count(name) > 1:
                raise DlprioError(
                    f'{path} has two columns called "{header[plain_header.index(name)]}". '
                    f"Rename one, or set {role}_column to the right one's number."
                )
            if name in plain_header:
                return plain_header.index(name)
        return None
    if chosen in header:
        return list(header).index(chosen)
    if plain(chosen) in plain_header:
        return plain_header.index(plain(chosen))
    if chosen.isdecimal() and 1 <= int(chosen) <= len(header):
        return int(chosen) - 1
    error = NoSuchColumn(
        f'{path} has no column "{chosen}", which {role}_column names. Its columns are '
        f"{', '.join(header)}.{did_you_mean(chosen, header)}"
    )
    error.setting = f"{role}_column"
    raise error


def has(header: Sequence[str], chosen: str) -> bool:
    """Return whether the header has every column that a setting names or numbers."""
    known = {*map(plain, header), *(str(place + 1) for place in range(len(header))), NO_COLUMN}
    return chosen in header or all(plain(name) in known for name in chosen.split(","))


def repeats(cells: Sequence[str]) -> bool:
    """Return whether a column's values recur as classes do, or are too few to tell."""
    return len(set(cells)) < max(len(cells), 11)


def no_label_notice(others: Sequence[str]) -> str:
    return f"No column is named like a label. To use one of {', '.join(others)}, set label_column."


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    cells: list[list[str]]
    """By column."""
    lines: list[int]

    def column(self, role: str, chosen: str = "") -> int | None:
        return matching(role, self.header, chosen, self.path)

    def listed(self, role: str, chosen: str) -> list[int]:
        """Return the columns that a setting lists, with commas between."""
        names = [chosen] if chosen in self.header else [name.strip() for name in chosen.split(",")]
        found = [self.column(role, name) for name in names if name]
        return [column for column in found if column is not None]

    def named(self, chosen: Sequence[int]) -> str:
        return ", ".join(f'"{self.header[column]}"' for column in chosen)

    def where(self, row: int) -> str:
        return f"{self.path}, row {self.lines[row]}"
