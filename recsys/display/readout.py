"""The sentences on A/B tests are written here: a test's readout, and how long one would take."""

import json
from collections.abc import Iterator
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from recsys.display.sentences import listed
from recsys.online.experiment import (
    DAYS_BEFORE,
    FEWEST_IN_VARIANT,
    INVALID,
    MOST_MIXED,
    Experiment,
    Readout,
    UnevenSplit,
)
from recsys.online.power import GAIN, WEEKS
from recsys.periods import name_of
from recsys.statistics.comparisons import UNCLEAR, WORSE
from recsys.text import RELATIONS, counted, interval_text, number, percent

OUTCOMES = {
    "likes": "likes for each user",
    "value": "value for each user",
    "converted": "the share of users who converted",
    "click_rate": "the click rate",
}
_NO_VERDICT = "The A/B test has no verdict"


def answer(test: Experiment, readout: Readout, outcome: str) -> Iterator[str]:
    """Give each variant's verdict on the deciding `outcome`, or say why there is none."""
    if not test.plan.start:
        yield _lines_to_add(test)
    elif not readout.done:
        yield f"{_NO_VERDICT} yet: the log ends before production.start, {test.plan.start}."
    elif readout.broken:
        yield from _faults(readout)
    elif readout.table.empty:
        yield f'{_NO_VERDICT}: since it began, only "{test.control}" has had users.'
    else:
        for _, rows in readout.table.groupby("variant"):
            yield from _verdict(rows.set_index("outcome"), outcome, readout, test.control)
        yield _time_left(test, readout)


def _lines_to_add(test: Experiment) -> str:
    tried = test.known.time[test.known.variant != test.control]
    began = name_of(int(tried.min()), test.log.timezone)[:10]
    return (
        f"{_NO_VERDICT}, because the study does not say when it began. Add these lines under "
        "production, with the true start and the planned length. Add shares too, unless the "
        f"variants were meant to be of one size.\n  start: {began}\n  days: {test.plan.days}\n"
        f"  control: {json.dumps(test.control, ensure_ascii=False)}"
    )


def _faults(readout: Readout) -> Iterator[str]:
    if readout.mixed_share > MOST_MIXED:
        yield (
            f"{_NO_VERDICT}: {counted(readout.mixed, 'user')} ({percent(readout.mixed_share)}) "
            f"met more than one variant, and at most {percent(MOST_MIXED)} may. Assign each user "
            "to one variant for the whole test, and start again."
        )
    if readout.uneven:
        yield _uneven(readout.uneven)


def _uneven(split: UnevenSplit) -> str:
    who = f"the newcomers of its week {split.week}" if split.week else "its users"
    return (
        f"{_NO_VERDICT}: {who} are split {_each(split.users)}, which does not fit the planned "
        "shares (p < 0.001). Either the assignment or its logging is broken, or the test was "
        "ramped up, and production.start should be after that. production.shares must be the "
        "shares that were planned, and is equal by default."
    )


def _verdict(rows: pd.DataFrame, outcome: str, readout: Readout, control: str) -> Iterator[str]:
    row = rows.loc[outcome]
    if row.verdict == INVALID:
        yield (
            f'It is too early to judge "{row.variant}" in the A/B test: it has '
            f'{counted(row.users, "user")} and "{control}" has {readout.users[control]:,}, and '
            f"each needs {FEWEST_IN_VARIANT}."
        )
        return
    relation = f'"{row.variant}" {RELATIONS[row.verdict]} "{control}"'
    yield f"In the A/B test, {relation}: {_change(row, outcome)}."
    for name, other in rows[rows.verdict == WORSE].drop(outcome, errors="ignore").iterrows():
        yield f'"{row.variant}" has a clear loss: {_change(other, str(name))}.'


def _change(row: Any, outcome: str) -> str:
    gap, low, high = (_relative(row, one) for one in (row.difference, row.low, row.high))
    return f"{gap} in {OUTCOMES[outcome]} (95% interval {low} to {high})"


def _relative(row: Any, amount: float) -> str:
    """Write an amount as a share of the control's mean, unless that is 0."""
    return percent(amount / row.control_mean, True) if row.control_mean else number(amount, True)


def _time_left(test: Experiment, readout: Readout) -> str:
    days = test.plan.days
    if readout.done == 1:
        return (
            f"The test has run its planned {counted(days, 'day')}, and later events do not count."
        )
    left = days * (1 - readout.done)
    time = counted(round(left), "day") if left >= 1 else "under a day"
    return (
        f"The test has {time} left, of {days}. The intervals allow for a look on "
        "every night, so a clear verdict can be acted on now."
    )


def _each(values: dict[str, Any], write: Any = "{:,}".format) -> str:
    return listed([f'{write(value)} in "{name}"' for name, value in values.items()], "and")


def details(test: Experiment, readout: Readout) -> Iterator[str]:
    """Say who counted, who did not, and what the caps took off."""
    if not readout.done:
        return
    first, last = (name_of(one, test.log.timezone)[:10] for one in (test.start, test.end - 1))
    sample = f", all of the {100 * test.log.sample:g}% sample" * (test.log.sample < 1)
    yield f"From {first} through {last}, these users count{sample}: {_each(readout.users)}."
    yield (
        f"Left out: {counted(readout.mixed, 'user')} who met more than one variant, and "
        f"{counted(readout.guest_rows, 'row')} of guests."
    )
    if not test.exposures.has_lists:
        yield (
            f"{test.exposures.name} has no column of items, so no lists are described. If it has "
            "one, name it in production.columns.item_id."
        )
    for outcome, (cap, means) in readout.caps.items():
        if known := {name: mean for name, mean in means.items() if cap and not np.isnan(mean)}:
            yield (
                f"Each user's total of {outcome} is capped at {number(cap)}. Without the cap, the "
                f"mean is {_each(known, number)}."
            )


def shown(table: pd.DataFrame) -> pd.DataFrame:
    """Write the table `experiment` for people. A row with no verdict shows no difference."""
    rows = table[table["mean"].notna()]
    valid = [None if row.verdict == INVALID else row for row in rows.itertuples()]
    return rows[["variant", "outcome", "users", "mean", "control_mean"]].assign(
        **{
            "change": [_relative(row, row.difference) if row else "" for row in valid],
            "95% interval": [
                f"{_relative(row, row.low)} to {_relative(row, row.high)}" if row else ""
                for row in valid
            ],
            "verdict": rows.verdict,
        }
    )


def side_by_side(table: pd.DataFrame, control_model: str) -> Iterator[str]:
    """Give each variant's offline verdict, from `experiment_offline`, and say whether it held."""
    if not table.contexts.any():
        yield (
            "No offline verdict stands beside the A/B test, because no test date ended before it "
            "began. Add earlier dates, with split.pivots or a larger split.contexts."
        )
        return
    for row in table.itertuples():
        if pd.isna(row.offline):
            is_baseline = row.model == row.baseline
            why = "is the one that others are set against" if is_baseline else "has no results"
            yield f'"{row.variant}" has no offline verdict: its model, "{row.model}", {why}.'
            continue
        unlike = (
            f'The control may not be "{row.baseline}", so the two verdicts cannot be compared. '
            "Name its model in production.models."
        )
        yield (
            f"Offline, on {counted(row.contexts, 'date')} before the test, {row.model} "
            f'(the variant "{row.variant}") {RELATIONS[row.offline]} {row.baseline}: '
            f"{number(row.difference, True)} in {row.metric} ({interval_text(row.low, row.high)}). "
            f"{_agreement(row.offline, row.online) if row.baseline == control_model else unlike}"
        )


def _agreement(offline: str, online: str) -> str:
    if online == INVALID:
        return "The A/B test has no verdict to set beside that."
    if offline == online:
        return "The offline verdict and the A/B test agree."
    if online == UNCLEAR:
        return "The two do not agree: the A/B test has not shown this difference."
    return "The two do not agree. Go by the A/B test, which measures what people did."


def weeks_needed(sizes: pd.DataFrame, outcome: str, sample: float) -> str:
    """Say how long a test takes to see `GAIN`, from the table `online_test`."""
    rows, goal = sizes[sizes.outcome == outcome], f"a {percent(GAIN)} gain in {outcome}"
    traffic = "this traffic" if sample == 1 else f"the traffic of this {100 * sample:g}% sample"
    if rows.empty:
        return f"The log is too short to tell how long an A/B test would take to see {goal}."
    if (enough := rows.weeks[rows.smallest_change <= GAIN]).any():
        weeks = counted(enough.min(), "week")
        return f"With {traffic}, an A/B test of two equal groups needs {weeks} to see {goal}."
    never = f"With {traffic}, an A/B test will never see {goal}"
    if rows.smallest_change.isna().all():
        return f"{never}: the log's last {counted(rows.weeks.max(), 'week')} had too few users."
    best = rows.loc[rows.smallest_change.idxmin()]
    could = f"{counted(best.weeks, 'week')} could detect {percent(best.smallest_change, True)}"
    # At best, the error falls with the root of the length, as if each week brought new users.
    needed = (rows.weeks * (rows.smallest_change / GAIN) ** 2).dropna()
    # Weeks with little before them to adjust by look worse than a real test would be.
    fair = needed[rows.days_before >= DAYS_BEFORE / 2]
    least = ceil(fair.iloc[-1] if len(fair) else needed.min())
    if (least := max(least, rows.weeks.max() + 1)) > WEEKS[-1]:
        return f"{never}, even in {WEEKS[-1]} weeks. A test of {could}."
    return (
        f"With {traffic}, an A/B test needs at least {least} weeks to see {goal}, and the log is "
        f"too short to tell how many more. A test of {could}."
    )


def reversals(sizes: pd.DataFrame) -> Iterator[str]:
    """Say why a longer test reads as less sensitive than a shorter one, where it does."""
    for outcome, rows in sizes.groupby("outcome"):
        worse = rows[rows.smallest_change.fillna(np.inf) > rows.smallest_change.cummin().ffill()]
        if len(worse):
            history = (
                f" The log also has under {DAYS_BEFORE} days before those weeks to adjust by, so "
                "a real test may do better."
            )
            yield (
                f"For {outcome}, {listed([*map(str, worse.weeks)], 'and')} weeks detect less than "
                "a shorter test. Over those weeks the users' totals differ more from each other, "
                "as when a few buy a great deal, and the extra users do not make up for that."
            ) + history * bool(worse.days_before.min() < DAYS_BEFORE)
