"""Whatever is done to the future, a model is given the same past."""

from dataclasses import fields

import numpy as np
import pandas as pd
import pytest

from recsys.library.logs import log_from_frames
from recsys.models.python.messages import table_of
from recsys.personalize.export import datasets_of
from recsys.splits.context import context_between
from recsys.splits.export import export_context
from recsys.splits.fingerprint import fingerprints
from recsys.splits.holdout import Given
from recsys.splits.scope import Scope
from recsys.splits.split import SplitPoint
from recsys.surfaces.surface import RequestOptions
from tests.logs import day, random_log

PIVOT = 30
CUT = SplitPoint(name="pivot", pivot=day(PIVOT).value, end=day(PIVOT + 7).value)
OWN_TABLES = ["user_ids", "item_ids", "events", "sessions", "users", "items", "links"]


def tables_with(future, seed):
    """The past follows from `seed`, and all that is dated from the pivot on from `future`."""
    rng, later = np.random.default_rng(seed), np.random.default_rng(future)
    events, items = random_log(seed)
    events = events[events.timestamp < day(PIVOT)]
    names = [*items.item_id, *(f"quiet{n}" for n in range(12))]
    newcomers, coming = ([f"{letter}{future}-{n}" for n in range(future + 3)] for letter in "ac")

    def ahead(count):
        return day(PIVOT) + pd.to_timedelta(later.integers(1, 200, count), unit="h")

    to_come = pd.DataFrame(
        {
            "user_id": later.choice([*events.user_id.unique(), *newcomers * 9], 300),
            "item_id": later.choice([*names, *coming, f"unlisted{future}"], 300),
            "timestamp": [day(PIVOT), *ahead(299)],
            "rating": later.integers(1, 11, 300),
            "kind": "review",
        }
    )
    events = pd.concat([events, to_come], ignore_index=True)
    visits = events.user_id + events.timestamp.dt.strftime(" %j")
    events["session_id"] = visits.mask(events.index % 9 == 0)
    items = items.set_index("item_id").reindex([*names, *coming]).reset_index()
    items["release_date"] = day(-900) + pd.to_timedelta(items.index, unit="D")
    items.loc[len(names) :, "release_date"] = day(PIVOT + 2 + future)
    if seed % 2:
        items = items.drop(columns="category")
        events["category"] = "c" + events.item_id.str[-1]
    if seed % 4 < 3:
        start = rng.choice([None, None, day(0), day(20), "ahead"], len(names))
        end = rng.choice([None, "ahead", "ahead", day(25)], len(names))
        start, end = ([*one, *[None] * len(coming)] for one in (start, end))
        for name, dates in (("available_from", start), ("available_until", end)):
            drawn = zip(dates, ahead(len(items)), strict=True)
            items[name] = [then if date == "ahead" else date for date, then in drawn]
        restocked = items[items.available_until.notna()].sample(9, random_state=future)
        items = pd.concat([items, restocked.assign(available_from=ahead(9), available_until=None)])
    known = [f"u{n}" for n in range(120) if f"u{n}" in set(events.user_id[: -len(to_come)])]
    users = pd.DataFrame({"user_id": known, "age": rng.integers(18, 70, len(known)).astype(str)})
    users = users.assign(town=rng.choice(["Lille", "Metz"], len(known)), plan="n/a")
    odd = ["33", "33.5", "thirty"][future % 3]
    users = pd.concat([users, pd.DataFrame({"user_id": newcomers, "age": odd, "plan": odd})])
    links = pd.DataFrame(rng.choice(known, (60, 2)), columns=["user_id", "scout_id"])
    made = pd.DataFrame(later.choice([*known, *newcomers], (40, 2)), columns=links.columns)
    links = pd.concat([links.assign(first_seen=day(3)), made.assign(first_seen=ahead(40))])
    return events, items, users, links


def log_with(future, seed):
    scope = Scope(catalogue="released" if seed > 1 else "seen")
    return scope.of(log_from_frames(*tables_with(future, seed), like_above=5))


def at_the_pivot(future, seed):
    options = RequestOptions(surface=["home", "next_item", "similar_items", "basket"][seed])
    return context_between(log_with(future, seed), CUT.name, CUT.pivot, CUT.end, seed > 1, options)


def with_a_test_file(future, seed):
    events, *others = tables_with(future, seed)
    later = events.timestamp >= day(PIVOT)
    log = log_from_frames(events[~later], *others, held_out=events[later], like_above=5)
    return Given(test="test.csv").context(log, SplitPoint(name="given"), seed > 1)


def given_to_models(context, folder):
    """Users who are only served are rows of `past.users` too, as the requests that will come."""
    past = context.past
    given = {field.name: getattr(past, field.name) for field in fields(past)}
    given |= {
        "events": pd.DataFrame(past.events.columns()),
        "users": past.users[: past.known_users],
    }
    for period in ("all", "7d"):
        given |= {
            (period, name): table_of(past.within(period), name)["frame"] for name in OWN_TABLES
        }
    given |= {("service", name): one for name, one in datasets_of(past, "metadata", "all").items()}
    export_context(context, folder)
    for name in ("train", "items", "links"):
        given["export", name] = pd.read_parquet(folder / context.name / f"{name}.parquet")
    return given


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "seed"), [*((at_the_pivot, seed) for seed in range(4)), (with_a_test_file, 1)]
)
def test_nothing_that_a_model_is_given_changes(make, seed, tmp_path):
    first, *others = (given_to_models(make(n, seed), tmp_path / str(n)) for n in range(3))
    for other in others:
        assert other.keys() == first.keys()
        for name, value in first.items():
            if isinstance(value, pd.DataFrame):
                pd.testing.assert_frame_equal(other[name], value, check_exact=True, obj=str(name))
            else:
                np.testing.assert_equal(other[name], value, err_msg=str(name))


def test_a_model_is_not_told_of_a_type_of_event_that_is_yet_to_come():
    def events_given(later):
        rows = [("u", "a", day(0), "view"), ("u", "b", day(1), "purchase")]
        rows += [("u", "c", day(PIVOT), later)]
        events = pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp", "event_type"])
        past = context_between(log_from_frames(events), CUT.name, CUT.pivot, CUT.end, False).past
        return table_of(past, "events")["frame"]

    assert list(events_given("click").type) == ["view", "purchase"]
    pd.testing.assert_frame_equal(events_given("click"), events_given("view"))


def test_a_fingerprint_holds_the_dates_that_were_known_and_no_later_ones():
    events = random_log(events=300)[0]

    def fingerprint(*rows):
        items = pd.DataFrame(rows, columns=["item_id", "available_from", "available_until"])
        return fingerprints(log_from_frames(events, items), [CUT])

    rows = [("i0", day(0), day(10)), ("i0", day(20), None), ("quiet", day(5), None)]
    later = [("i0", day(50), None), ("coming", day(50), None), ("undated", None, None)]
    assert fingerprint(*rows[:2], ("quiet", day(5), day(45)), *later) == fingerprint(*rows)
    for missing in range(3):
        assert fingerprint(*rows[:missing], *rows[missing + 1 :]) != fingerprint(*rows)
