"""Warnings about what is valid and still spoils an evaluation."""

import numpy as np
import pandas as pd

from recsys.ingest.datasets import DATA_SETS
from recsys.ingest.source import Source
from recsys.log import DAY, Events, Kind, Log, local_time

COLLAPSED, DOUBLED = 0.4, 1.9
BUSY_DAY = 20
"""With fewer events a day, chance alone halves and doubles the volume."""
BULK, BULK_FACTOR = 50, 20
FEW_BUYERS = 5
RECENT_DAYS = 365
FEW_LIKES = 0.01


def anomalies(log: Log) -> list[str]:
    events = log.events
    time = events.time[~events.undated] if events.undated.any() else events.time
    notes = [*_few_likes(events.like), *_never_available(log)]
    if len(log.users) < 2:
        notes.append("The log has a single user. Check source.columns.user_id.")
    if log.timed and len(time):
        notes += [*_early(time), *_odd_days(time, log.timezone), *_bulk(log, time)]
    return notes


def _few_likes(like: np.ndarray) -> list[str]:
    likes = np.count_nonzero(like)
    note = f"Only {likes:,} of {len(like):,} events are likes. Check like_above."
    return [note] if likes < FEW_LIKES * len(like) else []


def _never_available(log: Log) -> list[str]:
    rows = log.availability
    ids = log.items.item_id.iloc[rows.item[rows.end <= rows.start].unique()]
    note = f"{len(ids):,} items stop being available before they start, such as "
    return [f'{note}"{example}".' for example in ids[:1]]


def _early(time: np.ndarray) -> list[str]:
    """A missing time is often stored as 0, and an odd unit lands near it."""
    early = np.searchsorted(time, 365 * DAY)
    note = f"{early:,} events are from before 1971. Check source.date_format."
    return [note] if early else []


def staleness(last_event: int, now: int, source: Source, zone: str) -> list[str]:
    """Judged against the clock, so never part of a stored stage."""
    days = 0 if source.events in DATA_SETS else source.stale_after_days
    if not days or now - last_event <= days * DAY:
        return []
    return [
        f"The log is stale: its last event is of {local_time(last_event, zone):%Y-%m-%d}, "
        f"{(now - last_event) // DAY:,} days ago. Check its export or, if it is not "
        "meant to be live, set source.stale_after_days to 0."
    ]


def daily_counts(time: np.ndarray, zone: str) -> pd.Series:
    """The number of sorted times in each calendar day of `zone`, from the first to the last."""
    first, last = (local_time(time[at], zone).date() for at in (0, -1))
    days = pd.date_range(first, last, unit="ns")
    starts = days.tz_localize(zone, ambiguous=np.ones(len(days), bool), nonexistent="shift_forward")
    return pd.Series(np.diff(np.searchsorted(time, starts.asi8), append=len(time)), days)


def _odd_days(time: np.ndarray, zone: str) -> list[str]:
    """A day must differ from the fortnight before and from its weekday, as Sundays may be quiet."""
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
    """A few customers may buy hundreds of things at once, but nobody scores so many."""
    return (
        bool((events.kind == Kind.INTERACTION).all()) and len(np.unique(events.user)) <= FEW_BUYERS
    )


def _bulk(log: Log, time: np.ndarray) -> list[str]:
    """Shared instants are usual for baskets and for logs of whole days, so the bar follows them."""
    instants = np.count_nonzero(time[1:] != time[:-1]) + 1
    crowded = np.unique(time[BULK - 1 :][time[BULK - 1 :] == time[: 1 - BULK]])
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
