import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from dlprio_core.review.audits import estimator
from dlprio_core.review.audits.estimator import Frame, Sample, remaining, wilson
from dlprio_core.review.batches import sampling
from dlprio_core.review.batches.composing import _with_audits


def even(outcomes, size=100_000, chance=0.0, **more):
    count = len(outcomes)
    frame = Frame(size, chance * size, chance, size)
    arrays = np.array(outcomes, float), np.full(count, chance), np.full(count, count / size)
    return Sample(frame, *arrays, count, **{"known": float(np.nansum(outcomes)), **more})


def test_wilson_is_scipys():
    ours, theirs = wilson(3, 20), binomtest(3, 20).proportion_ci(method="wilson")
    assert (ours.low, ours.high) == pytest.approx((theirs.low, theirs.high))


@pytest.mark.parametrize("hits", [0, 1, 6, 39])
def test_with_no_help_and_the_worst_surprise_it_is_clopper_pearson(hits):
    ours = remaining([even([1] * hits + [0] * (40 - hits))], 99_960, 0, estimator.ONE_SIDED)
    theirs = binomtest(hits, 40).proportion_ci(0.9)
    expected = 100_000 * np.array([hits / 40, theirs.low, theirs.high]) - hits
    assert (ours.value, ours.low, ours.high) == pytest.approx(expected, abs=800)


def test_finds_made_since_the_draw_are_taken_off():
    before, after = (remaining([even([1] * 10 + [0] * 10, 1000, known=k)], 900) for k in (10, 90))
    assert (before.value, after.value) == pytest.approx((490, 410))
    assert before.high - after.high == pytest.approx(80)


def test_an_unsure_audit_item_may_be_either():
    right, wrong, unsure = (
        remaining([even([1] * 5 + [0] * 14 + [x])], 10**5) for x in (0, 1, np.nan)
    )
    assert (unsure.low, unsure.high) == pytest.approx((right.low, wrong.high), abs=2)


def test_the_rankers_figure_stands_in_only_below_what_the_audits_can_see():
    clean = [even([0] * 20, 1000)]
    assert [remaining(clean, 980, claim).value for claim in (0, 7, 400)] == pytest.approx(
        [0, 7, 50]
    )
    assert remaining(clean, 980, 400).high == remaining(clean, 980).high


@given(st.lists(st.floats(0.01, 50), min_size=1, max_size=30), st.integers(1, 30))
def test_a_draw_has_as_many_different_items_as_were_asked_for(weights, count):
    count, weights = min(count, len(weights)), np.array(weights)
    probabilities = sampling.draw_probabilities(weights, count)
    assert probabilities.sum() == pytest.approx(count) and probabilities.max() <= 1
    assert len(set(sampling.systematic(probabilities, weights, np.random.default_rng(0)))) == count


def test_items_are_drawn_as_often_as_their_probabilities_say():
    chances, generator = np.linspace(0, 1, 12) ** 3, np.random.default_rng(0)
    draws = [
        _with_audits(np.arange(2), np.arange(2, 12), chances, 3, True, generator)
        for _ in range(3000)
    ]
    rows = np.concatenate([draw.rows for draw in draws])
    stated = dict(zip(rows, np.concatenate([draw.probabilities for draw in draws]), strict=True))
    assert np.bincount(rows) / 3000 == pytest.approx([stated[row] for row in range(12)], abs=0.03)
    assert stated[9] > 2 * stated[11]
    assert np.mean([draw.audit for draw in draws], axis=0) == pytest.approx([0.6] * 5, abs=0.04)


@pytest.mark.parametrize("helpful", [True, False])
def test_intervals_hold_the_truth_and_good_chances_narrow_them(helpful, monkeypatch):
    monkeypatch.setattr(estimator, "RESAMPLES", 500)
    generator = np.random.default_rng(0)
    risks = generator.beta(0.1, 0.25, 5000)
    finds, chances = generator.random(5000) < risks, risks if helpful else risks[::-1]
    held, widths = [], []
    for _ in range(200):
        made = _with_audits(np.arange(0), np.arange(5000), chances, 100, False, generator)
        seen = finds[made.rows].astype(float)
        sample = Sample(made.frame, seen, chances[made.rows], made.probabilities, 100, seen.sum())
        rest, plain = remaining([sample], 4900), wilson(seen.sum(), 100)
        held.append(rest.low <= finds.sum() - seen.sum() <= rest.high)
        widths.append((rest.high - rest.low) / 4900 / (plain.high - plain.low))
    assert np.mean(held) >= 0.92
    assert np.median(widths) < (0.75 if helpful else 1.15)


def test_a_very_large_audit_gives_the_binomial_interval_too():
    ours = remaining([even([1] * 6000 + [0] * 14_000, 10**7)], 10**7 - 20_000)
    theirs = binomtest(6000, 20_000).proportion_ci()
    expected = 10**7 * np.array([theirs.low, theirs.high]) - 6000
    assert (ours.low, ours.high) == pytest.approx(expected, abs=5000)
