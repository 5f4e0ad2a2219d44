"""This module pairs two sets of stored values request by request, such as those of two runs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recsys.metrics.registry import OwnDeclarations
from recsys.ranking.lists import TOP
from recsys.statistics.comparisons import differences, sign_of, with_corrected_verdicts
from recsys.statistics.design import SampleDesign
from recsys.store.tables import Table

_PAIRED_BY = ("user_id", "timestamp", "given_item_id")
"""A request's number cannot pair two runs, since a late row would shift it."""

UserValues = dict[str, pd.Series]
"""Each context's name maps to the series that `user_values` gives."""


@dataclass(frozen=True)
class PairedChange:
    """Tonight's values differ from the earlier ones by this much. A positive `gain` is better."""

    before: float
    after: float
    gain: float
    margin: float
    """The 95% interval reaches this far above the `gain`. It is 0 if there is no gain or loss."""
    users: int
    contexts: int


def user_values(measured: Table, metric: str) -> pd.Series:
    """Read a context's values, indexed by what pairs a row with the same row of another run."""
    keys = [name for name in _PAIRED_BY if name in measured.columns]
    rows = measured.frame([*keys, metric])
    turn = rows.groupby(keys, dropna=False).cumcount().rename("turn")
    return rows.set_index([*keys, turn])[metric].astype(float)


def gap_between(
    tonight: UserValues, earlier: UserValues, metric: str, own: OwnDeclarations = ()
) -> PairedChange | None:
    """Test the change among users, as the dates are the same. Give None if no user has both."""
    if (tested := _paired(tonight, earlier, metric, False, own)).empty:
        return None
    test, sign = tested.iloc[0], sign_of(metric, own)
    gain = float(sign * test.difference)
    margin = gain and float(np.nan_to_num(max(sign * test.low, sign * test.high) - gain, posinf=0))
    counts = int(test.distinct_users), int(test.contexts)
    return PairedChange(test.before, test.after, gain, margin, *counts)


def paired_verdicts(
    pairs: dict[str, list[UserValues]], metric: str, dated: bool, own: OwnDeclarations = ()
) -> pd.DataFrame:
    """Test each label's first values against its second. Give a row of `comparisons`, with the
    means `after` and `before`, for each label that has a request in both."""
    tests = [
        _paired(new, old, metric, dated, own).assign(model=label, baseline="before")
        for label, (new, old) in pairs.items()
    ]
    tests = [one for one in tests if len(one)]
    verdicts = with_corrected_verdicts(tests, own)
    if not tests:
        return verdicts
    return verdicts.join(pd.concat(tests, ignore_index=True)[["before", "after"]])


def _paired(
    new: UserValues, old: UserValues, metric: str, dated: bool, own: OwnDeclarations
) -> pd.DataFrame:
    both = {
        name: pd.concat({"new": new[name], "old": old[name]}, axis=1, join="inner").dropna()
        for name in new
        if name in old
    }
    both = {name: rows for name, rows in both.items() if len(rows)}
    if not both:
        return pd.DataFrame()
    users = {
        name: rows.index.get_level_values("user_id").to_series() for name, rows in both.items()
    }
    design = SampleDesign.without_segments(users)
    after, before = pd.concat(both.values()).to_numpy().T
    test = differences(design, [((TOP, metric), after, before)], dated, own)
    return test.assign(before=before.mean(), after=after.mean())
