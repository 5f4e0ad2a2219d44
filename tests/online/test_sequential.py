"""The statistics of an A/B test, against another library and against random splits."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import recsys
from benchmarks.experiments import CLICKS, false_winners, nights_of_clicks, nights_of_log
from recsys.online.sequential import adjusted, boundary, difference, split_p_value
from tests.logs import day


@pytest.mark.slow
def test_tea_tasting_agrees(tmp_path):
    import tea_tasting as tt

    rng, count = np.random.default_rng(0), 2000
    rate, variant = rng.gamma(2, 1.5, count), (rng.random(count) < 0.3).astype(int)
    before, likes = rng.poisson(2 * rate), rng.poisson(rate * (1 + 0.1 * variant))
    listed = rng.integers(1, 30, count)
    users = pd.DataFrame(
        {"variant": variant, "listed": listed, "clicks": rng.binomial(listed, 0.1)}
    )
    for name, totals in (("before", before), ("likes", likes)):
        users[name] = totals.clip(max=np.percentile(totals[totals > 0], 99))
    theirs = tt.Experiment(
        likes=tt.Mean("likes", "before"),
        click_rate=tt.RatioOfMeans("clicks", "listed"),
        split=tt.SampleRatio(3 / 7, method="norm", correction=False),
    ).analyze(users)

    def rows(counts, when):
        user = users.index.repeat(counts)
        item = pd.Series(user).groupby(user).cumcount()
        return pd.DataFrame({"user_id": user, "item_id": item, "timestamp": day(when)})

    served = rows(listed, 10).join(users, on="user_id")
    served = served.assign(clicked=served.item_id < served.clicks).drop(
        columns=["clicks", "listed"]
    )
    served.to_parquet(path := tmp_path / "served.parquet")
    log = recsys.log_from_frames(pd.concat([rows(before, 0), rows(likes, 11), rows(1, 40)]))
    plan = {"path": str(path), "control": 0, "start": day(10), "shares": {0: 0.7, 1: 0.3}}
    ours = recsys.experiment(log, plan).table.set_index("outcome")
    assert ours.difference["likes"] == approx(theirs["likes"].effect_size)
    clicks, their_clicks = ours.loc["click_rate"], theirs["click_rate"]
    assert [clicks["mean"], clicks.control_mean] == approx(
        [their_clicks.treatment, their_clicks.control]
    )
    for name in ("likes", "click_rate"):
        their_error = theirs[name].effect_size / theirs[name].statistic
        error = (ours.high[name] - ours.difference[name]) / boundary(1, 1)
        assert their_error * (1 - 1e-9) <= error < 1.1 * their_error
    p_value = split_p_value(np.bincount(variant), np.array([0.7, 0.3]))
    assert p_value == approx(theirs["split"].pvalue)


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_a_look_on_every_night_seldom_names_a_false_winner(share, shared):
    log = recsys.read_log(shared / "data/movietweetings-100k")
    clicks = nights_of_clicks(shared / "data" / CLICKS[0], CLICKS[1])
    rng, rates = np.random.default_rng(0), {}
    for nights in (nights_of_log(log, pd.Timestamp("2013-06-03").value), clicks):
        rates |= false_winners(nights, share, 400, rng)
    assert len(rates) == 3 and all(0 < rate < 0.07 for rate in rates.values())


def test_rounding_gives_no_verdict_where_the_past_predicts_everything():
    totals = np.random.default_rng(0).integers(0, 9, 200) * 0.1
    gap, error = difference(adjusted(3 * totals, totals), totals > 0.4)
    assert abs(gap) < error
