"""Studies made from arrays of values, and a log with planted tastes."""

import numpy as np
import pandas as pd

from recsys.metrics.measure import SET_COLUMNS, Measures
from recsys.statistics.design import SampleDesign
from recsys.statistics.pareto import Tail
from recsys.statistics.results import ComparisonSpec, compare_models
from tests.logs import events_of

GENRES = ["Crime", "Folk", "Space"]


def panel_of(users, segments=None, gains=None):
    """`users` holds each context's ids, and `segments` each context's columns."""
    names = [f"c{at}" for at in range(len(users))]
    segments = segments or [{"history": ["warm"] * len(ids)} for ids in users]
    return SampleDesign(
        {name: pd.Series(ids) for name, ids in zip(names, users, strict=True)},
        {name: pd.DataFrame(one) for name, one in zip(names, segments, strict=True)},
        None if gains is None else Tail.of([gains]),
    )


def judged(models, users=None, segments=None, sets=(), gains=None, **asked):
    """`models` gives, for each context, an array of ndcg or a dict of metrics."""

    def read(context, model):
        values = models[model][int(context[1:])]
        table = pd.DataFrame(values if isinstance(values, dict) else {"ndcg": values})
        top = {name: column.to_numpy() for name, column in table.items()}
        return Measures({"top": top}, pd.DataFrame(list(sets), columns=SET_COLUMNS), {})

    first = next(iter(models), "")
    users = users or [np.arange(len(values)) for values in models[first]]
    usual = {"baseline": first, "metric": "ndcg", "unpersonalised": [first], "dated": True}
    question = ComparisonSpec(list(models), **usual | asked)
    return compare_models(panel_of(users, segments, gains), read, question), question


def three_tastes():
    """Events and items: 30 people for each genre, who like one of its items every other day."""
    rng = np.random.default_rng(0)
    rows = [
        (f"{genre} person {user}", f"{genre} {item}", 2 * at + user % 2)
        for genre in GENRES
        for user in range(30)
        for at, item in enumerate(rng.permutation(20)[:12])
    ]
    items = pd.DataFrame(
        [(f"{genre} {n}", f"The {genre} {n}", genre) for genre in GENRES for n in range(20)],
        columns=["item_id", "title", "genres"],
    )
    return events_of(*rows), items
