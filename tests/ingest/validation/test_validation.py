from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

from recsys.ingest.source import Source
from recsys.ingest.tables.likes import SCALES
from recsys.ingest.validation.anomalies import anomalies, staleness
from recsys.ingest.validation.expectations import Expectation
from recsys.ingest.validation.validation import failures, refuse_failures, usual_checks, validate
from recsys.library.logs import log_from_frames
from recsys.log import DAY
from tests.ingest.files import refused
from tests.logs import START, events_of

ITEMS = pd.DataFrame({"item_id": ["a", "b"], "title": ["A", None], "year": [1999, 2005]})
USERS = pd.DataFrame({"user_id": ["u1", "x2"], "age": [30, 140]})
LOG = log_from_frames(events_of(("u1", "a", 1), ("x2", "b", 2, 3)), ITEMS, USERS)


def test_a_sound_log_passes_in_silence(capfd):
    results = validate(LOG, usual_checks(SCALES["ten"]))
    assert set(results.status) == {"passed"}
    assert set(results.table) == {"events", "items", "users"}
    assert capfd.readouterr() == ("", "")


def test_the_usual_checks_read_the_real_rows():
    events = replace(LOG.events, score=np.array([9.0, 12]), time=np.array([0, 1]))
    dates = pd.DataFrame({"item": [0, 1], "start": 5, "end": [4, 6]})
    odd = replace(LOG, events=events, availability=dates)
    assert anomalies(odd) == [
        '1 items stop being available before they start, such as "a".',
        "2 events are from before 1971. Check source.date_format.",
    ]
    results = validate(odd, usual_checks(SCALES["ten"]))
    with refused(r"events: expected rating max to be between \(.*\), and found 12"):
        refuse_failures(results)


def test_the_users_own_expectations():
    between = "column_values_to_be_between"
    own = [
        {"expect": "expect_column_values_to_match_regex", "column": "user_id", "regex": "^u"},
        {"expect": "ExpectColumnValuesToNotBeNull", "table": "items", "column": "title"},
        {"expect": between, "table": "users", "column": "age", "max_value": 120, "mostly": 0.5},
        {"expect": between, "column": "timestamp", "min_value": date(2021, 7, 3)},
        {"expect": between, "table": "items", "column": "release", "min_value": "1990-01-01"},
        {"expect": "column_values_to_be_in_set", "column": "rating", "value_set": [3, 9]},
        {"expect": "table_row_count_to_be_between", "min_value": 5, "on_failure": "warn"},
        {"expect": "compound_columns_to_be_unique", "column_list": ["user_id", "item_id"]},
    ]
    results = validate(LOG, [Expectation(**one) for one in own]).tail(len(own))
    assert " ".join(results.status) == "failed failed passed failed passed passed warning passed"
    assert failures(results, "failed")[0].endswith("found 1 unexpected.")


def test_a_repeated_expectation_is_reported_twice():
    check = Expectation(expect="column_values_to_not_be_null", column="user_id")
    assert list(validate(LOG, [check, check]).status[-2:]) == ["passed", "passed"]


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"expect": "column_values_to_be_uniqe"}, 'Did you mean "column_values_to_be_unique"'),
        ({"expect": "column_values_to_be_unique", "column": "ratng"}, 'Did you mean "rating"'),
        ({"expect": "column_values_to_match_regex"}, "given wrongly: column field required"),
        ({"expect": "column_values_to_match_regex", "column": "kind", "regex": "("}, "cannot be"),
    ],
)
def test_a_wrong_expectation_is_explained(check, message):
    with refused(message):
        validate(LOG, [Expectation(**check)])


def daily(counts, extra=()):
    time = [START.value + day * DAY + 10**9 * np.arange(n) for day, n in enumerate(counts)]
    time = np.concatenate([*time, np.array(extra, np.int64)])
    frame = pd.DataFrame({"user_id": range(len(time)), "item_id": "a", "timestamp": time})
    return anomalies(log_from_frames(frame))


def test_odd_days_are_named_but_not_a_partial_last_day():
    assert daily([100] * 20 + [3]) == []
    collapse, doubling = daily([100] * 10 + [0] + [100] * 5 + [200, 100])
    assert "collapses on 2021-07-11 (0 events, against a usual 100)" in collapse
    assert "doubles on 2021-07-17 (200 events" in doubling


def test_a_quiet_weekday_is_usual():
    assert daily([5, *[100] * 6] * 4) == []


def test_a_bulk_import_is_named():
    (note,) = daily([100] * 5, [START.value + DAY // 2] * 60)
    assert "the largest has 60 at 2021-07-01 12:00:00" in note


def test_a_wholesale_order_is_no_bulk_import():
    time = [*range(10**9, 10**9 + 200), *[10**9 + 500] * 80]
    frame = pd.DataFrame({"user": [*range(200), *[7] * 80], "item": range(280), "time": time})
    assert anomalies(log_from_frames(frame)) == []
    assert "bulk imports" in anomalies(log_from_frames(frame.assign(rating=5)))[0]


def test_a_stale_log():
    def notes(days, events="log.csv", **options):
        source = Source(events=events, **options)
        return staleness(START.value, START.value + days * DAY, source, "UTC")

    assert "2021-07-01, 9 days ago" in notes(9)[0]
    assert notes(1) == notes(9, stale_after_days=0) == notes(9, "ml-100k") == []


def test_few_likes_or_none_are_a_warning():
    rows = [(f"u{number}", "a", 1 + number / 200, 3) for number in range(200)]
    few = log_from_frames(events_of(*rows, ("v", "a", 3)), like_above=5)
    assert "Only 1 of 201 events are likes. Check like_above." in anomalies(few)
    none = log_from_frames(events_of(*rows), like_above=5)
    assert "Only 0 of 200 events are likes. Check like_above." in anomalies(none)


def test_a_single_user_is_a_warning():
    assert "single user" in anomalies(log_from_frames(events_of(("u", "a", 1))))[0]
