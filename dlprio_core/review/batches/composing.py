"""Making up a batch: the top of the ranking, with audit items among it."""

from dataclasses import dataclass, replace

import numpy as np

from dlprio_core.core.arrays import BoolArray, FloatArray, IntArray
from dlprio_core.numerics.variety import varied
from dlprio_core.review.audits import yields
from dlprio_core.review.audits.estimator import Frame
from dlprio_core.review.batches import sampling
from dlprio_core.review.queues.ranked import ReviewQueue
from dlprio_core.signals.space import SPACE, origin


@dataclass(frozen=True)
class Composition:
    rows: IntArray
    audit: BoolArray
    probabilities: FloatArray
    """Of being drawn. 1 for a ranked item, and 0 for one that is served for a further opinion."""
    drawable: IntArray
    frame: Frame
    audited: bool = False
    """Whether its frame tells of what remains."""


def _with_audits(
    top: IntArray,
    drawable: IntArray,
    chances: FloatArray,
    count: int,
    weighted: bool,
    generator: np.random.Generator,
) -> Composition:
    """Take `top`, and `count` of the `drawable` rows: evenly, or `weighted` by their doubt."""
    drawable = drawable if count else drawable[:0]
    own, drawn, each = chances[drawable], drawable[:0], np.ones(len(chances))
    if len(drawable):
        weights = sampling.measuring_weights(own) if weighted else np.ones(len(own))
        each[drawable] = sampling.draw_probabilities(weights, min(count, len(drawable)))
        drawn = drawable[sampling.systematic(each[drawable], own, generator)]
    rows = sampling.shuffled_in(top, drawn, generator)
    frame = Frame.of(own, each[drawable])
    return Composition(rows, np.isin(rows, drawn), each[rows], drawable, frame)


def is_measuring(queue: ReviewQueue) -> bool:
    """Return whether batches serve only to measure the model's accuracy."""
    return queue.kind.judges_model and queue.settings.review.mode == "measure"


def audit_share(queue: ReviewQueue) -> float:
    """Return the share of the next batch that is to be audit items."""
    settings = queue.settings.review
    if is_measuring(queue):
        return 1.0
    if (own := queue.audit_share()) is not None:
        return own
    if settings.audit_share != "auto":
        return settings.audit_share
    lately = 10 + 10 * yields.RECENT // settings.batch_size
    served = yields.served_items(queue.store, queue.verdicts(), queue.kind, lately)
    return yields.audit_share(served, queue.model_version())


def _top(queue: ReviewQueue, ranked: IntArray, size: int) -> IntArray:
    """Return the first of the ranked rows, passing over near-copies if the ranker wants that."""
    wanted = queue.ranker.varied and len(ranked) > size
    # Unlike items can have like scores, so those cannot show what is a copy.
    if not wanted or origin(queue.signals, queue.split) == "scores":
        return ranked[:size]
    if (space := queue.signals.lookup(SPACE, queue.split)) is None:
        return ranked[:size]
    return varied(ranked, size, space.vectors, float(space.copy_radius[0]))


def compose(
    queue: ReviewQueue,
    begun: IntArray,
    ranked: IntArray,
    chances: FloatArray,
    share: float,
    number: int,
) -> Composition:
    """Make up a queue's batch of this `number`, from the begun rows and then the ranked ones.

    A batch that takes in all that waits leaves nothing to estimate, and needs no audit.
    """
    settings = queue.settings.review
    begun = begun[: settings.batch_size]
    size = settings.batch_size - len(begun)
    count = settings.audits(share * size / settings.batch_size) if len(ranked) > size else 0
    top = _top(queue, ranked, size - count) if count < size else ranked[:0]
    stream = [queue.audit_seed, number, len(ranked), queue.kind.audit_stream, 0xA0D17]
    drawable, generator = np.sort(ranked[~np.isin(ranked, top)]), np.random.default_rng(stream)
    made = _with_audits(np.r_[begun, top], drawable, chances, count, is_measuring(queue), generator)
    made.probabilities[np.isin(made.rows, begun)] = 0
    takes_all = share > 0 and 0 < len(ranked) <= size
    return replace(made, audited=count > 0 or takes_all)


def compose_in_order(
    queue: ReviewQueue, begun: IntArray, ranked: IntArray, to_audit: IntArray, share: float
) -> Composition:
    """Make up a batch whose audit items are the next ones of a fixed order, and need no frame."""
    settings = queue.settings.review
    begun = begun[: settings.batch_size]
    size = settings.batch_size - len(begun)
    drawn = to_audit[: settings.audits(share * size / settings.batch_size)]
    top = ranked[~np.isin(ranked, drawn)][: size - len(drawn) if share < 1 else 0]
    rows = np.r_[begun, top, drawn]
    if len(rows):
        rows = queue.arranged(rows)
    no_frame = Frame.of(np.zeros(0), np.zeros(0))
    probabilities = np.where(np.isin(rows, begun), 0.0, 1.0)
    return Composition(rows, np.isin(rows, drawn), probabilities, rows[:0], no_frame)
