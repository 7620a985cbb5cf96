"""What the Items page's grid shows: a view's tiles, and all about one item."""

import math
from typing import Any

import numpy as np
import pandas as pd

from dlprio_core.browsing.catalogue import Catalogue
from dlprio_core.browsing.finding import row_of, sort_values
from dlprio_core.browsing.view import View
from dlprio_core.core.arrays import IntArray
from dlprio_core.review import fitting_classes, history
from dlprio_core.review.batches import choices, in_place
from dlprio_core.review.batches.neighbours import neighbour_groups
from dlprio_core.review.batches.source import Manner
from dlprio_core.review.displays import displays

MOST_COLUMNS, LONGEST_CELL = 30, 300


def grid_view(catalogue: Catalogue, total: int, engineer: str) -> dict[str, Any]:
    """Return what the grid needs before it asks for tiles."""
    store, name = catalogue.session.store, catalogue.name
    return choices.grid_facts(catalogue.dataset, store, name, catalogue.outputs) | {
        "uid": in_place.address(name),
        "manner": Manner(None)._asdict(),
        "total": total,
        "revision": store.revision(),
        "actions": in_place.undoable(store, name, engineer),
    }


def _answers(catalogue: Catalogue, rows: IntArray) -> dict[int, dict[str, Any]]:
    decided = catalogue.verdicts.decided
    fits = fitting_classes.by_row(catalogue.session.store, catalogue.verdicts)
    return {
        int(one.row): {"kind": one.kind, "value": one.value, "fits": fits.get(one.row, [])}
        for one in decided[decided["row"].isin(rows)].itertuples()
    }


def _own_notes(catalogue: Catalogue, engineer: str) -> dict[int, str]:
    notes = catalogue.session.store.notes(catalogue.name)
    own = notes[notes["annotator"] == engineer]
    rows = catalogue.split.locate(own["item_id"], own["input_hash"])
    return dict(zip(rows.tolist(), own["text"], strict=True))


def _scores(catalogue: Catalogue, view: View, rows: IntArray) -> list[str | None]:
    if not view.sort:
        return [None] * len(rows)
    values, form = sort_values(catalogue, view.sort)[rows], catalogue.scores[view.sort].form
    return [None if math.isnan(value) else form.format(value) for value in values.tolist()]


def tiles(catalogue: Catalogue, view: View, rows: IntArray, engineer: str) -> list[dict[str, Any]]:
    """Return the tiles of these rows. Each claims its given label, or else its prediction."""
    dataset, listed = catalogue.dataset, rows.tolist()
    answers, notes = _answers(catalogue, rows), _own_notes(catalogue, engineer)
    shown = displays(dataset, catalogue.name, listed)
    said = zip(
        catalogue.given.take(rows).texts(), catalogue.predicted.take(rows).texts(), strict=True
    )
    likely = choices.likeliest(dataset, catalogue.outputs, listed)
    each = zip(listed, shown, said, likely, _scores(catalogue, view, rows), strict=True)
    for row, tile, (label, predicted), classes, score in each:
        claim = predicted if label is None else label
        tile |= {"key": catalogue.split.keys[row], "claim": claim, "label": label}
        tile |= {"predicted": predicted, "suggested": None if predicted == claim else predicted}
        tile |= {"reason": score, "likely": classes, "note": notes.get(row, "")}
        tile["answer"] = answers.get(row)
    return shown


def about(catalogue: Catalogue, item_id: str) -> dict[str, Any]:
    """Return an item's facts, its history and its neighbours."""
    row, store = row_of(catalogue, item_id), catalogue.session.store
    rows = np.array([row])
    facts = [("Status", str(catalogue.statuses[row]))]
    if marks := [name for name, marked in catalogue.marks.items() if marked[row]]:
        facts.append(("Marks", ", ".join(marks)))
    cells: pd.Series = catalogue.split.metadata.iloc[row].head(MOST_COLUMNS)
    facts += [(str(name), str(cell)[:LONGEST_CELL]) for name, cell in cells.items() if cell != ""]
    labels = [each.take(rows).texts()[0] for each in (catalogue.labels, catalogue.predicted)]
    return {
        "facts": facts,
        "history": [
            entry._asdict()
            for entry in history.of_item(store, catalogue.split, row, catalogue.dataset.task)
        ],
        "neighbours": neighbour_groups(catalogue.signals, store, catalogue.name, row, labels),
    }
