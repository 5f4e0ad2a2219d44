"""Replay the nights of a real log through the verdicts and the gates.

    python benchmarks/replay.py movietweetings-100k

Each night tests the days before it as daily contexts, as a nightly run would.
"""

import argparse
from collections import Counter
from functools import cache

import numpy as np
import pandas as pd
from scipy.stats import ttest_1samp

from recsys.gates.check import Age, GateInputs, check_gates
from recsys.gates.evidence import evidence, last_activity
from recsys.gates.no_drop import EarlierModel, ModelHistory
from recsys.gates.options import Gates
from recsys.gates.outcomes import FAILED, SKIPPED
from recsys.library.logs import read_log
from recsys.log import DAY, HOUR
from recsys.metrics.measure import Measures, measure
from recsys.metrics.reference import Reference
from recsys.models.builtin.item_knn import ItemKnn
from recsys.models.builtin.most_liked import MostLiked
from recsys.models.builtin.popular import Popular
from recsys.models.builtin.random import Random
from recsys.models.run import recommend
from recsys.periods import instant, name_of
from recsys.ranking.lists import TOP, Layouts
from recsys.splits.context import context_between
from recsys.statistics.design import SampleDesign
from recsys.statistics.matched_pairs import user_values
from recsys.statistics.results import ComparisonSpec, compare_models
from recsys.statistics.segments import segments_of
from recsys.store.tables import Table
from recsys.surfaces import surface_named

MODELS = [Popular(), MostLiked(), ItemKnn(), Random()]
WATCHED = ["popular", "most_liked", "item_knn"]


class Days:
    """Each model's ndcg for each test user of the log's last whole days."""

    def __init__(self, log, count):
        self.log, self.users, self.segments, self.measures = log, {}, {}, {}
        counter = surface_named("home").counter(log)
        self._test_users = cache(lambda start, end: counter(start, end).users[False])
        end = int(log.events.time[-1]) // DAY * DAY
        for pivot in range(end - count * DAY, end, DAY):
            name = name_of(pivot, log.timezone)
            self._add(context_between(log, name, pivot, pivot + DAY, repeats=False))
        self.names = list(self.users)

    def _add(self, context):
        name, layouts, reference = context.name, Layouts(), Reference.of(context)
        self.users[name], self.segments[name] = context.user_ids, segments_of(context)
        page, ungrouped = layouts.page(context.past), self.segments[name][[]]
        for model in MODELS:
            lists = recommend(model, context, layouts).lists
            whole = measure(lists, reference, page, ungrouped, {})
            kept = {TOP: {"ndcg": whole.per_user[TOP]["ndcg"]}}
            self.measures[name, model.title] = Measures(kept, whole.sets[:0], {})

    def nights(self, count, contexts):
        ends = range(len(self.names) - count + 1, len(self.names) + 1)
        return [self.names[end - contexts : end] for end in ends]

    def tables(self, names, models, broken=None):
        """`broken` is a context in which every model gives random lists."""
        question = ComparisonSpec(models, "popular", "ndcg", dated=True)
        design = SampleDesign({name: self.users[name] for name in names}, self.segments)

        def read(name, model):
            return self.measures[name, "random" if name == broken else model]

        return compare_models(design, read, question), question

    def values(self, names, model):
        tops = {name: self.measures[name, model].per_user[TOP] for name in names}
        rows = {name: top | {"user_id": self.users[name].to_numpy()} for name, top in tops.items()}
        return {name: user_values(Table(one), "ndcg") for name, one in rows.items()}

    def at_three(self, names):
        """The log's age and evidence, at 3:00 after the last of those days."""
        starts = {name: instant(name, self.log.timezone) for name in names}
        now = starts[names[-1]] + DAY + 3 * HOUR
        events = self.log.events[: self.log.events.count_before(now)]
        age = Age(now - events.time[-1], now - last_activity(events, now, 36 * HOUR))
        bounds = {name: (start, start + DAY) for name, start in starts.items()}
        return {"age": age, "evidence": evidence(events, bounds, names, self._test_users)}

    def over_users_alone(self, names):
        """The usual paired t-test, on all (user, day) pairs."""
        ours, theirs = (
            np.concatenate([self.measures[name, model].per_user[TOP]["ndcg"] for name in names])
            for model in ("most_liked", "popular")
        )
        test = ttest_1samp(ours - theirs, 0)
        return ("better" if test.statistic > 0 else "worse") if test.pvalue < 0.05 else "unclear"


def replay_verdicts(days, count, contexts):
    usual, ours = Counter(), Counter()
    for names in days.nights(count, contexts):
        usual[days.over_users_alone(names)] += 1
        ours[days.tables(names, WATCHED[:2])[0].comparisons.verdict[0]] += 1
    for test, counts in [("users alone", usual), ("recsys", ours)]:
        print(f"{contexts:2} contexts, {test:11}: {dict(sorted(counts.items()))}")


def replay_gates(days, count):
    """Start from an empty history. Each night is also tried with its last day broken, and with
    most_liked changed to give another model's lists."""
    gates = Gates(no_drop=True, not_worse="segments", max_age="36h")
    runs, standings, counts = [], {}, Counter()

    def check(names, broken=None, gives="most_liked"):
        verdicts, question = days.tables(names, WATCHED, broken)
        changes, shared = ["its code changed"] * (gives != "most_liked"), names[:-1]
        pasts, values = {}, {}
        for model in WATCHED if runs else ():
            own = changes if model == "most_liked" else []
            state = standings[model]
            before = EarlierModel("before", own, days.values(shared, model), state)
            history = pd.concat(runs).query("model == @model")
            pasts[model] = ModelHistory(history, before, before, state.since)
            values[model] = days.values(names, gives if own else model)
        tables = verdicts.metrics, verdicts.comparisons
        night = GateInputs(question, WATCHED, *tables, pasts, values, **days.at_three(names))
        return *check_gates(gates, night), verdicts.metrics.query("segment == 'all'")

    for number, names in enumerate(days.nights(count, 7)):
        table = check(names, broken=names[-1])[0].query("gate == 'no_drop'")
        counts["broken nights caught by no_drop"] += FAILED in {*table.status}
        for gives in ("random", "item_knn"):
            table = check(names, gives=gives)[0].query("gate == 'no_drop' and context == 'all'")
            counts[f"changes of most_liked into {gives} caught"] += FAILED in {*table.status}
        table, standings, metrics = check(names)
        runs.append(metrics.assign(run=number))
        failed, skipped = (table[table.status == status] for status in (FAILED, SKIPPED))
        for gate in ("no_drop", "max_age"):
            counts[f"ordinary nights failed by {gate}"] += gate in {*failed.gate}
        counts["ordinary nights that skipped no_drop"] += "no_drop" in {*skipped.gate}
        counts["nights with too little evidence"] += table.reason.str.contains("evidence").any()
        worse = failed.model[failed.gate == "not_worse"].unique()
        counts.update(f"nights with {model} failing not_worse" for model in worse)
        for row in failed[failed.gate == "no_drop"].itertuples():
            print(row.reason)
    for name, nights in counts.items():
        print(f"{name}: {nights} of {count}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--nights", type=int, default=150)
    parser.add_argument("--gate-nights", type=int, default=60)
    given = parser.parse_args()
    days = Days(read_log(given.source), max(given.nights, given.gate_nights) + 13)
    print(f"most_liked against popular on ndcg, {given.nights} nights up to {days.names[-1]}")
    for contexts in (1, 3, 7, 14) if given.nights else ():
        replay_verdicts(days, given.nights, contexts)
    replay_gates(days, given.gate_nights)


if __name__ == "__main__":
    main()
