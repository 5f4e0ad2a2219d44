"""Seeded simulations in which users make very unequal numbers of requests."""

import numpy as np
import pandas as pd
import pytest

from recsys.statistics.design import SufficientStatistics
from recsys.statistics.intervals import MeanEstimate, interval
from recsys.statistics.paired import paired_test
from tests.statistics.studies import judged, panel_of

STUDIES = 500


def with_a_third(counts):
    return np.r_[counts.sum() // 2, counts]


COUNTS = {
    "zipf": lambda rng: np.ceil(200 / np.arange(1, 201)),
    "log-normal": lambda rng: np.ceil(rng.lognormal(0.3, 1.3, 250)),
    "one has a third": lambda rng: with_a_third(rng.geometric(0.35, 250)),
    "twenty users": lambda rng: np.ceil(150 / np.arange(1, 21)),
}


class Requests:
    """Each user's requests fall at random among the contexts. Draws are studies × rows."""

    def __init__(self, rng, counts, contexts, studies=STUDIES):
        self.rng, self.studies, self.counts = rng, studies, counts.astype(int)
        self.user = rng.permutation(np.repeat(np.arange(len(counts)), self.counts))
        self.parts = np.array_split(self.user, contexts)
        self.design = panel_of(self.parts, [pd.DataFrame(index=one) for one in self.parts])
        self.heavy = (counts / (counts + 20))[self.user]
        self.shape = studies, len(self.user)

    def by_user(self, draw, *parameters):
        return draw(*parameters, (self.studies, len(self.counts)))[:, self.user]

    def by_date(self, deviation):
        dates = self.rng.normal(0, deviation, (self.studies, len(self.parts)))
        return np.repeat(dates, self.design.sizes, 1)

    def hits(self, chance):
        return 1.0 * (self.rng.random(self.shape) < chance)

    def noise(self):
        return self.rng.normal(size=self.shape)

    def sums(self, values):
        return SufficientStatistics.stack([self.design.sums(one, signs=True) for one in values])

    def test(self, gaps):
        tested = paired_test(self.sums(gaps), np.array(1), dated=True)
        return {name: column[:, 0] for name, column in tested.items()}


def rare_hits(asked):
    """The chance and its expectation for each row: few users ever hit, and heavy ones more."""
    rate = 0.03 * (0.5 + asked.heavy)
    return asked.by_user(asked.rng.beta, 0.2, 1.8) * 10 * rate, rate


def continuous(asked):
    level = asked.by_user(asked.rng.exponential, 0.5) + asked.heavy
    return level + asked.noise(), 0.5 + asked.heavy


def means(asked, kind):
    if kind == "continuous":
        return continuous(asked)
    chance, rate = rare_hits(asked)
    return asked.hits(chance), rate


def gaps(asked, kind):
    if kind == "continuous":
        return continuous(asked)
    chance, rate = rare_hits(asked)
    return asked.hits(chance) - asked.hits(chance / 3), rate * 2 / 3


def equal_gaps(asked, kind):
    if kind == "continuous":
        return asked.by_user(asked.rng.normal, 0, 0.5) * (0.5 + asked.heavy) + asked.noise()
    return asked.hits(rare_hits(asked)[0]) - asked.hits(rare_hits(asked)[0])


def covered(low, high, truth):
    return np.mean((low <= truth) & (truth <= high))


@pytest.fixture(params=[1, 5], ids=["one context", "five contexts"])
def asked(request, counts):
    rng = np.random.default_rng(0)
    return Requests(rng, COUNTS[counts](rng), request.param)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["rare hits", "continuous"])
@pytest.mark.parametrize("counts", COUNTS)
class TestUnequalUsers:
    def test_intervals_of_means_cover_in_each_context_and_pooled(self, asked, kind):
        values, expected = means(asked, kind)
        sums, free = asked.sums(values), np.array(False)
        pooled = interval(MeanEstimate.pooled(sums), sums.minimum.min(0), sums.maximum.max(0), free)
        each = interval(MeanEstimate.by_context(sums), sums.minimum, sums.maximum, free)
        truths = [[[one.mean()]] for one in np.array_split(expected, len(asked.parts))]
        print("mean", covered(*pooled, expected.mean()), covered(*each, np.array(truths)))
        assert covered(*pooled, expected.mean()) >= 0.93
        assert covered(*each, np.array(truths)) >= 0.93

    def test_the_interval_of_a_difference_covers(self, asked, kind):
        values, expected = gaps(asked, kind)
        tested = asked.test(values)
        print("difference", covered(tested["low"], tested["high"], expected.mean()))
        assert covered(tested["low"], tested["high"], expected.mean()) >= 0.93
        assert ((tested["p_uncorrected"] < 0.05) == (tested["low"] * tested["high"] > 0)).all()

    def test_equal_models_seldom_get_a_winner(self, asked, kind):
        winners = np.mean(asked.test(equal_gaps(asked, kind))["p_uncorrected"] < 0.05)
        print("winners", winners)
        assert winners <= 0.05


@pytest.mark.parametrize("counts", COUNTS)
def test_a_gain_of_four_standard_errors_is_mostly_found(asked):
    values = equal_gaps(asked, "continuous")
    found = np.mean(asked.test(values + 4 * values.mean(1).std())["low"] > 0)
    print("power", found)
    assert found >= 0.75


@pytest.mark.parametrize("by_date", [0.05, 0.3])
def test_dates_and_heavy_users_both_count(by_date):
    rng = np.random.default_rng(1)
    asked = Requests(rng, COUNTS["zipf"](rng), 7)
    values = equal_gaps(asked, "continuous") + asked.by_date(by_date)
    tested = asked.test(values)
    assert covered(tested["low"], tested["high"], 0) >= 0.95
    assert np.mean(tested["high"] - tested["low"]) <= 1.7 * 3.92 * values.mean(1).std()


def test_many_short_sessions_get_an_interval_of_the_usual_width():
    rng = np.random.default_rng(2)
    asked = Requests(rng, rng.geometric(0.3, 15_000), 3, studies=4)
    values = asked.by_user(rng.normal, 0, 1) + asked.noise()
    tested = paired_test(asked.sums(values), np.array(1), dated=False)
    error = np.sqrt((asked.counts**2 + asked.counts).sum()) / asked.counts.sum()
    assert tested["high"] - tested["low"] == pytest.approx(3.92 * error, rel=0.05)


def test_a_segment_of_a_context_is_judged_as_its_own_rows_alone_would_be():
    rng = np.random.default_rng(3)
    users = [rng.zipf(1.6, 300) for _ in range(2)]
    places = [rng.choice(["first", "later", None], 300) for _ in users]
    values = [np.where(rng.random(300) < 0.2, np.nan, rng.random(300) + ids % 3) for ids in users]
    table = judged({"a": values}, users, [{"place": one} for one in places])[0].metrics
    table = table.set_index(["context", "segment"])[["value", "low", "high", "users"]]
    kept = np.flatnonzero((places[1] == "later") & ~np.isnan(values[1]))[::-1]
    alone = judged({"a": [values[1][kept]]}, [users[1][kept]])[0].metrics.iloc[0]
    assert list(table.loc["c1", "place=later"]) == pytest.approx(list(alone[table.columns]), 1e-3)
    assert alone.users == len(kept)


def test_the_variance_is_the_jackknifes_where_a_heavy_user_stands_apart():
    user = np.repeat(np.arange(30), with_a_third(np.arange(29) % 4 + 1))
    values = 2000 + np.random.default_rng(4).normal(size=len(user)) + 3 * (user == 0)
    without = np.array([values[user != one].mean() for one in range(30)])
    mean = MeanEstimate.pooled(panel_of([user]).sums(values))
    assert mean.variance[0] == pytest.approx(((without - values.mean()) ** 2).sum() * 29 / 30)


def compared(user, gain):
    models = {"a": [np.zeros(len(user))], "b": [1.0 * gain]}
    return judged(models, [user])[0].comparisons.iloc[0]


def test_a_verdict_needs_twenty_users_however_many_requests_they_make():
    few, enough = (compared(np.arange(2000) % count, np.ones(2000)) for count in (19, 20))
    assert (few.verdict, few.users, few.distinct_users) == ("unclear", 2000, 19)
    assert enough.verdict == "better"


def test_a_verdict_rests_on_the_many_and_never_on_one_heavy_user():
    user = np.repeat(np.arange(501), with_a_third(np.full(500, 4)))
    assert compared(user, user == 0).verdict == "unclear"
    assert compared(user, np.random.default_rng(5).random(len(user)) < 0.05).verdict == "better"
