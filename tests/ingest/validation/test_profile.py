import pandas as pd
import pytest

from recsys.ingest.validation.profile import REST, profile
from recsys.library.logs import log_from_frames
from tests.logs import events_of

ITEMS = pd.DataFrame(
    {"item_id": list("abcde"), "category": ["film", "book", "book", "book", "game"]}
)


def test_the_figures_of_a_small_log():
    rows = [("u", "a", 0), ("u", "a", 2, 3), ("v", "a", 2), ("w", "a", 2, 7), ("u", "b", 0, 2)]
    events = events_of(*rows, ("u", "c", 2, "bookmark"), ("v", "d", 2, 6))
    found = profile(log_from_frames(events.assign(review=["Fine"] + [""] * 6), ITEMS))
    assert list(found.counts.values()) == [7, 3, 4, 6, 4, 1, 0, 0]
    assert found.sparsity == 1 - 6 / (3 * 4)
    assert found.like_share == 4 / 6
    assert found.long_tail_sentence == "25.0% of items make 50% of the activity"
    assert list(found.long_tail.activity * 7) == pytest.approx([0, 4, 5, 6, 7])
    assert found.user_activity.to_numpy().tolist() == [["1", 1], ["2–3", 1], ["4–7", 1]]
    assert list(found.activity.groupby("start").events.sum()) == [2, 0, 5]
    assert list(found.categories.iloc[0]) == ["film", 1, 3, 1, 0, (9 + 3 + 9 + 7) / 4, 3 / 4]
    assert found.critics["share"] == 1 / 6
    assert found.critics["mean without text"] == (3 + 9 + 7 + 2 + 6) / 5


def test_periods_follow_the_logs_zone_and_length():
    times = ["2020-01-15 00:00Z", "2020-01-31 23:30Z", "2023-01-15 00:00Z"]
    events = pd.DataFrame({"user": "u", "item": list("abc"), "time": times})
    found = profile(log_from_frames(events, timezone="Europe/Paris"))
    assert found.period == "month"
    assert list(found.activity.events[:3]) == [1, 1, 0]


def test_many_categories_and_scores_are_grouped_and_nothing_is_lost():
    events = pd.DataFrame(
        {"user": "u", "item": range(99), "category": range(99), "score": range(99)}
    )
    found = profile(log_from_frames(events))
    assert list(found.categories.iloc[-1][:3]) == [REST, 92, 92]
    assert (found.scores.score.nunique(), found.scores.events.sum()) == (20, 99)
    assert found.span is None
