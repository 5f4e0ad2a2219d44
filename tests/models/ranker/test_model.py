import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from recsys.library.logs import log_from_frames, read_log
from recsys.metrics.accuracy import ndcg
from recsys.metrics.reference import Reference
from recsys.metrics.shown import Shown
from recsys.models.builtin.trending import Trending
from recsys.models.ranker import validation_windows as windows
from recsys.models.ranker.model import Ranker
from recsys.models.ranker.validation_windows import validation_windows
from recsys.models.run import recommend
from recsys.ranking.lists import Layouts
from recsys.ranking.selector import Selector
from recsys.splits.holdout import LeaveLastOut, RandomSplit
from recsys.splits.split import SplitPoint
from recsys.splits.temporal import Temporal
from recsys.study import load_study
from tests.conftest import REPOSITORY
from tests.logs import context_of, day, events_of, random_log, shown_ids

EVENTS, ITEMS = random_log(events=9000, users=500, items=400)
USERS = pd.DataFrame({"user_id": [f"u{n}" for n in range(500)], "side": ["even", "odd"] * 250})


def quality(model, context):
    top = recommend(model, context, Layouts()).lists.top
    return ndcg(Shown(Reference.of(context), top, 25))


def contexts(log, split):
    plan = split.plan(log, None, day(1000).value)
    return [split.context(log, cut, plan.repeats) for cut in plan.cuts]


@pytest.fixture(scope="module")
def context():
    return context_of(EVENTS, 34, ITEMS, USERS)


@pytest.fixture(scope="module")
def scorer(context):
    return Ranker().fit(context.past)


def test_it_reaches_the_target_on_movietweetings(shared):
    pivots = ["2013-08-05", "2013-08-12", "2013-08-19", "2013-08-26"]
    log = read_log(shared / "data/movietweetings-100k")
    weeks = contexts(log, Temporal(window="7d", pivots=pivots))
    assert np.mean([quality(Ranker(), week).mean() for week in weeks]) >= 0.160


def test_the_shipped_study_is_three_different_experiments_on_movielens(shared):
    study = load_study(REPOSITORY / "data/user-features.yaml")
    (context,) = contexts(read_log(shared / "data" / study.source.events), study.split)
    none, metadata, pca = (
        set(model.fit(context.past).diagnostics["importances"]) for model in study.models
    )
    assert len(context.past.events) + len(context.test) == 100_000
    assert metadata - none == {"user_age"} | {
        f"liked_by_same_{name}" for name in ("age", "gender", "occupation", "zip_code")
    }
    assert pca - none == {f"{of}_pca_{n}" for of in ("user", "liked_by_same") for n in range(1, 6)}


def test_it_reports_how_good_its_classifier_is(scorer):
    found = json.loads(json.dumps(scorer.diagnostics, allow_nan=False))
    assert 0.6 < found["roc_auc"] < 1 and 0 < found["log_loss"] < 0.2
    assert max(found["importances"].values()) > 0


def test_metadata_serves_people_who_have_no_history():
    """The two sides like different items, and each user is there for one day."""
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(1500), 3)
    item = rng.integers(0, 30, len(user)) * 2 + user % 2
    events = [(f"u{u}", f"i{i}", u // 50) for u, i in zip(user, item, strict=True)]
    users = pd.DataFrame({"user_id": [f"u{n}" for n in range(1500)], "side": ["a", "b"] * 750})
    context = context_of(events, 26, users=users)
    assert not context.warm.any()
    told = Ranker(user_features="metadata")
    assert quality(told, context).mean() > 1.5 * quality(Ranker(), context).mean()
    assert next(iter(told.fit(context.past).diagnostics["importances"])) == "liked_by_same_side"


def test_scores_depend_on_neither_the_block_nor_the_threads(context, scorer, monkeypatch):
    users = context.users[:40]
    together = scorer.scores(users)
    assert np.array_equal(together, np.vstack([scorer.scores(user) for user in users[:, None]]))
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    monkeypatch.setattr("recsys.ranking.selector.BLOCK_SCORES", 1)
    assert np.array_equal(together, Ranker().fit(context.past).scores(users))


@pytest.mark.slow
@pytest.mark.parametrize("features", ["none", "metadata", "pca"])
def test_events_after_the_pivot_change_no_list(context, features):
    later = EVENTS.timestamp >= day(34)
    strangers = EVENTS[later].assign(user_id=lambda rows: "new" + rows.user_id, item_id="novelty")
    edited = pd.concat([EVENTS[~later], EVENTS[later][::2].assign(item_id="i399"), strangers])
    model = Ranker(user_features=features, trees=10)
    before, after = (
        shown_ids(one, recommend(model, one, Layouts()).lists.top)
        for one in (context, context_of(edited, 34, ITEMS, USERS))
    )
    both = before.keys() & after.keys()
    assert len(both) > 200 and all(before[user] == after[user] for user in both)


def test_each_shelf_is_filled_with_candidates_and_the_rest_follow_in_order(context):
    scorer, past = Ranker(candidates=10).fit(context.past), context.past
    users = context.users[:50]
    scores = scorer.scores(users)
    page = Selector(past, 25, Layouts().page(past)).lists(scorer, context.requests[:50]).page
    assert np.take_along_axis(scores, page.reshape(50, -1), axis=1).min() > 1e-6
    assert len(np.unique(scores[0][scores[0] < 1e-9])) > 100


def test_an_item_has_the_reason_of_the_model_that_added_most(context, scorer):
    users = context.users[:100]
    top = Selector(context.past, 25).lists(scorer, context.requests[:100]).top
    reasons = set(scorer.reasons(context.past, users, top).ravel())
    assert {"trending", "on your watchlist"} <= reasons and "" not in reasons
    assert any(reason.startswith("because you liked Title") for reason in reasons)


def test_validation_windows_are_consecutive_and_end_at_the_pivot(context):
    end, made = context.past.pivot, list(validation_windows(context.past, 4))
    for inner in made:
        assert inner.past.events.time.max() < inner.past.pivot <= inner.test.time.min()
        assert len(inner.test) == len(context.past.events.between(inner.past.pivot, end))
        end = inner.past.pivot
    assert len(made) == 4


@pytest.mark.parametrize(
    ("split", "timed"), [(RandomSplit(), True), (RandomSplit(), False), (LeaveLastOut(), True)]
)
def test_it_learns_tastes_without_a_timeline(split, timed):
    events, items = random_log(events=20_000, users=1000, items=120)
    log = log_from_frames(events if timed else events.drop(columns="timestamp"), items)
    context = split.context(log, SplitPoint(name="held out"), False)
    assert {inner.past.split for inner in validation_windows(context.past, 4)} == {split.kind}
    assert Ranker().fit(context.past).diagnostics["roc_auc"] > 0.55
    assert quality(Ranker(), context).mean() > 1.1 * quality(Trending(), context).mean()


def test_with_repeats_it_finds_each_persons_habit():
    events = [(f"u{n}", f"i{n % 70}", when) for n in range(140) for when in range(n % 3, 30, 3)]
    context = context_of(events, 27, repeats=True)
    assert quality(Ranker(), context).mean() == 1


def test_with_too_little_data_it_blends_the_cheap_models_and_says_so():
    events = [("a", "x", 1), ("a", "y", 2), ("b", "x", 3), ("c", "z", 3), ("b", "y", 6)]
    context = context_of(events, 5)
    result = recommend(Ranker(), context, Layouts())
    assert shown_ids(context, result.lists.top) == {"b": ["y", "z"]}
    assert "too little" in result.notes[0] and result.diagnostics == {}


def test_an_attribute_that_only_later_turns_out_to_name_people_is_dropped():
    late = [(f"late{n}", "i0", 33.99) for n in range(300)]
    events = pd.concat([EVENTS, events_of(*late)])
    names = [*USERS.user_id[:10], *(user for user, *_ in late)]
    users = pd.DataFrame({"user_id": names, "nickname": names})
    context = context_of(events, 34, ITEMS, users)
    result = recommend(Ranker(user_features="metadata", trees=5), context, Layouts())
    assert "liked_by_same_nickname" in result.diagnostics["importances"]
    assert (result.lists.top >= 0).all()


def test_a_long_pause_before_the_pivot_still_leaves_windows_to_learn_from(context):
    paused = replace(context.past, pivot=day(900).value)
    assert Ranker().fit(paused).diagnostics["roc_auc"] > 0.6


def test_a_long_log_is_validated_on_all_the_events_of_some_users(context, monkeypatch):
    past = context.past
    monkeypatch.setattr(windows, "MOST_VALIDATION_EVENTS", len(past.events) // 2)
    (inner,) = validation_windows(past, 1)
    theirs = inner.past.frame(inner.past.events).user_id.value_counts()
    before = past.events[: past.events.count_before(inner.past.pivot)]
    everyones = past.frame(before).user_id.value_counts()
    assert 0.35 < len(theirs) / len(everyones) < 0.65
    assert theirs.tolist() == everyones[theirs.index].tolist()


def test_pivots_of_a_long_log_share_a_classifier_as_if_each_had_trained_it(monkeypatch):
    first, second, later = (context_of(EVENTS, pivot, ITEMS, days=1).past for pivot in (35, 36, 39))
    monkeypatch.setattr(windows, "LONG_LOG", len(first.events) - 50)
    monkeypatch.setattr("recsys.models.ranker.model._CLASSIFIERS", trained := {})
    model, users = Ranker(windows=2, trees=5), np.arange(50)
    assert model.fit(first).reused_seconds == 0
    warm = model.fit(second)
    ((_, seconds),) = trained.values()
    assert warm.reused_seconds == seconds > 0
    assert model.fit(later).reused_seconds == 0
    assert Ranker(windows=2, trees=6).fit(second).reused_seconds == 0
    changed = EVENTS.drop(EVENTS.timestamp.idxmin())
    assert model.fit(context_of(changed, 36, ITEMS, days=1).past).reused_seconds == 0
    trained.clear()
    np.testing.assert_array_equal(model.fit(second).scores(users), warm.scores(users))


def test_the_time_of_a_fit_includes_what_it_reused(context, monkeypatch):
    monkeypatch.setattr("recsys.ranking.scorer.Scorer.reused_seconds", 1000)
    assert recommend(Trending(), context, Layouts()).seconds["fit_seconds"] >= 1000
