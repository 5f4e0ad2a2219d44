"""`explain` tells where, and for whom, one model of a finished run differs from another."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from recsys.analysis import shares
from recsys.analysis.typical_requests import LIST, describe
from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.history.protocol import study_of
from recsys.log import HOUR, Log, no_availability, no_releases
from recsys.metrics.reference import Reference
from recsys.metrics.registry import metric_named
from recsys.metrics.shown import Shown
from recsys.pipeline.stage import Result
from recsys.pipeline.stages.backtest import Backtest
from recsys.pipeline.stages.plan import PlannedStudy
from recsys.pipeline.stages.read import Ingestion
from recsys.ranking.layouts import TOP
from recsys.ranking.lists import Lists
from recsys.report.explanation import Explanation
from recsys.splits.context import Context
from recsys.splits.split import Plan
from recsys.statistics.comparisons import sign_of
from recsys.statistics.matched_pairs import UserValues, paired_verdicts, user_values
from recsys.store.runs import Run
from recsys.store.tables import Table
from recsys.store.views import RunTables
from recsys.store.workspace import Workspace
from recsys.study import Study
from recsys.surfaces import surface_named
from recsys.surfaces.requests import KEYS


@dataclass(frozen=True, eq=False)
class RunOutputs:
    """These are the outputs that a finished run has kept for each context and model."""

    study: Study
    models: list[str]
    """These are the labels of the models that have results."""
    contexts: Mapping[str, Callable[[], Context]]
    tables: Callable[[str, str, str | None], dict[str, Table]]
    """This gives the tables of a stage, given its name, a context and a model."""

    @classmethod
    def in_memory(cls, planned: PlannedStudy, backtest: Backtest) -> Self:
        stages: dict[str, Sequence[Result]] = {
            "split": backtest.truths,
            "recommend": backtest.lists,
            "measure": backtest.measurements,
        }
        kept = {
            (name, one.context, one.model): one for name, some in stages.items() for one in some
        }
        contexts = {one.name: one.build for one in planned.contexts}
        return cls(planned.study, backtest.models, contexts, lambda *key: kept[key].tables)

    @classmethod
    def stored(cls, workspace: Workspace, run: Run) -> Self:
        """Contexts are made again from the stored log. Nothing is fitted."""
        manifest = run.manifest()
        tables, study = RunTables(workspace, run), study_of(manifest)
        plan = Plan.model_validate(tables.stage("plan").facts["plan"])
        log = cache(partial(_log, tables))

        def context(name: str) -> Context:
            (cut,) = (one for one in plan.cuts if one.name == name)
            made = study.split.context(study.scope.of(log()), cut, plan.repeats)
            if made.truth.nnz != manifest["contexts"][name]["truth_pairs"]:
                raise InputError(
                    f"Run {run.id} is of an earlier version, whose truth differs. Evaluate again."
                )
            return made

        contexts = {name: partial(context, name) for name in manifest["contexts"]}
        models = list(run.frame("metrics").model.unique())
        return cls(study, models, contexts, lambda *key: tables.stage(*key).tables)


def _log(tables: RunTables) -> Log:
    """Version 0.1.0 stored less of a log."""
    lacking = {"availability": Table(no_availability()), "releases": Table(no_releases())}
    usual = {"catalogued": None, "extras": None, "anonymous": False, "session_gap": HOUR // 2}
    plain = {"event_types": [], "graded": False, "advice": []}
    stage = tables.stage("ingest")
    parts: dict[str, Any] = lacking | usual | plain | stage.facts | stage.tables
    ingestion = Ingestion.model_construct(**parts)
    return ingestion.log(tables.stage("likes").tables["likes"].arrays()["like"])


SIDES = ["ours", "theirs"]


def explain(
    record: RunOutputs,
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


def _check(record: RunOutputs, pair: tuple[str, str], metric: str) -> None:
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


def _measured(record: RunOutputs, model: str, metric: str) -> UserValues:
    tables = {name: record.tables("measure", name, model)[TOP] for name in record.contexts}
    return {name: user_values(table, metric) for name, table in tables.items()}


def _values(both: list[pd.Series], user: str | None) -> pd.DataFrame:
    """Give both models' values, by the request's number, for the requests that have both."""
    values = pd.DataFrame({side: one.to_numpy() for side, one in zip(SIDES, both, strict=True)})
    return (values[both[0].index.get_level_values("user_id") == user] if user else values).dropna()


def _top(record: RunOutputs, context: Context, model: str) -> np.ndarray:
    tables, layouts = record.tables("recommend", context.name, model), record.study.layouts
    stored = tables["lists"].arrow(), tables["users"].arrow()
    return Lists.from_tables(
        *stored, context.items.item_id, layouts.top, layouts.page(context.past)
    ).top


def _sums(
    record: RunOutputs, context: Context, lists: list[np.ndarray], values: pd.DataFrame, metric: str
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
