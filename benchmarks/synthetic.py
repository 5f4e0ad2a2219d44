"""Write a synthetic log of any shape, for timing only: long-tailed, with tastes.

With `--shop` it is a year of a wholesaler's order lines, and the options are those of `Shop`.
"""

import argparse
import sys
import uuid
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pandas as pd

START, SECONDS, TASTES = np.datetime64("2019-01-07T00:00:00"), 156 * 7 * 86_400, 32
BASKET, COUNTRIES, THEMES = 1000, 200, 150


@dataclass(frozen=True)
class Shape:
    events: int = 1_000_000
    users: int = 20_000
    items: int = 10_000
    categories: int = 5
    genres: int = 24
    heaviest_user: int = 0
    """Events of one more user."""
    bulk_import: int = 0
    """Events that all get the same instant."""
    long_session: int = 0
    """Events of one more user, a second apart, in the last week."""
    baskets: int = 0
    """Of `BASKET` events at one instant each, in the last two weeks."""
    visit: int = 1
    """Events that a user makes in a row, a minute apart."""
    availability: int = 0
    """Rows that each open an item to one of `COUNTRIES`."""
    distinct: bool = False
    """No user has an item twice, as the peers assume."""
    uuids: bool = False
    csv: bool = False
    seed: int = 0


def write_log(folder, shape):
    rng, count = np.random.default_rng(shape.seed), shape.events
    activity = np.minimum(rng.lognormal(0, 1.2, shape.users), 40)
    user = rng.choice(shape.users, count, p=activity / activity.sum())
    user = user[:: shape.visit].repeat(shape.visit)[:count]
    item, heavy = _items_of(user, shape, rng), max(shape.heaviest_user, shape.long_session)
    user[:heavy], item[:heavy] = shape.users, rng.integers(shape.items, size=heavy)
    if shape.distinct:
        _redraw_repeats(user, item, shape, rng)
    second = rng.integers(SECONDS - 60 * (shape.visit - 1), size=count)
    second = (
        second[:: shape.visit].repeat(shape.visit)[:count] + np.arange(count) % shape.visit * 60
    )
    second[: shape.long_session] = SECONDS - 3 * 86_400 + np.arange(shape.long_session)
    for start in range(heavy, heavy + shape.baskets * BASKET, BASKET):
        rows = slice(start, start + BASKET)
        user[rows], second[rows] = user[start], SECONDS - rng.integers(1, 14 * 86_400)
        item[rows] = rng.permutation(shape.items)[:BASKET]
    second[count - shape.bulk_import :] = SECONDS - 40 * 86_400
    user_ids, item_ids = (_ids(size, shape.uuids, rng) for size in (shape.users + 1, shape.items))
    events = {
        "user_id": user_ids.take(user),
        "item_id": item_ids.take(item),
        "timestamp": START + second.astype("timedelta64[s]"),
        "rating": rng.normal(6.4, 1.9, count).round().clip(1, 10).astype(np.int8),
    }
    genres = rng.integers(shape.genres, size=(shape.items, 3))
    items = {
        "item_id": item_ids,
        "category": [f"category {n}" for n in rng.integers(shape.categories, size=shape.items)],
        "genres": ["|".join(f"genre {n}" for n in row) for row in genres],
        "release_date": rng.integers(1960, 2022, shape.items),
    }
    folder.mkdir(parents=True, exist_ok=True)
    tables = {"interactions": events, "items": items}
    if rows := shape.availability:
        tables["users"] = {"user_id": user_ids, "country": _countries(len(user_ids), rng)}
        offered = item_ids.take(rng.integers(shape.items, size=rows))
        tables["availability"] = {"item_id": offered, "country": _countries(rows, rng)}
    for name, table in tables.items():
        if shape.csv:
            pd.DataFrame(table).to_csv(folder / f"{name}.csv", index=False)
        else:
            pd.DataFrame(table).to_parquet(folder / f"{name}.parquet", index=False)
    return folder


@dataclass(frozen=True)
class Shop:
    """The defaults follow the Online Retail data set, which has about 540,000 lines.

    Of its orders, 1% have over 200 lines, and those of over 100 hold 28% of the lines.
    """

    orders: int = 21_000
    customers: int = 4_300
    items: int = 3_900
    lines: int = 15
    """The median order has this many lines."""
    equal: bool = False
    """Every order has that many lines."""
    guests: int = 50
    """This percentage of the orders of over 100 lines have no customer."""
    seed: int = 0


def write_shop(folder, shop):
    rng, count = np.random.default_rng(shop.seed), shop.orders
    sizes = shop.lines * rng.lognormal(0, 0 if shop.equal else 1.1, count)
    sizes = sizes.round().clip(1, min(BASKET, shop.items)).astype(int)
    activity = rng.lognormal(0, 1.1, shop.customers)
    customer = rng.choice(shop.customers, count, p=activity / activity.sum())
    guest = (sizes > 100) & (rng.random(count) < shop.guests / 100)
    season = np.sort(rng.random(count) ** 0.6)  # Trade grows through the year.
    popularity, peak = rng.normal(0, 1.1, shop.items), rng.random(shop.items)
    theme, themes = np.arange(shop.items) % THEMES, rng.integers(THEMES, size=(shop.customers, 3))
    favourites = rng.integers(shop.items, size=(shop.customers, 60))
    baskets = []
    for size, buyer, when in zip(sizes, customer, season, strict=True):
        appeal = popularity - 4 * abs(peak - when) + rng.gumbel(size=shop.items)
        appeal += 3 * np.isin(theme, [*rng.choice(themes[buyer], 1), *rng.integers(THEMES, size=2)])
        appeal[favourites[buyer]] += 4.5
        baskets.append(np.argpartition(-appeal, size - 1)[:size])
    order, item = np.arange(count).repeat(sizes), np.concatenate(baskets)
    words = (2000 ** rng.random((shop.items, 3))).astype(int)
    titles = [
        f"theme{own} word{a} word{b} word{c}" for own, (a, b, c) in zip(theme, words, strict=True)
    ]
    lines = {
        "user_id": pd.Series(customer.astype(str)).mask(guest).array.take(order),
        "item_id": item,
        "session_id": order,
        "timestamp": START + (season[order] * 53 * 7 * 1440).astype("timedelta64[m]"),
        "quantity": rng.geometric(0.15, len(item)),
        "price": rng.lognormal(0.8, 0.9, shop.items).round(2)[item] + 0.01,
    }
    folder.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(lines).to_parquet(folder / "interactions.parquet", index=False)
    items = pd.DataFrame({"item_id": np.arange(shop.items), "title": titles})
    items.to_parquet(folder / "items.parquet", index=False)
    return folder


def _countries(count, rng):
    return pd.array([f"country {n}" for n in range(COUNTRIES)], "str").take(
        rng.integers(COUNTRIES, size=count)
    )


def _items_of(user, shape, rng):
    item = (12 * (shape.items / 12 + 1) ** rng.random(len(user)) - 12).astype(np.int64)
    to_taste = (item - item % TASTES + user % TASTES).clip(max=shape.items - 1)
    return np.where(rng.random(len(user)) < 0.65, to_taste, item)


def _redraw_repeats(user, item, shape, rng):
    if np.bincount(user).max() > shape.items:
        raise SystemExit("A user has more events than there are items. Raise --items.")
    rows = np.arange(len(user))
    while len(repeats := rows[pd.Index(user[rows] * shape.items + item[rows]).duplicated()]):
        item[repeats] = _items_of(user[repeats], shape, rng)
        rows = rows[np.isin(user[rows], user[repeats])]


def _ids(count, as_uuids, rng):
    if as_uuids:
        return pd.array([str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(count)], "str")
    return np.arange(count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shop", action="store_true")
    shape, write = (Shop, write_shop) if "--shop" in sys.argv else (Shape, write_log)
    for field in fields(shape):
        kind = {"action": "store_true"} if field.type is bool else {"type": int}
        parser.add_argument(f"--{field.name.replace('_', '-')}", default=field.default, **kind)
    given = vars(parser.parse_args())
    write(given["folder"], shape(**{field.name: given[field.name] for field in fields(shape)}))
