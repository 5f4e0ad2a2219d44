from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from recsys.simulator import simulate

PAIR = ["user_id", "item_id"]
WEEK = pd.Timedelta(days=7)
END = pd.Timestamp("2024-12-30", tz="UTC")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    simulate(folder)
    return folder


@pytest.fixture(scope="module")
def tables(folder):
    return {path.stem: pd.read_parquet(path) for path in folder.glob("*.parquet")}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def warm_likes(events, pivot, window):
    known = events[(events.timestamp < pivot) & (events.kind != "bookmark")].user_id
    inside = events.timestamp.between(pivot, pivot + window, inclusive="left")
    return events[inside & (events.rating > 5) & events.user_id.isin(known.unique())]


@pytest.mark.slow
def test_a_seed_gives_the_same_bytes_and_another_seed_does_not(folder, tmp_path):
    simulate(tmp_path)
    assert contents(tmp_path) == contents(folder)
    simulate(tmp_path, seed=1)
    assert contents(tmp_path)["events.parquet"] != contents(folder)["events.parquet"]
    assert "simulated (seed 1)" in (tmp_path / "README.md").read_text()


def test_the_log_is_coherent(tables):
    events = tables["events"].merge(tables["items"], on="item_id")
    assert 130_000 < len(events) == len(tables["events"]) < 170_000
    assert set(events.category) == {"film", "series", "game", "book", "music"}
    assert set(events.user_id) == set(tables["users"].user_id)
    assert set(events.rating.dropna()) == set(range(1, 11))
    assert events.rating.isna().equals(events.kind == "bookmark")
    assert events.text.notna().equals(events.kind == "critic")
    assert (events.timestamp >= pd.to_datetime(events.release_date, utc=True)).all()
    assert not events[events.kind != "bookmark"].duplicated(PAIR).any()
    assert tables["items"].title.is_unique


def test_the_default_contexts_are_seven_full_weeks(tables):
    events, day = tables["events"], pd.Timedelta(days=1)
    assert END - pd.Timedelta(hours=1) <= events.timestamp.max() < END
    daily = [warm_likes(events, END - n * day, day).user_id.nunique() for n in range(1, 8)]
    weekly = [warm_likes(events, END - n * WEEK, WEEK).user_id.nunique() for n in range(1, 8)]
    assert np.mean(daily) < 200
    assert min(weekly) >= 300


def test_a_few_items_make_half_of_the_activity(tables):
    counts = tables["events"].item_id.value_counts()
    assert counts.head(len(tables["items"]) // 7).sum() > counts.sum() / 2


def test_bookmarks_often_become_reviews(tables):
    events = tables["events"]
    wishes = events[events.kind == "bookmark"]
    kept = wishes.merge(events[events.kind != "bookmark"], on=PAIR)
    assert (kept.timestamp_x < kept.timestamp_y).all()
    assert 0.3 < len(kept) / len(wishes) < 0.8


def test_sequels_follow_liked_predecessors(tables):
    events = tables["events"].dropna(subset="rating").merge(tables["items"], on="item_id")
    sequels = events[events.title.str.endswith(" II")]
    pairs = sequels.assign(title=sequels.title.str[:-3]).merge(events, on=["user_id", "title"])
    assert ((pairs.timestamp_y < pairs.timestamp_x) & (pairs.rating_y > 5)).sum() > len(sequels) / 3


def test_a_visit_is_short_and_its_last_item_tells_the_next(tables):
    events = tables["events"]
    visits = events.groupby("session_id")
    assert (visits.user_id.nunique() == 1).all()
    assert (visits.timestamp.max() - visits.timestamp.min()).max() < pd.Timedelta(hours=1)
    steps = events.assign(last=visits.item_id.shift()).dropna(subset="last")
    late = steps.timestamp > END - 4 * WEEK
    usual = steps[~late].value_counts(["last", "item_id"]).groupby("last").head(3)
    followed = steps[late].set_index(["last", "item_id"]).index.isin(usual.index)
    famous = steps[late].item_id.isin(steps[late].item_id.value_counts().index[:3])
    assert followed.mean() > 3 * famous.mean()


def test_followers_take_up_their_scouts_likes_once_they_follow(tables):
    events, links = tables["events"], tables["links"]
    likes = events[events.rating > 5].rename(columns={"user_id": "scout_id"})
    offers = links.merge(likes[["scout_id", "item_id", "timestamp"]], on="scout_id")
    taken = offers.merge(events, on=PAIR, suffixes=("_scout", ""))
    taken = taken[taken.timestamp > taken.first_seen + 4 * WEEK]
    lag = (taken.timestamp - taken.timestamp_scout) / WEEK
    assert lag.between(0, 4).sum() > 1.5 * lag.between(-4, 0).sum()


def test_production_serves_unseen_items_that_are_often_taken(tables):
    events, served = tables["events"], tables["production"]
    assert set(served.groupby(["user_id", "timestamp"]).item_id.nunique()) == {25}
    assert set(served.groupby("user_id").variant.nunique()) == {1}
    assert served.drop_duplicates("user_id").variant.value_counts(normalize=True).min() > 0.45
    met = served.merge(events.dropna(subset="rating"), on=PAIR, suffixes=("_served", ""))
    lag = met.timestamp - met.timestamp_served
    assert (lag > pd.Timedelta(0)).all()
    since = events[events.timestamp > served.timestamp.min()].rating.count()
    assert 0.2 < (lag < pd.Timedelta(hours=1)).sum() / since < 0.5


def test_neighbours_beat_popularity_and_most_where_production_showed_nothing(tables):
    events, pivot = tables["events"], END - WEEK
    users, items = pd.Index(tables["users"].user_id), pd.Index(tables["items"].item_id)

    def matrix(rows):
        at = users.get_indexer(rows.user_id), items.get_indexer(rows.item_id)
        return sparse.csr_array((np.ones(len(rows), "f4"), at), (len(users), len(items)))

    past = events[events.timestamp < pivot].dropna(subset="rating")
    truth = matrix(warm_likes(events, pivot, WEEK))
    tested = np.flatnonzero(truth.sum(axis=1))
    truth, seen = truth[tested].toarray() > 0, matrix(past)[tested].toarray() > 0
    unshown = truth & (matrix(tables["production"])[tested].toarray() == 0)
    liked = matrix(past[past.rating > 5])
    unit = liked * (1 / np.sqrt(np.maximum(liked.sum(axis=0), 1)))
    neighbours = (liked[tested] @ (unit.T @ unit)).toarray()
    popular = matrix(past[past.timestamp > pivot - pd.Timedelta(days=30)]).sum(axis=0)

    def hits(scores, truth):
        lists = np.argsort(np.where(seen, np.inf, -scores), axis=1)[:, :25]
        return np.take_along_axis(truth, lists, axis=1).sum()

    assert hits(neighbours, truth) > 1.2 * hits(popular, truth)
    assert hits(neighbours, unshown) > 2 * hits(popular, unshown)


def test_being_shown_causes_events(tables, tmp_path, monkeypatch):
    obscure = tables["events"].item_id.value_counts().tail(25)
    codes = pd.Index(tables["items"].item_id).get_indexer(obscure.index)
    monkeypatch.setattr(
        "recsys.simulator.community.serve",
        lambda trend, genre_flags, seen, variant: np.tile(codes, (len(seen), 1)),
    )
    simulate(tmp_path)
    events = pd.read_parquet(tmp_path / "events.parquet")
    assert events.item_id.isin(obscure.index).sum() > 30 * obscure.sum()


def test_the_manuals_example_writes_the_demo(folder, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/tutorial/demo.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec(manual.split("```python")[1].split("```")[0], {})
    assert contents(tmp_path / "community") == contents(folder)
