import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

import recsys
from recsys.log import DAY
from recsys.online.power import smallest_change, smallest_changes, totals_of_users
from tests.logs import day, events_of


@pytest.mark.parametrize(
    ("name", "options", "end"),
    [
        ("complete-journey", {"value": "sales_value"}, "2017-11-15"),
        ("movietweetings-100k", {}, "2013-08-15"),
    ],
)
def test_a_gain_of_that_size_in_a_random_half_is_found_four_times_in_five(
    name, options, end, shared
):
    events, end = recsys.read_log(shared / "data" / name, **options).events, pd.Timestamp(end).value
    rng, table = np.random.default_rng(0), smallest_changes(events, end)
    assert list(table.weeks.unique()) == [1, 2, 4]
    for row in table.itertuples():
        totals = totals_of_users(events.between(end - row.weeks * 7 * DAY, end))[row.outcome]
        one, other = np.array_split(rng.permuted(np.tile(totals, (500, 1)), axis=1), 2, axis=1)
        found = ttest_ind(one * (1 + row.smallest_change), other, axis=1, equal_var=False)
        assert np.mean((found.pvalue < 0.05) & (found.statistic > 0)) == pytest.approx(
            0.8, abs=0.06
        )


def test_only_weeks_that_the_log_covers_and_everyone_who_came():
    rows = [("early", "a", 0), ("fan", "a", 10), ("fan", "b", 11), ("critic", "a", 12, 2)]
    log = recsys.log_from_frames(events_of(*rows, ("late", "a", 15)), like_above=5)
    table = smallest_changes(log.events, day(15).value)
    assert table[["weeks", "users", "mean"]].values.tolist() == [[1, 2, 1], [2, 2, 1]]
    assert table.smallest_change.isna().all()


def test_no_gain_is_promised_where_one_user_makes_the_sum():
    assert np.isnan(smallest_change(np.r_[1000, np.ones(100)]))


def test_the_days_after_the_log_ends_are_not_counted_as_quiet_ones():
    log = recsys.log_from_frames(events_of(*[(f"u{n}", "a", n) for n in range(30)]))
    assert list(smallest_changes(log.events, day(39).value).users) == [7, 14, 28]
