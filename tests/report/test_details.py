from types import SimpleNamespace

import pandas as pd

from recsys.report.sections import details
from recsys.store.tables import Table


def test_rejections_count_what_occurred_and_sample_every_reason():
    reasons = pd.Categorical(["no time"] * 50 + ["guest"] * 2, ["kept", "guest", "no time"])
    rows = pd.DataFrame({"table": "events", "reason": reasons, "fault": reasons == "no time"})
    found = SimpleNamespace(ingestion=SimpleNamespace(rejected=Table(rows)))
    counts, sample = details.rejections(found)

    assert dict(zip(counts.reason, counts.rows, strict=True)) == {"no time": 50, "guest": 2}
    assert list(sample.reason[:5]) == ["no time", "guest", "no time", "guest", "no time"]
