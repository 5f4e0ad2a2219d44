"""Print NDCG@25 of `ranker` and of the other models, all with their defaults.

    uv run python benchmarks/ranker.py FOLDER [LOG ...]

FOLDER holds the real logs. A value is the mean of the contexts' means. The lead is the ranker's
over the best other model, for each request, with a 95% interval that treats all of a user's
requests as one observation.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from recsys.library.logs import read_log
from recsys.metrics.accuracy import ndcg
from recsys.metrics.reference import Reference
from recsys.metrics.shown import Shown
from recsys.models.ranker.model import Ranker
from recsys.models.rating import RatingModel
from recsys.models.registry import MODELS
from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from recsys.simulator import simulate
from recsys.splits.temporal import Temporal
from recsys.surfaces.surface import RequestOptions

AUGUST = ["2013-08-05", "2013-08-12", "2013-08-19", "2013-08-26"]
SPLITS = {
    "movietweetings-100k": Temporal(window="7d", pivots=AUGUST),
    "ml-100k": Temporal(),
    "complete-journey": Temporal(),
    "amazon-movie-book": Temporal(),
    "demo": Temporal(),
}


def rivals():
    """Every model that ranks and needs no option."""
    return [
        model()
        for model in MODELS
        if not issubclass(model, RatingModel | Ranker)
        and not any(field.is_required() for field in model.model_fields.values())
        and model.model_fields["name"].default != "personalize"
    ]


def load(folder, name):
    if name != "demo":
        return read_log(folder / name)
    with tempfile.TemporaryDirectory() as demo:
        simulate(Path(demo))
        return read_log(demo)


def per_request(log, split, asking, models):
    """A row for each context and request, and a column for each model."""
    plan, tables = split.plan(log, None, time.time_ns(), asking), {}
    for cut in plan.cuts:
        context = split.context(log, cut, plan.repeats)
        reference = Reference.of(context)
        tops = {model.title: recommend(model, context, Layouts()).lists.top for model in models}
        values = {name: ndcg(Shown(reference, top, 25)) for name, top in tops.items()}
        tables[cut.name] = pd.DataFrame(values, context.user_ids)
    return pd.concat(tables, names=["context"])


def row(name, values):
    means = values.groupby("context").mean().mean()
    best = means.drop("ranker").idxmax()
    lead = values.ranker - values[best]
    margin = 1.96 * np.linalg.norm((lead - lead.mean()).groupby("user_id").sum()) / len(lead)
    interval = f"{lead.mean():+.4f} ({lead.mean() - margin:+.4f} to {lead.mean() + margin:+.4f})"
    cells = [f"{means.popular:.4f}", f"{means[best]:.4f} `{best}`", f"{means.ranker:.4f}", interval]
    return f"| {name} | {len(values):,} | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("logs", nargs="*", default=list(SPLITS))
    parser.add_argument("--skip", nargs="*", default=[], help="models to leave out")
    parser.add_argument("--surface", default="home")
    parser.add_argument("--max-requests", type=int, help="in each context")
    options = parser.parse_args()
    asking = RequestOptions(surface=options.surface, max_requests=options.max_requests)
    models = [Ranker(), *(model for model in rivals() if model.name not in options.skip)]
    print("| Log | Requests | `popular` | Best other model | `ranker` | Lead |")
    print("|---" * 6 + "|")
    for name in options.logs:
        values = per_request(load(options.folder, name), SPLITS[name], asking, models)
        print(row(name, values), flush=True)


if __name__ == "__main__":
    main()
