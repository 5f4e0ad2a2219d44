"""`explain` tells where, and for whom, one model of a finished run differs from another."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from rich.cells import cell_len, set_cell_size

from recsys.analysis import shares
from recsys.analysis.typical_requests import EARLIER, LIST, SESSION, TRUTH, describe
from recsys.config.options import nearest
from recsys.display.formatting import fit, titles_of
from recsys.errors import InputError
from recsys.history.protocol import study_of
from recsys.log import HOUR, Log, no_availability, no_releases
from recsys.metrics.reference import Reference
from recsys.metrics.registry import metric_named
from recsys.metrics.shown import Shown
from recsys.pipeline.stage import Result
from recsys.pipeline.stages.backtest import Backtest
from recsys.pipeline.stages.plan import PlannedStudy
from recsys.pipeline.stages.read import IngestResult
from recsys.ranking.lists import TOP, Lists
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
from recsys.text import interval_text, number, printable

MOST_CAUSES, MOST_TITLES, FIRST_PLACES, TITLE_WIDTH = 3, 10, 10, 40
NOTABLE = 0.1
"""A group is named as a cause if its share of the difference passes its weight by this much."""
_PARTS = {EARLIER: "History", SESSION: "This session", TRUTH: "Truth"}


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """An explanation says where, and for whom, `model` differs from the model `against`."""

    model: str
    against: str
    metric: str
    overall: pd.Series | None
    """The series holds `before` (the other model's mean), `after`, `difference`, `low` and `high`.

    It is None if one user was asked about."""
    shares: pd.DataFrame
    """Each grouping (`by`) and `group` has its `weight` among the requests or their truth, its
    `part` of the difference, and that as a `share`. A grouping's parts add up to the difference."""
    requests: pd.DataFrame
    """The requests that lost and won most have a row for each item of each `part`."""
    by_request: bool
    """This is true if a user may have several requests in a context."""

    def __repr__(self) -> str:
        lines = [*self._summary(), *self._shares()]
        if len(self.requests):
            for _, rows in self.requests.groupby(["context", "request"], sort=False):
                lines += self._request(rows)
        return "\n".join(map(printable, lines)).strip()

    def _summary(self) -> Iterator[str]:
        if (row := self.overall) is None:
            return
        interval = f" ({interval_text(row.low, row.high)})"
        yield (
            f"{self.model} has {self.metric} {number(row.after)} and {self.against} has "
            f"{number(row.before)}: {number(row.difference, True)}{interval * pd.notna(row.low)}."
        )
        if row.low <= 0 <= row.high:
            yield "The difference may be chance, so read the parts: the shares of it mean little."
            return
        table = self.shares.assign(excess=self.shares.share - self.shares.weight)
        causes = table[(table.excess > NOTABLE) & (table.group != shares.REST)]
        causes = causes.sort_values("excess", ascending=False).drop_duplicates("by")
        for one in causes[:MOST_CAUSES].itertuples():
            where = f"where {one.by} is {one.group}, which weighs {one.weight:.0%}"
            yield f"{one.share:.0%} of that comes from {where}."
        if causes.empty:
            yield "It is spread evenly: no group makes much more of it than it weighs."

    def _shares(self) -> Iterator[str]:
        if self.shares.empty:
            return
        yield ""
        yield f"{'':<{TITLE_WIDTH + 2}}{'weight':>8}{'part':>12}{'share':>8}"
        for grouping, rows in self.shares.groupby("by", sort=False):
            yield str(grouping)
            for row in rows.itertuples():
                share = "" if pd.isna(row.share) else f"{row.share:z.0%}"
                yield f"  {_cell(str(row.group))}{row.weight:>8.0%}{row.part:>+12.5f}{share:>8}"

    def _request(self, rows: pd.DataFrame) -> Iterator[str]:
        first, names = rows.iloc[0], titles_of(rows)
        outcome = "lost" if first.gain < 0 else "won" if first.gain > 0 else "tied"
        asked = f", request {first.request}" if self.by_request else ""
        yield ""
        yield f"{self.model} {outcome} for user {first.user_id} at {first.context}{asked}"
        for part, heading in _PARTS.items():
            if len(items := names[rows.part == part]):
                more = f", and {len(items) - MOST_TITLES:,} more" * (len(items) > MOST_TITLES)
                latest = " | ".join(_cell(one).rstrip() for one in items[-MOST_TITLES:])
                yield f"  {heading}: {latest}{more}"
        cells = rows.hit.map({True: "* ", False: "  "}) + names.map(_cell)
        listed, pair = rows.assign(cell=cells)[rows.part == LIST], [self.model, self.against]
        if listed.empty:
            yield "  No item could be shown."
            return
        values = listed.groupby("model").value.first()
        headings = (f"  {_cell(f'{one}: {number(values[one])}')}" for one in pair)
        yield f"{'':6}{''.join(headings)}".rstrip()
        places = listed.pivot(index="rank", columns="model", values="cell").reindex(columns=pair)
        wanted = (places.index <= FIRST_PLACES) | listed.groupby("rank").hit.any()
        for rank, *both in places[wanted].fillna(f"  {_cell('')}").itertuples():
            yield f"{rank:>5} {''.join(both)}".rstrip()


def _cell(text: str) -> str:
    return set_cell_size(fit(printable(text), TITLE_WIDTH - 2, cell_len), TITLE_WIDTH)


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
            "split": backtest.splits,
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
        if study.pool_version != manifest.get("pool"):
            raise InputError(
                f"The file of pool.items has changed since run {run.id}. Evaluate again."
            )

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
    ingestion = IngestResult.model_construct(**parts)
    return ingestion.log(tables.stage("likes").tables["likes"].arrays()["like"])


SIDES = ["ours", "theirs"]


def explain(
    outputs: RunOutputs,
    model: str,
    against: str | None = None,
    user: str | None = None,
    metric: str | None = None,
    examples: int = 3,
) -> Explanation:
    """Compare two models. The defaults are the baseline and the study's metric."""
    study = outputs.study
    pair, metric = (model, against or str(study.baseline)), metric or study.metric
    _check(outputs, pair, metric)
    if examples < 0:
        raise InputError("examples must be 0 or more.")
    sign = sign_of(metric, study.own_metrics) or 1
    sums, shown = list[pd.DataFrame](), list[pd.DataFrame]()
    both = [_measured(outputs, label, metric) for label in pair]
    for name, build in outputs.contexts.items():
        values = _values([one[name] for one in both], user)
        if values.empty:
            continue
        context = build()
        lists = [_top(outputs, context, label) for label in pair]
        if not user:
            sums += _sums(outputs, context, lists, values, metric)
        gains = values.assign(gain=sign * (values.ours - values.theirs))
        chosen = _extremes(gains, examples, user)
        shown += [_request(context, row, pair, lists) for row in chosen.itertuples()]
    if not (shown or sums):
        raise InputError(
            f"{'That user is in no request that' if user else 'No request'} has {metric}."
        )
    requests = _most_telling(shown, examples, user)
    by_request = surface_named(study.surface).in_window
    if user:
        return Explanation(*pair, metric, None, pd.DataFrame(), requests, by_request)
    dated = study.split.kind == "temporal"
    overall = paired_verdicts({model: both}, metric, dated, study.own_metrics).iloc[0]
    return Explanation(*pair, metric, overall, shares.shares(pd.concat(sums)), requests, by_request)


def _check(outputs: RunOutputs, pair: tuple[str, str], metric: str) -> None:
    for label in pair:
        if label not in outputs.models:
            raise InputError(
                f'The run has no results of "{label}". {nearest(label, outputs.models)}'
            )
    if pair[0] == pair[1]:
        raise InputError(
            f'Name another model to set "{pair[0]}" against: {", ".join(outputs.models)}.'
        )
    tables = (outputs.tables("measure", name, pair[0])[TOP] for name in outputs.contexts)
    measured = [*dict.fromkeys(name for table in tables for name in table.columns[1:])]
    if metric not in measured or metric in KEYS:
        raise InputError(f'The run has no "{metric}" for each request. {nearest(metric, measured)}')


def _measured(outputs: RunOutputs, model: str, metric: str) -> UserValues:
    tables = {name: outputs.tables("measure", name, model)[TOP] for name in outputs.contexts}
    return {name: user_values(table, metric) for name, table in tables.items()}


def _values(both: list[pd.Series], user: str | None) -> pd.DataFrame:
    """Give both models' values, by the request's number, for the requests that have both."""
    values = pd.DataFrame({side: one.to_numpy() for side, one in zip(SIDES, both, strict=True)})
    return (values[both[0].index.get_level_values("user_id") == user] if user else values).dropna()


def _top(outputs: RunOutputs, context: Context, model: str) -> np.ndarray:
    tables, layouts = outputs.tables("recommend", context.name, model), outputs.study.layouts
    stored = tables["lists"].arrow(), tables["users"].arrow()
    return Lists.from_tables(
        *stored, context.items.item_id, layouts.top, layouts.page(context.past)
    ).top


def _sums(
    outputs: RunOutputs,
    context: Context,
    lists: list[np.ndarray],
    values: pd.DataFrame,
    metric: str,
) -> Iterator[pd.DataFrame]:
    segments = outputs.tables("split", context.name, None)["segments"].frame()
    yield shares.by_segment(context.name, segments, values)
    k = metric_named(metric, outputs.study.own_metrics).cutoff or outputs.study.layouts.top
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
    request, ours, theirs, gain = row
    tops = (top[request][top[request] >= 0] for top in lists)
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
    rows = describe(context, request, listed)
    value = rows.model.map(dict(zip(pair, (ours, theirs), strict=True))).where(rows.part == LIST)
    return rows.assign(value=value, gain=gain)


def _most_telling(shown: list[pd.DataFrame], count: int, user: str | None) -> pd.DataFrame:
    gains = pd.DataFrame({"gain": [one.gain.iloc[0] for one in shown]}, dtype=float)
    chosen = [shown[at] for at in _extremes(gains, count, user).index]
    return pd.concat(chosen, ignore_index=True) if chosen else pd.DataFrame()
