import numpy as np
import pytest

from recsys.models.builtin.rp3beta import Rp3Beta
from recsys.models.ranker import candidates as signals
from tests.logs import context_of, events_of

OLD = [("ann", "a", 1, 9), ("ann", "old", 2, 9), ("me", "a", 3, 9)]
LATEST = [("bob", "a", 4, 9), ("bob", "new", 5, 9)]


@pytest.mark.parametrize(
    ("enough", "costly", "expected"),
    [(2, True, {"a", "new"}), (5, True, {"a", "new", "old"}), (2, False, {"a", "new", "old"})],
)
def test_in_a_long_log_a_costly_signal_learns_from_the_latest_events_and_serves_everyone(
    monkeypatch, enough, costly, expected
):
    monkeypatch.setattr(signals, "ENOUGH_EVENTS", enough)
    past = context_of(events_of(*OLD, *LATEST, ("me", "new", 7, 9)), 6).past
    scorer = signals.Signal(Rp3Beta(), 1, costly=costly).fit(past)
    scores = scorer.scores(np.flatnonzero(past.users.user_id == "me"))[0]
    assert set(past.items.item_id[scores > 0]) == expected
