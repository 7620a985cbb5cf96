"""The text modality."""

from collections.abc import Iterable

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, unit_rows
from dlprio_core.core.files import digest
from dlprio_core.data.decoding import codec_for
from dlprio_core.data.modalities.base import Encoded, Facts
from dlprio_core.data.modalities.contents import Packed

SKETCH_WIDTH = 1024
SKETCHED_CHARACTERS = 4000


class Texts(Encoded):
    modality = "text"
    default_embedder = "hf:sentence-transformers/all-MiniLM-L6-v2"
    suffixes = frozenset({".txt"})

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Texts":
        return cls(Packed.of([text.replace("\0", "").encode(errors="replace") for text in texts]))

    def _decode(self, content: bytes) -> str:
        return content.decode(codec_for(content) if self.paths else "utf-8-sig")

    def text(self, row: int) -> str:
        return self.decoded(row, self._decode)

    def texts(self, rows: IntArray) -> list[str]:
        return [self.text(row) for row in rows.tolist()]

    def suffix_of(self, content: bytes) -> str:
        return ".txt"

    def examine_content(self, content: bytes) -> Facts:
        try:
            text = self._decode(content)
        except UnicodeDecodeError:
            return Facts(problem="it is not text in Unicode or a Windows code page")
        return Facts(digest(content), len(text)) if text.strip() else Facts(problem="it is empty")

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
