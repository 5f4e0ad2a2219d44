"""The ranker is a default model, so no log may make it fail or warn."""

import numpy as np
import pytest

import recsys
from tests.logs import day, random_log

EVENTS = random_log(events=4000, users=200)[0].query("kind == 'review'")
ROWS, TIMES, SCORES = np.arange(len(EVENTS)), EVENTS.timestamp, EVENTS.rating
CHANGES = {
    "one time": {"timestamp": TIMES.where(day(35) <= TIMES, day(0))},
    "one user": {"user_id": "u", "item_id": ROWS % 3900},
    "only new users": {"user_id": ROWS},
    "two items": {"user_id": ROWS % 3001, "item_id": ROWS % 7 // 5},
    "no item twice": {"item_id": ROWS},
    "huge scores": {"rating": SCORES * 1e38},
    "only recent likes": {"rating": SCORES.where(day(33) <= TIMES, 1)},
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("change", CHANGES)
def test_every_user_gets_a_list(change):
    log = recsys.log_from_frames(EVENTS.assign(**CHANGES[change]), like_above=5)
    (context,) = recsys.contexts(log, {"pivots": "2021-08-05", "window": "5d"}, repeats=True)
    lists = recsys.recommend("ranker", context, {"top": 2}).lists
    assert len(lists) == 2 * len(context.users)
