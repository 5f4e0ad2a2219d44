"""What is known of each item at a pivot, and of each asker. Ages are counted in windows."""

from collections.abc import Callable

import numpy as np

from recsys.compute.grouping import means, sums
from recsys.compute.threads import in_blocks, in_pieces, take
from recsys.log import DAY
from recsys.training.contents import release_years
from recsys.training.data import Training
from recsys.training.user_history import UserHistory

Columns = dict[str, np.ndarray]
OfPairs = Callable[[np.ndarray, np.ndarray], np.ndarray]

HALF_LIVES = {"now": 1 / 8, "lately": 1 / 2, "this_season": 3.0}
NEWCOMER = 0.25
"""For this long after their first event, a user is a newcomer."""
USERS_AT_ONCE = 4096
_FORGOTTEN = 100
"""Half-lives. Older weights would count for nothing either, and take long to compute."""
LARGEST_SCORE = 1e12
"""Any number can be a score, and the squares of the features must fit float32."""


def item_facts(past: Training, age: np.ndarray) -> Columns:
    """`age` is that of each event. Counts are logarithms of shares, which stay alike over time."""
    events, count = past.events, past.item_count

    def total(weights: np.ndarray) -> np.ndarray:
        return sums(events.item, weights, count)

    def recent(chosen: np.ndarray, half_life: float) -> np.ndarray:
        return _share(
            total(
                chosen
                * in_pieces(lambda ages: np.exp2(-(ages / half_life).clip(max=_FORGOTTEN)), age)
            )
        )

    likes, seen = total(events.like), past.event_counts
    facts = {"likes": _share(likes), "like_rate": _smoothed(likes, seen)}
    scored = ~np.isnan(events.score)
    if scored.any():
        scores = events.score.clip(-LARGEST_SCORE, LARGEST_SCORE)
        scores[~scored] = 0
        facts["mean_score"] = _smoothed(total(scores), total(scored))
    if past.repeats:
        buyers = np.bincount(past.history.item, minlength=count)
        facts["repeat_rate"] = np.log1p(_smoothed(seen, buyers))
    if not np.isnan(years := release_years(past.items)).all():
        now = 1970 + past.pivot / (365.25 * DAY) if past.timed else np.nanmax(years)
        facts["release_age"] = np.log1p((now - years).clip(0))
    if past.timed:
        for name, half_life in HALF_LIVES.items():
            facts[f"likes_{name}"] = recent(events.like, half_life)
        facts["momentum"] = facts["likes_now"] - facts["likes_lately"]
        facts["growth"] = facts["likes_lately"] - facts["likes_this_season"]
        facts["item_age"] = np.log1p(_oldest(events.item, age, count))
        new = take(_oldest(events.user, age, past.user_count), events.user) - age < NEWCOMER
        facts["likes_of_newcomers"] = recent(events.like & new, 3)
    return facts


def user_facts(known: UserHistory, age: np.ndarray, items: Columns) -> Columns:
    """A user with no history has gaps."""
    history, count = known.history, known.user_count

    def mean(of_pairs: Callable[[slice], np.ndarray]) -> np.ndarray:
        def block(first: int, last: int) -> np.ndarray:
            starts = history.starts[first : last + 1]
            return means(of_pairs(slice(starts[0], starts[-1])), starts - starts[0])

        return np.concatenate(in_blocks(block, count, USERS_AT_ONCE))

    def usual(values: np.ndarray) -> np.ndarray:
        return mean(lambda pairs: values.take(history.item[pairs]))

    facts = {"history": np.log1p(np.diff(history.starts))}
    for name in [name for name in ("likes", "like_rate", "release_age") if name in items]:
        facts[f"usual_{name}"] = usual(items[name])
    if known.timed:
        facts["absence"] = np.log(0.01 - _oldest(known.events.user, -age, count))
        item_age = np.expm1(items["item_age"])

        def age_when_met(pairs: slice) -> np.ndarray:
            then = item_age.take(history.item[pairs]) - age.take(history.event[pairs])
            return np.log1p(then.clip(0))

        facts["usual_item_age"] = mean(age_when_met)
    return facts


def _share(counts: np.ndarray) -> np.ndarray:
    return np.log((counts + 0.3) / (counts.sum() + 1))


def _smoothed(totals: np.ndarray, counts: np.ndarray, prior: float = 5) -> np.ndarray:
    return (totals + prior * totals.sum() / max(counts.sum(), 1)) / (counts + prior)


def _oldest(keys: np.ndarray, age: np.ndarray, count: int) -> np.ndarray:
    oldest = np.full(count, -np.inf, age.dtype)
    np.maximum.at(oldest, keys, age)
    return np.where(np.isinf(oldest), np.nan, oldest)
