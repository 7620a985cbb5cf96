"""Reading tags and their scores from a source, and writing them back as it spells them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlprio_core.core.arrays import Arrays, FloatArray
from dlprio_core.core.class_map import ClassMap
from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.core.labels import Labels
from dlprio_core.core.literals import compact, literal
from dlprio_core.core.settings import Reading
from dlprio_core.core.task import Task
from dlprio_core.data.classes import BITS, is_index, positions, spelling, without
from dlprio_core.data.columns import Table
from dlprio_core.data.label_format import CellWriter, LabelFormat, ModelHead, output_names
from dlprio_core.data.npz_arrays import as_matrix
from dlprio_core.data.source import Source
from dlprio_core.data.split import Split
from dlprio_core.tasks.multilabel import columns
from dlprio_core.tasks.multilabel.labels import Tags, listed, parted, text_of
from dlprio_core.tasks.multilabel.task import MultiLabel, Sigmoids

MOST_TAGS = 10_000
NEVER = -12.0
"""The logit of a tag that the model lacks."""


def _texts(bits: FloatArray, names: Sequence[str]) -> list[str | None]:
    """Return each row's tags as text; or None for a row with neither a 0 nor a 1."""
    sets = Tags(bits == 1, np.asarray(np.isin(bits, (0, 1)).any(axis=1)), names)
    return list(sets.texts())


def _settle_cells(source: Source, settings: Reading) -> None:
    cells, layout = without(settings.unlabelled, source.labels), source.layout
    separator = layout["separator"] = columns.separator_of(cells, settings)
    sets = {cell: parted(cell, separator) for cell in set(cells) if cell}
    for cell in sets:
        if cell[0] in "[{" and cell[-1] in "]}" and listed(cell) is None:
            raise DlprioError(f'The label "{cell[:60]}" is no list of tags, and no row of 0 and 1.')
    if any(len(tags) > 1 and listed(cell) is None for cell, tags in sets.items()):
        source.note(f"A cell's tags are parted by {separator!r}.", "labels")
    layout["example"] = max(sorted(sets), key=lambda cell: len(sets[cell]))
    if columns.is_vector(list(sets.values())):
        layout["vector"] = len(sets[layout["example"]])
        sets = {c: [str(i) for i, bit in enumerate(bits) if bit == "1"] for c, bits in sets.items()}
    elif settings.first_label:
        sets = {
            c: [str(int(t) - 1) if is_index(t) else t for t in tags] for c, tags in sets.items()
        }
    source.labels = [text_of(sets[cell]) if cell else None for cell in cells]
    if blank := cells.count(""):
        source.note(f"{blank:,} empty cells mean no label. If no tag applies, write [].", "labels")


def _used(splits: Sequence[Split]) -> set[str]:
    return {tag for split in splits for text in split.label_names for tag in listed(text) or ()}


class TagFormat(LabelFormat):
    governs_pool = True
    label_arrays = ("labels", "targets")

    def output_arrays(self, task: Task) -> tuple[str, ...]:
        return "logits", "probs", task.outputs_name

    def claims_before_scores(self, table: Table, settings: Reading) -> bool:
        return columns.claims(table, settings)

    def claims_table(self, table: Table, spare: list[int], settings: Reading) -> bool:
        return columns.claims(table, settings)

    def claims_labels(self, cells: Sequence[str], settings: Reading) -> bool:
        return columns.hold_sets(cells, settings)

    def claims_arrays(self, arrays: Arrays) -> bool:
        bits = arrays.get("labels", arrays.get("targets", np.zeros(0)))
        if bits.ndim != 2 or bits.dtype.kind not in "fiub" or "predictions" in arrays:
            return False
        return bool(
            np.isin(np.nan_to_num(bits), (-1, 0, 1)).all() and ((bits == 1).sum(1) > 1).any()
        )

    def score_columns(self, table: Table, free: list[int]) -> list[int]:
        return list(columns.score_columns(table, free))

    def read_scores(self, source: Source, table: Table, chosen: list[int]) -> None:
        source.classes = list(columns.score_columns(table, chosen).values())
        cells = (pd.Series(table.cells[column]).str.replace(",", ".") for column in chosen)
        scores = np.column_stack([pd.to_numeric(each, errors="coerce") for each in cells])
        source.given[MultiLabel.outputs_name] = MultiLabel().output_form(scores).scores(scores)

    def scores_in(self, arrays: Arrays, path: Path, task: Task) -> FloatArray | None:
        if "probs" not in arrays or "logits" in arrays:
            return super().scores_in(arrays, path, task)
        chances = as_matrix(arrays["probs"], "probs", path)
        if (chances < 0).any() or (np.isfinite(chances) & (chances > 1.001)).any():
            raise DlprioError(f"{path}: `probs` must be from 0 to 1. Call logits `logits`.")
        return Sigmoids(are_chances=True).scores(chances)

    def read_table(self, source: Source, table: Table, spare: list[int], settings: Reading) -> None:
        chosen, is_guess = (
            ([], False) if settings.labels else columns.label_columns(table, settings)
        )
        if not chosen:
            super().read_table(source, table, spare, settings)
            return
        source.layout["label_columns"] = chosen
        if is_guess and source.recognised:
            source.guessed_column = ", ".join(table.header[column] for column in chosen)
        else:
            source.note(f"Sets of tags are read from {table.named(chosen[:12])}.", "labels")
        if len(chosen) == 1:
            source.labels, source.label_kind = [c or None for c in table.cells[chosen[0]]], "text"
            return
        filled = [column for column in chosen if any(table.cells[column])]
        if odd := [column for column in filled if not columns.are_flags(table.cells[column])]:
            raise DlprioError(f"{table.path}: {table.named(odd)} must hold only 0 and 1.")
        names = source.layout["columns"] = [columns.tag_of(table.header[c]) for c in chosen]
        spelt = [{BITS.get(spelling(cell)): cell for cell in set(table.cells[c])} for c in chosen]
        source.layout["bits"] = [[own.get(bit, bit) for bit in "01"] for own in spelt]
        source.labels = _texts(columns.bits_of(table, chosen), names)

    def read_label_array(
        self, source: Source, array: NDArray[Any], path: Path, settings: Reading
    ) -> None:
        if array.dtype.kind in "US":
            super().read_label_array(source, array, path, settings)
            return
        if array.ndim != 2 or not np.isin(np.nan_to_num(array), (-1, 0, 1)).all():
            raise DlprioError(f"{path}: `labels` must be items by tags, of 0 and 1.")
        if len(names := source.classes or list(map(str, range(array.shape[1])))) != array.shape[1]:
            raise DlprioError(f"{path} has {len(names)} classes, but labels for {array.shape[1]}.")
        source.labels, source.layout["columns"] = _texts(array.astype(float), names), names

    def settle_labels(self, source: Source, path: Path, settings: Reading) -> None:
        if source.label_kind == "text" and any(without(settings.unlabelled, source.labels)):
            _settle_cells(source, settings)
        elif source.label_kind == "text":
            source.drop_labels()
        elif not any(listed(label or "") is not None for label in source.labels):  # folders' names
            source.labels = [label and text_of([label]) for label in source.labels]

    def classes(
        self, configured: Sequence[str], splits: Sequence[Split], head: ModelHead | None
    ) -> list[str]:
        """List the tags that the sources declare, and then those that they only use."""
        used = _used(splits)
        lists = [
            each
            for s in splits
            for each in (s.layout.get("numbering"), s.layout.get("columns"), s.classes)
        ]
        names = list(configured) or next(
            (list(n) for n in lists if n and not all(map(is_index, n))), []
        )
        if not names and all(map(is_index, used)):
            width = max(
                head.width if head else 0,
                *(len(n or ()) for n in lists),
                *(int(t) + 1 for t in used),
            )
            numbered = list(map(str, range(min(width, MOST_TAGS))))
            names = head.namings[0] if head and head.namings else numbered
        if not configured:
            known = positions(used, names)
            others = {spelling(tag): tag for tag in sorted(used - known.keys(), reverse=True)}
            names = [*names, *sorted(others.values())]
        if not names:
            raise DlprioError("Nothing names the tags. Set `classes` (--classes).")
        if len(names) > MOST_TAGS:
            raise DlprioError(f"There are {len(names):,} tags, and at most {MOST_TAGS:,} can be.")
        return names

    def in_class_order(
        self,
        scores: FloatArray,
        split: Split | None,
        head: ModelHead | None,
        splits: Sequence[Split],
        classes: Sequence[str],
    ) -> FloatArray:
        """Match the columns to the tags by name, where they have names."""
        names = output_names(split, head)
        if not names or list(names) == list(classes):
            if scores.shape[1] != len(classes):
                raise DlprioError(
                    f"There are {scores.shape[1]} outputs and {len(classes)} tags. List the tags "
                    "in the order of the outputs in `classes` (--classes)."
                )
            return scores
        if not (known := positions(names, classes)) or len(names) != scores.shape[1]:
            raise DlprioError(
                f'The outputs, such as "{names[0]}", do not fit tags such as "{classes[0]}".'
            )
        ordered = np.full((len(scores), len(classes)), NEVER, np.float32)
        ordered[:, list(known.values())] = scores[:, [list(names).index(name) for name in known]]
        return ordered

    def labels(self, split: Split, classes: Sequence[str]) -> Labels:
        nothing = Tags(np.zeros((0, len(classes)), bool), np.zeros(0, bool), classes)
        labels = nothing.parse(cells := split.items["label"].tolist())
        for row in np.flatnonzero(~labels.present & (split.items["label"] != "")).tolist():
            odd = next(tag for tag in listed(cells[row]) or () if not positions([tag], classes))
            hint = did_you_mean(odd, classes)
            raise DlprioError(f'{split.where(row)}: "{odd}" is not one of the tags.{hint}')
        return labels

    def cell_writer(self, split: Split, classes: ClassMap, first_label: int) -> CellWriter:
        names, layout, used = classes.source, split.layout, _used([split])
        own = {names[index]: tag for tag, index in positions(sorted(used), names).items()}
        if used and all(map(is_index, used)):
            own = {name: str(index + first_label) for index, name in enumerate(names)}
        headed = layout.get("columns", [])
        own |= {names[index]: tag for tag, index in positions(headed, names).items()}
        example, separator = layout.get("example", "[]"), layout.get("separator", ",")
        shape = literal(example)

        def write(text: str) -> list[str]:
            tags = [own.get(name, name) for name in names if name in (listed(text) or ())]
            if headed and (lacking := set(tags) - set(headed)):
                raise DlprioError(f'The table has no column for "{lacking.pop()}". Add one.')
            if headed:
                return [bits[tag in tags] for tag, bits in zip(headed, layout["bits"], strict=True)]
            if width := layout.get("vector"):
                kind = type(shape[0]) if isinstance(shape, list) else int
                return [json.dumps([kind(str(index) in tags) for index in range(width)])]
            if isinstance(shape, dict) and shape:
                kind = type(next(iter(shape.values())))
                return [json.dumps({tag: kind(tag in tags) for tag in (*shape, *tags)})]
            if listed(example) is None and tags and not any(separator in tag for tag in tags):
                return [(f"{separator} " if f"{separator} " in example else separator).join(tags)]
            are_numbers = listed(example) and not set(example) & {"'", '"'}
            values = list(map(int, tags)) if are_numbers else tags
            return [str(values) if "'" in example[:2] else compact(values)]

        return write

    def from_parts(self, parts: Sequence[Any]) -> str | None:
        each = ([part] if isinstance(part, str) else part.get("choices", []) for part in parts)
        tags = [str(tag) for some in each for tag in some]
        return tags[0] if len(tags) == 1 else text_of(tags)


FORMAT = TagFormat()
