"""Time the slate on made-up impressions: `python benchmarks/slates.py ROWS ITEMS [MODELS]`.

It prints the seconds of each step. Ordering slates should cost far less than ranking the catalogue.
"""

import sys
import time

import numpy as np
import pandas as pd

import recsys

SLATE, DAYS, SLATES_PER_USER = 10, 70, 10


def impressions(rows: int, items: int) -> pd.DataFrame:
    rng, slates = np.random.default_rng(0), rows // SLATE
    user = rng.integers(slates // SLATES_PER_USER, size=slates).repeat(SLATE)
    seconds = np.sort(rng.integers(DAYS * 86_400, size=slates)).repeat(SLATE)
    item, position = (rng.random(len(user)) ** 3 * items).astype(int), np.arange(len(user)) % SLATE
    chance = np.where(item % 5 == user % 5, 0.4, 0.05) / (1 + position / 3)
    return pd.DataFrame(
        {
            "user_id": user,
            "item_id": item,
            "timestamp": pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, unit="s"),
            "position": position + 1,
            "clicked": rng.random(len(user)) < chance,
        }
    )


def lap(name: str, since: list[float]) -> None:
    now = [time.perf_counter(), time.process_time()]
    print(f"{name}: {now[0] - since[0]:.1f} s, and {now[1] - since[1]:.1f} s of CPU")
    since[:] = now


def main(rows: str = "10000000", items: str = "1000000", models: str = "") -> None:
    frame = impressions(int(rows), int(items))
    since = [time.perf_counter(), time.process_time()]
    log = recsys.log_from_frames(frame)
    lap(f"reading {len(frame):,} rows", since)
    (context,) = recsys.contexts(log, {"pivots": "2024-03-04", "window": "7d"}, surface="slate")
    lap(f"{len(context.requests):,} slates among {context.past.catalogue_size:,} items", since)
    for model in (models or "as_shown,most_liked,random,again,item_knn,als").split(","):
        lists = recsys.recommend(model, context)
        lap(model, since)
    lap(f"measuring (auc {lists.metrics().auc.mean():.3f})", since)


if __name__ == "__main__":
    main(*sys.argv[1:])
