"""`simulate` runs the simulation, and writes it as a folder that `evaluate` reads."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recsys.simulator import words
from recsys.simulator.community import LIST_LENGTH, VARIANTS, WEEK_SECONDS, Community
from recsys.simulator.world import START, WEEKS, SimulatedItems, SimulatedUsers
from recsys.store.files import replacing, write_text

Columns = dict[str, np.ndarray | pa.Array]
"""A table is given as its columns, by name."""
_USERS, _ITEMS = 4_000, 3_000
_USER_IDS = "u" + np.strings.zfill(np.arange(1, _USERS + 1).astype(str), 4)
_ITEM_IDS = "i" + np.strings.zfill(np.arange(1, _ITEMS + 1).astype(str), 4)
_README = """# A simulated community

Everything in this folder is simulated (seed {seed}). No person, work, score or critic is real,
and results on it say nothing about which model suits a real audience.

- events.parquet: reviews from 1 to 10, critics and bookmarks, in visits
- items.parquet: films, series, games, books and music
- users.parquet: members' attributes
- links.parquet: who follows which scout, and since when
- production.parquet: the lists that a simulated production recommender served
"""


def simulate(folder: Path, seed: int = 0) -> None:
    """Write two years of a simulated community into `folder`. A seed gives the same bytes."""
    rng = np.random.default_rng(seed)
    community = Community(_USER_IDS, _ITEMS, rng)
    for week in range(WEEKS):
        community.live(week)
    tables = {
        "events": _events(community, rng),
        "items": _items(community.items, rng),
        "users": _users(community.users, rng),
        "links": _links(community.users),
        "production": _production(community),
    }
    write_text(folder / "README.md", _README.format(seed=seed))
    for name, columns in tables.items():
        with replacing(folder / f"{name}.parquet") as draft:
            pq.write_table(pa.table(columns), draft)


def _times(second: np.ndarray) -> pa.Array:
    instants = (START + second.astype("timedelta64[s]")).astype("datetime64[us]")
    return pa.array(instants, pa.timestamp("us", "UTC"))


def _events(community: Community, rng: np.random.Generator) -> Columns:
    user, item, second, rating = map(np.concatenate, zip(*community.events, strict=True))
    writes = rng.random(len(user)) < np.where(community.users.is_scout[user], 0.3, 0.03)
    is_critic = writes & (rating > 0)
    columns = {
        "user_id": pa.array(_USER_IDS).take(user),
        "item_id": pa.array(_ITEM_IDS).take(item),
        "session_id": second // WEEK_SECONDS * _USERS + user,
        "timestamp": _times(second),
        "collected_at": _times(second),
        "kind": pa.array(["bookmark", "review", "critic"]).take(np.sign(rating) + is_critic),
        "rating": pa.array(rating.astype(float), mask=rating == 0),
        "text": pa.array(words.critics(rating, rng), mask=~is_critic),
    }
    by_time = np.argsort(second, kind="stable")
    return {name: column.take(by_time) for name, column in columns.items()}


def _items(items: SimulatedItems, rng: np.random.Generator) -> Columns:
    first, second = np.array(words.GENRES)[items.genres].T
    return {
        "item_id": _ITEM_IDS,
        "title": words.titles(items.saga, items.episode, rng),
        "category": np.array(list(words.MEDIA))[items.medium],
        "genres": np.where(first == second, first, first + "|" + second),
        "release_date": START + 7 * items.released,
        "description": words.descriptions(items.medium, items.genres[:, 0], items.style, rng),
    }


def _users(users: SimulatedUsers, rng: np.random.Generator) -> Columns:
    bands = np.array(["under 25", "25 to 34", "35 to 49", "50 and over"])
    return {
        "user_id": _USER_IDS,
        "age_band": bands[np.digitize(users.age, [25, 35, 50])],
        "subscriber": users.subscriber,
        "is_scout": users.is_scout,
        "device": rng.choice(["phone", "computer", "tablet"], _USERS, p=[0.55, 0.35, 0.1]),
    }


def _links(users: SimulatedUsers) -> Columns:
    user, link = np.nonzero(users.followed_from < WEEKS)
    return {
        "user_id": _USER_IDS[user],
        "scout_id": _USER_IDS[users.scouts[user, link]],
        "first_seen": _times(users.followed_from[user, link] * WEEK_SECONDS),
    }


def _production(community: Community) -> Columns:
    visitor, items, second = map(np.concatenate, zip(*community.served, strict=True))
    user = np.repeat(visitor, LIST_LENGTH)
    return {
        "user_id": pa.array(_USER_IDS).take(user),
        "item_id": pa.array(_ITEM_IDS).take(items.ravel()),
        "rank": np.tile(np.arange(1, LIST_LENGTH + 1), len(visitor)),
        "timestamp": _times(np.repeat(second, LIST_LENGTH)),
        "variant": pa.array(VARIANTS).take(community.variant[user]),
    }
