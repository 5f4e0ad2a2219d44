"""This module picks a few real requests, and lists what each knew, its truth and its answers."""

import numpy as np
import pandas as pd

from recsys.frames import STRING
from recsys.splits.context import Context

COUNT = 6
EARLIER, SESSION, TRUTH, LIST = "earlier", "session", "truth", "list"
COLUMNS = ["context", "request", "user_id", "part", "model", "rank", "item_id", "title", "hit"]


def choose_typical(ease: np.ndarray, warm: np.ndarray) -> np.ndarray:
    """Pick the middle request of each equal part, from easy to hard, among warm ones if any."""
    pool = np.random.default_rng(0).permutation(np.flatnonzero(warm | ~warm.any()))
    ordered = pool[np.argsort(-ease[pool], kind="stable")]
    return np.array([part[len(part) // 2] for part in np.array_split(ordered, COUNT) if len(part)])


def describe(context: Context, number: int, lists: pd.DataFrame) -> pd.DataFrame:
    """Make a row for each item of each `part`. `lists` has the `model`, `rank` and `item_id`."""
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
    return rows.assign(user_id=context.user_ids[number])[COLUMNS]
