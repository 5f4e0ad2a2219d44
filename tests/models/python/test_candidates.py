"""The user's own class, as the second stage."""

import numpy as np
import pandas as pd
import pytest

from recsys.models.builtin.random import Random
from recsys.models.combined.members import with_members
from recsys.models.python import process
from recsys.models.python.model import Python
from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from tests.models.python.files import write
from tests.models.test_docs import blocks
from tests.models.test_reacting import usual

DEPTH = 12
CANDIDATES = {"from": "random", "depth": DEPTH}


def worth(item_ids):
    return pd.Series(item_ids).str[1:].astype(int)


def scored(requests):
    return requests.candidates.assign(worth=lambda rows: worth(rows.item_id))


def best_first(requests):
    return scored(requests).sort_values("worth", ascending=False)


def in_place(requests):
    requests.candidates = requests.candidates.sort_values("item_id")
    return worth(requests.candidates.item_id).to_numpy()


SCORES = {
    "a frame": lambda requests, ids: scored(requests).rename(columns={"worth": "score"}),
    "a frame with another name": lambda requests, ids: scored(requests),
    "an array by row": lambda requests, ids: scored(requests).worth.to_numpy(),
    "a series in another order": lambda requests, ids: best_first(requests).worth,
    "the rows that it sorted": lambda requests, ids: in_place(requests),
    "every item": lambda requests, ids: worth(ids).to_numpy(),
    "every item by id": lambda requests, ids: worth(ids).set_axis(ids),
}
LISTS = {
    "a sorted frame": lambda requests, ids, k: best_first(requests),
    "lists": lambda requests, ids, k: best_first(requests).groupby("request").item_id.agg(list),
    "the best k of all": lambda requests, ids, k: (
        [ids[np.argsort(-worth(ids))[:k]]] * len(requests)
    ),
}


def expect_by_worth(model, context):
    found = recommend(with_members(model, [Random()]), context, Layouts(top=DEPTH)).lists.top
    best = recommend(Random(), context, Layouts(top=DEPTH)).lists.top
    order = np.argsort(-worth(context.past.items.item_id).to_numpy()[best], axis=1)
    np.testing.assert_array_equal(found, np.take_along_axis(best, order, axis=1))


@pytest.mark.parametrize("form", [*SCORES, *LISTS])
def test_every_form_of_answer_orders_the_candidates(form, monkeypatch):
    monkeypatch.setattr("recsys.models.python.scorers.CHECKS_AT_FIRST", 2)

    class Mine:
        def fit(self, data):
            self.ids = data.item_ids

    def answer(self, requests, *k):
        return (SCORES | LISTS)[form](requests, self.ids, *k)

    setattr(Mine, "score_requests" if form in SCORES else "recommend_requests", answer)
    expect_by_worth(Python.of(Mine, candidates=CANDIDATES), usual("home"))


RANKER = """
class Ranker:
    def fit(self, data): pass
    def score_requests(self, requests):
        rows = requests.candidates
        assert list(rows) == ["request", "item_id", "rank"]
        assert list(rows["rank"]) == list(range(1, 13)) * len(requests)
        return rows.item_id.str[1:].astype(int)
"""


@pytest.mark.slow
def test_its_process_is_sent_and_sends_only_the_candidates(tmp_path, monkeypatch):
    write(tmp_path / "ranker.py", RANKER)
    widths, call = set(), process.ModelProcess.call

    def spy(self, name, **arguments):
        reply = call(self, name, **arguments)
        if name == "requests":
            widths.update({arguments["candidates"].shape[1], reply["scores"].shape[1]})
        return reply

    monkeypatch.setattr(process.ModelProcess, "call", spy)
    model = Python(path=f"{tmp_path}/ranker.py:Ranker", candidates=CANDIDATES)
    expect_by_worth(model, usual("similar_items"))
    assert widths == {DEPTH}


def test_a_class_with_no_opinion_keeps_the_order_and_the_run_says_so():
    class Silent:
        def fit(self, data): ...

        def score_requests(self, requests):
            return np.zeros(len(requests.candidates))

    model = with_members(Python.of(Silent, candidates=CANDIDATES), [Random()])
    found, source = (recommend(one, usual("home"), Layouts(top=5)) for one in (model, Random()))
    np.testing.assert_array_equal(found.lists.top, source.lists.top)
    assert 'for 100% of the requests, which keep the order of "random"' in found.notes[0]


def test_the_manuals_second_stage_reorders_its_candidates():
    [source], names = (one for one in blocks("python") if "class ByLikeRate" in one), {}
    exec(source, names)
    model = with_members(Python.of(names["ByLikeRate"], candidates=CANDIDATES), [Random()])
    found, best = (recommend(one, usual("home"), Layouts(top=DEPTH)) for one in (model, Random()))
    assert (found.lists.top != best.lists.top).any()
    np.testing.assert_array_equal(np.sort(found.lists.top), np.sort(best.lists.top))
