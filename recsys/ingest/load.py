"""From a source's files to a log, with an account of every row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from recsys.errors import InputError
from recsys.ids import rows_of
from recsys.ingest.columns.clues import is_of_something_else, names_a_time
from recsys.ingest.columns.table import Origin, SourceTable
from recsys.ingest.columns.values import with_worth
from recsys.ingest.files.formats.parquet import stated_zone
from recsys.ingest.source import Source
from recsys.ingest.tables.account import category_from_genres, type_mix, who_is_sampled
from recsys.ingest.tables.advice import could_set
from recsys.ingest.tables.assembly import assemble
from recsys.ingest.tables.availability import matched, read_availability
from recsys.ingest.tables.catalogue import expect_named, read_items
from recsys.ingest.tables.events import GUEST, RawEvents, read_events
from recsys.ingest.tables.likes import SCALES, ask_about_zero, expect_a_like, infer_scale
from recsys.ingest.tables.rejects import FEW, describe, refuse_if_too_many
from recsys.ingest.tables.side_tables import SideTable, read_links, read_users
from recsys.log import DAY, HOUR, Log

CLOCK_SLACK = HOUR // 12
"""How far ahead of this machine's clock another machine's may run."""
MANY_DUPLICATES = 0.25
_SIDE_TABLES = {
    "items": read_items,
    "users": read_users,
    "links": read_links,
    "availability": read_availability,
}


@dataclass(frozen=True)
class RowBalance:
    """Rows in = rows kept + duplicates + rows rejected + rows outside the sample."""

    rows_in: int
    kept: int
    duplicates: int
    rejected: int
    unsampled: int = 0

    def __str__(self) -> str:
        return (
            f"{self.rows_in:,} rows in = {self.kept:,} kept + {self.duplicates:,} duplicates "
            f"+ {self.rejected:,} rejected"
        ) + f" + {self.unsampled:,} outside the sample" * (self.unsampled > 0)


@dataclass(frozen=True)
class Ingested:
    log: Log
    """From `ingest_tables`, its like index is not set yet."""
    rejected: pd.DataFrame
    """`table`, `file`, `row`, `reason`, and `fault`: false for guests and filtered rows."""
    balance: RowBalance
    """Of the events."""
    scale: str | None
    """The name of the scores' scale; None if there are none, or if any number is a score."""
    columns: dict[str, str]
    """The header that each role of the events was read from."""
    notes: list[str]
    holds: tuple[int, int]
    """The clock times [from, until) at which the same files give this result."""
    advice: Sequence[str] = ()
    """What a study that sets no value, weights or target could set."""


def ingest_tables(
    tables: Mapping[str, Sequence[Origin]],
    source: Source,
    any_score: bool,
    now: int,
    guest_sessions: bool = False,
) -> Ingested:
    """`any_score` is true if the study sets `like_above`. `now` is the clock, in nanoseconds."""
    first = tables["events"][0]
    if source.timezone is None and isinstance(first, Path) and (zone := stated_zone(first)):
        source = source.model_copy(update={"timezone": zone})
    raw = read_events(
        tables["events"], tables.get("held_out", ()), source, any_score, guest_sessions
    )
    holds = _reject_future(raw, now)
    scale = _resolve_scale(raw, source, any_score)
    refuse_if_too_many(raw.rows, source.max_rejected, raw.time if raw.timed else None)
    rejected, usable = raw.rows.rejected(), int(np.count_nonzero(raw.rows.kept))
    if not usable:
        nobody = "The sample holds nobody. Raise source.sample." * (raw.rows.unsampled > 0)
        cause = f"{describe(rejected)} {nobody}".strip() or "It has a header and no rows."
        if raw.session and GUEST in set(rejected.reason):
            cause += " Set source.columns.user_id to none to take each session for a user."
        raise InputError(f"{raw.rows.table.name}: no event is left to evaluate on. {cause}")
    side = {
        name: read(tables[name], source, raw.rows.table)
        for name, read in _SIDE_TABLES.items()
        if tables.get(name)
    }
    for table in side.values():
        refuse_if_too_many(table.rows, source.max_rejected)
    if source.extra_columns.items and "items" not in side:
        raise InputError("source.extra_columns.items needs a catalogue. Name it in source.items.")
    holders = [raw.rows.table, *([side["items"].rows.table] if "items" in side else [])]
    expect_named(source, holders)
    account = [
        *who_is_sampled(source.sample, "links" in side),
        raw.rows.table.account(),
        *type_mix(raw),
    ]
    account += category_from_genres(side["items"].frame, raw) if "items" in side else []
    log = with_worth(assemble(raw, _frames(side, raw), source.zone), source, raw.notes)
    kept = len(log.events)
    balance = RowBalance(raw.rows.count, kept, usable - kept, len(rejected), raw.rows.unsampled)
    rejected = _together([rejected, *(table.rows.rejected() for table in side.values())])
    notes = [*account, *raw.notes, *(note for table in side.values() for note in table.notes)]
    headers = {role: name for role, name in raw.rows.table.headers.items() if role.isidentifier()}
    notes += _doubt_duplicates(log, balance, raw.rows.table, source)
    if "items" in side:
        notes += _uncatalogued(log, side["items"].frame.item_id)
    if len(rejected):
        notes.append(f"Rejected rows. {describe(rejected)}")
    advice = could_set(log, raw.rows.table, source)
    return Ingested(log, rejected, balance, scale, headers, notes, holds, advice)


def _frames(side: dict[str, SideTable], raw: RawEvents) -> dict[str, pd.DataFrame]:
    """An item's own rows of availability take the place of its dates in the catalogue."""
    frames = {name: table.frame for name, table in side.items()}
    if given := side.get("availability"):
        users = pd.DataFrame({"user_id": raw.user.values.to_pandas()})
        users = users.merge(frames["users"], how="outer") if "users" in frames else users
        frames["availability"] = matched(given, raw.item.values.to_pandas(), users)
    if (items := side.get("items")) is None:
        return frames
    if items.releases is not None and len(items.releases):
        frames["releases"] = items.releases
    if (dates := items.availability) is not None:
        own = frames.get("availability", dates[:0])
        others = dates[rows_of(dates.item_id, own.item_id.drop_duplicates()) < 0]
        frames["availability"] = pd.concat(
            [own, others.reindex(columns=own.columns, fill_value="")]
        )
    return frames


def _reject_future(raw: RawEvents, now: int) -> tuple[int, int]:
    future, kept = raw.time > now + CLOCK_SLACK, raw.rows.kept
    raw.rows.reject(future, "time in the future")
    latest = raw.time.max(where=kept & ~future, initial=0)
    soonest = raw.time.min(where=kept & future, initial=np.iinfo(np.int64).max)
    return int(latest) - CLOCK_SLACK, int(soonest) - CLOCK_SLACK


def _resolve_scale(raw: RawEvents, source: Source, any_score: bool) -> str | None:
    scored = raw.rows.kept & ~np.isnan(raw.score)
    if not scored.any() or (any_score and source.scale is None):
        return None
    scores, place = raw.score if scored.all() else raw.score[scored], raw.rows.table.place("rating")
    scale = SCALES[source.scale] if source.scale else infer_scale(scores, place)
    if not any_score:
        expect_a_like(scores, scale, place)
    if source.zero_score is None:
        ask_about_zero(scores, scale, place)
    raw.rows.reject(scored & ~scale.holds(raw.score), "score off the scale")
    return scale.name


def _together(frames: list[pd.DataFrame]) -> pd.DataFrame:
    frames = [frame for frame in frames if len(frame)] or frames[:1]
    joined = pd.concat(frames, ignore_index=True)
    return joined.astype(dict.fromkeys(("table", "file", "reason"), "category"))


def _doubt_duplicates(
    log: Log, balance: RowBalance, table: SourceTable, source: Source
) -> list[str]:
    """Where times are whole days, many equal rows suggest that another column has the rest."""
    count = balance.rows_in - balance.unsampled
    if not log.timed or balance.duplicates < max(FEW, MANY_DUPLICATES * count):
        return []
    time = log.events.time
    by_day = np.count_nonzero(np.diff(time)) <= (time[-1] - time[0] + HOUR) // DAY
    finer = [name for name in table.unused if names_a_time(name) and not is_of_something_else(name)]
    said = f"{table.name}: {balance.duplicates / count:.0%} of the rows are duplicates"
    if by_day and finer and not source.columns.timestamp:
        raise InputError(
            f'{said} by "{table.headers["timestamp"]}", and "{finer[0]}" may tell them apart. '
            "Name the column that is the time in source.columns.timestamp."
        )
    return [f"{said}. Unless files overlap, check the columns of the user, the item and the time."]


def _uncatalogued(log: Log, listed: pd.Series) -> list[str]:
    if len(listed) == len(log.items):
        return []
    missing = rows_of(log.items.item_id, listed) < 0
    return [
        f"{missing.sum():,} items with {missing[log.events.item].mean():.1%} of the events, "
        f'such as "{log.items.item_id[missing].iloc[0]}", are not in the catalogue, so they have '
        "no genres or dates. Check that both files write ids in the same way."
    ]
