"""How far labelling has come: the learning curve, and whether another batch is worth it."""

from dataclasses import dataclass
from math import ceil
from typing import Literal

import numpy as np
import pandas as pd

from dlprio_core.core.answers import Answers
from dlprio_core.core.arrays import BoolArray, IntArray
from dlprio_core.insights.status import QueueStatus, queue_status
from dlprio_core.insights.wording import NOT_KNOWN, number, shares
from dlprio_core.numerics.paired import paired_interval
from dlprio_core.review.audits.estimator import Interval, wilson
from dlprio_core.review.labelling import accepted
from dlprio_core.review.labelling.audit_items import AuditSample
from dlprio_core.review.labelling.queue import LabellingQueue

MOST_POINTS, WATCHED = 8, 3000
SETTLED, FLAT = 0.02, 0.02
"""Stop once a batch changes fewer suggestions than the first, or half the labels gained less."""
Advice = Literal["start", "continue", "stop", "done"]
HEADLINES: dict[Advice, str] = {
    "start": "Label a batch first.",
    "continue": "Another batch is worth it.",
    "stop": "You can stop.",
    "done": "Nothing is left to label.",
}
CURVE_COLUMNS = ["labels", *Interval.columns(None, "accuracy")]


@dataclass(frozen=True)
class LabellingOutlook:
    status: QueueStatus
    labelled: int
    """The pool's items to which verdicts have given a class."""
    model_labelled: int
    precision: float
    """At which those were accepted."""
    audited: int
    accuracy: Interval | None
    """Of the head, on the items that came without a label."""
    curve: pd.DataFrame
    advice: Advice
    because: str

    @property
    def headline(self) -> str:
        return HEADLINES[self.advice]

    @property
    def figures(self) -> list[tuple[str, str, str]]:
        value, detail = NOT_KNOWN
        if self.accuracy:
            value, bounds = shares(self.accuracy)
            detail = f"{bounds} (95% interval, from {number(self.audited, 'audit items')})"
        simulated = f"{self.status.simulated:,} simulated" if self.status.simulated else ""
        by_model = f"{self.model_labelled:,} more are model-labelled, at {100 * self.precision:g}%"
        by_model = by_model if self.model_labelled else ""
        return [
            ("Suggestions that are right", value, detail),
            ("Labelled", f"{self.labelled:,}", "; ".join(filter(None, (simulated, by_model)))),
            ("Still without a label", f"{self.status.waiting:,}", "items in the pool"),
        ]


def _accuracy(right: BoolArray, answers: Answers) -> Interval | None:
    """Items that were dropped do not count, and those that are open may be either."""
    hits, judged = int(right.sum()), int(answers.labels.present.sum())
    unknown = int(answers.open.sum())
    if not judged:
        return None
    count = judged + unknown
    return Interval(hits / judged, wilson(hits, count).low, wilson(hits + unknown, count).high)


def _sizes(count: int, batch: int) -> list[int]:
    """Return numbers of labels to fit the head on: evenly spaced, with the last batch and half."""
    step = batch * max(1, ceil(count / (batch * (MOST_POINTS - 2))))
    before = [count - batch, batch * (count // (2 * batch))]
    return sorted({0, *range(count, 0, -step), *(size for size in before if size > 0)})


def _advise(
    predicted: dict[int, IntArray], right: dict[int, BoolArray], batch: int, lacking: list[str]
) -> tuple[Advice, str]:
    count = max(predicted)
    if count < batch / 2:
        return "start", "It is chosen to show every kind of item."
    if lacking:
        names = ", ".join(lacking[:5])
        return "continue", f"No item has been labelled {names} yet, so it seeks such items."
    before, half = max(0, count - batch), batch * (count // (2 * batch))
    if not before:
        return "continue", "One batch is too few to tell what more would gain."
    changed = float((predicted[count] != predicted[before]).mean())
    lately = f"The last {count - before:,} labels changed {changed:.1%} of the suggestions"
    if changed < SETTLED:
        return "stop", f"{lately}, so they gained at most that. More would gain little."
    if not half or len(right[count]) < 2:
        return "continue", f"{lately}."
    gain, low, high = (100 * each for each in paired_interval(right[count], right[half]))
    points = f"{gain:+.1f} points ({low:+.1f} to {high:+.1f})"
    gained = f"Since {half:,} labels, the audit items show {points}."
    return "stop" if high < 100 * FLAT else "continue", f"{lately}. {gained}"


def _outlook(queue: LabellingQueue) -> LabellingOutlook:
    verdicts, status, review = queue.verdicts(), queue_status(queue), queue.settings.review
    sample = AuditSample.of(queue.store, verdicts, queue.audit_seed)
    (train, pool), said = queue.examples(), sample.answers.labels
    batch = max(1, review.batch_size - review.audits())
    unlearnt = np.ones(len(verdicts.split), bool)
    unlearnt[pool.rows] = False
    watched = np.random.default_rng(0).permutation(np.flatnonzero(unlearnt))[:WATCHED]
    predicted, right, points, accuracy = {}, {}, [], None
    for size in _sizes(len(pool.rows), batch):
        head = queue.head() if size == len(pool.rows) else queue.fit_head(train, pool.first(size))
        scores = head.log_probs(np.r_[sample.rows, watched])
        audited, predicted[size] = np.split(scores.argmax(axis=1), [len(sample.rows)])
        right[size] = (audited == said.class_indices)[said.present]
        accuracy = _accuracy(right[size], sample.answers) if np.ptp(scores, axis=1).any() else None
        if accuracy:
            points.append({"labels": size, **Interval.columns(accuracy, "accuracy")})
    lacking = [name for name, n in zip(queue.dataset.classes, head.counts, strict=True) if not n]
    by_model = int(accepted.model_labels(queue.store, verdicts).present.sum())
    advice: tuple[Advice, str] = "done", "Every item has a label or a verdict."
    if by_model:
        advice = "done", f"{by_model:,} of the labels are the model's, and nobody has checked them."
    if status.waiting:
        advice = _advise(predicted, right, batch, lacking if len(pool.rows) < 3 * batch else [])
    if status.waiting and sample.ahead:
        waits = f"{number(sample.ahead, 'audit verdicts')} cannot count"
        advice = "continue", f"Until added or skipped items are audited too, {waits}."
    return LabellingOutlook(
        status,
        int((verdicts.answers.labels.present & queue.eligible()).sum()),
        by_model,
        queue.store.fact(accepted.PRECISION, 0.0),
        int(said.present.sum()),
        accuracy,
        pd.DataFrame(points, columns=CURVE_COLUMNS),
        *advice,
    )


def labelling_outlook(queue: LabellingQueue) -> LabellingOutlook:
    return queue.kept("outlook", lambda: _outlook(queue), queue.head())
