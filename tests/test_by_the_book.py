"""On random, awkward logs, every list and metric equals what the documented rules give."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from random import Random
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import recsys
from tests.by_the_book import Book, Event, Item

MODELS = ["popular", "most_liked", "previous_content"]
CLOCK_CHANGES = {
    "UTC": date(2021, 3, 28),
    "Europe/Paris": date(2021, 3, 28),
    "America/New_York": date(2021, 11, 7),
    "Australia/Lord_Howe": date(2021, 4, 4),
}
KINDS = ["review"] * 4 + ["interaction", "bookmark"]


def awkward_log(rng, pivot):
    """Many events share a time, and many lie within an hour of a boundary that matters."""
    edges = [(pivot + timedelta(days)).astimezone(UTC) for days in (-45, -30, -9, -2, 0, 1, 3)]
    times = [edge + timedelta(minutes=shift) for edge in edges for shift in (-60, -30, 0, 30, 60)]
    limits = [None] * 25 + times if rng.random() < 0.4 else [None]
    categories = [f"c{number}" for number in range(rng.choice([1, 3, 11]))]
    items = {}
    for name in ["007", "NA", *map(str, range(rng.choice([4, 30])))]:
        start, stop = rng.choice(limits), rng.choice(limits)
        release = rng.choice([None, date(2012, 1, 1) + timedelta(rng.randrange(3000))])
        genres = frozenset(rng.sample("ABCDE", rng.randrange(4)))
        stop = None if start and stop and stop <= start else stop
        items[name] = Item(rng.choice(categories), genres, release, start, stop)
    events = []
    for kind in rng.choices(KINDS, k=rng.choice([60, 400])):
        user, score = f"u{int(rng.expovariate(0.2))}", rng.randint(1, 10)
        row = user, rng.choice([*items]), rng.choice(times), kind
        events.append(Event(*row, score if kind == "review" else None, dated=True))
    return events + rng.sample(events, 10), items


def log_of(events, items, zone):
    frame = pd.DataFrame(events).iloc[:, :5]
    frame.columns = ["user_id", "item_id", "timestamp", "kind", "rating"]
    catalogue = pd.DataFrame(items.values()).rename(columns={"release": "release_date"})
    catalogue = catalogue.assign(item_id=[*items], genres=catalogue.genres.map("|".join))
    catalogue = catalogue.dropna(axis=1, how="all")
    return recsys.log_from_frames(frame, catalogue, like_above=5, timezone=zone)


def with_undated(events, log):
    """One user's events are known only by when they were collected."""
    undated = (log.users.user_id == "u1").to_numpy()[log.events.user]
    marked = [one._replace(dated=one.user != "u1") for one in events]
    return marked, replace(log, events=replace(log.events, undated=undated))


@pytest.mark.parametrize("seed", range(8, 16))
def test_the_baselines_lists_and_metrics(seed):
    rng = Random(seed)
    zone, repeats = rng.choice([*CLOCK_CHANGES]), rng.random() < 0.3
    day = CLOCK_CHANGES[zone] + timedelta(rng.choice([-1, 0, 5]))
    pivot = datetime(day.year, day.month, day.day, tzinfo=ZoneInfo(zone))
    events, items = awkward_log(rng, pivot)
    events, log = with_undated(events, log_of(events, items, zone))
    categories = sorted({item.category for item in items.values()})
    shelves = rng.choice([[], rng.sample(categories, min(2, len(categories)))])
    k, width, clicks = rng.choice([1, 5, 25]), rng.choice([1, 2, 5]), rng.choice([2, 10])
    layouts = {"top": k, "per_category": width, "max_clicks": clicks, "shelves": shelves}
    split = {"pivots": [day], "window": "3d"}

    book = Book(events, items, pivot, 3, repeats, shelves)
    (context,) = recsys.contexts(log, split, repeats)
    result = recsys.evaluate(log, MODELS, split=split, layouts=layouts, repeats=repeats)
    pooled = result.metrics.query("context == 'all' and segment == 'all'")
    means = pooled.set_index(["model", "layout", "metric"]).value
    assert set(context.user_ids) == set(book.truth)
    for model in MODELS:
        served = recsys.recommend(model, context, layouts)
        lists = served.lists.groupby(["layout", "user_id"]).item_id.agg(list)
        rankings = {user: book.ranking(model, user) for user in context.user_ids}
        expected = {"top": [(r[:k], book.top(user, r, k)) for user, r in rankings.items()]}
        if book.shelves:
            expected["per_category"] = [
                (
                    [item for row in book.on_shelves(ranking) for item in row[:width]],
                    book.page(user, ranking, width, clicks),
                )
                for user, ranking in rankings.items()
            ]
        assert set(pooled.layout) == set(expected)
        for layout, rows in expected.items():
            shown, values = [row[0] for row in rows], pd.DataFrame([row[1] for row in rows])
            assert [lists.get((layout, user), []) for user in rankings] == shown
            values, measured = values.dropna(axis=1, how="all"), served.metrics(layout)
            for name, column in values.items():
                np.testing.assert_allclose(measured[name], column, 1e-6, err_msg=name)
            for name, value in (values.mean().to_dict() | book.sets(shown)).items():
                assert means[model, layout, name] == approx(value), name
