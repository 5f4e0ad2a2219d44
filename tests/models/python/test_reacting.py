"""The user's own class, asked about requests."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recsys.errors import ModelError
from recsys.models.python import scorers
from recsys.models.python.model import Python
from recsys.models.python.scorers import same_list, same_scores
from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from tests.logs import context_of, day, lists_by_request
from tests.models.python.files import model_in, write
from tests.models.test_docs import blocks
from tests.models.test_reacting import EVENTS, another_window, context_from, each_surface, usual


@pytest.fixture(autouse=True)
def fewer_checks(monkeypatch):
    monkeypatch.setattr(scorers, "FIRST_CHECKS", 32)


class Plain:
    def fit(self, data):
        self.table, self.items = (data.likes.T @ data.likes).toarray(), data.item_ids

    def score_requests(self, requests):
        return requests.last @ self.table


class Pooling(Plain):
    def score_requests(self, requests):
        return super().score_requests(requests) + 9 * requests.history.toarray().sum(axis=0)


class PoolingLater(Pooling):
    """It mixes only requests that are well into their session, which the first batch lacks."""

    def score_requests(self, requests):
        late = requests.events.groupby("request").in_session.sum().max() > 1
        own = Plain.score_requests(self, requests)
        return super().score_requests(requests) if late and len(requests) > 1 else own


class Remembering(Plain):
    def score_requests(self, requests):
        self.seen = np.maximum(getattr(self, "seen", 0), requests.last.toarray().max(axis=0))
        return super().score_requests(requests) + self.seen


def spied(context, **options):
    batches = []

    class Spy(Plain):
        def score_requests(self, requests):
            batches.append(requests)
            return super().score_requests(requests)

    recommend(Python.of(Spy, **options), context, Layouts())
    return batches


def answering(answer):
    class Answering(Plain):
        def fit(self, data): ...

        score_requests = property()

        def recommend_requests(self, requests, k):
            return answer(requests)

    return Python.of(Answering)


def top_of(model, context):
    return recommend(model, context, Layouts(top=10)).lists.top


@pytest.mark.slow
@each_surface
@pytest.mark.parametrize("own", [Plain, Pooling])
def test_no_list_changes_with_later_events_or_with_other_peoples(own, surface):
    moment, kept, edited = another_window(7)
    before = lists_by_request(Python.of(own), usual(surface))
    after = lists_by_request(Python.of(own), context_from(edited, surface))
    both = [key for key in before.keys() & after.keys() if key[0] in kept and key[1] < moment]
    assert len(both) > 20 and before.keys() != after.keys()
    assert [before[key] for key in both] == [after[key] for key in both]


@pytest.mark.slow
def test_pooling_that_begins_late_takes_back_every_list():
    context = usual("next_item")
    plain, late = (recommend(Python.of(own), context, Layouts()) for own in (Plain, PoolingLater))
    np.testing.assert_array_equal(late.lists.top, plain.lists.top)
    assert not plain.notes and "one request at a time" in late.notes[0]


@each_surface
@pytest.mark.parametrize("size", [1, 256])
def test_a_model_that_remembers_requests_fails(surface, size):
    with pytest.raises(ModelError, match="two different answers to one request"):
        top_of(Python.of(Remembering, batch_size=size), usual(surface))


def test_a_batch_has_one_request_of_a_user_and_none_goes_back_in_time():
    context = usual("next_item")
    batches = spied(context)
    assert all(batch.user_ids.is_unique for batch in batches)
    assert len(batches) < len(context.requests) / 2
    asked = pd.concat([pd.Series(batch.times, batch.user_ids) for batch in batches])
    assert asked.groupby("user_id").is_monotonic_increasing.all()


@pytest.mark.parametrize(
    ("surface", "events", "last", "time"),
    [
        ("home", [("a", 1, False), ("b", 2, True)], ["b"], 5),
        ("next_item", [("a", 1, False), ("b", 2, False), ("new", 6, True)], [], 6.01),
        ("basket", [("a", 1, False), ("b", 2, False), ("new", 6, True)], [], 6),
        ("similar_items", [("new", 5, True)], [], 5),
    ],
)
def test_what_a_request_knows(surface, events, last, time):
    rows = [("u", "a", 1), ("u", "b", 2, 1), ("v", "c", 3), ("u", "new", 6), ("u", "c", 6.01)]
    batches = spied(context_of(rows, 5, surface=surface))
    [batch, *_] = (one for one in batches if [*one.events.item_id] == [one[0] for one in events])
    known = batch.events[["item_id", "timestamp", "in_session"]].itertuples(index=False, name=None)
    assert list(known) == [(item, day(number), own) for item, number, own in events]
    assert list(np.array([*"acb"])[batch.last.indices]) == last and batch.times[0] == day(time)
    personal = surface != "similar_items"
    assert (batch.likes.nnz, batch.history.nnz) == ((1, 2) if personal else (0, 0))
    assert batch.user_ids == ["u"] if personal else batch.user_ids is None


def test_every_form_of_lists_gives_the_same():
    def frame(requests):
        return requests.events[::-1].drop_duplicates(["request", "item_id"])[["request", "item_id"]]

    def by_number(requests):
        return frame(requests).groupby("request").item_id.agg(list).to_dict()

    events = EVENTS[EVENTS.user_id.str.len() == 2]
    context = context_from(events, "next_item", repeats=True)
    results = [recommend(answering(one), context, Layouts()) for one in (frame, by_number)]
    np.testing.assert_array_equal(results[0].lists.top, results[1].lists.top)
    assert not any("at a time" in note for one in results for note in one.notes)
    assert not results[0].lists.fallback.all()
    with pytest.raises(ModelError, match=r'answered for "u\d", which is no request'):
        top_of(answering(lambda requests: {one: ["i0"] for one in requests.user_ids}), context)


def test_to_echo_a_new_item_is_not_to_know_the_future():
    users = [f"u{number}" for number in range(60)]
    rows = [(user, item, 1) for user in users for item in "ab"] + [("x", "c", 1)]
    rows += [row for user in users for row in ((user, f"new-{user}", 6), (user, "c", 7))]
    context = context_of(rows, 5, surface="next_item")
    top_of(answering(lambda requests: requests.events[["request", "item_id"]]), context)
    oracle = answering(lambda requests: [[f"new-{user}", "c"] for user in requests.user_ids])
    with pytest.raises(ModelError, match="it knows the future"):
        top_of(oracle, context)


@pytest.mark.parametrize("surface", ["home", "basket"])
def test_the_example_of_the_docs_runs_in_its_process_and_in_ours(surface, tmp_path: Path):
    [source], names = (one for one in blocks("python") if "class SameVisit" in one), {}
    write(tmp_path / "visit.py", source)
    exec(source, names)
    result = recommend(model_in(tmp_path, "visit.py:SameVisit"), usual(surface), Layouts(top=10))
    ours = top_of(Python.of(names["SameVisit"]), usual(surface))
    np.testing.assert_array_equal(result.lists.top, ours)
    assert not result.notes and result.lists.fallback[usual(surface).warm].mean() < 0.1


def test_rounding_may_part_equal_float32_products_but_not_equal_counts():
    products, counts = np.float32([2, *[0.3] * 9]), np.float32([2, *[1] * 9])
    step = np.float32([0] * 8 + [2**-23] * 2)
    assert same_scores(products, products + step)
    assert same_scores(products.astype(float), (products + 9 * step).astype(float))
    assert not same_scores(products, products + 50 * step)
    assert not same_scores(counts, counts + step)


def test_rounding_is_no_difference_but_a_tie_breaker_is():
    scores = np.r_[np.linspace(1, 2, 100), np.zeros(9), -np.inf]
    assert same_scores(scores, scores * (1 + 1e-7))
    assert not same_scores(scores, scores + np.arange(110) * 1e-9)
    assert not same_scores(scores, scores * 1.01)
    assert same_list(scores, scores[[1, 0, *range(2, 110)]] - 50)
    assert not same_list(scores, scores[[2, 1, 0, *range(3, 110)]])
