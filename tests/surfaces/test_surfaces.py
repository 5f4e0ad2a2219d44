"""The requests of each surface, against a slow reading of their definitions."""

import weakref

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys
from recsys.errors import InputError
from recsys.library.logs import log_from_frames
from recsys.metrics.reference import Reference
from recsys.models.builtin.together import Together
from recsys.ranking.selector import Selector
from recsys.splits.context import context_between
from recsys.splits.holdout import RandomSplit
from recsys.splits.temporal import Temporal
from recsys.surfaces import next_item, surface_named, window_requests
from recsys.surfaces.surface import RequestOptions
from tests.logs import START, context_of, day, events_of, visits_log

SURFACES = ["next_item", "similar_items", "basket"]
PIVOT, END = 60, 200
EVENT = st.tuples(
    st.sampled_from("uv"),
    st.sampled_from("abcde"),
    st.sampled_from([0, 10, 50, 55, 60, 61, 70, 99, 100, 129, 160, 199, 200]),
    st.sampled_from([9, 9, 9, 2, None]),
    st.sampled_from(["", "", "x", "y"]),
)


def minute(number):
    return START + pd.Timedelta(minutes=number)


def with_sessions(rows):
    """(user, item, minute, score or None for a bookmark, session), in the log's order."""
    order = lambda row: (row[2], row[0], row[1], row[3] is None, row[3] or 0)  # noqa: E731
    events, last = [], {}
    for user, item, time, score, name in sorted(rows, key=order):
        before = last.get(user)
        carried = before and time - before[2] < 30
        session = (user, name) if name else before[4] if carried else (user, time)
        events.append((user, item, time, score, session))
        last[user] = events[-1]
    return events


def had(events):
    return {event[1] for event in events if event[3] is not None}


def liked(events):
    latest = {e[1]: e[3] for e in sorted((e for e in events if e[3]), key=lambda e: (e[2], e[3]))}
    return {item for item, score in latest.items() if score > 5}


def by_the_book(events, surface, repeats):
    """Each request's user, time, truth, hidden items, likes, last step and session's items."""
    window = [event for event in events if PIVOT <= event[2] < END]

    def request(event, earlier, step, truth):
        hidden = step | (set() if repeats else had(earlier))
        times = [one[2] for one in earlier if one[3]]
        last = step or had(one for one in earlier if times and one[2] == max(times))
        own = step | had(one for one in earlier if one[4] == event[4])
        sets = truth - hidden, hidden, liked(earlier) | step, last, own
        return [(event[0], event[2], *map(sorted, sets))] if truth - hidden else []

    def before(event):
        return [one for one in events if one[0] == event[0] and one[2] < event[2]]

    found = []
    if surface == "next_item":
        for key in {(event[0], event[2]) for event in window}:
            likes = [e for e in window if (e[0], e[2]) == key and e[3] == 9]
            likes = [e for e in likes if repeats or e[1] not in had(before(e))]
            found += request(likes[0], before(likes[0]), set(), had(likes)) if likes else []
    for session in {event[4] for event in window if surface != "next_item"}:
        own = [event for event in window if event[4] == session]
        for item in had(own) if surface == "similar_items" else ():
            first = next(event for event in own if event[1] == item and event[3])
            later = had(event for event in own if event[2] >= first[2] and event[3] == 9)
            found += request(first, [], {item}, later & liked(own))
        for item in liked(own) if surface == "basket" and len(liked(own)) > 1 else ():
            found += request(own[0], before(own[0]), liked(own) - {item}, {item})
    return sorted(found)


def as_found(context):
    requests, ids = context.requests, context.items.item_id.to_numpy()
    known = requests.known
    own = known.tally(known.in_session & known.events.consumed)
    matrices = context.truth, known.hidden, known.liked.matrix, known.last_step(), own
    minutes = (requests.time - START.value) // (60 * 10**9)
    return sorted(
        (user, minutes[row], *(sorted({*ids[one[[row]].indices]}) for one in matrices))
        for row, user in enumerate(context.user_ids)
    )


@pytest.mark.slow
@pytest.mark.parametrize("surface", SURFACES)
@settings(max_examples=40)
@given(st.lists(EVENT, min_size=8, max_size=30, unique_by=lambda row: row[:4]), st.booleans())
def test_requests_follow_their_definition(surface, rows, repeats):
    rows = [*rows, *(("old", item, 0, 9, "") for item in "abcde")]
    frame = pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp", "rating", "session_id"])
    frame["timestamp"] = frame.timestamp.map(minute)
    frame["kind"] = np.where(frame.rating.isna(), "bookmark", "review")
    log = log_from_frames(frame, like_above=5, as_is=["session_id"])
    ends = minute(PIVOT).value, minute(END).value
    context = context_between(log, "", *ends, repeats, RequestOptions(surface=surface))
    assert as_found(context) == by_the_book(with_sessions(rows), surface, repeats)


def test_an_item_that_training_never_saw_is_still_a_last_step_and_makes_a_request_warm():
    rows = [("old", "a", 0), ("u", "a", 5), ("u", "new", 6), ("u", "b", 7), ("v", "new", 5)]
    context = context_of([*rows, ("v", "a", 6)], 4, surface="next_item")
    assert list(context.warm) == [False, True, True, False, True]
    assert list(context.requests.known.last_step().sum(axis=1)) == [0, 1, 0, 0, 0]


@pytest.mark.parametrize("surface", SURFACES)
def test_batches_hold_every_request_once_and_can_keep_a_users_apart(surface, monkeypatch):
    monkeypatch.setattr(window_requests, "BATCH_EVENTS", 300)
    requests = context_of(visits_log()[0], 30, surface=surface).requests
    for isolated_batch_size in (None, 16):
        batches = requests.batches(isolated_batch_size)
        assert len(batches) > 2 and sorted(np.concatenate(batches)) == list(range(len(requests)))
    assert all(len({*requests.user[one]}) == len(one) <= 16 for one in batches)
    in_turn = pd.Series(requests.time, requests.user).iloc[np.concatenate(batches)]
    assert in_turn.groupby(level=0).is_monotonic_increasing.all()


@pytest.mark.parametrize("surface", ["home", *SURFACES])
def test_past_max_requests_whole_users_are_drawn(surface):
    log, ends = log_from_frames(visits_log()[0]), (day(30).value, day(40).value)
    whole, drawn = (
        context_between(log, "", *ends, False, RequestOptions(surface=surface, max_requests=most))
        for most in (None, 50)
    )
    counts = drawn.user_ids.value_counts()
    assert 25 < counts.sum() <= 50 < len(whole.users)
    assert counts.to_dict() == whole.user_ids.value_counts()[counts.index].to_dict()
    assert "a sample of" in drawn.notes[0] and whole.notes == []


@pytest.mark.parametrize("surface", ["similar_items", "basket"])
def test_a_very_large_session_makes_no_request(surface, monkeypatch):
    monkeypatch.setattr(window_requests, "LARGEST_SESSION", 3)
    rows = [(user, item, 5) for user, items in {"u": "abc", "v": "abcd"}.items() for item in items]
    context = context_of([("old", "a", 0), *rows], 4, surface=surface)
    assert set(context.user_ids) == {"u"} and "1 sessions of over 3" in context.notes[0]


def test_late_requests_of_a_long_run_know_the_latest_events_and_hide_all(monkeypatch):
    monkeypatch.setattr(next_item, "LONGEST_RUN", 2)
    monkeypatch.setattr(window_requests, "LONGEST_RUN", 2)
    rows = [("old", item, 0) for item in "abcdef"] + [("u", "a", 1), ("u", "b", 2)]
    rows += [("u", item, 4.1 + at / 100) for at, item in enumerate("cdef")] + [("v", "a", 4.5)]
    context = context_of(rows, 4, surface="next_item")
    hidden, liked = (["".join(one[at]) for one in as_found(context)] for at in (3, 4))
    assert hidden == ["ab", "abc", "abcd", "abcde", ""]
    assert liked == ["ab", "abc", "cd", "de", ""]
    assert "2 requests come after 2 of their user's" in context.notes[0]


def test_a_repeat_is_one_however_long_the_run(monkeypatch):
    monkeypatch.setattr(next_item, "LONGEST_RUN", 2)
    monkeypatch.setattr(window_requests, "LONGEST_RUN", 2)
    rows = [("old", item, 0) for item in "abcd"]
    rows += [("u", item, 4.1 + at / 1000) for at, item in enumerate("abcdab")]
    reference = Reference.of(context_of(rows, 4, surface="next_item", repeats=True))
    for found in (reference.repeated, reference.seen_in_session):
        assert found.sum(axis=1).tolist() == [0, 0, 0, 0, 1, 1]


def test_repeats_are_decided_from_what_each_request_knows():
    rows = [(f"u{n}", "a", 35 + n / 100 + later) for n in range(30) for later in (0, 0.001)]
    log = log_from_frames(events_of(("old", "a", 0), *rows))
    split, now = Temporal(pivots=["2021-08-01"], window="7d"), day(99).value
    plans = {
        one: split.plan(log, None, now, RequestOptions(surface=one))
        for one in ("home", "next_item")
    }
    assert {name: plan.repeats for name, plan in plans.items()} == {
        "home": False,
        "next_item": True,
    }


def test_a_split_with_no_timeline_is_for_the_home_page():
    with pytest.raises(InputError, match="works on the home surface only"):
        RandomSplit().plan(
            log_from_frames(visits_log()[0]), None, 0, RequestOptions(surface="basket")
        )


def test_todays_basket_is_each_users_last_step_and_is_hidden_with_their_history():
    rows = [("old", item, 0) for item in "abcd"] + [("u", "a", 1), ("v", "d", 2), ("v", "b", 5)]
    past = context_of(rows, 4, surface="basket").past
    ids, user_ids = past.items.item_id.to_numpy(), past.users.user_id.to_numpy()
    users, basket = np.flatnonzero(user_ids != "old"), np.flatnonzero(np.isin(ids, ["a", "b"]))
    requests = surface_named("basket").requests_with(past, users, basket)
    last, hidden = (
        ["".join(sorted({*ids[one[[row]].indices]})) for row in range(len(requests))]
        for one in (requests.known.last_step(), requests.known.hidden)
    )
    assert list(user_ids[requests.user]) == ["u", "v"]
    assert last == ["ab", "ab"] and hidden == ["ab", "abd"]


def test_a_batchs_events_are_freed_with_it():
    """Those of a long session's batches together would not fit in memory."""
    context = context_of(visits_log()[0], 35, surface="next_item")
    batch = context.requests[np.arange(5)]
    events = weakref.ref(batch.known.events)
    del batch
    assert events() is None


@pytest.mark.parametrize("surface", ["similar_items", "basket"])
def test_sessions_of_one_item_are_named_as_the_cause_of_no_request(surface):
    log = recsys.log_from_frames(events_of(*[(f"u{n}", "a", n) for n in range(30)]))
    with pytest.raises(InputError, match="no session of its window"):
        recsys.contexts(log, {"window": "5d"}, surface=surface)


@pytest.mark.parametrize("surface", SURFACES)
def test_each_request_gets_its_own_list_in_whatever_order_they_are_answered(surface):
    context = context_of(visits_log()[0], 30, surface=surface)
    selector, scorer = Selector(context.past, 5), Together().fit(context.past)
    requests = context.requests[np.unique(context.users, return_index=True)[1]]
    alone = [selector.list_of_one(scorer, requests, one).top[0] for one in range(len(requests))]
    for isolated_batch_size in (None, 1000):
        lists = selector.lists(scorer, requests, isolated_batch_size=isolated_batch_size)
        np.testing.assert_array_equal(lists.top, alone)
