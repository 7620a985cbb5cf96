"""The rows that a view shows, in its order."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from dlprio_core.browsing.catalogue import Catalogue
from dlprio_core.browsing.view import NO_LABEL, View
from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray, by_blocks, unit_rows
from dlprio_core.core.errors import DlprioError, did_you_mean
from dlprio_core.core.labels import Labels
from dlprio_core.insights.slices import binned
from dlprio_core.review import selections
from dlprio_core.review.recording import no_such_item
from dlprio_core.review.statuses import STATUSES
from dlprio_core.signals.embeddings import EMBEDDINGS
from dlprio_core.signals.meanings import MEANINGS, query_of, query_vector
from dlprio_core.signals.sketch import SKETCH
from dlprio_core.signals.space import best_vectors


def _check(names: Sequence[str], known: Collection[str], what: str) -> None:
    for name in names:
        if name not in known:
            few = f" There are: {', '.join(known)}." if 0 < len(known) <= 12 else ""
            raise DlprioError(f'"{name}" is not {what}.{did_you_mean(name, known) or few}')


def _labelled(catalogue: Catalogue, labels: Labels, wanted: Sequence[str]) -> BoolArray:
    dataset = catalogue.dataset
    names = [dataset.now_called(name) for name in wanted if name != NO_LABEL]
    _check(names, dataset.classes, "a class")
    chosen = labels.mentions([dataset.classes.index(name) for name in names])
    return chosen | ~labels.present if NO_LABEL in wanted else chosen


def values_of(catalogue: Catalogue, column: str) -> pd.Series:
    """Return each item's value in a column of the metadata; or its range, among many numbers."""
    split = catalogue.split
    _check([column], list(split.metadata), "a column")
    name = "column", split.name, column
    return catalogue.session.memo.get(name, split, lambda: binned(split.metadata[column]))


def _filters(catalogue: Catalogue, view: View) -> Iterator[BoolArray]:
    split = catalogue.split
    if view.label:
        yield _labelled(catalogue, catalogue.labels, view.label)
    if view.given:
        yield _labelled(catalogue, catalogue.given, view.given)
    if view.predicted:
        yield _labelled(catalogue, catalogue.predicted, view.predicted)
    if view.status:
        _check(view.status, STATUSES, "a status")
        yield catalogue.statuses.isin(view.status)
    if view.annotator:
        said = catalogue.verdicts.current
        yield np.isin(np.arange(len(split)), said["row"][said["annotator"].isin(view.annotator)])
    if view.mark:
        _check(view.mark, catalogue.marks, "a mark that these items have")
        yield np.any([catalogue.marks[name] for name in view.mark], axis=0)
    if view.column and view.value:
        ranges, cells = values_of(catalogue, view.column), split.metadata[view.column]
        yield (ranges.isin(view.value) | cells.isin(view.value)).to_numpy()
    if view.id:
        ids = split.items["id"]
        matches = ids == view.id
        if not matches.any():
            matches = ids.str.contains(view.id, case=False, regex=False)
        yield matches.to_numpy()
    if view.selection:
        yield selections.members(catalogue.session.store, split, view.selection)


def _similarities(vectors: FloatArray, target: FloatArray) -> FloatArray:
    def cosines(part: slice) -> FloatArray:
        return unit_rows(vectors[part]) @ unit_rows(target[None])[0]

    return by_blocks(cosines, *vectors.shape)


def row_of(catalogue: Catalogue, item_id: str) -> int:
    if (row := int(catalogue.split.ids.get_indexer(pd.Index([item_id], dtype=object))[0])) < 0:
        raise DlprioError(no_such_item(catalogue.split, item_id))
    return row


def _likeness(catalogue: Catalogue, item_id: str) -> FloatArray:
    signals, split, row = catalogue.signals, catalogue.split, row_of(catalogue, item_id)
    if signals.lookup(EMBEDDINGS, split.name, compute=True) is None:
        signals.lookup(SKETCH, split.name, compute=True)
    vectors = best_vectors(signals, split.name)
    alone = np.full(len(split), -np.inf)
    scores = alone if vectors is None else _similarities(vectors, vectors[row]).astype(float)
    scores[row] = np.inf
    return scores


def _relevance(catalogue: Catalogue, view: View) -> FloatArray:
    """Score the items by the search and the likeness. One that does not match gets -inf."""
    signals, name = catalogue.signals, catalogue.name
    scores: FloatArray = np.zeros(len(catalogue.split))
    if view.search.strip() and view.by == "meaning":
        vectors = signals.get(MEANINGS, name)
        scores = _similarities(vectors, query_vector(signals, query_of(signals, name, view.search)))
    elif view.search.strip():
        scores = catalogue.words.scores(view.search)
    if view.like:
        scores = np.where(scores > -np.inf, _likeness(catalogue, view.like), -np.inf)
    return scores


def sort_values(catalogue: Catalogue, name: str) -> FloatArray:
    _check([name], catalogue.scores, "a score that these items have")
    return catalogue.scores[name].values()


def rows_of(catalogue: Catalogue, view: View) -> IntArray:
    scores = _relevance(catalogue, view)
    rows = np.flatnonzero(np.all([scores > -np.inf, *_filters(catalogue, view)], axis=0))
    if view.sort:
        scores = sort_values(catalogue, view.sort).astype(float)
    elif not view.like and not view.search.strip():
        return rows[::-1] if view.reverse else rows
    return rows[np.argsort(scores[rows] if view.reverse else -scores[rows], kind="stable")]
