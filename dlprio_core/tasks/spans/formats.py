"""Spans as labels, saved probabilities as scores, and the classes of both."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlprio_core.core.answers import SPECIAL_KINDS
from dlprio_core.core.arrays import FloatArray, softmax
from dlprio_core.core.class_map import ClassMap
from dlprio_core.core.errors import DlprioError
from dlprio_core.core.labels import Labels
from dlprio_core.core.literals import compact, literal
from dlprio_core.core.settings import Reading
from dlprio_core.data import npz_arrays
from dlprio_core.data.classes import positions
from dlprio_core.data.label_format import CellWriter, LabelFormat, ModelHead, output_names
from dlprio_core.data.modalities.texts import Texts
from dlprio_core.data.source import Source
from dlprio_core.data.split import Split
from dlprio_core.tasks.spans.candidates import Scheme, Slots, as_scores, slots_in
from dlprio_core.tasks.spans.labels import Spans, span_in, spans_in, text_of
from dlprio_core.tasks.spans.task import SpanTask
from dlprio_core.tasks.spans.words import TABLE, Words, words_in, words_of


def _saved(path: Path) -> tuple[FloatArray, list[str]]:
    with npz_arrays.opened(path) as archive:
        key = next((name for name in ("probs", "logits") if name in archive.members), None)
        if key is None or "classes" not in archive.members:
            raise DlprioError(f"{path} needs `probs`, of all tokens by tags, and their `classes`.")
        for name in (key, "classes"):
            archive.check(name, least_itemsize=4)
        chances = npz_arrays.as_matrix(archive.read(key), key, path)
        tags = npz_arrays.as_texts(archive.read("classes"), "classes", path)
    chances = softmax(chances) if key == "logits" else chances
    if chances.shape[1] != len(tags):
        raise DlprioError(f"{path} has {len(tags)} classes, but {chances.shape[1]} columns.")
    if not ((chances >= 0) & (chances <= 1.001)).all():
        raise DlprioError(f"{path}: `probs` must be numbers from 0 to 1. Call logits `logits`.")
    return chances, tags


def _tokens(source: Source, count: int, path: Path) -> list[Words]:
    """Return the source's own tokens; or else its words, parted in the way that gives `count`."""
    if not isinstance(source.inputs, Texts):
        raise DlprioError(f"{path} holds predictions for tokens, but the source has no texts.")
    texts, ways = source.inputs.texts(np.arange(len(source.ids))), []
    if (table := source.tables.get(TABLE)) is not None:
        parts = np.split(table, np.searchsorted(table[:, 0], np.arange(1, len(texts))))
        ways.append([Words(own[:, 1].tolist(), own[:, 2].tolist()) for own in parts])
    else:
        ways.append([Words.of(m.span() for m in re.finditer(r"\S+", text)) for text in texts])
        ways.append(list(map(words_in, texts)))
    counts = [sum(len(own.starts) for own in every) for every in ways]
    if count not in counts:
        raise DlprioError(f"{path} has {count:,} rows, but the source has {counts[0]:,} tokens.")
    return ways[counts.index(count)]


class SpanFormat(LabelFormat):
    governs_pool = True

    def claims_predictions(self, path: Path) -> bool:
        return path.suffix.lower() == ".npz"

    def settle_labels(self, source: Source, path: Path, settings: Reading) -> None:
        source.drop_folder_labels()  # folders hold no spans

    def complete(self, source: Source, sizes: NDArray[Any], settings: Reading) -> None:
        if source.inputs and not isinstance(source.inputs, Texts):
            raise DlprioError(f"Spans mark texts, but the inputs are {source.inputs.modality}.")
        if settings.predictions:
            chances, tags = _saved(path := Path(settings.predictions))
            words, slots = _tokens(source, len(chances), path), Slots(Scheme.of(tags))
            parts = np.split(chances, np.cumsum([len(own.starts) for own in words])[:-1])
            source.given[SpanTask.outputs_name] = as_scores(list(map(slots.of, parts, words)))
            source.classes = slots.scheme.classes

    def rough_predictions(self, scores: FloatArray) -> NDArray[Any]:
        return np.asarray((slots_in(scores)[:, :, 4] > 0.5).sum(axis=1))

    def classes(
        self, configured: Sequence[str], splits: Sequence[Split], head: ModelHead | None
    ) -> list[str]:
        """List the labels' classes. Without any, the model's will do."""
        if configured:
            return Scheme.of(configured).classes if "O" in configured else list(configured)
        declared = Scheme.of([tag for split in splits for tag in split.layout.get("numbering", ())])
        texts = (text for split in splits for text in split.label_names)
        used = sorted({span.label for text in texts for span in spans_in(text) or ()})
        theirs = [
            *(head.namings[0] if head and head.namings else ()),
            *(n for s in splits for n in s.classes),
        ]
        if not (names := list(dict.fromkeys([*declared.classes, *used] or theirs))):
            raise DlprioError("Nothing names the classes of the spans. Set `classes` (--classes).")
        return names

    def in_class_order(
        self,
        scores: FloatArray,
        split: Split | None,
        head: ModelHead | None,
        splits: Sequence[Split],
        classes: Sequence[str],
    ) -> FloatArray:
        """Number the spans' classes as the project does, and drop those of any other class."""
        names = output_names(split, head)
        if not names or list(names) == list(classes):
            return scores
        if not (known := positions(names, classes)):
            raise DlprioError(
                f"The model marks {', '.join(names[:6])}, but the labels {', '.join(classes[:6])}. "
                "Give them the same names."
            )
        slots = np.array(slots_in(scores))
        indices = np.array([known.get(name, -1) for name in names])
        slots[:, :, 2] = indices[slots[:, :, 2].astype(int)]
        slots[slots[:, :, 2] < 0] = 0
        return slots.reshape(scores.shape)

    def labels(self, split: Split, classes: Sequence[str]) -> Labels:
        labels = Spans.of([], classes).parse(cells := split.items["label"].tolist())
        for row in np.flatnonzero(~labels.present & (split.items["label"] != "")).tolist():
            wanted = f"spans of {', '.join(classes[:10])}"
            raise DlprioError(f'{split.where(row)}: "{cells[row][:60]}" is not a list of {wanted}.')
        return labels

    def cell_writer(self, split: Split, classes: ClassMap, first_label: int) -> CellWriter:
        """Put the class last if the table does."""
        if not any(re.match(r"\[\s*[\[(]\s*\d", text) for text in split.label_names):
            return lambda text: [text]
        return lambda text: [compact([(*span[1:], span.label) for span in spans_in(text) or ()])]

    def misfit(self, split: Split, row: int, text: str) -> str | None:
        if not isinstance(split.inputs, Texts):
            return None
        own, reach = split.inputs.text(row), 0
        given = spans_in(split.items["label"].iat[row]) or []
        for span in spans_in(text) or ():
            if span not in given and not 0 <= span.start < span.end <= len(own):
                return f"{span} is not within its {len(own)} code points."
            if TABLE in split.tables and not words_of(split, row, own).fit(span.start, span.end):
                return f"{span} starts or ends inside a token, which its source cannot hold."
            if TABLE in split.tables and span.start < reach:
                return f"{span} overlaps another, which its source cannot hold."
            reach = span.end
        return None

    def from_parts(self, parts: Sequence[Any]) -> str | None:
        entries = [literal(part) if isinstance(part, str) else part for part in parts]
        chosen = [c for e in entries if isinstance(e, dict) for c in e.get("choices", ())]
        if len(chosen) == 1 and chosen[0] in SPECIAL_KINDS:
            return str(chosen[0])
        return text_of(filter(None, map(span_in, entries)))


FORMAT = SpanFormat()
