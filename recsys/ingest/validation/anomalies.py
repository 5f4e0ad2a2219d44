"""This module warns of what is valid and can still spoil an evaluation."""

import numpy as np
import pandas as pd

from recsys.ingest.columns.times import local_to_utc
from recsys.ingest.locations import DATA_SETS
from recsys.ingest.source import Source
from recsys.log import DAY, Events, Kind, Log, local_time

COLLAPSED, DOUBLED = 0.4, 1.9
"""A day's volume is odd below the first multiple of the usual one, or from the second on."""
BUSY_DAY = 20
"""With fewer events a day, chance alone halves and doubles the volume."""
BULK_EVENTS, BULK_FACTOR = 50, 20
"""A bulk import has this many events at one instant, and this many times the usual number."""
FEW_BUYERS = 5
RECENT_DAYS = 365
FEW_LIKES = 0.01


def anomalies(log: Log) -> list[str]:
    """Give all the warnings that follow from the log alone."""
    events = log.events
    time = events.time[~events.undated] if events.undated.any() else events.time
    notes, periods = [], log.availability
    likes = np.count_nonzero(events.like)
    if likes < FEW_LIKES * len(events) and not events.has("position"):  # Clicks are rare.
        notes.append(f"Only {likes:,} of {len(events):,} events are likes. Check like_above.")
    if len(never := periods.item[periods.end <= periods.start].unique()):
        notes.append(
            f"{len(never):,} items stop being available before they start, such as "
            f'"{log.items.item_id.iloc[never[0]]}".'
        )
    if len(log.users) < 2:
        notes.append("The log has a single user. Check source.columns.user_id.")
    if log.timed and len(time):
        # A missing time is often stored as 0, and a wrong unit lands near it.
        if early := np.searchsorted(time, 365 * DAY):
            notes.append(f"{early:,} events are from before 1971. Check source.date_format.")
        notes += [*_odd_days(time, log.timezone), *_bulk_imports(log, time)]
    return notes


def staleness(last_event: int, now: int, source: Source, zone: str) -> list[str]:
    """Warn if the last event is old. This depends on the clock, so no stored stage may hold it."""
    days = 0 if source.events in DATA_SETS else source.stale_after_days
    if not days or now - last_event <= days * DAY:
        return []
    return [
        f"The log is stale: its last event is of {local_time(last_event, zone):%Y-%m-%d}, "
        f"{(now - last_event) // DAY:,} days ago. Check its export or, if it is not "
        "meant to be live, set source.stale_after_days to 0."
    ]


def daily_counts(time: np.ndarray, zone: str) -> pd.Series:
    """Count sorted times by calendar day in `zone`, from the first day to the last."""
    first, last = (local_time(time[at], zone).date() for at in (0, -1))
    days = pd.date_range(first, last, unit="ns")
    starts = np.searchsorted(time, local_to_utc(days.asi8, zone))
    return pd.Series(np.diff(starts, append=len(time)), days)


def _odd_days(time: np.ndarray, zone: str) -> list[str]:
    """Warn of days unlike both the fortnight before and their weekday, as Sundays may be quiet."""
    counts = daily_counts(time, zone)
    usual = counts.rolling(14, min_periods=3).median().shift()
    weekday = counts.shift(7).fillna(usual)
    # Older days are hardly ever in a test window.
    recent = np.arange(len(counts))[::-1] < max(RECENT_DAYS, len(counts) / 3)
    ended = counts.index < counts.index[-1]
    odd = {
        "collapses": (counts < COLLAPSED * np.minimum(usual, weekday)) & ended,
        "doubles": counts >= DOUBLED * np.maximum(usual, weekday),
    }
    notes = []
    for verb, days in odd.items():
        if len(found := counts.index[days & recent & (usual >= BUSY_DAY)]):
            day = found[-1]
            others = f" and on {len(found) - 1:,} earlier days" if len(found) > 1 else ""
            notes.append(
                f"The volume {verb} on {day:%Y-%m-%d} ({counts[day]:,} events, against a usual "
                f"{usual[day]:,.0f}){others}. A test window there may not be typical."
            )
    return notes


def _are_orders(events: Events) -> bool:
    """Tell orders from imports: a few customers may buy hundreds of things, but not score them."""
    unscored = bool((events.kind == Kind.INTERACTION).all())
    return unscored and len(np.unique(events.user)) <= FEW_BUYERS


def _bulk_imports(log: Log, time: np.ndarray) -> list[str]:
    """Warn of crowded instants. Baskets and whole days share instants, so the bar is relative."""
    instants = np.count_nonzero(time[1:] != time[:-1]) + 1
    crowded = np.unique(time[BULK_EVENTS - 1 :][time[BULK_EVENTS - 1 :] == time[: 1 - BULK_EVENTS]])
    sizes = np.searchsorted(time, crowded, "right") - np.searchsorted(time, crowded)
    usual = (len(time) - sizes.max(initial=0)) / max(instants - 1, 1)
    odd = sizes >= BULK_FACTOR * usual
    odd[odd] = [not _are_orders(log.events.between(at, at + 1)) for at in crowded[odd]]
    if not odd.any():
        return []
    bursts, largest = sizes[odd], local_time(crowded[odd][sizes[odd].argmax()], log.timezone)
    return [
        f"{bursts.sum():,} events come in bursts at one instant, as bulk imports do: the largest "
        f"has {bursts.max():,} at {largest:%Y-%m-%d %H:%M:%S}. "
        "Their times may not be when people acted."
    ]
