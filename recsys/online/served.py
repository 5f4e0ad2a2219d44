"""The lists that production served are judged by the likes that followed them.

This module reads those lists, and measures each variant. The values describe the lists, and decide
nothing: a list of what someone would have bought anyway scores well. See `experiment.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.errors import InputError
from recsys.ids import rows_of
from recsys.ingest.columns.cells import as_text
from recsys.ingest.columns.matching import among, expect_a_match
from recsys.ingest.lists.exposures import SOLE_VARIANT
from recsys.ingest.lists.rankings import Rankings, read_lists
from recsys.ingest.source import Source
from recsys.ingest.tables.sampling import in_sample
from recsys.log import DAY, HOUR, NEVER, Log
from recsys.metrics.as_given import as_given, known_at, reference_for
from recsys.metrics.measure import measure_shown
from recsys.metrics.own import OwnMetric
from recsys.metrics.registry import is_built_in, metric_named
from recsys.metrics.shown import Shown
from recsys.online.options import Production
from recsys.periods import Span, name_of
from recsys.ranking.lists import TOP
from recsys.statistics.design import SampleDesign, SufficientStatistics
from recsys.statistics.intervals import MeanEstimate, metric_intervals
from recsys.statistics.summary import sums_for_mean
from recsys.text import tallied


def read_served(production: Production, log: Log, source: Source) -> Rankings:
    """Read the lists that the log can judge, each with a `variant`."""
    listed = read_lists(production.depends_on(), production, "production.", log.timezone, source)
    listed = _of_sample(listed, log.sample) if log.sample < 1 else listed
    lists, items = listed.lists, listed.places.item_id.cat.categories
    expect_a_match(listed.name, "user", lists.user_id, log.users.user_id, "the log")
    expect_a_match(listed.name, "item", items, log.items.item_id, "the log")
    lists["variant"] = lists.get("variant", SOLE_VARIANT)
    return _during(listed, log)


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
    """Give each like's `item_id`, any `gain`, and the `row` of its user's latest list before it.

    Without `repeats`, an item that the user had before the list does not count. Nor does a
    like that is taken back or returned `within` that time. With a target, only its types of event
    are read.
    """
    user = rows_of(lists.user_id, log.users.user_id)
    served = pd.DataFrame({"user": user.astype(np.int32), "served": lists.time, "row": lists.index})
    events = log.events[log.events.consumed & np.isin(log.events.user, user)].targeted
    had = pd.DataFrame({"user": events.user, "item": events.item, "time": events.time})
    had = had.assign(event=had.index, until=events.returned_at)
    kept = had.time.where(had.until == NEVER, NEVER)
    had["first"] = kept.groupby([had.user, had.item]).transform("min")
    visits = served[["user", "served"]].drop_duplicates().sort_values("served")
    likes = had[events.like & ~events.undated]
    visits["visit"] = np.arange(len(visits))
    # Times would lose their last digits in a column that may hold NaN, so positions are joined.
    likes = pd.merge_asof(likes, visits.rename(columns={"served": "time"}), on="time", by="user")
    likes = likes.dropna(subset="visit")
    likes["served"] = visits.served.to_numpy()[likes.visit.astype(int)]
    soon = likes.time - likes.served < nanoseconds(within)
    held = likes.drop(columns=["time", "until"]).merge(had[had.until < NEVER], on=["user", "item"])
    held = held.event_x[(held.time < held.served) & (held.served <= held.until)]
    new = (likes["first"] >= likes.served) & ~likes.event.isin(held)
    likes = likes[soon & (repeats | new)]
    scores = had.assign(like=events.like)[~np.isnan(events.score) & ~events.undated]
    likes = _not_taken_back(likes, scores, nanoseconds(within)).merge(served)
    bought = events[likes.event.to_numpy()]
    ends = likes.served.to_numpy() + nanoseconds(within)
    left = np.ones(len(likes)) if bought.returns is None else bought.share_left(ends)
    likes = likes.assign(gain=bought.value * left)[left > 0].reset_index(drop=True)
    if log.graded:
        likes = likes.drop_duplicates(["row", "item"], keep="last", ignore_index=True)
    likes["item_id"] = log.items.item_id.array.take(likes.item)
    return likes[["row", "item_id", "gain"] if events.has("value") else ["row", "item_id"]]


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


STRETCHES = 8
"""Popularity and profiles are those at the start of a list's stretch of the production log."""
EVERY_LIST, LIKED = "all", "followed by a like"
COLUMNS = ["variant", "scope", "metric", "value", "low", "high", "lists", "users"]


@dataclass(frozen=True, eq=False)
class VariantResults:
    """The variants of production have these online metrics."""

    metrics: pd.DataFrame
    """The table has the `COLUMNS`. Its scope is `EVERY_LIST` or `LIKED`."""
    metric: str
    """The sentences are about this metric."""
    sentences: list[str]
    notes: list[str]


@dataclass(frozen=True)
class VariantOptions:
    """Served lists are cut at `k`, and judged by the likes that follow `within` that time."""

    k: int
    within: str
    repeats: bool
    control: str
    metric: str
    asked: list[str]
    """These metrics are measured beside the usual ones."""


def judge_online(
    listed: Rankings, log: Log, options: VariantOptions, own: Sequence[OwnMetric] = ()
) -> VariantResults:
    """Measure each variant on the likes that followed its lists."""
    lists = listed.lists
    likes = following_likes(lists, log, options.within, options.repeats)
    notes = [*listed.notes]
    try:
        values, sets, repeats = _measure(listed, likes, log, options, own)
    except InputError as error:  # A function may need what only a request of its surface has.
        notes.append(f"Production's lists are judged without the study's own metrics. {error}")
        options = replace(options, asked=[*filter(is_built_in, options.asked)])
        values, sets, repeats = _measure(listed, likes, log, options, ())
    # Served lists are judged with no types of event.
    measured = options.metric in values and values[options.metric].notna().any()
    options = options if measured else replace(options, metric="ndcg")
    sizes = lists.groupby("variant").user_id.agg(lists="size", users="nunique")
    tables = [_means(lists, values, own), sets.join(sizes, on="variant")]
    tables = [table.assign(scope=EVERY_LIST) for table in tables]
    if (liked := lists.index.isin(likes.row)).any():
        tables.append(_means(lists[liked], values[liked], own).assign(scope=LIKED))
    metrics = pd.concat(tables, ignore_index=True)[COLUMNS]
    said = _sentences(metrics, options.metric, options.control)
    said += _cut_short(lists, log, options.within)
    return VariantResults(metrics, options.metric, said, notes + _warnings(listed, log, repeats))


def _cut_short(lists: pd.DataFrame, log: Log, within: str) -> list[str]:
    count = (lists.time + nanoseconds(within) > log.events.time[-1] + HOUR).sum()
    said = f"The log ends less than {within} after {count:,} of the lists, so they may score low."
    return [said] if count else []


def _warnings(listed: Rankings, log: Log, repeats: int) -> list[str]:
    items = listed.places.item_id.cat
    counts = {
        "unknown items": (~among(items.categories, log.items.item_id))[items.codes].sum(),
        "repeats": repeats,
    }
    found = tallied(counts)
    return [f"{listed.name}: {found}."] if found else []


def _measure(
    listed: Rankings,
    likes: pd.DataFrame,
    log: Log,
    options: VariantOptions,
    own: Sequence[OwnMetric],
) -> tuple[pd.DataFrame, pd.DataFrame, int]:
    """Give each list's values, each variant's set metrics, and the number of repeats."""
    time, items = listed.lists.time.to_numpy(), listed.places.item_id.cat.categories
    stretch = (time - time.min()) // max(np.ptp(time) // STRETCHES + 1, 7 * DAY)
    values, sets, repeats = [], [], 0
    for chosen in (stretch == number for number in np.unique(stretch)):
        part, theirs = listed.where(chosen), likes[chosen[likes.row]]
        theirs = theirs.assign(row=(np.cumsum(chosen) - 1)[theirs.row])
        past = known_at(log, int(time[chosen].min()))
        reference = reference_for(pd.Index(part.lists.user_id), theirs, items, log.items, past)
        given = as_given(part, reference.items.item_id, options.k)
        layouts = {TOP: Shown(reference, given.items, options.k)}
        variants = part.lists.groupby("variant").indices
        measures = measure_shown(layouts, variants, options.asked, own)
        values.append(pd.DataFrame(measures.per_user[TOP], np.flatnonzero(chosen)))
        sets.append(measures.sets.rename(columns={"segment": "variant"}))
        repeats += given.repeats
    pooled = pd.concat(sets).groupby(["variant", "metric"], sort=False, as_index=False).value.mean()
    return pd.concat(values).sort_index(), pooled, repeats


def _means(lists: pd.DataFrame, values: pd.DataFrame, own: Sequence[OwnMetric]) -> pd.DataFrame:
    """Estimate each variant's mean of each metric, with each user's lists as one cluster."""
    design = SampleDesign({"": lists.user_id}, {"": lists[["variant"]]})
    metrics = [metric_named(name, own) for name in values]
    sums = SufficientStatistics.stack(
        [sums_for_mean(design, values[one.name].to_numpy(), one) for one in metrics]
    )
    mean = MeanEstimate.pooled(sums)
    low, high = metric_intervals(metrics, mean, sums.minimum[0], sums.maximum[0])
    columns = {"value": mean.value, "low": low, "high": high}
    columns |= {"lists": mean.count, "users": mean.users}
    variants = [segment.removeprefix("variant=") for segment in design.segments[1:]]
    table = pd.DataFrame(
        {name: column[:, 1:].ravel() for name, column in columns.items()},
        pd.MultiIndex.from_product([values.columns, variants], names=["metric", "variant"]),
    )
    return table[table.lists > 0].astype({"lists": int, "users": int}).reset_index()


def _sentences(metrics: pd.DataFrame, metric: str, control: str) -> list[str]:
    means = metrics[(metrics.metric == metric) & (metrics.scope == EVERY_LIST)]
    if means.empty:
        return []
    each = [
        f'{one.value:.4f} for "{one.variant}" over {one.lists:,} lists'
        for one in means.itertuples()
    ]
    names = ", ".join(f'"{one}"' for one in means.variant if one != control)
    beside = f", and tried beside it: {names}" if names else ""
    said = [
        f'A variant is a recommender that production ran. Its log has "{control}", which is '
        f"taken for what is live{beside}. Online, {metric} is {'; '.join(each)}."
    ]
    caution = (
        "That is how well the lists matched what people did next. It does not say which variant "
        "made them do more: only the readout of the A/B test does."
    )
    return [*said, caution] if names else said
