"""This module computes the descriptive statistics of a log, as small tables."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recsys.ingest.validation.anomalies import daily_counts
from recsys.log import DAY, Events, Kind, Log, local_time

MOST_GROUPS = 8
REST = "(the rest)"
CURVE_POINTS = 200
MOST_SCORES = 25
_KINDS = np.array([kind.name.lower() for kind in Kind])
_PERIODS = {
    "day": ("D", 120),
    "week": ("W-MON", 800),
    "month": ("MS", 4000),
    "year": ("YS", np.inf),
}
"""Each period has a pandas frequency, and is used for logs of up to so many days."""


@dataclass(frozen=True)
class LogProfile:
    """A profile holds the descriptive statistics of a log that its report shows."""

    counts: dict[str, int]
    sparsity: float
    """This share of the pairs of an active user and an active item have no event."""
    like_share: float | None
    """This share of the scored events are likes."""
    span: tuple[pd.Timestamp, pd.Timestamp] | None
    """These are the local times of the first and last dated events."""
    period: str
    """The activity is counted by this period: day, week, month or year."""
    activity: pd.DataFrame
    """A row counts the dated `events` of one period's `start`, `category` and `kind`."""
    categories: pd.DataFrame
    """A row has a `category`, its `items`, its events by kind, `mean score` and `like share`."""
    scores: pd.DataFrame
    """A row has a `score`, whether it is a `like`, and its number of `events`."""
    user_activity: pd.DataFrame
    """A row has a range of `events`, such as "4–7", and the `users` who have so many."""
    events_per_user: dict[str, float]
    """This has the `median`, the `most`, and the share of users with a `single` event."""
    critics: dict[str, float]
    """These figures describe the scores that have a text. There are none if no score has."""
    long_tail: pd.DataFrame
    """A row has a share of the most active `items`, and the share of `activity` that they make."""
    head_share: float
    """This is the least share of the items that makes half of the activity."""

    @property
    def long_tail_sentence(self) -> str:
        digits = 1 if self.head_share >= 0.001 else 3
        return f"{self.head_share:.{digits}%} of items make 50% of the activity"


def profile(log: Log) -> LogProfile:
    """Compute the statistics of a log."""
    events = log.events
    by_user, by_item = np.bincount(events.user), np.bincount(events.item)
    by_user, by_item = by_user[by_user > 0], by_item[by_item > 0]
    pairs = np.sort(events.user.astype(np.int64) * len(log.items) + events.item)
    distinct = int(np.count_nonzero(pairs[1:] != pairs[:-1])) + 1
    scored = ~np.isnan(events.score)
    names, category = _categories(log)
    dated = ~events.undated & log.timed
    span = _span(events.time[dated], log.timezone)
    period, activity = _activity(events, dated, span, names, category)
    cumulative = np.cumsum(np.sort(by_item)[::-1])
    return LogProfile(
        counts={
            "events": len(events),
            "users": len(by_user),
            "items": len(by_item),
            "user-item pairs": distinct,
            "likes": int(events.like.sum()),
            "items with no event": len(log.items) - len(by_item),
            "undated events": int(events.undated.sum()),
            "scout links": len(log.links),
        },
        sparsity=1 - distinct / (len(by_user) * len(by_item)),
        like_share=float(events.like[scored].mean()) if scored.any() else None,
        span=span,
        period=period,
        activity=activity,
        categories=_by_category(events, scored, names, category),
        scores=_scores(events.score[scored], events.like[scored]),
        user_activity=_activity_bins(by_user),
        events_per_user={
            "median": float(np.median(by_user)),
            "most": float(by_user.max()),
            "single": float(np.mean(by_user == 1)),
        },
        critics=_critics(events, scored),
        long_tail=_long_tail(cumulative),
        head_share=(int(np.searchsorted(2 * cumulative, len(events))) + 1) / len(cumulative),
    )


def _categories(log: Log) -> tuple[np.ndarray, np.ndarray]:
    """Give the busiest categories' names, and each item's position among them."""
    codes, names = pd.factorize(log.items.category, sort=True)
    busiest = np.argsort(-np.bincount(codes[log.events.item], minlength=len(names)), kind="stable")
    shown = list(names[busiest])
    if len(shown) > MOST_GROUPS:
        shown[MOST_GROUPS - 1 :] = [REST]
    return np.array(shown, object), np.minimum(np.argsort(busiest), len(shown) - 1)[codes]


def _span(time: np.ndarray, zone: str) -> tuple[pd.Timestamp, pd.Timestamp] | None:
    return (local_time(time[0], zone), local_time(time[-1], zone)) if len(time) else None


def _activity(
    events: Events,
    dated: np.ndarray,
    span: tuple[pd.Timestamp, pd.Timestamp] | None,
    names: np.ndarray,
    category: np.ndarray,
) -> tuple[str, pd.DataFrame]:
    if span is None:
        return "day", pd.DataFrame(columns=["start", "category", "kind", "events"])
    days = (span[1].value - span[0].value) / DAY
    period = next(name for name, (_, longest) in _PERIODS.items() if days <= longest)
    daily = daily_counts(events.time[dated], str(span[0].tz))
    counts = daily.resample(_PERIODS[period][0], label="left", closed="left").sum()
    cell = np.repeat(np.arange(len(counts)), counts) * len(names) + category[events.item[dated]]
    grid = pd.MultiIndex.from_product(
        [counts.index, names, _KINDS], names=["start", "category", "kind"]
    )
    totals = np.bincount(cell * len(_KINDS) + events.kind[dated], minlength=len(grid))
    frame = pd.Series(totals, grid, name="events").reset_index()
    return period, frame[frame.groupby("kind").events.transform("sum") > 0]


def _by_category(
    events: Events, scored: np.ndarray, names: np.ndarray, category: np.ndarray
) -> pd.DataFrame:
    of_event = category[events.item]

    def total(rows: np.ndarray, weights: np.ndarray | None = None) -> pd.Series:
        chosen = None if weights is None else weights[rows]
        return pd.Series(np.bincount(of_event[rows], chosen, len(names)))

    table = pd.DataFrame({"category": names, "items": np.bincount(category, minlength=len(names))})
    for kind in np.flatnonzero(np.bincount(events.kind)):
        table[f"{_KINDS[kind]}s"] = total(events.kind == kind)
    if scored.any():
        table["mean score"] = total(scored, events.score) / total(scored)
        table["like share"] = total(scored, events.like) / total(scored)
    return table


def _scores(score: np.ndarray, like: np.ndarray) -> pd.DataFrame:
    """Count the events of each score or, if there are many scores, of equal bins by lower end."""
    if len(pd.unique(score)) > MOST_SCORES:
        edges = np.histogram_bin_edges(score, MOST_SCORES - 5)[:-1]
        score = edges[np.searchsorted(edges, score, "right") - 1]
    counts = pd.DataFrame({"score": score, "like": like}).value_counts().sort_index()
    return counts.reset_index(name="events")


def _activity_bins(by_user: np.ndarray) -> pd.DataFrame:
    """Count the users who have 1 event, 2 to 3, 4 to 7, and so on."""
    users = np.bincount(np.log2(by_user).astype(int))
    labels = ["1", *(f"{2**n:,}–{2 ** (n + 1) - 1:,}" for n in range(1, len(users)))]
    return pd.DataFrame({"events": labels, "users": users})


def _critics(events: Events, scored: np.ndarray) -> dict[str, float]:
    written = events.kind == Kind.CRITIC.value
    if not written.any():
        return {}
    by_writer = np.bincount(events.user[written])
    silent = events.score[scored & ~written]
    return {
        "critics": int(written.sum()),
        "share": float(written.sum() / scored.sum()),
        "writers": int(np.count_nonzero(by_writer)),
        "mean": float(events.score[written].mean()),
        **({"mean without text": float(silent.mean())} if len(silent) else {}),
    }


def _long_tail(cumulative: np.ndarray) -> pd.DataFrame:
    """Give points of the curve at ranks spaced by ratio, since it bends among the first items."""
    ranks = np.unique(np.geomspace(1, len(cumulative), CURVE_POINTS).round().astype(int))
    shares = {"items": ranks / len(cumulative), "activity": cumulative[ranks - 1] / cumulative[-1]}
    return pd.DataFrame({name: np.append(0, share) for name, share in shares.items()})
