"""Only the ratios of `source.weights` matter."""

import numpy as np
import pytest

from recsys.library.logs import log_from_frames
from recsys.models.model import Collaborative
from recsys.models.registry import MODELS
from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from recsys.splits.context import context_between
from recsys.surfaces.surface import RequestOptions
from tests.logs import day, visits_log

EVENTS, ITEMS = visits_log()
TYPES = np.random.default_rng(0).choice(["view", "cart", "buy"], len(EVENTS), p=[0.7, 0.2, 0.1])
WEIGHTED = {one().name: one for one in MODELS if issubclass(one, Collaborative)}


def lists(name, surface, **weights):
    events = EVENTS.drop(columns="rating").assign(kind=TYPES)
    log = log_from_frames(events, ITEMS, weights=weights)
    window = day(34).value, day(36).value
    context = context_between(log, "last", *window, False, RequestOptions(surface=surface))
    return recommend(WEIGHTED[name](), context, Layouts(top=10)).lists.top


@pytest.mark.parametrize("name", WEIGHTED)
def test_a_common_factor_changes_no_list(name):
    usual = lists(name, "home", view=1, cart=3, buy=10)
    assert (lists(name, "home", view=0.1, cart=0.3, buy=1) == usual).all()
    assert (lists(name, "home", view=10, cart=30, buy=100) == usual).all()
    assert (lists(name, "home", view=7, cart=7, buy=7) == lists(name, "home")).all()


@pytest.mark.parametrize("surface", ["home", "next_item"])
@pytest.mark.parametrize("name", ["ease", "als"])
def test_it_does_not_matter_which_type_is_left_at_1(name, surface):
    usual = lists(name, surface, cart=4, buy=16)
    assert (lists(name, surface, view=1 / 16, cart=1 / 4) == usual).all()
    assert (lists(name, surface) != usual).any()
