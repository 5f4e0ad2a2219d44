"""Two models are compared request by request, and the p-values get Holm's correction."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from recsys.frames import STRING
from recsys.metrics.measure import EVERYONE
from recsys.metrics.registry import OwnDeclarations, metric_named
from recsys.statistics.design import SampleDesign, SufficientStatistics
from recsys.statistics.intervals import ALPHA
from recsys.statistics.paired import paired_test
from recsys.statistics.segments import WARM, too_few
from recsys.statistics.summary import Column, grid
from recsys.statistics.tails import dominates, heavy_tailed_paired_sums, largest_few, tail_of

BETTER, WORSE, UNCLEAR = "better", "worse", "unclear"
ENOUGH_DATES = 5
COLUMNS = {
    **dict.fromkeys(["model", "baseline", "layout", "segment", "metric"], STRING),
    **dict.fromkeys(["difference", "low", "high", "p_value"], "float64"),
    "verdict": STRING,
    **dict.fromkeys(["p_uncorrected", "effect_size"], "float64"),
    **dict.fromkeys(["wins", "ties", "losses", "users", "distinct_users", "contexts"], "int64"),
    "family": STRING,
    "family_size": "int64",
    "these_dates_only": "bool",
}
_HEADLINE_FAMILIES = {EVERYONE: "the models, over all users", WARM: "the models, over warm users"}
_SAME = 1e-12
"""Two sums of the same terms in another order differ by less than this share."""


def sign_of(metric: str, own: OwnDeclarations = ()) -> int:
    """Give 1 if more of the metric is better, -1 if less is, and else 0."""
    return {"higher": 1, "lower": -1, "neither": 0}[metric_named(metric, own).better]


def differences(
    design: SampleDesign,
    pairs: Iterable[tuple[Column, np.ndarray, np.ndarray]],
    dated: bool,
    own: OwnDeclarations = (),
) -> pd.DataFrame:
    """Test each column's first values less its second, in every segment, without correction."""
    columns, sums, spans, heavy = list[Column](), [], [], {}
    for column, ours, theirs in pairs:
        gap, top = ours - theirs, np.fmax.reduce(theirs)
        gap *= ~(np.abs(gap) <= _SAME * abs(top))
        if (metric := metric_named(column[1], own)).heavy_tailed:
            heavy[len(columns)] = gap, np.abs(ours) + np.abs(theirs)
            sums.append(
                heavy_tailed_paired_sums(design, gap, tail_of(design, metric, ours, theirs))
            )
            spans.append([np.fmax.reduce(np.abs([ours, theirs]), None) or metric.width])
        else:
            sums.append(design.sums(gap, signs=True))
            spans.append([1 if top <= 1 else top - np.fmin.reduce(theirs)])
        columns.append(column)
    tested = paired_test(SufficientStatistics.stack(sums), np.array(spans), dated)
    for at, (gap, sizes) in heavy.items():
        for segment in np.flatnonzero(tested["p_uncorrected"][at] < ALPHA):
            for name, p in _without_largest_users(design, gap, sizes, int(segment), dated).items():
                tested[name][at, segment] = np.fmax(tested[name][at, segment], p)
    return as_table(columns, design, tested)


def as_table(
    columns: list[Column], design: SampleDesign, tested: dict[str, np.ndarray]
) -> pd.DataFrame:
    """Make a row of each test that has requests, and enough people to be shown."""
    table = grid(columns, design.segments, **tested)
    return table[(table.users > 0) & ~too_few(table.segment, table.distinct_users)]


def _without_largest_users(
    design: SampleDesign, gap: np.ndarray, sizes: np.ndarray, segment: int, dated: bool
) -> dict[str, float]:
    """Repeat a segment's test without its largest few users, if they make most of a sum."""
    rows = design.rows_of(segment)
    rows = rows[~np.isnan(gap[rows])]
    few = largest_few(design.user[rows], sizes[rows])
    if not (dominates(few, sizes[rows]) or dominates(few, gap[rows])):
        return {}
    rest = np.full(len(gap), np.nan)
    rest[rows[~few]] = gap[rows[~few]]
    tested = paired_test(design.sums(rest, signs=True), np.ones(1), dated)
    agree = tested["difference"][segment] * gap[rows].sum() > 0
    names = "p_uncorrected", "p_among_users"
    return {name: tested[name][segment] if agree else 1.0 for name in names}


def with_corrected_verdicts(tables: list[pd.DataFrame], own: OwnDeclarations = ()) -> pd.DataFrame:
    """Correct and judge `differences` that have been given their `model` and `baseline`.

    For one layout and metric, the comparisons over all users are one family, those over warm
    users a second, and the other segments of each pair of models a third.
    """
    if not any(map(len, tables)):
        return pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS)
    table = pd.concat(tables, ignore_index=True)
    pair = "the other segments of " + table.model + " against " + table.baseline
    scope = table.segment.map(_HEADLINE_FAMILIES).astype(STRING).fillna(pair)
    table["family"] = table.metric + " on " + table.layout + ": " + scope
    table["p_value"], table["family_size"] = holm(table.p_uncorrected, table.family)
    _settle_for_these_dates(table)
    sign = table.metric.map({name: sign_of(name, own) for name in table.metric.unique()})
    table["verdict"] = verdict_of(sign * table.difference, table.p_value)
    table["wins"] = table.above.where(sign >= 0, table.below)
    table["losses"] = table.below.where(sign >= 0, table.above)
    table["ties"] = table.users - table.wins - table.losses
    return with_agreeing_intervals(table)[list(COLUMNS)].astype(COLUMNS)


def with_agreeing_intervals(tests: pd.DataFrame) -> pd.DataFrame:
    """Stretch an interval to 0 where the final p-value does not rule out a difference of 0.

    That p-value may be raised by Holm's correction, by too few users, or by a few large ones.
    """
    clear = tests.p_value < ALPHA
    low, high = tests.low.clip(upper=0), tests.high.clip(lower=0)
    return tests.assign(low=tests.low.where(clear, low), high=tests.high.where(clear, high))


def verdict_of(gain: pd.Series, p_value: pd.Series) -> np.ndarray:
    """Give each row's verdict. A positive `gain` is a difference for the better."""
    clear = p_value < ALPHA
    return np.select([clear & (gain > 0), clear & (gain < 0)], [BETTER, WORSE], UNCLEAR)


def _settle_for_these_dates(table: pd.DataFrame) -> None:
    """Give a weaker verdict where a few dates show a difference but cannot bear its correction.

    Three dates and eight models would take a t of 12. The test among users is still corrected, so
    the family's verdicts hold together on these dates. The test among dates must still pass by
    itself, which is all that a winner needs, as it has to beat every other model.
    """
    weaker = np.maximum(holm(table.p_among_users, table.family)[0], table.p_uncorrected)
    few = table.segment.isin(_HEADLINE_FAMILIES) & (table.contexts < ENOUGH_DATES)
    settled = few & (weaker < ALPHA) & (table.p_value >= ALPHA)
    table["p_value"] = table.p_value.mask(settled, weaker)
    table["these_dates_only"] |= settled


def holm(p_values: pd.Series, family: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Give Holm's step-down p-values within each family, and the size of each row's family."""
    rising = p_values.sort_values(kind="stable")
    families = rising.groupby(family)
    size = families.transform("size")
    corrected = (rising * (size - families.cumcount())).groupby(family).cummax().clip(upper=1)
    return corrected.reindex(p_values.index), size.reindex(p_values.index)
