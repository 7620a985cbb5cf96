"""A text file opened so that it can be written again byte for byte."""

import codecs
import logging
from dataclasses import dataclass
from pathlib import Path

from dlprio_core.data.decoding import codec_for

log = logging.getLogger("dlprio")
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


@dataclass(frozen=True)
class TextFile:
    path: Path
    mark: bytes
    """The byte order mark, or nothing."""
    encoding: str
    text: str

    @classmethod
    def read(cls, path: Path, setting: str) -> "TextFile":
        content = path.read_bytes()
        mark = next((mark for mark in _MARKS if content.startswith(mark)), b"")
        encoding = _MARKS.get(mark) or codec_for(content, setting)
        if encoding == "ascii":  # a new label need not be
            encoding = "utf-8"
        return cls(path, mark, encoding, content[len(mark) :].decode(encoding))

    def with_text(self, text: str) -> bytes:
        """Encode the text as the file was encoded."""
        try:
            return self.mark + text.encode(self.encoding)
        except UnicodeEncodeError as error:
            log.warning(
                'The export is in UTF-8, since the %s of %s cannot hold "%s".',
                self.encoding,
                self.path.name,
                text[error.start : error.end],
            )
            return text.encode("utf-8-sig")
