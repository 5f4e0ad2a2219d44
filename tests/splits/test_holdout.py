import numpy as np
import pandas as pd
import pytest

from recsys.errors import InputError
from recsys.library.logs import log_from_frames
from recsys.splits.holdout import Given, LeaveLastOut, RandomSplit, Stratified
from tests.logs import events_of, random_log

EVENTS = random_log()[0]
USERS = pd.DataFrame(
    {"user_id": [f"u{n}" for n in range(120)], "plan": ["free"] * 110 + ["paid"] * 10}
)
LOG = log_from_frames(EVENTS, users=USERS)


def test_a_share_is_exact_seeded_and_blind_to_row_order():
    train, test = RandomSplit(share=0.25).divide(LOG, 0)
    assert test.sum() == round(0.25 * len(LOG.events)) and (train ^ test).all()
    shuffled = log_from_frames(EVENTS.sample(frac=1, random_state=0))
    assert (RandomSplit(share=0.25).divide(shuffled, 0)[1] == test).all()
    assert (RandomSplit(share=0.25, seed=1).divide(LOG, 0)[1] & test).sum() < 0.4 * test.sum()


def test_folds_test_every_event_once():
    split = RandomSplit(folds=4)
    cuts = split.plan(LOG, False, 0).cuts
    assert [cut.name for cut in cuts] == ["fold-1", "fold-2", "fold-3", "fold-4"]
    assert (sum(split.divide(LOG, cut.fold)[1].astype(int) for cut in cuts) == 1).all()


@pytest.mark.parametrize(("by", "column"), [("plan", "plan"), ("activity", "user_id")])
def test_every_stratum_gives_its_share(by, column):
    test = pd.Series(Stratified(by=[by], share=0.3).divide(LOG, 0)[1])
    strata = test.groupby(LOG.users[column].to_numpy()[LOG.events.user])
    assert (np.abs(strata.sum() - 0.3 * strata.size()) < 1.05).all()


def test_an_unknown_stratum_suggests_the_nearest():
    with pytest.raises(InputError, match='Did you mean "plan"'):
        Stratified(by=["plans"]).plan(LOG, None, 0)


def test_leave_last_out_holds_out_the_whole_last_step():
    rows = [("u", "a", 1), ("u", "b", 2), ("u", "c", 2), ("u", "d", 3, "bookmark"), ("v", "b", 8)]
    log, split = log_from_frames(events_of(*rows)), LeaveLastOut()
    plan = split.plan(log, None, 0)
    context = split.context(log, plan.cuts[0], False)
    assert sorted(context.truth_table().item_id) == ["b", "c"]
    assert sorted(context.past.frame(context.past.events).item_id) == ["a", "b"]
    assert "leaks the future: 50.0% of the training events" in plan.notes[0]


def test_a_given_split_that_follows_time_does_not_leak():
    train, test = events_of(("u", "a", 1), ("v", "b", 2)), events_of(("u", "b", 3))
    plan = Given(test="test.csv").plan(log_from_frames(train, held_out=test), None, 0)
    assert "no training event is later" in plan.notes[0]


def test_with_no_times_every_period_is_the_whole_of_training():
    log, split = log_from_frames(EVENTS.drop(columns="timestamp")), RandomSplit()
    past = split.context(log, split.plan(log, None, 0).cuts[0], False).past
    assert len(past.within("1d").events) == len(past.events) == round(0.8 * len(log.events))
    with pytest.raises(InputError, match="no times"):
        LeaveLastOut().plan(log, None, 0)


def test_another_like_above_draws_the_same_events():
    stricter = log_from_frames(EVENTS, like_above=8)
    assert (RandomSplit().divide(stricter, 0)[1] == RandomSplit().divide(LOG, 0)[1]).all()


def test_dates_of_availability_need_times_and_an_available_item():
    items = random_log()[1].assign(available_from="2022-01-01")
    with pytest.raises(InputError, match="there are none"):
        RandomSplit().plan(log_from_frames(EVENTS, items), False, 0)
    untimed = log_from_frames(EVENTS.drop(columns="timestamp"), items)
    plan = RandomSplit().plan(untimed, False, 0)
    assert RandomSplit().context(untimed, plan.cuts[0], False).past.catalogue_size == 90
    assert "dates of availability are not used" in plan.notes[-1]


def test_a_given_event_that_also_trains_is_not_tested():
    train, later = events_of(("u", "a", 1), ("u", "b", 2)), events_of(("u", "a", 3))
    log, split = log_from_frames(train, held_out=pd.concat([train, later])), Given(test="test.csv")
    plan = split.plan(log, True, 0)
    assert list(split.context(log, plan.cuts[0], True).truth_table().item_id) == ["a"]
    assert plan.notes[-1].startswith("2 test events are also in the source")
    with pytest.raises(InputError, match="Every test event is also in the source"):
        split.plan(log_from_frames(train, held_out=train), None, 0)
