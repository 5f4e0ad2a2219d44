"""The recipes of data/examples learn from a log, and react to what a request knows."""

import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from recsys.study import load_study
from tests.logs import context_of

STUDY = Path(__file__).parents[3] / "data/examples/recipes.yaml"
RECIPES = {
    "implicit_als": ("implicit", {"factors": 4}),
    "gru": ("torch", {"epochs": 15, "factors": 16, "length": 4, "learning_rate": 0.03}),
    "sasrec": ("rectools", {"epochs": 10, "n_factors": 16, "session_max_len": 4, "lr": 0.03}),
}


def walk(user, first_day):
    """A user goes five steps round one of four rings of eight items."""
    ring, start = user % 4, user // 4
    return [(f"u{user}", f"{ring}-{(start + n) % 8}", first_day + n / 1000) for n in range(5)]


@pytest.mark.slow
@pytest.mark.parametrize("label", RECIPES)
def test_a_recipe_follows_visitors_whom_it_was_not_trained_on(label):
    library, params = RECIPES[label]
    variable = f"RECSYS_TEST_{library.upper()}_PYTHON"
    if not (python := os.environ.get(variable)) and not find_spec(library):
        pytest.skip(f"{library} is not installed, and {variable} names no environment with it")
    [model] = (one for one in load_study(STUDY).models if one.title == label)
    model = model.model_copy(update={"interpreter": python, "params": model.params | params})
    rows = [row for user in range(176) for row in walk(user, 1 if user < 160 else 6)]
    context = context_of(rows, 5, surface="next_item")

    result = recommend(model, context, Layouts(top=7))

    hits = np.take_along_axis(context.truth.toarray(), result.lists.top, axis=1) > 0
    places = 7 if library == "implicit" else 1  # ALS knows the ring, but not the way round it.
    assert hits[context.warm, :places].any(axis=1).mean() > 0.9
    assert (result.lists.fallback == ~context.warm).all() and not result.notes
