"""The formats that are only for classes, and what classes add to the report."""

import numpy as np

from dlprio_core.exchange import label_studio
from dlprio_core.exchange.report import TaskFindings
from dlprio_core.exchange.request import Exporter
from dlprio_core.insights.rates import Rates
from dlprio_core.tasks.classification.exports import folders
from dlprio_core.tasks.classification.mistakes import CONFIDENT, Mistakes, confusions

EXPORTERS = [
    Exporter("folder", folder=folders.class_folders, title="Corrected class folders"),
    Exporter("fiftyone", folder=folders.fiftyone, title="FiftyOne"),
    label_studio.exporter(lambda name: [{"choices": [name]}]),
]


def _report(rates: Rates) -> TaskFindings:
    classes, pairs = rates.queue.dataset.classes, confusions(rates).query("true != claimed")
    confused = [(classes[t], classes[c], count) for t, c, count in pairs.itertuples(index=False)]
    if not rates.queue.kind.judges_model:
        return TaskFindings(confused)
    mistakes = Mistakes.of(rates)
    boundary = int((mistakes.kinds == 1).sum())
    about = (
        f"The model was at least {CONFIDENT:.0%} sure of {len(mistakes.confident):,} confirmed "
        f"failures. {boundary:,} lie near the boundary between two classes, and "
        f"{len(mistakes.rows) - boundary:,} near the centre of one."
    )
    surest = mistakes.rows[np.argsort(-mistakes.confidence, kind="stable")]
    return TaskFindings(confused, surest, "The most confident mistakes", about)


REPORT = _report
