import numpy as np
import pandas as pd
import pytest

from recsys.errors import InputError
from recsys.statistics.segments import Segments, attribute_groups, segments_of
from tests.logs import context_of


def test_history_tenure_and_activity_come_from_before_the_pivot():
    past = [("old", f"i{n}", 20 + n) for n in range(5)] + [("mid", "i0", 170), ("new", "i0", 171)]
    tested = [(user, "x", 200) for user in ("old", "mid", "new", "wisher", "cold")]
    context = context_of([*past, ("wisher", "i0", 100, "bookmark"), *tested], 200)
    table = segments_of(context).astype(object).fillna("").set_index(context.user_ids)
    assert table.T.to_dict("list") == {
        "old": ["warm", "veteran", "5-19"],
        "mid": ["warm", "regular", "1-4"],
        "new": ["warm", "newcomer", "1-4"],
        "wisher": ["cold", "regular", ""],
        "cold": ["cold", "newcomer", ""],
    }
    assert "tenure" not in segments_of(context, dated=False)


@pytest.fixture(scope="module")
def users():
    number = np.arange(120)
    return pd.DataFrame(
        {
            "user_id": [f"u{n}" for n in number],
            "age": pd.array(np.where(number % 10, 20 + number % 40, None), "Int64"),
            "scout": number % 2,
            "history": np.where(number % 3, "long", None),
            "town": [f"t{n % 2 if n < 100 else n % 10}" for n in number],
            "email": [f"{n}@example.org" for n in number],
            "AccountNumber": number + 5000,
            "regionId": number % 30,
            "planet": "Earth",
        }
    )


def test_ids_and_constants_are_no_segments_unless_asked_for(users):
    assert [*attribute_groups(users, Segments())] == ["age", "scout", "history", "town"]
    assert [*attribute_groups(users, Segments(attributes=["regionId"]))] == ["regionId"]
    assert attribute_groups(users, Segments(attributes=[])) == {}
    with pytest.raises(InputError, match=r'no column "twon"\. Did you mean "town"'):
        attribute_groups(users, Segments(attributes=["twon"]))


def test_a_value_of_fewer_than_ten_people_is_no_segment(users):
    users = users.assign(club=["chess"] * 10 + ["go"] * 9 + ["none"] * 101)
    events = [(user, f"i{day}", day) for user in users.user_id for day in (0, 10)]
    groups = attribute_groups(users, Segments(attributes=["club", "email"]))
    table = segments_of(context_of(events, 5, users=users), attributes=groups)
    assert table.club.value_counts().to_dict() == {"none": 101, "chess": 10}
    assert table.email.value_counts().to_dict() == {"(other)": 115}


def test_a_user_keeps_their_label_in_every_context(users, monkeypatch):
    monkeypatch.setattr("recsys.statistics.segments.FEWEST_PEOPLE", 1)
    events = [(user, f"i{day}", day) for user in users.user_id for day in (0, 10)]
    events += [(user, "last", 40) for user in users.user_id[:40]] + [("u107", "last", 40)]
    contexts = [context_of(events, pivot, users=users) for pivot in (5, 35)]
    groups = attribute_groups(users, Segments(most_values=3))
    for context in contexts:
        table = segments_of(context, attributes=groups).set_index(context.user_ids)
        assert list(table.loc["u1", ["age", "scout", "users.history", "town"]]) == [
            "under 34",
            "1",
            "long",
            "t1",
        ]
        assert list(table.loc["u30", ["age", "users.history"]]) == ["(unknown)", "(unknown)"]
        assert (table.age["u14"], table.age["u39"]) == ("34 to under 47", "47 and over")
        assert table.town["u107"] == "(other)"


def test_people_who_join_later_do_not_move_the_groups(users):
    joiners = users.assign(user_id="new" + users.user_id, age=90, town="t9", scout=2)
    actors, options = (
        np.tile(np.arange(120), 4),
        Segments(attributes=["age", "town", "scout"], most_values=3),
    )
    tonight = pd.concat([users, joiners]), options, np.r_[actors, 120:240]
    assert attribute_groups(*tonight) == attribute_groups(users, options, actors)
    assert attribute_groups(*tonight)["age"] == [34, 47]
