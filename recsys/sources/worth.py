"""What each event is worth, and what it weighs: `source.value` and `source.weights`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.log import Log
from recsys.sources.names import plain
from recsys.sources.rows import Rows
from recsys.sources.source import BY_SCORE, Source

LARGEST_VALUE = 1e15


def value_columns(source: Source) -> dict[str, str]:
    """The headers of the value's factors, each under a role that names the option."""
    named = source.value if isinstance(source.value, list) and source.value != BY_SCORE else []
    return {f"source.value {at}": name for at, name in enumerate(named)}


def read_values(rows: Rows, source: Source, notes: list[str]) -> np.ndarray | None:
    """The product of the value's columns. A row with a negative factor is a return."""
    table, roles = rows.table, value_columns(source)
    if not roles:
        return None
    value = np.ones(len(table))
    for role in roles:
        factor = table.numbers(role)
        rows.reject(np.isinf(factor), "unreadable value")
        rows.reject(factor < 0, "return (a negative value)", fault=False)
        np.multiply(value, factor, out=value, where=~np.isinf(factor))
    rows.reject(value > LARGEST_VALUE, "value too large to be real")
    if empty := np.count_nonzero(np.isnan(value) & rows.kept):
        notes.append(f"{table.name}: {empty:,} rows have an empty value, and are worth 0.")
    return np.nan_to_num(value, copy=False) + 0.0


def with_worth(log: Log, source: Source, notes: list[str]) -> Log:
    """What follows from the events' types and scores."""
    events, types = log.events, log.event_types
    if source.weights:
        weights = by_type(source.weights, types, 1, "source.weights")
        events = replace(events, weight=weights.astype(np.float32)[events.type])
    if isinstance(source.value, dict):
        values = by_type(source.value, types, np.nan, "source.value")
        if left := [name for name, one in zip(types, values, strict=False) if np.isnan(one)]:
            notes.append(f"source.value does not list {', '.join(left)}, so these are worth 0.")
        events = replace(events, value=np.nan_to_num(values)[events.type])
    if source.value == BY_SCORE and np.isnan(events.score).all():
        raise InputError(
            'source.value is "rating", and the log has no scores. Name their column in '
            "source.columns.rating, or name another column in source.value."
        )
    return replace(log, events=events, graded=source.value == BY_SCORE)


def by_type(
    given: Mapping[str, float], types: Sequence[str], default: float, option: str
) -> np.ndarray:
    """An option's value for each of a log's types, and then for an event with no type."""
    if not types:
        raise InputError(
            f"{option} names types of event, and the log has none. Name their column in "
            "source.columns.kind."
        )
    values, known = {_key(name): value for name, value in given.items()}, [*map(_key, types)]
    for name in given:
        if _key(name) not in known:
            raise InputError(
                f'{option}: no event that is kept has the type "{name}". {nearest(name, [*types])}'
            )
    return np.array([*(values.get(name, default) for name in known), default], np.float64)


def _key(name: str) -> str:
    return plain(name) or name.lower()
