"""The names in a zip, which has no way to say which code page they are in."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import ZipInfo

from dlprio_core.core.errors import DlprioError

UTF8_FLAG = 0x800
STANDARD = "cp437"
"""What the format prescribes for a name without that flag, and what zipfile has assumed."""
_ACCENTED = "\N{LATIN CAPITAL LETTER A WITH GRAVE}-\N{LATIN SMALL LETTER Y WITH DIAERESIS}"
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".parquet")


def _is_western(names: Sequence[str]) -> bool:
    """Return whether the words that are not ASCII read as Latin ones with a few accents."""
    words = set(re.findall(r"[A-Za-z\x80-\U0010ffff]+", " ".join(names)))
    letters = "".join(word for word in words if not word.isascii())
    odd = re.sub("[A-Za-z]", "", letters)
    return 2 * len(odd) <= len(letters) - len(odd) and not re.search(f"[^{_ACCENTED}]", odd)


def _telling_parts(names: Sequence[str], unmarked: Sequence[str]) -> list[str]:
    """Return the parts of unmarked names that may be classes, or that a table may refer to."""
    has_table = any(name.lower().endswith(_TABLES) for name in names)
    is_wrapped = len({re.split(r"[/\\]", name)[0] for name in names}) == 1
    kept = (name for name in unmarked if not name.lower().endswith(_TABLES))
    paths = (re.split(r"[/\\]", name)[1 if is_wrapped else 0 :] for name in kept)
    return sorted({part for parts in paths for part in (parts if has_table else parts[:-1])})


def _decoded(name: str, encoding: str) -> str:
    return name.encode(STANDARD).decode(encoding)


def _as_utf8(name: str) -> str:
    try:
        return _decoded(name, "utf-8")
    except UnicodeError:
        return name


def member_names(archive: Path, members: Sequence[ZipInfo], encoding: str) -> list[str]:
    """Decode the members' names: as UTF-8, which many tools write unmarked, else in `encoding`.

    They are judged together, since a short name in GBK can be sound UTF-8 too.
    """
    names = [member.filename for member in members]
    # From Python 3.12, zipfile takes a name from an extra field if that has it in Unicode.
    unmarked = {
        member.filename: member.orig_filename
        for member in members
        if not member.flag_bits & UTF8_FLAG
        and not member.filename.isascii()
        and member.filename.replace("\\", "/") == member.orig_filename.replace("\\", "/")
    }
    if encoding == "cp1252":  # Western Windows saves text so, but not a zip's names
        encoding = STANDARD
    for tried in filter(None, ("utf-8", encoding)):
        with suppress(UnicodeError):
            return [_decoded(unmarked[name], tried) if name in unmarked else name for name in names]
    not_utf8 = [name for name in unmarked if _as_utf8(name) == name]
    if not _is_western(parts := _telling_parts(names, not_utf8)):
        example = next(part for part in parts if not part.isascii())
        raise DlprioError(
            f'{archive} has names that are not in {encoding or "UTF-8"}, such as "{example}", and '
            "does not say their code page. Set encoding (--encoding) to that of the computer that "
            "made it, such as gbk, cp932, cp949, cp866 or cp850; or unpack it yourself."
        )
    return [_as_utf8(name) if name in unmarked else name for name in names]
