"""Estimates in words, with no more digits than they deserve. Intervals are rounded outwards."""

from math import ceil, floor

from dlprio_core.review.audits.estimator import Interval

NOT_KNOWN = ("Not known yet", "It takes audit verdicts, which each batch brings.")


def counts(interval: Interval) -> tuple[str, str]:
    unit = 10 ** max(0, len(str(int(interval.high - interval.low))) - 2)
    low, high = unit * floor(interval.low / unit + 1e-9), unit * ceil(interval.high / unit - 1e-9)
    fine = unit if interval.value >= 10 * unit else 1
    return f"{fine * round(interval.value / fine):,}", f"{low:,} to {high:,}"


def shares(interval: Interval) -> tuple[str, str]:
    if interval.high - interval.low < 1e-12:
        return f"{interval.value:.1%}", "exact"
    digits = 0 if interval.high - interval.low > 0.1 and 0.02 < interval.value < 0.98 else 1
    unit = 10 ** (digits + 2)
    low, high = floor(interval.low * unit + 1e-9) / unit, ceil(interval.high * unit - 1e-9) / unit
    return f"{interval.value:.{digits}%}", f"{low:.{digits}%} to {high:.{digits}%}"


def number(count: int, plural: str, singular: str = "") -> str:
    return f"{count:,} {plural if count != 1 else singular or plural[:-1]}"
