"""The lists that production served are judged by the likes that followed them.

This module reads those lists, measures each variant, and tests whether the variants differ.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field

from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.ids import rows_of
from recsys.ingest.columns.cells import as_text
from recsys.ingest.columns.matching import expect_a_match
from recsys.ingest.lists import ListFile, Rankings, read_lists
from recsys.ingest.tables.sampling import in_sample
from recsys.log import HOUR, Log
from recsys.periods import Length, Span, name_of

MOST_VARIANTS = 50
SOLE_VARIANT = "production"


class Production(ListFile):
    """A log of the lists that were served: user, item, rank, time and, if any, variant."""

    within: Length | None = None
    """How long after a list a like counts for it. Empty: the split's window, or else 7d."""
    control: str | None = Field(None, max_length=200)
    """The variant that others are tested against. Empty: `control`, or else the most served."""

    def read(self, log: Log) -> Rankings:
        """Read the lists that the log can judge, each with a `variant`."""
        if not log.timed:
            raise InputError("production: the log has no times, so no like follows any list.")
        listed = read_lists(self.depends_on(), self, "production.", log.timezone)
        listed = _of_sample(listed, log.sample) if log.sample < 1 else listed
        lists, items = listed.lists, listed.places.item_id.cat.categories
        expect_a_match(listed.name, "user", lists.user_id, log.users.user_id, "the log")
        expect_a_match(listed.name, "item", items, log.items.item_id, "the log")
        lists["variant"] = lists.get("variant", SOLE_VARIANT)
        if lists.variant.nunique() > MOST_VARIANTS:
            raise InputError(
                f"{listed.name} has over {MOST_VARIANTS} variants. Name the right column in "
                'production.columns.variant, or set it to "none".'
            )
        return _during(listed, log)

    def control_of(self, variants: pd.Series) -> str:
        counts = variants.value_counts().sort_index()
        served = list(counts.sort_values(ascending=False, kind="stable").index)
        if self.control is not None and self.control not in served:
            cure = nearest(self.control, served)
            raise InputError(f'production.control: no list is of "{self.control}". {cure}')
        return self.control or min(served, key=lambda name: name.lower() != "control")


def _of_sample(listed: Rankings, share: float) -> Rankings:
    """Keep the sampled users' lists. Other people's likes were not read, so theirs would miss."""
    chosen = in_sample(as_text(pa.array(listed.lists.user_id)), share)
    if not chosen.any():
        raise InputError(
            f"{listed.name}: no list is for a user of the sample. Raise source.sample."
        )
    listed.notes.append(
        f"{listed.name}: {(~chosen).sum():,} lists for users outside the sample are left out."
    )
    return listed.where(chosen)


def _during(listed: Rankings, log: Log) -> Rankings:
    first, last = int(log.events.time[0]), int(log.events.time[-1])
    judged = (listed.lists.time <= last + HOUR).to_numpy()
    if not judged.any():
        raise InputError(
            f"{listed.name}: every list was served after the log, which runs from "
            f"{name_of(first, log.timezone)} to {name_of(last, log.timezone)}. Check its times."
        )
    if late := np.count_nonzero(~judged):
        listed.notes.append(
            f"{listed.name}: {late:,} lists served after the log ends are left out."
        )
    return listed.where(judged)


def following_likes(lists: pd.DataFrame, log: Log, within: str, repeats: bool) -> pd.DataFrame:
    """Give each like's `item_id`, and the `row` in `lists` of its user's latest list before it.

    Without `repeats`, an item that the user had before the list does not count. Nor does a
    like that is taken back `within` that time. With a target, only its types of event are read.
    """
    user = rows_of(lists.user_id, log.users.user_id)
    served = pd.DataFrame({"user": user.astype(np.int32), "served": lists.time, "row": lists.index})
    events = log.events[log.events.consumed & np.isin(log.events.user, user)].targeted
    had = pd.DataFrame({"user": events.user, "item": events.item, "time": events.time})
    had["first"] = had.groupby(["user", "item"]).time.transform("min")
    visits = served[["user", "served"]].drop_duplicates().sort_values("served")
    likes = had[events.like & ~events.undated]
    visits["visit"] = np.arange(len(visits))
    # Times would lose their last digits in a column that may hold NaN, so positions are joined.
    likes = pd.merge_asof(likes, visits.rename(columns={"served": "time"}), on="time", by="user")
    likes = likes.dropna(subset="visit")
    likes["served"] = visits.served.to_numpy()[likes.visit.astype(int)]
    soon = likes.time - likes.served < nanoseconds(within)
    likes = likes[soon & (repeats | (likes["first"] >= likes.served))]
    scores = had.assign(like=events.like)[~np.isnan(events.score) & ~events.undated]
    likes = _not_taken_back(likes, scores, nanoseconds(within)).merge(served)
    return pd.DataFrame({"row": likes.row, "item_id": log.items.item_id.array.take(likes.item)})


def _not_taken_back(likes: pd.DataFrame, scores: pd.DataFrame, length: int) -> pd.DataFrame:
    """Keep the likes whose item's latest score after the list, if it has one, is a like too."""
    keys = ["user", "item", "served"]
    scores = likes[keys].drop_duplicates().merge(scores)
    scores = scores[(scores.time >= scores.served) & (scores.time - scores.served < length)]
    latest = scores.sort_values(["time", "like"]).drop_duplicates(keys, keep="last")
    judged = likes.merge(latest[[*keys, "like"]], how="left")
    return judged[judged.like.ne(False)].drop(columns="like")


def nanoseconds(length: str) -> int:
    return round(Span.parse(length).days * 24) * HOUR
