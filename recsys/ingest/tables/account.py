"""The few lines that say how a log was read, so that a wrong reading is seen."""

import numpy as np
import pandas as pd

from recsys.ingest.tables.events import RawEvents

_MOST_TYPES = 8


def who_is_sampled(share: float, linked: bool) -> list[str]:
    said = (
        f"source.sample keeps {100 * share:g}% of the users, with all their events. Every count, "
        "model and list is of them alone, and models that learn from other users tend to do "
        "better on the whole log."
    )
    return [said + " A link counts only if both its people are kept." * linked] * (share < 1)


def type_mix(raw: RawEvents) -> list[str]:
    if raw.type is None:
        return []
    counts = np.bincount(raw.type.codes[raw.rows.kept], minlength=len(raw.type.values))
    names = raw.type.values.to_pandas().str.lower().replace("", "no type")
    counts = pd.Series(counts).groupby(names).sum().sort_values(ascending=False, kind="stable")
    shares = (counts[counts > 0] / counts.sum()).items()
    mix = [f"{name} {share:.0%}" if share >= 0.01 else f"{name} under 1%" for name, share in shares]
    listed = ", ".join(mix[:_MOST_TYPES]) + ", ..." * (len(mix) > _MOST_TYPES)
    return [f"The types of event are {listed}. source.event_types says which count."]


def what_a_like_is(like: np.ndarray, like_above: float | None, why: str) -> str:
    count = f"{np.count_nonzero(like):,} of {len(like):,} events are likes."
    if like_above is None:
        return f"{why.capitalize()}: {count}"
    return f"like_above is {like_above:g}: {why}. A higher score is a like, and {count}"


def category_from_genres(catalogue: pd.DataFrame, raw: RawEvents) -> list[str]:
    count = np.count_nonzero((catalogue.category == "") & (catalogue.genres != ""))
    if not count or "category" in raw.described:
        return []
    if (catalogue.category == "").all():
        return ['No column gives a category, so "category" means an item\'s first genre.']
    return [f'For {count:,} items that have none, "category" means their first genre.']
