"""A queue's errors by kind and class, and the detector's mean average precision."""

import numpy as np
import pandas as pd
import streamlit as st

from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.signals.outputs import uses_stand_in
from dlprio_core.tasks.detection import stored
from dlprio_core.tasks.detection.labels import as_boxes
from dlprio_core.tasks.detection.measures import average_precisions, errors
from dlprio_core.tasks.detection.task import detections_in
from dlprio_core.web.widgets import markup


def _precisions(queue: ReviewQueue) -> pd.Series:
    """Return each class's AP on the images that came labelled; a ranking chose any others."""
    given, dataset = queue.given(), queue.dataset
    if uses_stand_in(dataset, queue.split):
        return pd.Series(dtype=float)
    truth = as_boxes(queue.verdicts().answers.or_else(given).labels.only(given.present))
    found = detections_in(queue.outputs().scores)
    crowds = stored.given_boxes(dataset.split(queue.split), dataset.classes, crowds=True)[0]
    each = average_precisions(found.take(truth.present[found.images]), truth.flat, crowds)
    return pd.Series({dataset.classes[index]: value for index, value in each.items()}, dtype=float)


def draw(queue: ReviewQueue) -> None:
    found = queue.kept(
        "errors", lambda: errors(as_boxes(queue.claims()), as_boxes(queue.known().labels))
    )
    precisions = queue.kept("precisions", lambda: _precisions(queue))
    if found.empty and precisions.empty:
        return
    with st.container(border=True):
        whose = "The detector's" if queue.kind.judges_model else "The labels'"
        markup.title(f"{whose} errors by kind and class", "In the images that are known so far.")
        figures = [(kind, f"{count:,}", "") for kind, count in found.sum().items()]
        markup.figures(figures)
        table = found.loc[found.sum(axis=1).sort_values(ascending=False, kind="stable").index]
        if len(precisions):
            markup.muted(
                f"The detector's mAP at an overlap of 0.5 is {precisions.mean():.1%}, on the "
                f"labels of {queue.split} with the verdicts applied. It is too high if the "
                "detector learnt those."
            )
            table = table.reindex(table.index.union(precisions.index, sort=False), fill_value=0)
            table["AP, %"] = np.round(100 * precisions, 1)
        st.dataframe(
            table.rename_axis("Class"), height=min(280, 38 + 35 * len(table)), placeholder="-"
        )
