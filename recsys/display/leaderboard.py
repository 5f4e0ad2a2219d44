"""The leaderboard sets the models side by side, best first, for a terminal or an artifact."""

from collections.abc import Mapping

import pandas as pd
from rich.cells import cell_len

from recsys.display.estimates import Estimates
from recsys.display.formatting import fit
from recsys.metrics.measure import EVERYONE
from recsys.metrics.registry import OwnDeclarations
from recsys.ranking.lists import TOP
from recsys.statistics.comparisons import sign_of
from recsys.statistics.headline import MUCH_FALLBACK
from recsys.statistics.summary import POOLED, rows_with
from recsys.text import MISSING, printable

COLUMNS = ["ndcg", "auc", "hit_ratio", "recall", "coverage", "fit_seconds"]
FALLBACK = "fallback_share"
_GAP, _ESSENTIAL, _SHORTEST_LABEL = 2, 4, 12


def leaderboard(
    metrics: pd.DataFrame,
    metric: str,
    own: OwnDeclarations = (),
    fallback: Mapping[str, float] = {},
) -> pd.DataFrame:
    """Make a row for each model, best first. A metric that no model has gets no column.

    The shares of `fallback` come last or, if one of them is large, before the other metrics.
    """
    pooled = rows_with(metrics, context=POOLED, segment=EVERYONE, layout=TOP)
    board = pooled.pivot(index="model", columns="metric", values="value")
    others = [name for name in COLUMNS if name in board and name != metric]
    board = board.reindex(metrics.model.unique()).reindex(columns=[metric, *others])
    if fallback:
        place = 1 if max(fallback.values()) >= MUCH_FALLBACK else board.shape[1]
        board.insert(place, FALLBACK, board.index.map(fallback))
    lowest_first = sign_of(metric, own) < 0
    return board.sort_values(metric, ascending=lowest_first, kind="stable").reset_index()


def with_verdicts(
    metrics: pd.DataFrame,
    comparisons: pd.DataFrame,
    metric: str,
    baseline: str | None,
    own: OwnDeclarations = (),
    fallback: Mapping[str, float] = {},
) -> pd.DataFrame:
    """Make the leaderboard, with the deciding metric's interval and each model's verdict."""
    board = leaderboard(metrics, metric, own, fallback)
    estimates = Estimates(
        rows_with(metrics, metric=metric), rows_with(comparisons, metric=metric), ""
    )
    verdicts = [
        "baseline" if one == baseline else estimates.against_baseline(one, metric)
        for one in board.model
    ]
    board.insert(2, "95% interval", [_interval(estimates, model, metric) for model in board.model])
    board.insert(3, "vs baseline", verdicts)
    return board


def fitted(board: pd.DataFrame, width: int) -> pd.DataFrame:
    """Drop the last columns, then shorten the labels, until the board fits a terminal."""
    printed = board.map(
        lambda value: f"{value:.4f}" if isinstance(value, float) else printable(value)
    )
    widths = pd.Series([max(map(cell_len, [name, *printed[name]])) + _GAP for name in printed])
    essential = _ESSENTIAL + (FALLBACK in board and board[FALLBACK].max() >= MUCH_FALLBACK)
    kept = max(int((widths.cumsum() - _GAP <= width).sum()), essential)
    room = max(width - int(widths[1:kept].sum()), _SHORTEST_LABEL)
    return board.iloc[:, :kept].assign(model=[fit(label, room, cell_len) for label in board.model])


def _interval(estimates: Estimates, model: str, metric: str) -> str:
    estimate = estimates.get(model, metric)
    return (
        f"{estimate.low:.4f}–{estimate.high:.4f}" if estimate and estimate.has_interval else MISSING
    )
