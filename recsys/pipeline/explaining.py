"""`explain` tells where, and for whom, one model of a finished run differs from another."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recsys.analysis import shares
from recsys.analysis.typical_requests import LIST, describe
from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.metrics.reference import Reference
from recsys.metrics.registry import metric_named
from recsys.metrics.shown import Shown
from recsys.pipeline.record import Record
from recsys.ranking.layouts import TOP
from recsys.ranking.lists import Lists
from recsys.report.explanation import Explanation
from recsys.splits.context import Context
from recsys.statistics.comparisons import sign_of
from recsys.statistics.losses import UserValues, paired_verdicts, user_values
from recsys.surfaces import surface_named
from recsys.surfaces.requests import KEYS

SIDES = ["ours", "theirs"]


def explain(
    record: Record,
    model: str,
    against: str | None = None,
    user: str | None = None,
    metric: str | None = None,
    examples: int = 3,
) -> Explanation:
    """Compare two models. The defaults are the baseline and the study's metric."""
    study = record.study
    pair, metric = (model, against or str(study.baseline)), metric or study.metric
    _check(record, pair, metric)
    if examples < 0:
        raise InputError("examples must be 0 or more.")
    sign = sign_of(metric, study.own_metrics) or 1
    sums, shown = list[pd.DataFrame](), list[pd.DataFrame]()
    both = [_measured(record, label, metric) for label in pair]
    for name, build in record.contexts.items():
        values = _values([one[name] for one in both], user)
        if values.empty:
            continue
        context = build()
        lists = [_top(record, context, label) for label in pair]
        if not user:
            sums += _sums(record, context, lists, values, metric)
        gains = values.assign(gain=sign * (values.ours - values.theirs))
        chosen = _extremes(gains, examples, user)
        shown += [_request(context, row, pair, lists) for row in chosen.itertuples()]
    if not (shown or sums):
        raise InputError(
            f"{'That user is in no request that' if user else 'No request'} has {metric}."
        )
    requests, by_request = (
        _most_telling(shown, examples, user),
        surface_named(study.surface).in_window,
    )
    if user:
        return Explanation(*pair, metric, None, pd.DataFrame(), requests, by_request)
    dated = study.split.kind == "temporal"
    overall = paired_verdicts({model: both}, metric, dated, study.own_metrics).iloc[0]
    return Explanation(*pair, metric, overall, shares.shares(pd.concat(sums)), requests, by_request)


def _check(record: Record, pair: tuple[str, str], metric: str) -> None:
    for label in pair:
        if label not in record.models:
            raise InputError(
                f'The run has no results of "{label}". {nearest(label, record.models)}'
            )
    if pair[0] == pair[1]:
        raise InputError(
            f'Name another model to set "{pair[0]}" against: {", ".join(record.models)}.'
        )
    tables = (record.tables("measure", name, pair[0])[TOP] for name in record.contexts)
    measured = [*dict.fromkeys(name for table in tables for name in table.columns[1:])]
    if metric not in measured or metric in KEYS:
        raise InputError(f'The run has no "{metric}" for each request. {nearest(metric, measured)}')


def _measured(record: Record, model: str, metric: str) -> UserValues:
    tables = {name: record.tables("measure", name, model)[TOP] for name in record.contexts}
    return {name: user_values(table, metric) for name, table in tables.items()}


def _values(both: list[pd.Series], user: str | None) -> pd.DataFrame:
    """Give both models' values, by the request's number, for the requests that have both."""
    values = pd.DataFrame({side: one.to_numpy() for side, one in zip(SIDES, both, strict=True)})
    return (values[both[0].index.get_level_values("user_id") == user] if user else values).dropna()


def _top(record: Record, context: Context, model: str) -> np.ndarray:
    tables, layouts = record.tables("recommend", context.name, model), record.study.layouts
    stored = tables["lists"].arrow(), tables["users"].arrow()
    return Lists.from_tables(
        *stored, context.items.item_id, layouts.top, layouts.page(context.past)
    ).top


def _sums(
    record: Record, context: Context, lists: list[np.ndarray], values: pd.DataFrame, metric: str
) -> Iterator[pd.DataFrame]:
    segments = record.tables("split", context.name, None)["segments"].frame()
    yield shares.by_segment(context.name, segments, values)
    k = metric_named(metric, record.study.own_metrics).cutoff or record.study.layouts.top
    reference = Reference.of(context)
    ours, theirs = (Shown(reference, top[:, :k].copy(), k) for top in lists)
    yield shares.by_item(metric.partition("@")[0], ours, theirs, values)


def _extremes(rows: pd.DataFrame, count: int, user: str | None) -> pd.DataFrame:
    """Pick the rows that lost most, then those that won most. One person's ties count too."""
    ordered = rows.sort_values("gain", kind="stable")
    lost = ordered[ordered.gain < 0]
    won = ordered[ordered.gain >= 0 if user else ordered.gain > 0]
    return pd.concat([lost[:count], won[::-1][:count]])


def _request(
    context: Context, row: tuple, pair: tuple[str, str], lists: list[np.ndarray]
) -> pd.DataFrame:
    number, ours, theirs, gain = row
    tops = (top[number][top[number] >= 0] for top in lists)
    listed = pd.concat(
        pd.DataFrame(
            {
                "model": label,
                "rank": np.arange(len(top)) + 1,
                "item_id": context.items.item_id.array.take(top),
            }
        )
        for label, top in zip(pair, tops, strict=True)
    )
    rows = describe(context, number, listed)
    value = rows.model.map(dict(zip(pair, (ours, theirs), strict=True))).where(rows.part == LIST)
    return rows.assign(value=value, gain=gain)


def _most_telling(shown: list[pd.DataFrame], count: int, user: str | None) -> pd.DataFrame:
    gains = pd.DataFrame({"gain": [one.gain.iloc[0] for one in shown]}, dtype=float)
    chosen = [shown[at] for at in _extremes(gains, count, user).index]
    return pd.concat(chosen, ignore_index=True) if chosen else pd.DataFrame()
