"""A request's scores may follow from those of the request before it, and must not depend on it."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.models.builtin.previous_content import PreviousContent
from recsys.models.builtin.session_knn import SessionKnn
from recsys.models.builtin.together import Together


@pytest.fixture(scope="module")
def context():
    rng = np.random.default_rng(0)
    sizes = rng.integers(2, 40, 300)
    order = np.arange(len(sizes)).repeat(sizes)
    minutes = order * 300 + rng.integers(3, size=len(order)) * (order % 2)
    lines = {
        "user_id": order % 37,
        "item_id": np.concatenate([rng.choice(400, size, replace=False) for size in sizes]),
        "session_id": order,
        "timestamp": pd.Timestamp("2024-01-01") + pd.to_timedelta(minutes, "min"),
    }
    log, split = recsys.log_from_frames(pd.DataFrame(lines)), {"window": "7d", "contexts": 1}
    return next(recsys.contexts(log, split, True, surface="basket"))


def scores_of(model, context, rows):
    return model.fit(context.past).for_requests(context.requests.known).scores(rows)


@pytest.mark.parametrize(
    "model",
    [
        Together(),
        Together(half_life="1d"),
        PreviousContent(),
        SessionKnn(),
        SessionKnn(neighbours=20, sessions=7, half_life="7d"),
    ],
    ids=repr,
)
def test_a_baskets_requests_score_the_same_in_any_order(model, context):
    rows = context.requests.rows
    shuffled = np.random.default_rng(1).permutation(rows)
    in_order = scores_of(model, context, rows)
    assert in_order.any(axis=1).all()
    assert np.array_equal(in_order[shuffled], scores_of(model, context, shuffled))


def test_together_scores_the_same_with_large_sessions_outside_its_table(context, monkeypatch):
    whole = scores_of(Together(), context, context.requests.rows)
    monkeypatch.setattr("recsys.models.builtin.together.TABLE_PAIRS", 20_000)
    np.testing.assert_allclose(scores_of(Together(), context, context.requests.rows), whole, 1e-6)
