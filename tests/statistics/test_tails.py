"""Seeded simulations of revenue: mostly 0, and heavy-tailed where it is not."""

import numpy as np
import pandas as pd
import pytest

from recsys.display.sentences import sentences
from recsys.metrics.registry import metric_named
from recsys.statistics.comparisons import differences
from recsys.statistics.design import SampleDesign, SufficientStatistics
from recsys.statistics.headline import headline
from recsys.statistics.intervals import MeanEstimate, metric_intervals
from recsys.statistics.paired import paired_test
from recsys.statistics.pareto import Tail
from recsys.statistics.tails import heavy_tailed_paired_sums, heavy_tailed_sums
from tests.statistics.studies import judged

VALUE = metric_named("value")
LAWS = {
    "log-normal 1": lambda rng, size: rng.lognormal(-0.5, 1, size),
    "log-normal 1.5": lambda rng, size: rng.lognormal(-1.125, 1.5, size),
    "Pareto 2.5": lambda rng, size: 0.6 * (1 + rng.pareto(2.5, size)),
    "Pareto 2.5 from 0": lambda rng, size: 1.5 * rng.pareto(2.5, size),
}
"""Each has a mean of 1."""
SAMPLES = {
    "3 hits": (np.ones(40, int), 0.075, 1000),
    "12 hits": (np.ones(150, int), 0.08, 1000),
    "300 hits": (np.ones(1000, int), 0.3, 400),
    "many rows": (np.ceil(40 / np.arange(1, 121)).astype(int), 0.1, 500),
}
"""Each user's rows, the chance of a hit, and the number of studies."""


class Shops:
    """Each study is a segment of one design. A user's rows share the size of their spending."""

    def __init__(self, counts, chance, studies):
        self.rng, self.chance = np.random.default_rng(0), chance
        self.user = np.repeat(np.arange(studies * len(counts)), np.tile(counts, studies))
        study = pd.DataFrame({"study": self.user // len(counts)})
        self.design = SampleDesign({"": pd.Series(self.user)}, {"": study})

    def spending(self, law):
        return LAWS[law](self.rng, self.user[-1] + 1)[self.user]

    def hits(self, share=1.0):
        return self.rng.random(len(self.user)) < share * self.chance

    def test(self, gaps):
        sums = heavy_tailed_paired_sums(self.design, gaps, Tail.of([gaps]))
        tested = paired_test(sums, np.array(1), dated=False)
        return {name: column[1:] for name, column in tested.items()}


@pytest.fixture(scope="module", params=SAMPLES)
def shops(request):
    return Shops(*SAMPLES[request.param])


def covered(low, high, truth):
    return np.mean((low <= truth) & (truth <= high))


@pytest.mark.parametrize("law", LAWS)
class TestRevenue:
    def test_the_interval_of_a_mean_covers(self, shops, law):
        values = shops.spending(law) * shops.hits()
        sums = SufficientStatistics.stack([heavy_tailed_sums(shops.design, values, VALUE)])
        mean = MeanEstimate.pooled(sums)
        most = np.r_[values.max(), values.reshape(mean.value.size - 1, -1).max(1)]
        low, high = (end[0, 1:] for end in metric_intervals([VALUE], mean, 0, most))
        some = mean.value[0, 1:] > 0  # The others borrow from the other studies.
        share = covered(low[some], high[some], shops.chance)
        width = np.median(high - low) / 3.92 / mean.value[0, 1:].std()
        print(law, "mean", share, width)
        assert share >= 0.93
        assert width <= 1.3 or len(values) / len(low) < 1000

    def test_the_interval_of_a_difference_covers(self, shops, law):
        tested = shops.test(shops.spending(law) * (1.0 * shops.hits() - shops.hits(0.6)))
        share = covered(tested["low"], tested["high"], 0.4 * shops.chance)
        print(law, "difference", share, "found", np.mean(tested["p_uncorrected"] < 0.05))
        assert share >= 0.93
        assert ((tested["p_uncorrected"] < 0.05) == (tested["low"] * tested["high"] > 0)).all()

    @pytest.mark.parametrize("rival", ["alike", "of one price"])
    def test_equal_models_seldom_get_a_winner(self, shops, law, rival):
        theirs = shops.spending(law) if rival == "alike" else 1
        tested = shops.test(shops.spending(law) * shops.hits() - theirs * shops.hits())
        print(law, "winners", rival, winners := np.mean(tested["p_uncorrected"] < 0.05))
        assert winners <= 0.05


def study(ours, theirs):
    models = {"theirs": [{"value": theirs}], "ours": [{"value": ours}]}
    verdicts, question = judged(models, [np.arange(len(ours))], metric="value")
    return verdicts, headline(verdicts, question)


def ordinary(gain=1.0):
    rng = np.random.default_rng(1)
    return [rng.lognormal(0, 1, 2000) * (rng.random(2000) < 0.3 * one) for one in (gain, 1)]


@pytest.mark.parametrize("whales", [1, 5, 10, 12])
def test_no_verdict_rests_on_a_few_users_and_their_share_is_told(whales):
    ours, theirs = ordinary(0.9)
    ours[:whales] = 5000
    verdicts, answer = study(ours, theirs)
    assert set(verdicts.comparisons.verdict) == {"unclear"}
    assert (answer.outcome, answer.leader) == ("tie", "ours")
    share = np.sort(ours)[-10:].sum() / ours.sum()
    assert [(one.model, one.few, one.share) for one in answer.concentrated] == [
        ("ours", 10, pytest.approx(share))
    ]
    assert any(one.startswith("Just 10 of the 2,000 users make") for one in sentences(answer))


def test_a_gain_among_the_many_is_found_though_a_few_make_most_of_the_sum():
    ours, theirs = ordinary(1.6)
    assert study(ours, theirs)[1].concentrated == []
    ours[:5] = theirs[:5] = 5000
    answer = study(ours, theirs)[1]
    assert (answer.winner, len(answer.concentrated)) == ("ours", 2)


def test_the_interval_does_not_depend_on_the_currency():
    ours, theirs = ordinary()
    euros, millions = (study(ours / unit, theirs / unit)[0] for unit in (1, 1e6))
    for table in ("metrics", "comparisons"):
        ends = (getattr(one, table)[["low", "high"]].to_numpy() for one in (euros, millions))
        assert next(ends) == pytest.approx(1e6 * next(ends))


def test_with_no_revenue_at_all_nothing_limits_the_interval():
    verdicts, answer = study(np.zeros(50), np.zeros(50))
    assert {*zip(verdicts.metrics.low, verdicts.metrics.high, strict=True)} == {(0, np.inf)}
    assert (answer.outcome, answer.runner_up.high, answer.runner_up.p_value) == ("tie", None, 1)
    assert "There is no clear winner" in sentences(answer)[0]


HEAVY_LAWS = {
    "Pareto 1.3": lambda rng, size: (1 + rng.pareto(1.3, size)) * 0.3 / 1.3,
    "log-normal 2.5": lambda rng, size: rng.lognormal(-3.125, 2.5, size),
}
"""Each has a mean of 1."""


def winners(law, flat_rival, studies=250, users=1500):
    """Give the share of studies with a winner. A rival that is not flat has half the hits."""
    rng, found = np.random.default_rng(0), 0
    for _ in range(studies):
        prices, (one, other) = law(rng, users), rng.random((2, users))
        theirs = np.ones(users) if flat_rival else prices
        gains = np.r_[prices, theirs] if flat_rival else prices
        design = SampleDesign.without_segments({"": pd.Series(range(users))}, Tail.of([gains]))
        pair = prices * (one < 0.2), theirs * (other < (0.2 if flat_rival else 0.1))
        found += differences(design, [(("top", "value"), *pair)], False).p_uncorrected[0] < 0.05
    print("winners", found / studies)
    return found / studies


@pytest.mark.slow
@pytest.mark.parametrize("law", HEAVY_LAWS)
def test_flat_prices_seldom_beat_a_heavy_tail_of_the_same_mean(law):
    assert winners(HEAVY_LAWS[law], flat_rival=True) <= 0.05


def test_a_light_tail_keeps_its_power():
    assert winners(LAWS["log-normal 1"], flat_rival=False, studies=50) >= 0.8


def test_purchases_that_no_model_hit_tell_of_the_tail():
    rng = np.random.default_rng(0)
    models = {"cheap": [{"value": rng.random(400)}], "dear": [{"value": 1.3 * rng.random(400)}]}
    light, heavy = (
        judged(models, [np.arange(400)], metric="value", gains=gains)[0].comparisons.verdict[0]
        for gains in (rng.random(4000), rng.pareto(1.1, 4000))
    )
    assert (light, heavy) == ("better", "unclear")


def test_a_list_of_prices_has_no_tail_beyond_its_highest():
    tail = Tail.of([np.repeat(2.0 ** np.arange(12), 5)])
    assert tail.unseen(np.array(1000), np.array(1), np.array(0)) == 2**11


def test_where_value_cannot_decide_the_verdict_on_ndcg_stands_beside_it():
    (ours, theirs), ndcg = ordinary(), np.random.default_rng(0).random(2000)
    ours[:3] = 5000
    models = {
        "base": [{"value": theirs, "ndcg": ndcg / 4}],
        "lucky": [{"value": ours, "ndcg": ndcg / 2}],
        "accurate": [{"value": theirs, "ndcg": ndcg}],
    }
    answer = headline(*judged(models, [np.arange(2000)], metric="value"))
    assert (answer.outcome, answer.on_ndcg.winner) == ("tie", "accurate")
    assert '"accurate" is the best model on these dates, by ranking' in " ".join(sentences(answer))
    assert headline(*judged(models, [np.arange(2000)])).on_ndcg is None


def test_an_interval_excludes_0_only_beside_a_verdict():
    """The causes of a disagreement were Holm's correction, few users and a few large ones."""
    rng = np.random.default_rng(0)
    segments = [{"history": ["cold"] * 15 + ["warm"] * 1985}]

    def values(gain):
        value = rng.random(2000) + np.repeat([1000 * gain, 0], [12, 1988])
        return [
            {"ndcg": rng.random(2000) / 2 + gain * np.repeat([9, 1], [15, 1985]), "value": value}
        ]

    models = {f"m{n}": values(n / 1000) for n in range(20)}
    tables = judged(models, [np.arange(2000)], segments)[0]
    tests = pd.concat([tables.comparisons, tables.rivals])
    assert ((tests.p_uncorrected < 0.05) & (tests.verdict == "unclear")).any()
    assert ((tests.low * tests.high > 0) == (tests.verdict != "unclear")).all()


def test_a_tail_is_the_same_whole_and_in_parts():
    amounts = np.random.default_rng(0).pareto(1.5, 3000).round(1)
    assert Tail.of(np.split(amounts, 3)) == Tail.of([amounts]) != Tail()
