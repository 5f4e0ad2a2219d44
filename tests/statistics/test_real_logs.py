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


def test_buying_again_wins_in_a_shop_and_is_said_to_lose_on_what_is_new(shared):
    log = recsys.read_log(shared / "data/complete-journey")
    answer = recsys.evaluate(log, ["popular", "most_liked", "trending", "random", "again"]).answer

    assert answer[0].startswith('"again" is the best model')
    assert any(one.startswith('"again" is worse than "popular" on') for one in answer)
