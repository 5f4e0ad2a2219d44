"""Small logs and contexts for tests."""

import numpy as np
import pandas as pd

from recsys.library.logs import log_from_frames
from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from recsys.splits.context import context_between
from recsys.surfaces.surface import RequestOptions

START = pd.Timestamp("2021-07-01", tz="UTC")


def day(number):
    return START + pd.Timedelta(days=number)


def events_of(*rows):
    """Each row is (user, item, day) for a like, or (user, item, day, score or "bookmark")."""
    frame = pd.DataFrame(
        [(*row, 9)[:4] for row in rows], columns=["user_id", "item_id", "day", "x"]
    )
    bookmark = frame.x == "bookmark"
    return frame[["user_id", "item_id"]].assign(
        timestamp=frame.day.map(day),
        rating=pd.to_numeric(frame.x.mask(bookmark)),
        kind=np.where(bookmark, "bookmark", "review"),
    )


def context_of(
    events, pivot, items=None, users=None, links=None, days=100, repeats=False, surface="home"
):
    """The context at a day's number, on a scale of ten points."""
    frame = events if isinstance(events, pd.DataFrame) else events_of(*events)
    log = log_from_frames(frame, items, users, links, like_above=5)
    window = day(pivot).value, day(pivot + days).value
    return context_between(log, f"day {pivot}", *window, repeats, RequestOptions(surface=surface))


def random_log(seed=0, events=3000, users=120, items=90, days=40):
    """Events and a catalogue, with two tastes, a long tail, bookmarks, equal times and repeats."""
    rng = np.random.default_rng(seed)
    user = rng.integers(0, users, events)
    item = (rng.random(events) ** 2 * (items // 2)).astype(int) * 2
    item += (user + (rng.random(events) < 0.15)) % 2
    joined = rng.random(users) ** 2 * days
    hour = ((joined[user] + rng.random(events) * (days - joined[user])) * 24).astype(int)
    bookmark = rng.random(events) < 0.1
    log = pd.DataFrame(
        {
            "user_id": [f"u{number}" for number in user],
            "item_id": [f"i{number}" for number in item],
            "timestamp": START + pd.to_timedelta(hour, unit="h"),
            "rating": np.where(bookmark, np.nan, rng.integers(2, 11, events)),
            "kind": np.where(bookmark, "bookmark", "review"),
        }
    )
    genres = ["Drama", "Comedy", "Crime", "Space", "Folk"]
    catalogue = pd.DataFrame(
        {
            "item_id": [f"i{number}" for number in range(items)],
            "title": [f"Title {number}" for number in range(items)],
            "category": rng.choice(["film", "book", "game"], items),
            "genres": [
                "|".join(rng.choice(genres, rng.integers(1, 4), False)) for _ in range(items)
            ],
            "release_date": rng.integers(1990, 2021, items),
        }
    )
    return log, catalogue


def shown_ids(context, items):
    """Each test user's list, as ids."""
    ids = context.items.item_id.to_numpy()
    rows = items.reshape(len(items), -1)
    return {
        user: list(ids[row[row >= 0]]) for user, row in zip(context.user_ids, rows, strict=True)
    }


def visits_log(seed=0, events=3000):
    """`random_log` in visits: each user's events of two days share a session, minutes apart."""
    log, catalogue = random_log(seed, events)
    days = log.timestamp.dt.floor("2D") + pd.Timedelta(days=1)
    minutes = pd.to_timedelta(np.random.default_rng(seed + 1).integers(0, 12, events), unit="m")
    session = log.user_id + days.dt.strftime("-%j")
    return log.assign(timestamp=days + minutes, session_id=session), catalogue


def lists_by_request(model, context):
    """Each top list, by its request's user, time and the item that it is about."""
    top, requests = recommend(model, context, Layouts(top=10)).lists.top, context.requests
    ids, keys = np.append(context.items.item_id.to_numpy(), ""), requests.keys()
    names = zip(
        keys.user_id,
        keys.timestamp,
        ids[np.maximum(requests.given_items, requests.index.missing_item)],
        strict=True,
    )
    return {name: list(ids[row]) for name, row in zip(names, top, strict=True)}
