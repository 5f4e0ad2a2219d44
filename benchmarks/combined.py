"""What a blend costs beyond its members, and a user's ranker among a million items.

LOG is a folder with interactions.parquet (scores from 1 to 10) and items.parquet.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from reference import last_weeks

import recsys
from recsys.library.calls import _on_log, _study
from recsys.pipeline.prepare import prepare
from recsys.pipeline.stage import Job
from recsys.pipeline.stages.backtest import recommend

RANKER = """
class Ranker:
    def fit(self, data): pass
    def score_requests(self, requests):
        return requests.candidates["rank"] % 7
"""


def timed_recommend(*arguments):
    wall, cpu = time.perf_counter(), time.process_time()
    result = recommend(*arguments)
    return result, np.array([time.perf_counter() - wall, time.process_time() - cpu])


def blend(folder):
    """Time whole stages, so that deeper lists and their decoding count against the blend."""
    models = ["als", "item_knn", {"name": "blend", "of": {"als": 1, "item_knn": 1}}]
    split = {"pivots": last_weeks(folder, 1), "window": "7d"}
    _, planned = prepare(Job(), *_on_log(_study(models, split=split), recsys.read_log(folder)))
    (context,), layouts = planned.contexts, planned.study.layouts
    *members, whole = (planned.model_in(context, one) for one in planned.study.models)
    context.load().past.liked.matrix  # noqa: B018
    deep = [timed_recommend(context, one, layouts, [], 100) for one in members]
    usual = [timed_recommend(context, one, layouts) for one in members]
    timed_recommend(
        context, whole, layouts, [lists for lists, _ in deep]
    )  # This loads its kernels.
    _, own = timed_recommend(context, whole, layouts, [lists for lists, _ in deep])
    theirs = sum(cost for _, cost in usual)
    deeper = sum(
        one.seconds["recommend_seconds"] - other.seconds["recommend_seconds"]
        for (one, _), (other, _) in zip(deep, usual, strict=True)
    )
    print(f"The members take {theirs[0]:.2f} s, and {theirs[1]:.2f} s of CPU.")
    print(f"The blend takes {own[0]:.2f} s, and {own[1]:.2f} s of CPU: {own[1] / theirs[1]:.1%}.")
    print(f"With {deeper:.2f} s for deeper lists, it costs {(own[0] + deeper) / theirs[0]:.1%}.")


def second_stage(users=2000, items=1_000_000):
    rng = np.random.default_rng(0)
    item = np.r_[np.arange(items), rng.integers(0, 2000, users)]
    days = pd.to_timedelta(np.arange(len(item)) // items, unit="D")
    events = {"user_id": np.arange(len(item)) % users, "item_id": item}
    log = recsys.log_from_frames(pd.DataFrame(events | {"timestamp": pd.Timestamp("2024") + days}))
    context = next(recsys.contexts(log, {"pivots": "2024-01-02", "window": "1d"}, repeats=False))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "ranker.py").write_text(RANKER)
        staged = {"name": "python", "path": f"{folder}/ranker.py:Ranker"}
        staged["candidates"] = {"from": "popular", "depth": 500}
        start = time.perf_counter()
        recsys.recommend(staged, context, members=["popular"])
    seconds = time.perf_counter() - start
    print(f"500 candidates of {items:,} items, for {len(context.users):,} users: {seconds:.1f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    blend(parser.parse_args().log)
    second_stage()
