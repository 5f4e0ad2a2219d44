import numpy as np
import pandas as pd
import pytest

from recsys.gates.check import GateInputs, check_gates
from recsys.gates.evidence import evidence, last_activity
from recsys.gates.options import Gates
from recsys.library.logs import log_from_frames
from recsys.log import DAY, HOUR
from recsys.splits.temporal import Temporal
from recsys.surfaces import surface_named
from tests.logs import day
from tests.statistics.studies import judged

BUSY, SUNDAYS_CLOSED = [200] * 42, [200, 200, 200, 200, 200, 200, 0] * 6


def log_of(users_a_day, after=()):
    """Each user likes one item, between 8:00 and 20:00. `after` adds (user, day) rows."""
    rows = [
        (f"u{user}", number + (8 + 12 * user / count) / 24)
        for number, count in enumerate(users_a_day)
        for user in range(count)
    ]
    users, days = zip(*rows, *after, strict=True)
    times = day(0) + pd.to_timedelta(days, unit="D")
    return log_from_frames(
        pd.DataFrame({"user_id": users, "item_id": range(len(days)), "timestamp": times})
    )


def found(users_a_day, next_day=0, contexts=7):
    """The newest context is the last of those days."""
    after = [(f"u{user}", len(users_a_day) + 0.1) for user in range(next_day)]
    log = log_of(users_a_day, after)
    counter, split = surface_named("home").counter(log), Temporal(window="1d", contexts=contexts)
    bounds = split.windows(log, day(1000).value)
    return evidence(log.events, bounds, [*bounds], lambda *at: counter(*at).users[False])


@pytest.mark.parametrize(
    ("days", "next_day", "reason"),
    [
        ([*BUSY, *[0] * 10, 1], 1, "7 of 7 contexts"),
        ([*BUSY, 0, 0, 0, 0, 200, 200], 200, "4 of 7 contexts"),
        ([*BUSY * 4, *[0] * 70, 200], 200, "6 of 7 contexts"),
        ([*SUNDAYS_CLOSED, 0, 0, 0, 0, 200], 200, "4 of 6 contexts"),
        ([*BUSY, 3], 1, "has 3 test users, where 200 or more are usual"),
        ([*BUSY, 0, 0], 1, "has 0 test users"),
        ([200, 200, 200, 200, 1], 1, "has 1 test user,"),
    ],
)
def test_a_log_that_stopped_is_too_little_evidence(days, next_day, reason):
    status, said = found(days, next_day).shortfall()
    assert status == "failed" and reason in said


@pytest.mark.parametrize(
    ("days", "next_day"),
    [
        ([*BUSY, 0, 200], 1),
        ([*BUSY, 0], 1),
        ([*BUSY, 30], 1),
        ([*BUSY, 2], 200),
        ([*BUSY, 0, 0], 200),
        (SUNDAYS_CLOSED, 1),
        ([*SUNDAYS_CLOSED[:-1], 1], 1),
        ([*SUNDAYS_CLOSED, 0], 1),
        ([200, 0, 0, 200, 0, 0, 0] * 6, 1),
    ],
)
def test_a_holiday_or_a_closing_day_is_not(days, next_day):
    assert found(days, next_day).shortfall() is None


def test_a_holiday_is_not_judged_and_alone_it_proves_nothing():
    assert found([*BUSY, 2], 200).quiet == [f"{day(42):%F}"]
    assert found([*BUSY, 2], 200, contexts=1).shortfall()[0] == "skipped"


def test_no_gate_passes_on_too_little_evidence_and_that_cannot_be_accepted():
    verdicts, question = judged({"old": [np.zeros(1)], "new": [np.ones(1)]})
    tables, thin = (verdicts.metrics, verdicts.comparisons), found([*BUSY, 1], 1)
    gates = Gates(floors=[{"at_least": 0}], not_worse="overall", no_drop=True)
    night = GateInputs(question, ["new"], *tables, evidence=thin, accept=True)
    table, standings = check_gates(gates, night)
    assert list(table.status) == ["failed"] * 3 and not standings["new"].sound


def hours_old(log, now, limit=36):
    return (day(now).value - last_activity(log.events, day(now).value, limit * HOUR)) / HOUR


@pytest.mark.parametrize("usual", [8, 200])
def test_stray_rows_do_not_make_a_log_fresh(usual):
    assert hours_old(log_of([usual] * 42, [("a", 52), ("a", 52.01)]), 52.1) > 240


def test_one_busy_user_is_a_day_of_a_tiny_log_only():
    busy = [("a", 45 + row / 1000) for row in range(30)]
    assert hours_old(log_of([3] * 42, busy), 45.1) < 3 < 72 < hours_old(log_of(BUSY, busy), 45.1)


def test_a_trickle_is_stray_too():
    assert hours_old(log_of([*BUSY, *[3] * 10]), 52.1) > 240


def test_an_honest_log_is_as_old_as_its_last_event():
    for days in (BUSY, [*BUSY[1:], 20], [1] * 42, [200, 200], [0, 500, 0, 0, 2, 0] * 7):
        log, now = log_of(days), len(days) + 0.1
        assert last_activity(log.events, day(now).value, 36 * HOUR) == log.events.time[-1]
    assert hours_old(log_of(SUNDAYS_CLOSED), 42 + 3 / 24) < 36


@pytest.mark.slow
@pytest.mark.parametrize(("mean", "open_share"), [(1, 1), (4, 1), (100, 0.4)])
def test_small_and_bursty_logs_seldom_fail(mean, open_share):
    rng = np.random.default_rng(0)
    days = rng.poisson(mean, 160) * (rng.random(160) < open_share)
    events, ends = log_of(days).events, [at + 1 for at in range(60, 160) if days[at]]
    stale = sum(
        last_activity(events[: events.count_before(now)], now, 36 * HOUR) < now - 1.5 * DAY
        for now in (day(end).value for end in ends)
    )
    thin = sum(found(days[:end], 1).shortfall() is not None for end in ends[::4])
    assert stale + thin <= 1
