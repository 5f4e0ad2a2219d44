from types import SimpleNamespace

import pandas as pd
import pytest

from recsys.log import ALWAYS
from recsys.report.sections import details
from recsys.store.tables import Table


def test_rejections_count_what_occurred_and_sample_every_reason():
    reasons = pd.Categorical(["no time"] * 50 + ["guest"] * 2, ["kept", "guest", "no time"])
    rows = pd.DataFrame({"table": "events", "reason": reasons, "fault": reasons == "no time"})
    counts, sample = details.rejections(rows)

    assert dict(zip(counts.reason, counts.rows, strict=True)) == {"no time": 50, "guest": 2}
    assert list(sample.reason[:5]) == ["no time", "guest", "no time", "guest", "no time"]


@pytest.mark.parametrize("dated", [True, False])
def test_each_undated_table_is_told_with_the_models_that_read_it(dated):
    models = [
        SimpleNamespace(name="ranker", title="a", user_features="metadata"),
        SimpleNamespace(name="scouts", title="b"),
        SimpleNamespace(name="python", title="c"),
        SimpleNamespace(name="popular", title="d"),
    ]
    found = SimpleNamespace(
        study=SimpleNamespace(models=models),
        ingestion=SimpleNamespace(links=Table(pd.DataFrame({"time": [1 if dated else ALWAYS]}))),
        backtest=SimpleNamespace(splits=[SimpleNamespace(segments=pd.DataFrame())]),
    )
    uses = [
        'The users table, which has no dates, is an input of "a"',
        'The table of scouts, in which some links have no date, is an input of "a", "b"',
        'Any table without dates, such as that of the users, is open to the code of "c"',
    ]
    expected = [uses[0], uses[2]] if dated else uses
    assert details.undated_tables(found) == [
        f"{use}: it may tell of a later time." for use in expected
    ]
