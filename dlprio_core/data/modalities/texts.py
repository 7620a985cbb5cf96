"""The text modality."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, unit_rows
from dlprio_core.core.files import digest
from dlprio_core.data.decoding import UNICODE, code_page_notices, codec_for
from dlprio_core.data.modalities.base import Encoded, Facts
from dlprio_core.data.modalities.contents import Contents, Packed
from dlprio_core.data.modalities.pairs import Pairing

SKETCH_WIDTH = 1024
SKETCHED_CHARACTERS = 4000
MULTILINGUAL_EMBEDDER = "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
OTHER_LETTER = re.compile(r"[^\W\d_a-zA-Z]")
OTHER_LETTERS, OTHER_TEXTS = 0.01, 0.05
"""A text is not English if this share of it is letters beyond A to Z; nor a split, of its texts."""


def _is_english(text: str) -> bool:
    start = text[:1000]
    return start.isascii() or len(OTHER_LETTER.findall(start)) < OTHER_LETTERS * len(start)


class Texts(Encoded):
    modality = "text"
    default_embedder = "hf:sentence-transformers/all-MiniLM-L6-v2"
    suffixes = frozenset({".txt"})

    def __init__(self, contents: Contents, pairing: Pairing | None = None) -> None:
        super().__init__(contents)
        self.pairing = pairing
        self.encoding = ""
        """The setting for files that are not in Unicode."""

    @classmethod
    def of(cls, texts: Iterable[str], pairing: Pairing | None = None) -> "Texts":
        encoded = [text.replace("\0", "").encode(errors="replace") for text in texts]
        return cls(Packed.of(encoded), pairing)

    def save(self, folder: Path, rows: IntArray) -> None:
        super().save(folder, rows)
        if self.pairing:
            self.pairing.save(folder, rows)

    def _codec(self, content: bytes) -> str:
        return codec_for(content, self.encoding) if self.paths else "utf-8-sig"

    def text(self, row: int) -> str:
        return self.decoded(row, lambda content: content.decode(self._codec(content)))

    def texts(self, rows: IntArray) -> list[str]:
        return [self.text(row) for row in rows.tolist()]

    def suffix_of(self, content: bytes) -> str:
        return ".txt"

    def examine_content(self, content: bytes) -> Facts:
        try:
            text = content.decode(codec := self._codec(content))
        except UnicodeDecodeError:
            return Facts(problem=f"it is not text in {codec}")
        if not text.strip():
            return Facts(problem="it is empty")
        found = {"other_language": not _is_english(text), "code_page": codec not in UNICODE}
        traits = {name: True for name, holds in found.items() if holds}
        return Facts(digest(content), len(text), traits=traits or None)

    def survey(self, facts: Sequence[Facts]) -> dict[str, Any]:
        others = sum("other_language" in (fact.traits or {}) for fact in facts)
        return {"multilingual": others >= OTHER_TEXTS * len(facts)}

    def decoding_key(self, facts: Sequence[Facts]) -> list[str]:
        """Return what decides the texts, beside their bytes: nothing if all are in Unicode."""
        return [self.encoding] if any("code_page" in (f.traits or {}) for f in facts) else []

    def code_page_notices(self, facts: Sequence[Facts]) -> list[str]:
        """Return a notice about the first file that is read in a code page, and count them."""
        rows = [row for row, fact in enumerate(facts) if "code_page" in (fact.traits or {})]
        first = code_page_notices(Path(self.paths[rows[0]]), self.encoding) if rows else []
        return [f"{notice} Files that are not in Unicode: {len(rows):,}." for notice in first]

    def embedder(self, survey: dict[str, Any]) -> str:
        return MULTILINGUAL_EMBEDDER if survey["multilingual"] else self.default_embedder

    def sketch(self, rows: IntArray, channels: int) -> FloatArray:
        """Count hashed runs of characters, which need no spaces between words."""
        from sklearn.feature_extraction.text import HashingVectorizer

        hasher = HashingVectorizer(
            analyzer="char_wb", ngram_range=(3, 4), n_features=SKETCH_WIDTH, norm=None
        )
        starts = [text[:SKETCHED_CHARACTERS] for text in self.texts(rows)]
        counts = hasher.transform(starts).toarray()
        return unit_rows(np.sign(counts) * np.sqrt(np.abs(counts)))

    def render(self, row: int, form: str) -> tuple[bytes, str]:
        return self.text(row).encode(), "text/plain"
