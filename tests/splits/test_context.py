import numpy as np
import pandas as pd
import pytest

from recsys.errors import InputError
from recsys.library.logs import log_from_frames
from recsys.splits.context import context_between
from recsys.splits.holdout import Given
from recsys.surfaces import surface_named
from tests.logs import context_of, day, events_of


def catalogue(context):
    return list(context.items.item_id[: context.past.catalogue_size])


def pairs(context, chosen):
    users, items = chosen.matrix.nonzero()
    return set(zip(context.past.users.user_id[users], context.items.item_id[items], strict=True))


def truth(context):
    return {(row.user_id, row.item_id) for row in context.truth_table().itertuples()}


def test_nothing_at_or_after_the_pivot_is_in_the_catalogue():
    context = context_of([("u1", "a", 1), ("u1", "b", 2), ("u2", "b", 8)], pivot=2)
    assert catalogue(context) == ["a"]
    assert truth(context) == {("u1", "b"), ("u2", "b")}
    assert list(context.warm) == [True, False]


def test_a_later_score_does_not_undo_a_like():
    context = context_of([("u1", "a", 1, 9), ("u1", "a", 9, 2), ("u1", "b", 9)], pivot=5)
    assert pairs(context, context.past.liked) == {("u1", "a")}


@pytest.mark.parametrize(
    ("events", "liked"),
    [
        ([(1, 9), (2, 2)], False),
        ([(1, 2), (2, 9)], True),
        ([(1, 9), (1, 2)], True),
        ([(1, None)], True),
        ([(1, 2), (2, None)], False),
        ([(1, None), (2, 2)], False),
    ],
)
def test_the_latest_score_decides_a_pair(events, liked):
    frame = events_of(*[("u", "a", *event) for event in events], ("v", "b", 1), ("u", "b", 6))
    context = context_of(frame.assign(kind=frame.kind.mask(frame.rating.isna(), "interaction")), 5)
    assert (("u", "a") in pairs(context, context.past.liked)) == liked
    assert ("u", "a") in pairs(context, context.past.history)


def test_a_bookmark_is_neither_history_nor_truth():
    rows = [("u", "a", 1, "bookmark"), ("v", "b", 1), ("u", "a", 6), ("v", "a", 6, "bookmark")]
    context = context_of(rows, pivot=5)
    assert (catalogue(context), truth(context), list(context.warm)) == (
        ["b"],
        {("u", "a")},
        [False],
    )


def test_history_leaves_the_truth_unless_there_are_repeats():
    rows = [("u", "a", 1), ("u", "a", 6), ("u", "b", 6), ("u", "b", 7), ("v", "b", 6, 3)]
    assert truth(context_of(rows, pivot=5)) == {("u", "b")}
    assert truth(context_of(rows, pivot=5, repeats=True)) == {("u", "a"), ("u", "b")}


def test_fallback_order_is_recent_likes_then_all_likes_then_id_as_text():
    old = [(user, "old", 0) for user in "uvw"] + [("u", "both", 0)]
    recent = [("v", "both", 10), ("u", "recent", 39), ("u", "9", 39, 1), ("u", "10", 39, 1)]
    context = context_of([*old, *recent, ("x", "old", 41)], pivot=40)
    assert catalogue(context) == ["both", "recent", "old", "10", "9"]


def test_availability_makes_the_catalogue():
    items = pd.DataFrame(
        {
            "item_id": ["gone", "kept", "untouched", "coming"],
            "available_from": [day(0), None, day(5), day(6)],
            "available_until": [day(5), None, None, None],
        }
    )
    context = context_of([("u", "gone", 1), ("u", "kept", 1), ("u", "coming", 7)], 5, items)
    assert catalogue(context) == ["kept", "untouched"]


def test_an_item_in_nobodys_history_needs_a_date():
    items = pd.DataFrame({"item_id": ["had", "wished", "later"], "available_until": day(9)})
    rows = [("u", "had", 1), ("u", "wished", 1, "bookmark"), ("u", "later", 7)]
    context = context_of(rows, 5, items)
    assert (catalogue(context), list(context.past.items.item_id)) == (["had"], ["had", "wished"])


@pytest.mark.parametrize(("pivot", "shown"), [(2, ["a", "b"]), (4, ["b"]), (6, ["a", "b"])])
def test_an_item_is_available_if_any_of_its_rows_says_so(pivot, shown):
    dates = {"available_from": [day(0), day(6)], "available_until": [day(4), None]}
    log = log_from_frames(
        events_of(("u", "a", 1), ("u", "b", 1)), pd.DataFrame(dates | {"id": "a"})
    )
    assert catalogue(context_between(log, "", day(pivot).value, day(9).value, False)) == shown
    assert not any("disagree" in note for note in log.notes)


@pytest.mark.parametrize(
    ("scores", "liked"),
    [([(6, 9), (7, 2)], 0), ([(6, 2), (7, 9)], 1), ([(6, 9), (6, 2)], 1), ([(6, 9), (8, 2)], 1)],
)
def test_the_latest_score_in_the_window_decides_the_truth(scores, liked):
    rows = [("v", "a", 1), ("v", "b", 6), *(("u", "a", *score) for score in scores)]
    log, bounds = log_from_frames(events_of(*rows), like_above=5), (day(5).value, day(8).value)
    assert len(context_between(log, "", *bounds, False).users) == 1 + liked
    assert surface_named("home").counter(log)(*bounds).users == (1 + liked, 1 + liked)


def test_a_like_that_is_taken_back_in_a_test_file_makes_no_test_user():
    held_out = events_of(("u", "a", 6, 9), ("u", "a", 7, 2))
    log = log_from_frames(events_of(("v", "a", 1)), held_out=held_out, like_above=5)
    with pytest.raises(InputError, match="leaves no test user"):
        Given(test="test.csv").plan(log, False, 0)


def test_times_are_exact():
    events = pd.DataFrame(
        {"user_id": "u", "item_id": ["a", "b"], "timestamp": [1700000001, 1700000050]}
    )
    context = context_between(log_from_frames(events), "", 1700000030 * 10**9, 2 * 10**18, False)
    assert (catalogue(context), truth(context)) == (["a"], {("u", "b")})


def test_a_link_counts_from_when_it_was_first_seen():
    links = pd.DataFrame({"user_id": "u", "scout_id": ["v", "w"], "first_seen": [day(4), day(5)]})
    past = context_of([("v", "a", 1), ("w", "a", 1), ("u", "a", 6)], 5, links=links).past
    assert np.array(past.users.user_id)[past.links[["user", "scout"]]].tolist() == [["u", "v"]]
