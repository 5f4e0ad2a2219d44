"""How often the readout of an A/B test names a false winner, and finds the gain that it promises.

    uv run python benchmarks/experiments.py FOLDER_OF_LOGS

The users of real logs are split at random, so no variant is better. Each split is looked at on
every night of a span of 28 days, by the product's own statistics.
Then a gain of the size that the report states is planted in a random half.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import recsys
from recsys.log import DAY, NEVER
from recsys.online.experiment import FEWEST_IN_VARIANT, totals_before, totals_between
from recsys.online.power import smallest_changes
from recsys.online.sequential import adjusted, boundary, capped, difference

DAYS, SHARES = 28, (0.5, 0.1)
SPANS = {
    "complete-journey": ({"value": "sales_value"}, ["2017-04-03", "2017-07-03", "2017-10-02"]),
    "movietweetings-100k": ({}, ["2013-05-06", "2013-08-05"]),
    "ml-100k": ({}, ["1997-12-01", "1998-03-02"]),
}
CLICKS = "slantour/impressions.csv.gz", "2018-07-20"


def first_events(log, start, end):
    """Give the time of each user's first event in the span, or NEVER."""
    events, first = log.events.between(start, end), np.full(len(log.users), NEVER)
    np.minimum.at(first, events.user, events.time)
    return first


def nights_of_log(log, start):
    """Yield each night's outcomes: who has come, their adjusted totals, and no divisor."""
    first, before = first_events(log, start, start + DAYS * DAY), totals_before(log, start)
    # Those who liked something lately are in from the start, so that some users do nothing.
    first = np.where(before["likes"] > 0, start, first)
    tested = first < NEVER
    for end in start + DAY * np.arange(1, DAYS + 1):
        came, totals = first < end, totals_between(log, first, end)
        pairs = {one: (capped(totals[one][came]), capped(before[one][came])) for one in totals}
        pairs["converted"] = np.sign(totals["likes"][came]), np.sign(before["likes"][came])
        yield {one: (came[tested], adjusted(*pair), None) for one, pair in pairs.items()}


def nights_of_clicks(path, start):
    """Yield each night's clicks and listed items for those who have come."""
    rows = pd.read_csv(path, parse_dates=["timestamp"])
    day = (rows.timestamp - pd.Timestamp(start)).dt.days
    rows, day = rows[day.between(0, DAYS - 1)], day[day.between(0, DAYS - 1)]
    user = pd.factorize(rows.user_id)[0]
    for night in range(DAYS):
        listed = np.bincount(user, day <= night)
        clicked, came = np.bincount(user, (day <= night) * rows.clicked), listed > 0
        yield {"click_rate": (came, clicked[came], listed[came])}


def false_winners(nights, share, splits, rng):
    """Give the share of the random splits that are clear on some night, for each outcome."""
    treated, named = None, {}
    for night, outcomes in enumerate(nights, 1):
        for outcome, (came, totals, per) in outcomes.items():
            treated = rng.random((splits, len(came))) < share if treated is None else treated
            gap, error = difference(totals, treated[:, came], per)
            size = treated[:, came].sum(axis=1)
            enough = np.minimum(size, came.sum() - size) >= FEWEST_IN_VARIANT
            clear = enough & (np.abs(gap) > boundary(night / DAYS, 1) * error)
            named[outcome] = named.get(outcome, False) | clear
    return {outcome: clear.mean() for outcome, clear in named.items()}


def gains_found(log, end, splits, rng):
    """Yield each row of the report's table, with the share of splits that find its gain."""
    for row in smallest_changes(log, end).dropna().itertuples():
        start = end - row.weeks * 7 * DAY
        first, found = first_events(log, start, end), 0
        totals = totals_between(log, first, end)[row.outcome][first < NEVER]
        before = capped(totals_before(log, start)[row.outcome][first < NEVER])
        for treated in rng.random((splits, len(totals))) < 0.5:  # Each has a cap of its own.
            planted = capped(totals * (1 + row.smallest_change * treated))
            gap, error = difference(adjusted(planted, before), treated)
            found += gap > boundary(1, 1) * error
        yield row.outcome, row.weeks, row.smallest_change, found / splits


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, default=1000)
    given, rng, nights, found = parser.parse_args(), np.random.default_rng(0), {}, []
    for name, (options, starts) in SPANS.items():
        log = recsys.read_log(given.folder / name, **options)
        for start in map(pd.Timestamp, starts):
            nights[name, start.date()] = [*nights_of_log(log, start.value)]
        end = pd.Timestamp(starts[-1]).value + DAYS * DAY
        found += [(name, *row) for row in gains_found(log, end, given.splits, rng)]
    nights["slantour", CLICKS[1]] = [*nights_of_clicks(given.folder / CLICKS[0], CLICKS[1])]
    false = {
        (*span, share): false_winners(some, share, given.splits, rng)
        for span, some in nights.items()
        for share in SHARES
    }
    print("False winners", pd.DataFrame(false).T.to_string(na_rep=""), sep="\n")
    table = pd.DataFrame(found, columns=["log", "outcome", "weeks", "gain", "found"])
    print("Planted gains", table.round(3).to_string(index=False), sep="\n")


if __name__ == "__main__":
    main()
