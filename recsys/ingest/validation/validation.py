"""This module runs expectations on a log's events, items and users, and words the results."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import pandas as pd

from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.frames import STRING
from recsys.ingest.tables.likes import Scale
from recsys.ingest.validation.expectations import Expectation
from recsys.ingest.validation.suite import ExpectationResult, run_suites
from recsys.log import Kind, Log, instants

KINDS = [kind.name.lower() for kind in Kind]
_STATUS_ON_FAILURE: dict[Any, str] = {"stop": "failed", "warn": "warning"}
_COLUMNS = ["table", "column", "expectation", "parameters", "observed", "status"]
_GUARANTEES = [
    Expectation(expect="column_values_to_not_be_null", column="user_id"),
    Expectation(expect="column_values_to_not_be_null", column="item_id"),
    Expectation(expect="column_distinct_values_to_be_in_set", column="kind", value_set=KINDS),
    Expectation(expect="column_values_to_be_unique", table="items", column="item_id"),
    Expectation(expect="column_values_to_not_be_null", table="items", column="category"),
    Expectation(expect="column_values_to_be_unique", table="users", column="user_id"),
]


def validate(log: Log, checks: Sequence[Expectation]) -> pd.DataFrame:
    """Give one row for each check, whose `status` is passed, warning or failed."""
    if not checks:
        return pd.DataFrame(columns=_COLUMNS)
    named = {name for check in checks if check not in _GUARANTEES for name in check.columns}
    frames = {"events": _events(log, named), "items": _items(log), "users": log.users}
    arguments = [_arguments(check, frames[check.table]) for check in checks]
    outcomes = run_suites(frames, list(zip(checks, arguments, strict=True)))
    return pd.DataFrame(map(_row, checks, outcomes), columns=_COLUMNS)


def usual_checks(scale: Scale | None) -> list[Expectation]:
    """List what ingestion guarantees. What is valid and merely odd is left to `anomalies`."""
    bounds = {"min_value": scale.low, "max_value": scale.high} if scale else {}
    ends = [f"column_{end}_to_be_between" for end in ("min", "max") if scale]
    return [*_GUARANTEES, *(Expectation(expect=end, column="rating", **bounds) for end in ends)]


def failures(results: pd.DataFrame, status: str) -> list[str]:
    """Give a sentence for each result that has this status."""
    return [
        f"{row.table}: expected {' '.join(filter(None, [row.column, row.expectation]))}"
        f"{row.parameters and f' ({row.parameters})'}, and found {row.observed}."
        for row in results[results.status == status].itertuples()
    ]


def refuse_failures(results: pd.DataFrame) -> None:
    if failed := failures(results, "failed"):
        raise InputError(
            f"Validation failed. {' '.join(failed)} Mend the data, or give the expectation "
            "on_failure: warn."
        )


def _events(log: Log, named: set[str]) -> pd.DataFrame:
    """Give the events as a frame. Codes become text only in the `named` columns, to save memory."""
    events = log.events
    frame = pd.DataFrame(
        {
            "user_id": pd.Categorical.from_codes(events.user, log.users.user_id),
            "item_id": pd.Categorical.from_codes(events.item, log.items.item_id),
            "kind": pd.Categorical.from_codes(events.kind, KINDS),
            "rating": events.score,
            "like": events.like,
        },
        copy=False,
    )
    if log.timed:
        utc = pd.DatetimeIndex(events.time, dtype="datetime64[ns, UTC]", copy=False)
        frame["timestamp"] = pd.Series(utc, copy=False).dt.tz_convert(log.timezone)
    if events.has("value"):
        frame["value"] = events.value
    if log.event_types:
        frame["type"] = pd.Categorical.from_codes(events.type, log.event_types)
    if "category" in named:
        frame["category"] = log.items.category.array.take(events.item)
    as_text = named & {"user_id", "item_id", "kind", "type"} & {*frame}
    return frame.astype(dict.fromkeys(as_text, STRING))


def _items(log: Log) -> pd.DataFrame:
    """Give the items as a frame. Unknown text is null here, so that a check for nulls finds it."""
    items = log.items.replace({column: {"": None} for column in ("title", "genres", "text")})
    if len(log.availability):
        rows = log.availability.groupby("item")
        items["available_from"] = instants(rows.start.min())
        items["available_until"] = instants(rows.end.max())
    return items


def _arguments(check: Expectation, frame: pd.DataFrame) -> dict[str, Any]:
    """Give the check's own options, with values in the type of the column that they describe."""
    given = check.model_dump(exclude_none=True, exclude={"expect", "table", "on_failure"})
    for column in check.columns:
        if column not in frame:
            cure = nearest(column, list(frame))
            raise InputError(f'expectations: the {check.table} have no column "{column}". {cure}')
    if "pair" in check.expect and len(given.get("column_list", ())) == 2:
        given["column_A"], given["column_B"] = given.pop("column_list")
        given["ignore_row_if"] = "either_value_is_missing"
    dtype = frame[check.column].dtype if check.column else None
    try:
        for bound in ("min_value", "max_value"):
            if isinstance(given.get(bound), str):
                given[bound] = _typed(given[bound], dtype)
        if "value_set" in given:
            given["value_set"] = [_typed(value, dtype) for value in given["value_set"]]
    except ValueError as error:
        raise InputError(f"expectations: {check.expect} on {check.column}: {error}.") from None
    return given


def _typed(text: str, dtype: Any) -> Any:
    if pd.api.types.is_datetime64_any_dtype(dtype):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or getattr(dtype, "tz", None))
    return float(text) if pd.api.types.is_numeric_dtype(dtype) else text


def _row(check: Expectation, outcome: ExpectationResult) -> dict[str, str]:
    unlisted = {"expect", "table", "on_failure", "column", "column_list"}
    given = check.model_dump(exclude_none=True, exclude=unlisted)
    if check.column == "user_id" and check.value_set:
        given["value_set"] = f"of {len(check.value_set):,} ids"
    return {
        "table": check.table,
        "column": check.column or ", ".join(check.column_list or ()),
        "expectation": check.expect.removeprefix("column_").replace("_", " "),
        "parameters": ", ".join(f"{name} {_shown(value)}" for name, value in given.items()),
        "observed": outcome.observed,
        "status": "passed" if outcome.success else _STATUS_ON_FAILURE[check.on_failure],
    }


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return " | ".join(value[:20])
    return f"{value:g}" if isinstance(value, float) else str(value)
