"""The models side by side, best first."""

import pandas as pd

from recsys.metrics.measure import EVERYONE
from recsys.metrics.registry import metric_named
from recsys.serving.layouts import TOP
from recsys.verdicts.summary import POOLED

COLUMNS = ["ndcg", "hit_ratio", "recall", "coverage", "fit_seconds"]


def leaderboard(metrics: pd.DataFrame, metric: str) -> pd.DataFrame:
    pooled = (metrics.context == POOLED) & (metrics.segment == EVERYONE) & (metrics.layout == TOP)
    board = metrics[pooled].pivot(index="model", columns="metric", values="value")
    board = board.sort_values(metric, ascending=metric_named(metric).better == "lower")
    return board[list(dict.fromkeys([metric, *COLUMNS]))].reset_index()
