"""Seeded simulations. Many studies are the columns of one table, which keeps them quick."""

import numpy as np
import pytest

from recsys.statistics.design import SufficientStatistics
from recsys.statistics.headline import headline
from recsys.statistics.intervals import MeanEstimate, interval
from recsys.statistics.paired import paired_test
from tests.statistics.studies import judged, panel_of

pytestmark = pytest.mark.slow

STUDIES = 2000
SHAPES = {
    "rare hits": (lambda rng, size: 1.0 * (rng.random(size) < 0.02), 0.02),
    "coin": (lambda rng, size: 1.0 * (rng.random(size) < 0.5), 0.5),
    "mostly zero": (lambda rng, size: rng.beta(1, 3, size) * (rng.random(size) < 0.1), 0.025),
    "nearly one": (lambda rng, size: rng.beta(8, 0.5, size), 8 / 8.5),
    "years": (lambda rng, size: rng.normal(2005, 3, size), 2005),
    "clicks": (lambda rng, size: np.minimum(rng.integers(0, 100, size), 10.0), 9.45),
}


def sums_of(design, studies, signs=False):
    return SufficientStatistics.stack([design.sums(values, signs) for values in studies])


def mean_intervals(design, studies, cost=False):
    sums = sums_of(design, studies)
    low, high = interval(
        MeanEstimate.pooled(sums), sums.minimum.min(0), sums.maximum.max(0), np.array(cost)
    )
    return low[:, 0], high[:, 0]


def covered(low, high, truth):
    return np.mean((low <= truth) & (truth <= high))


def ideal_width(studies):
    return 2 * 1.96 * studies.mean(1).std()


@pytest.mark.parametrize("users", [5, 30, 1000])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_means_interval_covers_the_truth_and_is_not_needlessly_wide(shape, users):
    draw, truth = SHAPES[shape]
    studies = draw(np.random.default_rng(1), (STUDIES, users))
    low, high = mean_intervals(panel_of([np.arange(users)]), studies, cost=shape == "clicks")
    print(shape, users, covered(low, high, truth), np.mean(high - low) / ideal_width(studies))
    assert covered(low, high, truth) >= 0.93
    if users == 1000:
        assert np.mean(high - low) <= 1.15 * ideal_width(studies)


def test_a_pooled_interval_counts_a_user_who_returns_once():
    rng = np.random.default_rng(2)
    studies = 1.0 * (rng.random((STUDIES, 700)) < np.tile(rng.beta(0.2, 0.8, (STUDIES, 100)), 7))
    low, high = mean_intervals(panel_of([np.arange(100)] * 7), studies)
    assert covered(low, high, 0.2) >= 0.93
    assert np.mean(high - low) <= 1.15 * ideal_width(studies)


def gaps(rng, sizes, by_date=0.0, by_user=0.0, lasting=0.0, studies=STUDIES):
    """Differences that average 0, with a part for each date and for each returning user."""
    dates = rng.normal(0, by_date, (len(sizes), studies))
    for at in range(1, len(sizes)):
        dates[at] = lasting * dates[at - 1] + np.sqrt(1 - lasting**2) * dates[at]
    users = rng.normal(0, by_user, (studies, max(sizes)))
    noise = rng.normal(0, 0.3, (studies, sum(sizes))) * (rng.random((studies, sum(sizes))) < 0.2)
    return noise + np.repeat(dates.T, sizes, 1) + np.hstack([users[:, :size] for size in sizes])


def gap_intervals(sizes, studies, dated=True):
    sums = sums_of(panel_of([np.arange(size) for size in sizes]), studies, signs=True)
    tested = paired_test(sums, np.array(1), dated)
    return tested["low"][:, 0], tested["high"][:, 0]


@pytest.mark.parametrize(
    ("sizes", "noise", "widest"),
    [
        ([300], {}, 1.1),
        ([100] * 3, {"by_date": 0.03}, 2.5),
        ([100] * 7, {}, 1.4),
        ([100] * 7, {"by_date": 0.03}, 1.6),
        ([100] * 7, {"by_user": 0.1}, 1.2),
        ([100] * 7, {"by_date": 0.02, "by_user": 0.1}, 1.4),
        ([400, 30, 100, 50, 200], {"by_date": 0.03}, 2.7),
        ([100] * 7, {"by_date": 0.03, "lasting": 0.3}, 1.5),
        ([30] * 30, {"by_date": 0.05, "lasting": 0.5}, 1.2),
    ],
)
def test_a_differences_interval_covers_users_and_dates(sizes, noise, widest):
    studies = gaps(np.random.default_rng(3), sizes, **noise)
    low, high = gap_intervals(sizes, studies)
    print(sizes[:3], noise, covered(low, high, 0), np.mean(high - low) / ideal_width(studies))
    assert covered(low, high, 0) >= 0.93
    assert np.mean(high - low) <= widest * ideal_width(studies)


@pytest.mark.parametrize("users", [20, 100, 300, 600])
def test_a_difference_that_few_users_show_is_covered(users):
    studies = 1.0 * (np.random.default_rng(4).random((STUDIES, users)) < 0.01)
    assert covered(*gap_intervals([users], studies), 0.01) >= 0.93


def test_folds_are_not_dates():
    studies = gaps(np.random.default_rng(5), [100] * 3)
    low, high = gap_intervals([100] * 3, studies, dated=False)
    assert covered(low, high, 0) >= 0.93
    assert np.mean(high - low) <= 1.1 * ideal_width(studies)


def hits(rng, rates, users):
    return [1.0 * (rng.random(users) < rate) for rate in rates]


@pytest.mark.parametrize("by_date", [0, 0.03])
@pytest.mark.parametrize(("count", "contexts"), [(2, 7), (10, 7), (3, 3), (8, 3), (8, 4)])
def test_the_best_of_equal_models_seldom_beats_the_runner_up(count, contexts, by_date):
    """Before any correction, so this bounds the verdicts for these dates only too."""
    rng, sizes = np.random.default_rng(count), [60] * contexts
    values = np.stack([gaps(rng, sizes, by_date) for _ in range(count)])
    second, first = values.mean(2).argsort(0)[-2:]
    low, _ = gap_intervals(sizes, values[first, range(STUDIES)] - values[second, range(STUDIES)])
    print(count, contexts, by_date, np.mean(low > 0))
    assert np.mean(low > 0) <= 0.05


def test_equal_models_that_vary_by_date_seldom_get_a_winner():
    rng, winners = np.random.default_rng(6), 0
    for _ in range(40):
        models = {name: hits(rng, rng.normal(0.3, 0.06, 5), 2000) for name in "abc"}
        winners += headline(*judged(models)).outcome == "winner"
    assert winners <= 2


def test_a_planted_gain_and_a_planted_loss_are_found():
    rng, young = np.random.default_rng(7), np.arange(1500) < 300
    segments = [{"age": np.where(young, "young", "old"), "coin": np.arange(1500) % 2}] * 7
    for _ in range(10):
        shift = rng.normal(0, 0.01, 7)
        new = [np.where(young, 0.18, 0.40) + one for one in shift]
        models = {"old": hits(rng, [0.3] * 7, 1500), "new": hits(rng, new, 1500)}
        answer = headline(*judged(models, segments=segments))
        assert answer.winner == "new"
        assert [(gap.model, gap.segment) for gap in answer.losses] == [("new", "age=young")]
