from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.ingest.load import CLOCK_SLACK, ingest_tables
from recsys.ingest.source import Source
from recsys.ingest.tables import assembly
from recsys.library.logs import log_from_frames
from recsys.log import DAY, HOUR
from tests.ingest.files import refused, rejects_of

NOW = 1_700_000_000 * 10**9


def scored(scores, **columns):
    rows = range(len(scores))
    return pd.DataFrame({"user_id": rows, "item_id": "a", "rating": scores, **columns})


def take_in(*frames, has_like_above=False, now=NOW, **options):
    return ingest_tables({"events": frames}, Source(events="log", **options), has_like_above, now)


@pytest.mark.parametrize(
    ("scores", "scale", "rejected"),
    [
        ([9, 3], "ten", 0),
        ([0.5, 3, 5], "five", 0),
        ([0, 0, 1], "thumbs", 0),
        ([-1, 1], "thumbs", 0),
        ([5, 40, 95], "hundred", 0),
        ([1, 2, 4, 5, 99], "five", 1),
        ([1, 2, 4, 5, -1], "five", 1),
        ([1, 2, 3, 4, 5] * 20 + [7, 10], "five", 2),
        ([2, 4, 6, 8, 10] * 20 + [11, 55, -1], "ten", 3),
    ],
)
def test_strays_are_rejected_and_do_not_move_the_scale(scores, scale, rejected):
    ingested = take_in(scored(scores))
    assert ingested.scale == scale
    assert list(ingested.rejected.reason) == ["score off the scale"] * rejected


@pytest.mark.parametrize(("top", "above"), [(1, 0), (5, 3), (10, 5), (100, 50)])
def test_the_threshold_follows_the_scale(top, above):
    events = log_from_frames(scored(range(top + 1))).events
    assert sorted(events.score[events.like]) == list(range(above + 1, top + 1))


@pytest.mark.parametrize(
    "scores", [np.linspace(0, 1, 30), np.arange(1, 21).repeat(2)[8:], np.arange(50, 900, 10)]
)
def test_other_numbers_need_a_threshold(scores):
    with refused("fit no usual scale. Set like_above"):
        take_in(scored(scores))
    middle = np.median(scores)
    assert log_from_frames(scored(scores), like_above=middle).events.like.sum() == sum(
        scores > middle
    )


def test_a_commonest_zero_is_asked_about():
    frame = scored([0, 0, 8, 3])
    with refused("0 is the commonest score .50%.*source.zero_score"):
        take_in(frame)
    answers = {"score": [0, 0, 1, 0], "interaction": [1, 1, 1, 0], "ignore": [1, 0]}
    for answer, likes in answers.items():
        assert list(log_from_frames(frame, zero_score=answer).events.like) == likes


def test_every_row_is_accounted_for():
    bad = [
        ("u", "a", "5", "2021-01-01"),
        ("", "a", "5", "2021-01-01"),
        ("u", "", "5", "2021-01-01"),
        ("u", "a", "five", "2021-01-01"),
        ("u", "a", "5", "never"),
        ("u", "a", "5", "0001-01-01"),
        ("u", "a", "5", "9999-12-31"),
    ]
    good = [("u", "a", "5.0", f"2021-01-{day:02}") for day in range(1, 21)]
    ingested = take_in(pd.DataFrame(bad + good, columns=["user", "item", "rating", "date"]))
    assert str(ingested.balance) == "27 rows in = 20 kept + 1 duplicates + 6 rejected"
    assert rejects_of(ingested) == [
        (2, "guest (no user id)"),
        (3, "no item id"),
        (4, "unreadable score"),
        (5, "unreadable time"),
        (6, "unreadable time"),
        (7, "time in the future"),
    ]


def test_too_many_rejects_stop_with_the_option_that_accepts_them():
    frame = scored([4] * 950 + [None] * 50)
    with refused(r"50 of 1,000 rows \(5.0%\).*row 951.*source.max_rejected to 0.05"):
        take_in(frame)
    assert take_in(frame, max_rejected=0.05).balance.kept == 950
    assert take_in(frame.assign(user_id=[None] * 900 + [1] * 100)[:950]).balance.rejected == 900


def test_the_message_shows_a_cell_that_cannot_be_read():
    with refused('source.date_format.*Column "date" holds "last May". Mend them.$'):
        take_in(scored([4], date="last May"))


def test_rejects_that_gather_in_one_drop_or_the_last_week_stop_too():
    with refused("20 of 20 rows"):
        take_in(scored([4] * 5000), scored([None] * 20))
    times = NOW - HOUR * np.arange(5000)
    with refused("from its last week on"):
        take_in(scored([None] * 50 + [4] * 4950, timestamp=times))


def test_the_result_says_between_which_clock_times_it_holds():
    frame = scored([4] * 5, timestamp=[NOW - DAY] * 4 + [NOW + DAY])
    start, end = take_in(frame).valid_between
    assert (start, end) == (NOW - DAY - CLOCK_SLACK, NOW + DAY - CLOCK_SLACK)
    assert [take_in(frame, now=now).balance.kept for now in (start, end - 1, end)] == [4, 4, 5]


ROW = st.tuples(
    st.sampled_from([10**18, 10**18 + 1, 10**18 + 2, 16 * 10**17, -(10**18)]),
    st.sampled_from(["10", "9", "é"]),
    st.sampled_from(["a", "B"]),
    st.sampled_from([("review", 2.0), ("review", 2.5), ("bookmark", -1), ("interaction", -1)]),
)


@settings(max_examples=100)
@given(st.lists(ROW, min_size=1, max_size=60), st.integers(1, 70))
def test_events_are_the_distinct_rows_in_order(rows, block):
    columns = ["timestamp", "user_id", "item_id", "kind", "rating"]
    frame = pd.DataFrame([(*row[:3], *row[3]) for row in rows], columns=columns)
    with patch.object(assembly, "BLOCK_ROWS", block):
        log = log_from_frames(frame, like_above=2)
    found = log.frame(log.events).assign(timestamp=log.events.time).fillna({"rating": -1})
    frame["kind"] = frame.kind.astype(found.kind.dtype).cat.set_categories(
        found.kind.cat.categories
    )
    expected = frame.drop_duplicates().sort_values(columns)
    assert found[columns].to_numpy().tolist() == expected.to_numpy().tolist()
