"""`data.sequences` and `requests.sequences` give item numbers in order, and nothing more."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.models.python.child.data import Data
from recsys.models.python.messages import table_of
from recsys.models.python.model import Python
from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from tests.logs import context_of, day
from tests.models.test_reacting import SURFACES, usual


def spy():
    """Give a class, and the lists in which it keeps each `data` and each batch of requests."""
    fits, batches = [], []

    class Spy:
        def fit(self, data):
            fits.append(data)

        def score_requests(self, requests):
            batches.append(requests)
            return requests.likes

    return Spy, fits, batches


def spied(context, **options):
    own, fits, batches = spy()
    recommend(Python.of(own, **options), context, Layouts())
    return fits[0], batches


def named(sequences, data):
    assert all(one.dtype == np.int64 for one in sequences)
    return [list(data.item_ids[one]) for one in sequences]


def by_hand(events, key, owners, data):
    events = events[(events.kind != "bookmark") & events.item_id.isin(data.item_ids)]
    items = events.groupby(key, observed=True).item_id.apply(list)
    return [items.get(owner, []) for owner in owners]


@pytest.mark.parametrize("period", ["all", "3d"])
def test_each_user_has_the_items_of_their_events(period):
    data = Data(partial(table_of, usual("home").past.within(period)), None, False, "home")
    copy = pickle.loads(pickle.dumps(data))
    assert "sequences" not in vars(data) and (data.events.kind == "bookmark").any()
    expected = by_hand(data.events, "user_id", data.user_ids, data)
    assert named(data.sequences, data) == named(copy.sequences, data) == expected
    assert ([] in expected) == (period == "3d")


@pytest.mark.parametrize("surface", ["home", *SURFACES])
def test_each_request_has_the_items_of_its_events(surface):
    data, batches = spied(usual(surface))
    for batch in sorted(batches, key=len)[-3:]:
        assert "sequences" not in vars(batch)
        assert named(batch.sequences, data) == by_hand(batch.events, "request", batch.ids, data)


@pytest.mark.parametrize("surface", ["home", *SURFACES])
@pytest.mark.parametrize("order", ["cde", "edc"])
def test_neither_the_future_nor_a_baskets_hidden_item_shows(surface, order):
    rows = [("u", "b", 1), ("u", "a", 2), *(("v", item, 3) for item in "cde")]
    visit = [order[0], "new", *order[1:]]
    rows += [("u", item, 6 + at / 1000) for at, item in enumerate(visit)]
    data, batches = spied(context_of(rows, 5, surface=surface))
    # The basket's own order would hint at where the hidden item was.
    basket = "".join(one for one in data.item_ids if one in order)
    expected = {
        "home": {"ba"},
        "next_item": {"ba" + order[:known] for known in range(3)},
        "basket": {"ba" + basket.replace(hidden, "") for hidden in visit},
        "similar_items": {"", *order[:2]},
    }
    assert named(data.sequences, data)[data.user_ids.get_loc("u")] == ["b", "a"]
    seen = {"".join(one) for batch in batches for one in named(batch.sequences, data)}
    assert seen == expected[surface]


def test_an_item_that_was_only_shown_is_no_step():
    rows = [("u", item, day(n), int(item == "abc"[n % 3])) for n in (0, 1, 5) for item in "abc"]
    frame = pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp", "clicked"])
    own, fits, batches = spy()
    split = {"pivots": day(4).date(), "window": "3d"}
    recsys.evaluate(recsys.log_from_frames(frame), [own], surface="slate", split=split)
    [data] = fits
    assert named(data.sequences, data) == named(batches[0].sequences, data) == [["a", "b"]]
