"""The lists that production served are judged by the likes that followed them.

This module reads those lists, measures each variant, and tests whether the variants differ.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field
from scipy.special import ndtr, ndtri

from recsys.config.options import nearest
from recsys.errors import InputError
from recsys.ids import rows_of
from recsys.ingest.columns.cells import as_text
from recsys.ingest.columns.matching import among, expect_a_match
from recsys.ingest.lists.rankings import ListFile, Rankings, read_lists
from recsys.ingest.tables.sampling import in_sample
from recsys.log import DAY, HOUR, Log
from recsys.metrics.as_given import as_given, known_at, reference_for
from recsys.metrics.measure import measure_shown
from recsys.metrics.registry import metric_named
from recsys.metrics.shown import Shown
from recsys.periods import Length, Span, name_of
from recsys.ranking.lists import TOP
from recsys.statistics.comparisons import holm, sign_of, verdict_of
from recsys.statistics.design import SampleDesign, SufficientStatistics
from recsys.statistics.intervals import ALPHA, MeanEstimate, metric_intervals
from recsys.statistics.paired import FEWEST_USERS
from recsys.statistics.summary import sums_for_mean
from recsys.text import RELATIONS, tallied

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


STRETCHES = 8
"""Popularity and profiles are those at the start of a list's stretch of the production log."""
EVERY_LIST, LIKED = "all", "followed by a like"
COLUMNS = ["variant", "scope", "metric", "value", "low", "high", "lists", "users"]
TEST_COLUMNS = ["variant", "control", "metric", "difference", "low", "high", "p_value", "verdict"]


@dataclass(frozen=True, eq=False)
class VariantResults:
    """The variants of production have these online metrics and tests."""

    metrics: pd.DataFrame
    """The table has the `COLUMNS`. Its scope is `EVERY_LIST` or `LIKED`."""
    tests: pd.DataFrame
    """The table has the `TEST_COLUMNS`, and sets each variant against the control on all lists."""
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


def judge_online(listed: Rankings, log: Log, options: VariantOptions) -> VariantResults:
    """Measure each variant on the likes that followed its lists, and test it against control."""
    lists = listed.lists
    likes = following_likes(lists, log, options.within, options.repeats)
    values, sets, repeats = _measure(listed, likes, log, options)
    # Served lists are judged on plain likes, with no values and no types of event.
    measured = options.metric in values and values[options.metric].notna().any()
    options = options if measured else replace(options, metric="ndcg")
    sizes = lists.groupby("variant").user_id.agg(lists="size", users="nunique")
    tables = [_means(lists, values), sets.join(sizes, on="variant")]
    tables = [table.assign(scope=EVERY_LIST) for table in tables]
    if (liked := lists.index.isin(likes.row)).any():
        tables.append(_means(lists[liked], values[liked]).assign(scope=LIKED))
    metrics = pd.concat(tables, ignore_index=True)[COLUMNS]
    tests, notes = _tests(lists, values, options.control), _warnings(listed, log, repeats)
    said = _sentences(metrics, tests, options.metric, options.control)
    said += _cut_short(lists, log, options.within)
    return VariantResults(metrics, tests, options.metric, said, [*listed.notes, *notes])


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
    listed: Rankings, likes: pd.DataFrame, log: Log, options: VariantOptions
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
        measures = measure_shown(layouts, part.lists.groupby("variant").indices, options.asked)
        values.append(pd.DataFrame(measures.per_user[TOP], np.flatnonzero(chosen)))
        sets.append(measures.sets.rename(columns={"segment": "variant"}))
        repeats += given.repeats
    pooled = pd.concat(sets).groupby(["variant", "metric"], sort=False, as_index=False).value.mean()
    return pd.concat(values).sort_index(), pooled, repeats


def _means(lists: pd.DataFrame, values: pd.DataFrame) -> pd.DataFrame:
    """Estimate each variant's mean of each metric, with each user's lists as one cluster."""
    design = SampleDesign({"": lists.user_id}, {"": lists[["variant"]]})
    metrics = [*map(metric_named, values)]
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


def _tests(lists: pd.DataFrame, values: pd.DataFrame, control: str) -> pd.DataFrame:
    """Test each variant against the control on the days when both ran, so dates play no part."""
    day, tables = lists.time // DAY, []
    for variant in sorted({*lists.variant} - {control}):
        pair = lists.variant.isin([variant, control])
        days = day[pair].groupby(lists.variant).agg(["min", "max"])
        if (both := pair & day.between(days["min"].max(), days["max"].min())).any():
            means = _means(lists[both], values[both])
            ours, theirs = (means[means.variant == name] for name in (variant, control))
            tables.append(_difference(ours.merge(theirs, on="metric", suffixes=("", "_control"))))
    if not tables:
        return pd.DataFrame(columns=TEST_COLUMNS)
    table = pd.concat(tables, ignore_index=True).assign(control=control)
    table["p_value"], _ = holm(table.p_value, table.metric)
    table["verdict"] = verdict_of(table.metric.map(sign_of) * table.difference, table.p_value)
    return table[TEST_COLUMNS]


def _difference(pair: pd.DataFrame) -> pd.DataFrame:
    """Add Newcombe's interval, which is built from the two means' own and holds for rare hits."""
    gap = pair.value - pair.value_control
    down = np.hypot(pair.value - pair.low, pair.high_control - pair.value_control)
    up = np.hypot(pair.high - pair.value, pair.value_control - pair.low_control)
    p = 2 * ndtr(ndtri(ALPHA / 2) * gap.abs() / down.where(gap > 0, up))
    enough = np.minimum(pair.users, pair.users_control) >= FEWEST_USERS
    p = p.where(enough & (gap.abs() > 1e-12 * pair.value.abs()), 1).fillna(1)
    return pair.assign(difference=gap, low=gap - down, high=gap + up, p_value=p)


def _sentences(metrics: pd.DataFrame, tests: pd.DataFrame, metric: str, control: str) -> list[str]:
    means = metrics[(metrics.metric == metric) & (metrics.scope == EVERY_LIST)]
    if means.empty:
        return []
    results = tests[tests.metric == metric].set_index("variant")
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
    for variant in means.variant[means.variant != control]:
        if variant not in results.index:
            said.append(f'"{variant}" and "{control}" never ran together, so are not tested.')
            continue
        test = results.loc[variant]
        said.append(
            f'"{variant}" {RELATIONS[test.verdict]} "{control}": {test.difference:+.4f} '
            f"(95% interval {test.low:+.4f} to {test.high:+.4f})."
        )
    return said
