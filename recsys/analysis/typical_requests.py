"""This module picks a few real requests, and lists what each knew, its truth and its answers."""

from typing import cast

import numpy as np
import pandas as pd

from recsys.frames import STRING
from recsys.splits.context import Context
from recsys.surfaces.window_requests import WindowRequests

COUNT = 6
EARLIER, SESSION, TRUTH, LIST = "earlier", "session", "truth", "list"
COLUMNS = ["context", "request", "user_id", "part", "model", "rank", "item_id", "title", "hit"]


def choose_typical(ease: np.ndarray, context: Context) -> np.ndarray:
    """Pick requests of usual size and of different users, spread evenly from easy to hard.

    A large basket makes many requests, so each counts once when the usual sizes are found.
    """
    requests, warm = cast(WindowRequests, context.requests), context.warm
    index = requests.index
    size = index.place + index.truth_size
    every = pd.DataFrame({"ease": ease, "user": requests.user, "at": index.row, "n": size})
    pool = every[warm | ~warm.any()].sample(frac=1, random_state=0).drop_duplicates("at")
    pool = pool[pool.n.between(*pool.n.quantile([0.25, 0.75], "nearest"))].drop_duplicates("user")
    ordered = pool.sort_values("ease", ascending=False, kind="stable").index.to_numpy()
    return np.array([part[len(part) // 2] for part in np.array_split(ordered, COUNT) if len(part)])


def describe(context: Context, number: int, lists: pd.DataFrame) -> pd.DataFrame:
    """Make a row for each item of each `part`. `lists` has the `model`, `rank` and `item_id`.

    In a log with values, the rows of the truth also have their `gain`.
    """
    events, in_session = context.requests.known_events(number)
    truth, ids = context.truth[[number]].indices, context.items.item_id.array
    parts = {
        EARLIER: events.item[events.consumed & ~in_session],
        SESSION: events.item[events.consumed & in_session],
        TRUTH: truth,
    }
    facts = (
        pd.DataFrame({"part": part, "rank": np.arange(len(items)) + 1, "item_id": ids.take(items)})
        for part, items in parts.items()
    )
    rows = pd.concat([*facts, lists.assign(part=LIST)]).astype({"item_id": STRING})
    rows["hit"] = (rows.part == LIST) & rows.item_id.isin(list(ids.take(truth)))
    rows = rows.assign(context=context.name, request=number).merge(
        context.items[["item_id", "title"]], on="item_id", how="left"
    )
    rows = rows.assign(user_id=context.user_ids[number])[COLUMNS]
    if context.gains is not None:
        start, stop = context.truth.indptr[number : number + 2]
        gains = pd.Series(context.gains[start:stop], ids.take(context.truth.indices[start:stop]))
        rows["gain"] = rows.item_id.map(gains).where(rows.part == TRUTH).astype(float)
    return rows
