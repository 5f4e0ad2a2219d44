"""Polars frames and Arrow tables give what pandas frames do."""

from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import recsys

BIG = 2**60 + 1
EVENTS = {
    "user_id": [BIG, BIG, 7, 7, None, 7, BIG],
    "item_id": [*"abacbbc"],
    "timestamp": [datetime(2024, 3, day, tzinfo=UTC) for day in (1, 2, 3, 4, 5, 12, 18)],
}
SPLIT = {"pivots": ["2024-03-11"], "window": "7d"}
kinds = pytest.mark.parametrize("frame", [pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch])


@pytest.fixture(scope="module")
def context():
    events = pd.DataFrame(EVENTS, dtype=object).dropna()
    return next(recsys.contexts(recsys.log_from_frames(events), SPLIT, repeats=True))


@kinds
def test_a_source(frame):
    items = {"item_id": [*"abc"], "genres": [["x", "y"], [], ["y"]], "year": [1999, None, 2001]}
    users = {"user_id": [BIG, 7], "age": [30, None], "plan": ["free", None]}
    with pytest.warns(UserWarning, match="Guest"):
        log, same = (
            recsys.log_from_frames(*map(kind, (EVENTS, items, users)))
            for kind in (frame, lambda table: pd.DataFrame(table, dtype=object))
        )
    assert [*log.users.user_id] == [str(BIG), "7"]
    assert log.frame(log.events).equals(same.frame(same.events))
    assert (log.users.to_csv(), log.items.to_csv()) == (same.users.to_csv(), same.items.to_csv())


def test_categories_lists_and_records():
    events = pl.DataFrame({"who": [{"id": "u"}, {"id": "v"}], "item_id": [["a", "b"], ["a"]]})
    events = events.rename({"who": "user"}).with_columns(event=pl.lit("view").cast(pl.Categorical))
    log = recsys.log_from_frames(events)
    assert (len(log.events), [*log.users.user_id], [*log.event_types]) == (3, ["u", "v"], ["view"])


@kinds
def test_lists_and_truth(frame):
    lists = frame({"user_id": ["ann"], "items": [["x", "a"]]})
    assert recsys.score(lists, frame({"user_id": ["ann"], "item_id": ["a"]})).metrics["mrr"] == 0.5


@pytest.mark.parametrize("frame", [pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("method", "columns"),
    [
        ("recommend", {"user_id": ["7", "7"], "item_id": ["a", "c"], "rank": [2, 1]}),
        ("score", {"user_id": ["7", "7"], "item_id": ["a", "c"], "score": [1.0, 2.0]}),
        ("score", {"user_id": ["7"], "a": [1.0], "c": [2.0]}),
    ],
)
def test_what_a_model_returns(context, frame, method, columns):
    methods = {"fit": lambda self, data: None, method: lambda self, *asked: frame(columns)}
    served = recsys.recommend(type("Mine", (), methods)(), context, layouts={"top": 2})
    assert [*served.lists.item_id] == ["c", "a"]


@pytest.mark.parametrize(
    "given",
    [
        pl.Series([3.0, 5.0]),
        pa.chunked_array([[3, 5]]),
        pl.DataFrame({"request": [1, 0], "margin": [5, 3]}),
        pa.table({"request": [1, 0], "margin": [5, 3]}),
    ],
)
def test_what_a_metric_returns(given):
    table = pd.DataFrame({"user_id": ["ann", "bob"], "item_id": ["a", "b"]})
    margin = recsys.OwnMetric.of(lambda data: given, name="margin", better="higher")
    assert [*recsys.score(table, table, own_metrics=[margin]).per_user.margin] == [3, 5]
