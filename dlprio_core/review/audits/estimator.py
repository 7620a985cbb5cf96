"""How many finds lie among the unreviewed items, from audits. docs/methods.md has the method."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from dlprio_core.core.arrays import FloatArray, IntArray, chunks

RESAMPLES = 4000
BLOCK = 400
MOST_DRAWN = 4000
"""Audit items beyond this many, the least surprising ones, add up to a normal distribution."""


@dataclass(frozen=True)
class Confidence:
    tail: float
    """How often each bound may be wrong."""
    surprise: float
    """How often a bound's imagined item goes against it. 0.5 is mid-p, and 1 Clopper-Pearson."""


TWO_SIDED, ONE_SIDED = Confidence(0.025, 0.75), Confidence(0.05, 1.0)


@dataclass(frozen=True)
class Interval:
    """An estimate and its 95% interval."""

    value: float
    low: float
    high: float

    @staticmethod
    def columns(interval: "Interval | None", name: str) -> dict[str, float | None]:
        """Return an interval as a table's columns: `name`, `name_low` and `name_high`."""
        values = [round(value, 6) for value in astuple(interval)] if interval else [None] * 3
        return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


@dataclass(frozen=True)
class Frame:
    """The items from which an audit was drawn, and what the ranker made of them then."""

    size: int
    expected: float
    """The sum of their chances of being a find."""
    typical: float
    """The mean chance of the finds that it expected."""
    reach: float
    """How many items one draw stands for, if the sample were of one; averaged over the frame."""

    @classmethod
    def of(cls, chances: FloatArray, probabilities: FloatArray) -> "Frame":
        expected = float(chances.sum())
        reach = float((probabilities.sum() / probabilities).mean()) if len(chances) else 0.0
        return cls(len(chances), expected, float(chances @ chances) / max(expected, 1e-12), reach)


@dataclass(frozen=True)
class Sample:
    """One batch's audit. The arrays have an entry per audit item that the annotator came to."""

    frame: Frame
    outcomes: FloatArray
    """From 0 to 1; NaN if the item was skipped, or the answer was UNSURE."""
    chances: FloatArray
    probabilities: FloatArray
    drawn: int
    """How many were drawn, the ones not come to included."""
    known: float
    """The sum of all the outcomes in the frame that are known by now."""
    missed: int = 0
    """Items with no outcome yet that were not in the frame."""
    missed_chances: float = 0.0


def _weights(samples: Sequence[Sample]) -> FloatArray:
    """Weigh each sample by the precision that it promised before its outcomes were seen."""
    frames = [sample.frame for sample in samples]
    spread = [f.size * (f.expected * (1 - f.typical) + 0.05 * f.size) for f in frames]
    weights = np.array([len(sample.outcomes) for sample in samples]) / spread
    return weights / weights.sum()


def _covering(samples: Sequence[Sample]) -> Sequence[Sample]:
    """Keep the latest samples. Older ones go if too many items were added after them."""

    counts, weights = [len(sample.outcomes) for sample in samples], _weights(samples)
    variances = np.square([sample.frame.size for sample in samples], dtype=float) / counts
    terms = np.stack([weights**2 * variances, weights * [s.missed for s in samples], weights])
    variance, missed, weight = terms[:, ::-1].cumsum(axis=1)[:, ::-1]  # from each sample on
    return samples[int(np.argmin((np.sqrt(variance) + missed) / weight)) :]


def _slope(outcomes: FloatArray, chances: FloatArray, weights: FloatArray) -> float:
    """Rate the chances' worth from 0 to 1, as in PPI++ (Angelopoulos et al. 2023)."""
    centred = chances - np.average(chances, weights=weights)
    spread = float(weights @ centred**2)
    return float(np.clip(weights @ (centred * outcomes) / spread, 0, 1)) if spread > 1e-18 else 0.0


def _quantile(
    deviations: FloatArray, weights: FloatArray, imagined: FloatArray, level: float
) -> float:
    """Return a quantile of a weighted mean's Bayesian bootstrap, with one `imagined` item more.

    That item keeps the interval honest when the sample has met no surprise yet.
    """
    generator, count = np.random.default_rng(0), len(deviations)
    extra = generator.standard_exponential(RESAMPLES) * (weights @ weights)
    top = extra * imagined
    bottom = extra.copy()
    drawn = np.arange(count)
    if count > MOST_DRAWN:
        drawn, rest = np.split(np.argsort(-np.abs(weights * deviations)), [MOST_DRAWN])
        terms = np.stack([weights * deviations, weights])[:, rest]
        sums = generator.multivariate_normal(
            terms.sum(axis=1), terms @ terms.T, RESAMPLES, check_valid="ignore"
        )
        top, bottom = top + sums[:, 0], bottom + sums[:, 1]
    for part in chunks(drawn, BLOCK):
        masses = generator.standard_exponential((RESAMPLES, len(part)), np.float32)
        top += masses @ (weights * deviations)[part].astype(np.float32)
        bottom += masses @ weights[part].astype(np.float32)
    return float(np.quantile(top / bottom, level))


def remaining(
    samples: Sequence[Sample],
    unknown: int,
    expected: float = 0.0,
    confidence: Confidence = TWO_SIDED,
) -> Interval:
    """Estimate the sum of the outcomes of the `unknown` items.

    `expected` is the ranker's own figure, which stands in while it is too small for the audits
    to see. It never moves the interval.
    """
    samples = _covering(samples)
    shares, counts = _weights(samples), [len(sample.outcomes) for sample in samples]
    of: IntArray = np.repeat(np.arange(len(samples)), counts)
    weights = (shares / counts)[of]
    outcomes, chances, probabilities = (
        np.concatenate([getattr(sample, name) for sample in samples])
        for name in ("outcomes", "chances", "probabilities")
    )
    facts = [(s.frame.expected, s.frame.typical, s.frame.reach, s.known) for s in samples]
    totals, typical, reach, known = np.array(facts).T
    drawn = np.array([sample.drawn for sample in samples])
    stands_for, unsure = drawn[of] / probabilities, np.isnan(outcomes)
    unsampled = np.sqrt(1 - probabilities * (counts / drawn)[of])
    guessed = np.where(unsure, chances, outcomes)
    slope = _slope(guessed, chances, (weights * stands_for) ** 2)
    start = slope * totals - known

    def terms(values: FloatArray) -> FloatArray:
        """Return each audit item's own unbiased estimate of what remains."""
        return start[of] + (values - slope * chances) * stands_for

    def bound(fill: float, level: float) -> float:
        each = terms(np.where(unsure, fill, outcomes))
        mean = float(weights @ each)
        ends = [shares @ (start + reach), shares @ (start - slope * typical * reach)]
        high, low = (np.array(ends) - mean) * (weights @ unsampled)
        against, towards = (high, low) if fill else (low, high)
        surprised = np.arange(RESAMPLES) < confidence.surprise * RESAMPLES
        imagined = np.where(surprised, against, towards)
        return mean + _quantile((each - mean) * unsampled, weights, imagined, level)

    low = float(np.clip(bound(0, confidence.tail), 0, unknown))
    unaudited = shares @ [sample.missed for sample in samples]
    high = float(np.clip(bound(1, 1 - confidence.tail) + unaudited, low, unknown))
    resolution = float(shares @ reach * (weights @ weights))
    value = float(weights @ terms(guessed) + shares @ [s.missed_chances for s in samples])
    # An early audit can fall short of what has been found since. The bound is then still one step.
    high = max(high, min(resolution, unknown))
    return Interval(float(np.clip(max(value, min(expected, resolution)), low, high)), low, high)


def wilson(hits: float, trials: float, z: float = 1.959964) -> Interval:
    """Return the score interval of a share, from a simple random sample."""
    share, pad = hits / trials, z**2 / trials
    half = np.sqrt(pad * share * (1 - share) + pad**2 / 4)
    low, high = (float((share + pad / 2 + side * half) / (1 + pad)) for side in (-1, 1))
    return Interval(share, max(0.0, low), min(1.0, high))
