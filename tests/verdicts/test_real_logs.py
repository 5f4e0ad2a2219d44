"""Obvious differences are found on real logs, however few the contexts."""

import pytest

import recsys

PERIODS = [{"name": "popular", "period": f"{n}d", "label": f"last {n}"} for n in (14, 21, 45, 60)]


@pytest.mark.parametrize(
    ("source", "contexts", "worse"),
    [("ml-100k", 4, ["random"]), ("movietweetings-100k", 3, ["random", "item_knn"])],
)
def test_a_much_worse_model_among_eight_is_called_worse(shared, source, contexts, worse):
    models = ["popular", "most_liked", "random", "item_knn", *PERIODS]
    log = recsys.read_log(shared / "data" / source)
    found = recsys.evaluate(log, models, split={"contexts": contexts}).comparisons
    found = found.query("layout == 'top' and segment == 'all' and metric == 'ndcg'")
    verdicts = found.set_index("model").verdict
    assert set(verdicts[worse]) == {"worse"} and verdicts.most_liked == "unclear"
