"""Seeded simulations of `like_share`. Each study is a segment of one design."""

import numpy as np
import pandas as pd
import pytest

from recsys.statistics.intervals import share_interval
from recsys.statistics.ratios import Ratio, ratio_mean, ratio_test
from tests.statistics.studies import panel_of

STUDIES = 1000
JUDGED = {
    "rare": (500, lambda rng, size: np.full(size, 0.3)),
    "log-normal": (120, lambda rng, size: rng.lognormal(-0.5, 1.3, size)),
    "Pareto 2.5": (60, lambda rng, size: 4 * rng.pareto(2.5, size)),
}
"""Users, and how many listed items each tends to judge."""


class Raters:
    """Users differ in how much they judge and how much they like, and return in each context."""

    def __init__(self, kind, contexts):
        (users, law), self.rng = JUDGED[kind], np.random.default_rng(0)
        ids, self.contexts = np.arange(STUDIES * users), contexts
        self.design = panel_of([ids] * contexts, [{"study": ids // users}] * contexts)
        self.study = np.tile(ids // users, contexts)
        self.rate = np.tile(law(self.rng, len(ids)), contexts) / np.sqrt(contexts)

    def model(self, share, by_date=0.0):
        chance = self.rng.beta(3 * share, 3 - 3 * share, len(self.rate) // self.contexts)
        dates = self.rng.uniform(0, 2 * by_date, (self.contexts, STUDIES))
        spoilt = dates[np.repeat(np.arange(self.contexts), len(chance)), self.study]
        judged = np.minimum(self.rng.poisson(self.rate), 25)
        liked = self.rng.binomial(judged, np.tile(chance, self.contexts) * (1 - spoilt))
        return Ratio(1.0 * liked, 1.0 * judged)

    def test(self, ours, theirs):
        tested = pd.DataFrame(ratio_test(self.design, ours, theirs, dated=True))[1:]
        assert (tested.users > 0).mean() > 0.6
        return tested[tested.users > 0]


@pytest.fixture(
    scope="module", params=[*((kind, 1) for kind in JUDGED), ("Pareto 2.5", 5)], ids=str
)
def raters(request):
    return Raters(*request.param)


@pytest.mark.parametrize("share", [0.6, 0.95])
def test_the_interval_covers_and_is_not_needlessly_wide(raters, share):
    mean = ratio_mean(raters.design.user_clusters, raters.model(share))
    low, high = share_interval(mean)
    some = np.flatnonzero(mean.count >= 100)[1:]
    covered = np.mean((low[some] <= share) & (share <= high[some]))
    width = np.mean((high - low)[some]) / 3.92 / mean.value[some].std()
    print("share", covered, width)
    assert covered >= 0.93
    assert width <= 1.4
    assert np.isnan(mean.value[mean.count < 100]).all()


def test_the_interval_of_a_difference_covers(raters):
    tested = raters.test(raters.model(0.9), raters.model(0.65))
    covered, found = ((tested.low <= 0.25) & (tested.high >= 0.25)).mean(), (tested.low > 0).mean()
    print("difference", covered, "found", found)
    assert covered >= 0.93
    assert found >= 0.6


def test_equal_models_seldom_get_a_winner(raters):
    by_date = 0.2 * (raters.contexts > 1)
    tested = raters.test(raters.model(0.8, by_date), raters.model(0.8, by_date))
    print("winners", winners := (tested.p_uncorrected < 0.05).mean())
    assert winners <= 0.05
