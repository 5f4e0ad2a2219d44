import numpy as np
import pandas as pd
import pytest

import recsys
from benchmarks.experiments import gains_found
from recsys.display.readout import reversals, weeks_needed
from recsys.online.power import COLUMNS, smallest_change, smallest_changes
from tests.logs import day, events_of, visits_log


@pytest.mark.parametrize(
    ("name", "options", "end"),
    [
        ("complete-journey", {"value": "sales_value"}, "2017-02-26"),
        ("movietweetings-100k", {}, "2013-05-01"),
    ],
)
def test_a_gain_of_that_size_in_a_random_half_is_found_four_times_in_five(
    name, options, end, shared
):
    log = recsys.read_log(shared / "data" / name, **options)
    found = [*gains_found(log, pd.Timestamp(end).value, 300, np.random.default_rng(0))]
    assert {weeks for _, weeks, _, _ in found} == {1, 2, 3, 4, 6, 8}
    assert all(0.7 <= share <= 0.9 for *_, share in found)


def test_only_weeks_that_the_log_covers_and_everyone_who_came():
    rows = [("early", "a", 0), ("fan", "a", 10), ("fan", "b", 11), ("critic", "a", 12, 2)]
    log = recsys.log_from_frames(events_of(*rows, ("late", "a", 15)), like_above=5)
    table = smallest_changes(log, day(15).value)
    assert table[["weeks", "users", "mean"]].values.tolist() == [[1, 2, 1], [2, 2, 1]]
    assert table.smallest_change.isna().all()


def test_no_gain_is_promised_where_one_user_makes_the_sum():
    assert np.isnan(smallest_change(np.r_[1000, np.zeros(100)], np.zeros(101)))


def test_a_draw_of_many_users_is_sized_as_all_of_them():
    totals = np.random.default_rng(0).exponential(size=400_000)
    few, many = (smallest_change(totals[:count], np.zeros(count)) for count in (40_000, 400_000))
    assert many == pytest.approx(few / np.sqrt(10), rel=0.05)


def test_the_days_after_the_log_ends_are_not_counted_as_quiet_ones():
    rows = [(f"u{n}", "ab"[n % 2], n) for n in range(30)]
    split = {"pivots": [f"{day(25):%Y-%m-%d}"], "window": "14d"}
    found = recsys.evaluate(recsys.log_from_frames(events_of(*rows)), "popular", split=split)
    assert list(found.tables["online_test"].users) == [7, 14, 21, 28]
    assert "will never see a 5% gain in likes" in found.answer[-1]


def test_an_event_after_the_last_context_is_not_hidden_by_the_cache(run_study, tmp_path):
    def users(*later):
        rows = [*[(f"u{n}", "ab"[n % 2], n) for n in range(30)], *later]
        events_of(*rows).to_parquet(tmp_path / "events.parquet")
        split = {"pivots": [f"{day(25):%Y-%m-%d}"], "window": "14d"}
        run = run_study(source="events.parquet", models=["popular"], split=split)
        return run.frame("online_test").users[1]

    # The later event shows that the days up to the window's end were quiet, and not missing.
    assert (users(), users(("u0", "b", 45))) == (14, 5)


def sizes(*gains):
    rows = [
        (weeks, "likes", 100, 1, gain, 30) for weeks, gain in zip((1, 2, 4), gains, strict=True)
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


@pytest.mark.parametrize(
    ("gains", "said"),
    [
        ((0.06, 0.049, 0.04), "needs 2 weeks to see a 5% gain in likes"),
        ((0.2, 0.15, 0.09), "needs at least 13 weeks"),  # 4 × (0.09 / 0.05)²
        ((0.4, 0.3, 0.2), "will never see a 5% gain in likes, even in 26 weeks"),
    ],
)
def test_the_weeks_to_see_five_percent(gains, said):
    assert said in weeks_needed(sizes(*gains), "likes", 1)
    assert not [*reversals(sizes(*gains))]


def test_a_longer_test_that_detects_less_has_a_reason():
    (said,) = reversals(sizes(0.2, 0.1, 0.12))
    assert said.startswith("For likes, 4 weeks detect less") and "under 56 days" in said


def test_guests_are_no_traffic_where_their_sessions_are_tested():
    events = visits_log()[0]
    events["user_id"] = events.user_id.mask(events.session_id.str.endswith(("1", "2", "3")))
    with pytest.warns(UserWarning, match="Guest"):
        log = recsys.log_from_frames(events)

    def users(surface):
        split = {"window": "7d", "pivots": "2021-07-26"}
        found = recsys.evaluate(log, "popular", surface=surface, split=split)
        return list(found.tables["online_test"].users)

    assert users("next_item") == users("home")
