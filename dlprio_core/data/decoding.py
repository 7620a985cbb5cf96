"""Turning a file's bytes into text."""

from pathlib import Path

import chardet

from dlprio_core.core.errors import DlprioError

UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
CODE_PAGES = ("cp874", "cp932", "gb18030", "cp949", "cp950", *(f"cp125{n}" for n in range(9)))
"""What Windows saves text in, by its language."""
SAMPLE_CHARACTERS = 60


def codec_for(content: bytes, setting: str = "") -> str:
    """Return the content's form of Unicode; else the `encoding` setting; else a guessed code page.

    The setting leaves Unicode alone, so that one project can hold files of both kinds.
    """
    found = chardet.detect(
        content,
        max_bytes=len(content) + 1,
        include_encodings=UNICODE + CODE_PAGES,
        compat_names=False,
    )["encoding"]
    return found if found in UNICODE else setting or found or "utf-8"


def read_text(path: Path, encoding: str = "") -> str:
    content = path.read_bytes()
    codec = codec_for(content, encoding)
    try:
        return content.decode(codec).rstrip("\x1a").replace("\0", "")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DlprioError(
            f"{path}, line {line} is not text in {codec}. Save the file in UTF-8, or set "
            "encoding (--encoding) to the one that it has."
        ) from None


def code_page_notices(path: Path, encoding: str) -> list[str]:
    """Return a notice that shows the text, if the file is read in a code page."""
    if (codec := codec_for(content := path.read_bytes(), encoding)) in UNICODE:
        return []
    text = content.decode(codec, errors="replace")
    line = next((line for line in text.splitlines() if not line.isascii()), "")
    first = next((place for place, letter in enumerate(line) if not letter.isascii()), None)
    if first is None:
        return []
    sample = line[max(0, first - SAMPLE_CHARACTERS // 3) :][:SAMPLE_CHARACTERS]
    how = "read as" if encoding else "guessed to be in"
    return [
        f'{path.name} is not in Unicode, and is {how} {codec}: "{sample}". If that '
        "is garbled, set encoding (--encoding); utf-8 finds the stray line in a UTF-8 file."
    ]
