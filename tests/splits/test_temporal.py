import time

import pandas as pd
import pytest

from recsys.errors import InputError
from recsys.library.logs import log_from_frames, read_log
from recsys.periods import Span, instant, name_of
from recsys.splits.fingerprint import fingerprints
from recsys.splits.temporal import Temporal
from tests.logs import day, events_of, random_log

NOW = time.time_ns()


def names(plan):
    return [cut.name for cut in plan.cuts]


@pytest.mark.parametrize(
    ("folder", "window", "last", "warm", "repeats"),
    [
        ("movietweetings-100k", "1d", "2013-08-31", [487, 337, 289, 325, 309, 331, 420], False),
        ("ml-100k", "1mo", "1998-03-01", [72, 97, 78, 82], False),
        ("complete-journey", "1d", "2017-12-31", [247, 312, 301, 305, 397, 435], True),
        ("amazon-movie-book", "1mo", "2014-06-01", [229, 287, 258, 246, 220, 198, 210], False),
    ],
)
def test_default_contexts_of_real_logs(folder, window, last, warm, repeats, shared):
    log = read_log(shared / "data" / folder)
    plan = Temporal().plan(log, None, NOW)
    assert (plan.window, names(plan)[-1], plan.repeats) == (window, last, repeats)
    assert [Temporal().context(log, cut, repeats).warm.sum() for cut in plan.cuts] == warm
    assert len(plan.notes) == (folder == "complete-journey")


@pytest.mark.parametrize(
    ("last_event", "now", "last"),
    [(39 + 2 / 24, 50, "08-08"), (39 + 23 / 24, 50, "08-09"), (39 + 23 / 24, 39.99, "08-08")],
)
def test_a_period_must_be_whole_and_over(last_event, now, last):
    events = random_log()[0].query("timestamp < @day(39)")
    log = log_from_frames(pd.concat([events, events_of(("new", "i1", last_event))]))
    assert (
        names(Temporal(window="1d").plan(log, False, day(now).round("s").value))[-1]
        == f"2021-{last}"
    )


@pytest.mark.parametrize(("zone", "tested"), [("UTC", ["c"]), ("Europe/Paris", ["b", "c"])])
def test_the_studys_zone_decides_and_the_machines_does_not(zone, tested, monkeypatch):
    times = ["2021-07-10T12:00+02:00", "2021-07-15T01:00+02:00", "2021-07-15T12:00+02:00"]
    events = pd.DataFrame({"user_id": "u", "item_id": ["a", "b", "c"], "timestamp": times})
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Pacific/Auckland")
        time.tzset()
        log, split = (
            log_from_frames(events, timezone=zone),
            Temporal(pivots=["2021-07-15"], window="1d"),
        )
        context = split.context(log, split.plan(log, False, NOW).cuts[0], False)
    time.tzset()
    assert (context.name, sorted(context.truth_table().item_id)) == ("2021-07-15", tested)


def test_periods_lie_on_the_calendar():
    def start(window, moment, zone="UTC"):
        span = Span.parse(window)
        return name_of(span.start(span.number(instant(moment, zone), zone), zone), zone)

    assert start("week", "2021-07-15") == "2021-07-12"
    assert start("quarter", "2021-08-15") == "2021-07-01"
    assert start("6h", "2021-08-15 13:00") == "2021-08-15T12:00:00"
    assert start("1d", "2018-11-04 12:00", "America/Sao_Paulo") == "2018-11-04"
    spring = instant("2021-03-28", "Europe/Paris")
    assert Span.parse("1d").shift(spring, "Europe/Paris") - spring == 23 * 3600 * 10**9


@pytest.mark.parametrize(
    ("pivot", "cause"), [("2030-01-01", "no test user"), ("2021-06-30", "nothing before it")]
)
def test_a_pivot_outside_the_log_is_explained(pivot, cause):
    with pytest.raises(InputError, match=f"runs from 2021-07.*{cause}"):
        Temporal(pivots=[pivot], window="7d").plan(log_from_frames(random_log()[0]), None, NOW)


def test_a_log_with_no_times_names_the_splits_that_need_none():
    with pytest.raises(InputError, match=r"no times.*random"):
        Temporal().plan(log_from_frames(random_log()[0].drop(columns="timestamp")), None, NOW)


def test_a_late_row_changes_exactly_the_contexts_that_can_see_it():
    events, items = random_log()
    log = log_from_frames(events, items)
    cuts = Temporal(window="1d", contexts=3).plan(log, False, NOW).cuts
    late = log_from_frames(pd.concat([events, events_of(("a", "a", 38.5))]), items)
    same = [a == b for a, b in zip(fingerprints(log, cuts), fingerprints(late, cuts), strict=True)]
    assert same == [True, False, False]


def test_a_pivot_with_an_empty_catalogue_is_skipped():
    events, items = random_log()
    log = log_from_frames(events, items.assign(available_from="2021-07-25"))
    plan = Temporal(pivots=["2021-07-20", "2021-07-30"], window="3d").plan(log, False, NOW)
    assert names(plan) == ["2021-07-30"]
    assert plan.notes == ["2021-07-20 is skipped: no item of the catalogue is available then."]


def test_a_log_with_no_like_is_told_so():
    log = log_from_frames(random_log()[0], like_above=10)
    with pytest.raises(InputError, match="highest score is 10"):
        Temporal().plan(log, None, NOW)
