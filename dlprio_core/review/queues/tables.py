"""Items of a queue as rows of text."""

import numpy as np
import pandas as pd

from dlprio_core.core.arrays import IntArray
from dlprio_core.core.labels import LabelTexts
from dlprio_core.ranking.contract import Ranking
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.signals.outputs import Outputs

COLUMNS = ["id", "score", "predicted", "label", "suggested", "reason"]


def with_inputs(queue: ReviewQueue, table: pd.DataFrame, rows: IntArray) -> pd.DataFrame:
    """Add each row's `input`, for a person to read."""
    cells = queue.dataset.split(queue.split).inputs_as_cells(rows)
    return table.assign(input=pd.Series(cells, table.index, object))


def claim_texts(outputs: Outputs, split: str, rows: IntArray) -> dict[str, LabelTexts]:
    """Return what is `predicted` for these rows, and their `label`."""
    predicted = outputs.predictions.take(rows).texts()
    return {"predicted": predicted, "label": outputs.dataset.labels(split).take(rows).texts()}


def ranking_table(queue: ReviewQueue, rows: IntArray, ranking: Ranking) -> pd.DataFrame:
    """Return the COLUMNS for these rows."""
    texts = claim_texts(queue.outputs(), queue.split, rows)
    suggested = ranking.suggested
    texts["suggested"] = suggested.take(rows).texts() if suggested else texts["predicted"]
    why = ranking.reasons(rows)
    reasons = [
        why.words(place, predicted=predicted, label=label, suggested=other)
        for place, (predicted, label, other) in enumerate(zip(*texts.values(), strict=True))
    ]
    ids = queue.dataset.split(queue.split).ids.to_numpy()[rows]
    table = pd.DataFrame({"id": ids, **texts, "reason": reasons}, dtype=object)
    table.insert(1, "score", ranking.scores[rows].astype(np.float64))
    return table
