"""These functions make the small plain tables of the report's later sections."""

import pandas as pd

from recsys.metrics.measure import left_out_notes
from recsys.metrics.rating import RATING
from recsys.metrics.registry import Metric, declared
from recsys.personalize.service_metrics import caption
from recsys.ranking.layouts import PAGE, TOP
from recsys.report.findings import Findings
from recsys.text import percent


def contexts(found: Findings) -> pd.DataFrame:
    rows = pd.DataFrame.from_dict(found.contexts, orient="index").drop(columns="shelves")
    for share in ("truth_outside_catalogue", "truth_on_no_shelf"):
        rows[share] = rows[share].map(percent)
    return rows.rename(columns=found.backtest.truths[0].heading).reset_index(names="context")


def rejections(found: Findings) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give the commonest reasons, and a sample of rows that takes each reason in turn."""
    rows = found.ingestion.rejected.frame()
    groups = rows.groupby(["table", "reason"], observed=True)
    reasons = groups.size().sort_values(ascending=False).reset_index(name="rows")
    turns = rows.assign(turn=groups.cumcount())
    turns = turns.sort_values(["turn", "fault"], ascending=[True, False], kind="stable")
    return reasons, turns.drop(columns=["turn", "fault"])


def validation(found: Findings) -> pd.DataFrame:
    """List the checks of the data, with those that did not pass first."""
    rows = found.validation.validation.frame()
    rows = rows.sort_values("status", key=lambda status: status == "passed", kind="stable")
    return rows[["status", *rows.columns.drop("status")]]


def left_out(found: Findings) -> list[str]:
    measured = found.backtest.measurements
    return left_out_notes(dict(pair for one in measured for pair in one.left_out.items()))


def glossary(found: Findings) -> list[Metric]:
    """List the metrics that this run has, each once whatever its cut-offs."""
    names = {name for layout in (TOP, PAGE, RATING) for name in found.estimates.names(layout)}
    usual = [name for name in declared(found.study.own_metrics) if name in names]
    return [found.metric(name) for name in dict.fromkeys([found.study.metric, *usual])]


def sized_tests(rows: pd.DataFrame) -> pd.DataFrame:
    """Make a row for each length of an A/B test, and a column for likes and for any value."""
    table = rows[rows.outcome == "likes"][["weeks", "users"]].reset_index(drop=True)
    for outcome, some in rows.groupby("outcome"):
        gains = [
            percent(one, sign=True) if one >= 0 else "too few users" for one in some.smallest_change
        ]
        table[f"smallest gain in {outcome}"] = gains
    return table


def service_metrics(rows: pd.DataFrame) -> tuple[str, pd.DataFrame] | None:
    """Give the sentence that must stand over Amazon Personalize's own numbers, and the numbers."""
    if rows.empty:
        return None
    return caption(rows), rows[["model", "context", "metric", "value"]]
