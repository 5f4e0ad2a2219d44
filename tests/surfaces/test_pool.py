"""A pool narrows lists and truth on every surface, and changes nothing that a model learns."""

import pandas as pd
import pytest

import recsys
from recsys.errors import InputError
from recsys.models.suggestions import all_known
from recsys.splits.export import export_context
from recsys.splits.scope import Scope
from recsys.training.pool import Pool
from tests.logs import day, events_of, visits_log

SPLIT = {"pivots": day(30).date(), "window": "10d"}
EVENTS, ITEMS = visits_log()
GAMES = set(ITEMS.item_id[ITEMS.category == "game"])
COMBINED = [
    {"name": "blend", "of": {"als": 1, "item_knn": 1}},
    {"name": "switch", "cases": {"history=cold": "als"}, "otherwise": "blend"},
    {"name": "als", "label": "staged", "candidates": {"from": "item_knn", "depth": 4}},
    {"name": "item_knn", "label": "varied", "rerank": {"diversity": 0.5}},
]


class ByCandidates:
    def fit(self, data):
        assert set(data.items.item_id[data.items.in_catalogue]) <= GAMES < set(data.item_ids)

    def score_requests(self, requests):
        given = requests.candidates
        assert [*given] == ["request", "item_id"] and set(given.item_id) <= GAMES
        return given.item_id.str[1:].astype(float)


def lists_of(result, model, keys):
    """Give each request's top list, under keys that do not depend on the other requests."""
    lists = result.lists.query("model == @model and layout == 'top'")
    if "request" in lists:
        names = result.truth.groupby("request")[keys].first()
        lists = lists.drop(columns="user_id").join(names, on="request")
    return lists.groupby(keys, observed=True).item_id.agg(list)


@pytest.mark.parametrize(
    ("surface", "keys"),
    [
        ("home", ["user_id"]),
        ("next_item", ["user_id", "timestamp"]),
        ("similar_items", ["user_id", "timestamp", "given_item_id"]),
        ("basket", ["user_id", "timestamp", "item_id"]),
    ],
)
def test_a_pool_filters_the_lists_and_the_truth(surface, keys):
    log, options = recsys.log_from_frames(EVENTS, ITEMS), {"surface": surface, "repeats": False}
    options |= {"split": SPLIT, "layouts": {"top": 90}}
    whole = recsys.evaluate(log, ["als", "item_knn"], **options)
    models = ["als", "item_knn", ByCandidates, *COMBINED]
    pooled = recsys.evaluate(log, models, pool={"categories": ["game"]}, **options)
    assert set(pooled.lists.item_id) <= GAMES
    truth = [one.truth[[*{*keys, "item_id"}]] for one in (whole, pooled)]
    assert truth[0][truth[0].item_id.isin(GAMES)].reset_index(drop=True).equals(truth[1])
    if surface == "basket":
        whole.truth["missing"], pooled.truth["missing"] = (one.item_id for one in truth)
        keys = [*keys[:2], "missing"]
    for model in ("als", "item_knn"):
        every = lists_of(whole, model, keys)
        for key, items in lists_of(pooled, model, keys).items():
            assert items == [item for item in every[key] if item in GAMES]
    assert pooled.lists.query("model == 'staged'")["rank"].max() == 4


def test_exposure_is_judged_within_the_pool():
    log, options = recsys.log_from_frames(EVENTS, ITEMS), {"split": SPLIT, "repeats": True}
    options |= {"pool": {"categories": ["game"]}, "layouts": {"top": 90}}
    metrics = recsys.evaluate(log, ["popular"], **options).metrics.query("layout == 'top'")
    found = metrics.query("segment == 'all'").groupby("metric").value.mean()
    assert found["coverage"] == 1 and found["gini"] == 0


def dated_log():
    """Each item's name says whether it is new within a week of day 30, and why."""
    rows = [
        ("new: available at the pivot", day(30), "2001-01-01", 35),
        ("new: available a week before", day(23), None, 1),
        ("old: available earlier", day(22), day(29).date(), 29),
        ("old: available later", day(31), day(29).date(), 29),
        ("new: released", None, day(25).date(), 2),
        ("old: released earlier", None, day(22).date(), 28),
        ("old: released later", None, day(33).date(), 28),
        ("new: first had, with a bare year", None, "2020", 24),
        ("old: first had earlier", None, "2021", 22),
        ("old: first had later", None, None, 31),
    ]
    items = pd.DataFrame(rows, columns=["item_id", "available_from", "release_date", "first"])
    events = [("a", item, first) for item, *_, first in rows] + [
        ("b", item, 36) for item, *_ in rows
    ]
    items["release_date"] = items.release_date.map(lambda one: one and str(one))
    return recsys.log_from_frames(events_of(*events), items.drop(columns="first"), like_above=5)


def test_what_is_new_and_what_is_exported(tmp_path):
    log = dated_log()
    new = {item for item in log.items.item_id if item.startswith("new")}
    (context,) = recsys.contexts(log, SPLIT, pool={"new": "7d"})
    assert set(context.truth_table().item_id) == new
    assert set(recsys.recommend("popular", context).lists.item_id) == new
    export_context(context, tmp_path)
    assert set(pd.read_parquet(tmp_path / context.name / "items.parquet").item_id) == new


def test_todays_new_items_count_back_from_the_end_of_the_log():
    log = dated_log()
    past = all_known(Scope(pool=Pool(new="6d").rule(log.source)).of(log), False, day(50).value)
    later = {"old: available later", "old: released later", "old: first had later"}
    assert set(past.items.item_id[past.listable]) == later


def test_tuning_and_folds_keep_to_the_pool():
    log, tuned = recsys.log_from_frames(EVENTS, ITEMS), {"name": "popular", "tune": {"trials": 1}}
    for split in (SPLIT, "random"):
        result = recsys.evaluate(log, [tuned], split=split, pool={"items": ["i1"]})
        assert set(result.truth.item_id) == {"i1"}
        assert (result.tuning.ndcg == 1).all()


@pytest.mark.parametrize(
    ("pool", "message"),
    [
        ({}, "give new, categories or items"),
        ({"categories": "games"}, 'Did you mean "game"'),
        ({"items": "nowhere.csv"}, "there is no file"),
        ({"items": ["007"]}, "none of its ids is in the log"),
        ({"new": "1h"}, "among the items of the pool"),
    ],
)
def test_a_pool_that_does_not_fit_is_refused(pool, message):
    with pytest.raises(InputError, match=message):
        recsys.evaluate(recsys.log_from_frames(EVENTS, ITEMS), ["popular"], split=SPLIT, pool=pool)


def test_the_cache_and_the_protocol_follow_the_ids_in_the_file(run_study, tmp_path):
    EVENTS.to_csv(tmp_path / "events.csv", index=False)
    study = {"source": "events.csv", "split": SPLIT, "models": ["popular"]}
    protocols = []
    for name, ids in [("a.csv", "i1\ni2"), ("a.csv", "i3\ni4"), ("b.csv", "i4\ni3")]:
        (tmp_path / name).write_text(f"sku\n{ids}\n")
        run = run_study(**study, pool={"items": name})
        protocols.append(run.manifest()["protocol"])
        assert run.manifest()["contexts"][str(day(30).date())]["truth_pairs"] == len(
            recsys.evaluate(
                recsys.log_from_frames(EVENTS),
                ["popular"],
                split=SPLIT,
                pool={"items": ids.split()},
            ).truth
        )
    assert protocols[0] != protocols[1] == protocols[2]
