"""Print NDCG@25 of `content`, `lookalike` and `ranker` among new items, all with their defaults.

    uv run python benchmarks/new_items.py FOLDER [LOG ...] [--vectors FILE]

FOLDER holds the real logs. In the test `coming`, the pool is the items that are first had in the
window, and they become available at the pivot. In the test `recent`, it is the items that were
first had in as long before the pivot. Each lead has a 95% interval, clustered by user.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from recsys.library.logs import read_log
from recsys.log import DAY, NEVER, PoolRule
from recsys.metrics.accuracy import ndcg
from recsys.metrics.reference import Reference
from recsys.metrics.shown import Shown
from recsys.models.builtin.content import Content
from recsys.models.builtin.lookalike import Lookalike
from recsys.models.ranker.model import Ranker
from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from recsys.splits.context import context_between

DAYS = 28
PIVOTS = {
    "movietweetings-100k": ["2013-05-01", "2013-06-01", "2013-07-01", "2013-08-01"],
    "ml-100k": ["1997-12-01", "1998-02-01", "1998-03-15"],
    "complete-journey": ["2017-11-01"],
}
READING = {"complete-journey": {"columns": {"title": "product_type", "genres": "product_category"}}}


def coming(log, pivot):
    had, window = log.events.between(0, pivot), log.events.between(pivot, pivot + DAYS * DAY)
    items = np.setdiff1d(window.item, had.item)
    dates = pd.DataFrame({"item": items, "start": pivot, "end": NEVER})
    return replace(log, availability=dates, pool=PoolRule(None, (), (*log.items.item_id[items],)))


def recent(log, pivot):
    return replace(log, releases=log.releases[:0], pool=PoolRule(f"{DAYS}d", (), None))


def per_request(log, test, date):
    pivot = pd.Timestamp(date).value
    context = context_between(test(log, pivot), date, pivot, pivot + DAYS * DAY, repeats=False)
    models, reference = [Content(), Lookalike(), Ranker()], Reference.of(context)
    tops = {model.title: recommend(model, context, Layouts()).lists.top for model in models}
    values = {name: ndcg(Shown(reference, top, 25)) for name, top in tops.items()}
    return pd.DataFrame(values, context.user_ids)


def interval(lead):
    margin = 1.96 * np.linalg.norm((lead - lead.mean()).groupby("user_id").sum()) / len(lead)
    return f"{lead.mean():+.3f} ± {margin:.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("logs", nargs="*", default=list(PIVOTS))
    parser.add_argument("--vectors", type=Path)
    options = parser.parse_args()
    leads = "`lookalike` − `content` | `ranker` − `lookalike`"
    print(f"| Log | Test | Requests | `content` | `lookalike` | `ranker` | {leads} |")
    print("|---" * 8 + "|")
    for name in options.logs:
        log = read_log(options.folder / name, vectors=options.vectors, **READING.get(name, {}))
        for test in (coming, recent):
            values = pd.concat([per_request(log, test, date) for date in PIVOTS[name]])
            leads = values.lookalike - values.content, values.ranker - values.lookalike
            cells = [*(f"{mean:.3f}" for mean in values.mean()), *map(interval, leads)]
            print(
                f"| {name} | {test.__name__} | {len(values):,} | {' | '.join(cells)} |", flush=True
            )


if __name__ == "__main__":
    main()
