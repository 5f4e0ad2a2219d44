import time

import numpy as np
import pandas as pd
import pytest
from prefect import flow

from recsys.library.logs import read_log
from recsys.log import DAY
from recsys.pipeline.stages.read import read
from recsys.store.workspace import Workspace
from recsys.study import Study
from tasks.task import FlowJob
from tests.ingest.files import refused, write
from tests.logs import day, random_log


@pytest.fixture
def night(prefect_server, tmp_path, monkeypatch):
    """Run the first three stages on the folder `log`, at a time of the clock."""

    def run(now=None, **options):
        study = Study.model_validate({"source": str(tmp_path / "log"), **options})
        with monkeypatch.context() as clock:
            clock.setattr(time, "time_ns", lambda real=time.time_ns: now or real())
            job = FlowJob(Workspace.create(tmp_path / "out"))

        @flow
        def stages():
            read_logs.append(read(job, study.source, study.like_above, study.expectations))

        read_logs = []
        stages()
        return read_logs[0]

    return run


def test_the_stored_log_is_the_log_and_the_clock_stays_out_of_the_cache(night, tmp_path):
    events, items = random_log(events=300)
    events.loc[0, "timestamp"] = day(50)
    write(tmp_path, events.to_parquet(), "log/events.parquet")
    write(tmp_path, items.assign(available_from=day(1)).to_parquet(), "log/items.parquet")
    write(tmp_path, "user_id,age,town\nu1,30,Lille\n", "log/users.csv")

    first, second = (night(day(number).value) for number in (41, 49))
    results = second.ingestion, second.likes, second.validation
    assert [result.record.status for result in results] == ["cached"] * 3
    assert first.notes[0].endswith("+ 1 rejected.")
    assert list(second.ingestion.rejected.frame().reason) == ["time in the future"]
    assert ["stale" in " ".join(run.notes) for run in (first, second)] == [False, True]
    assert night(day(51).value).notes[0].endswith("+ 0 rejected.")

    stored, direct = night(day(51).value).log.load(), read_log(tmp_path / "log")
    for name, column in direct.events.columns().items():
        np.testing.assert_array_equal(stored.events.columns()[name], column, strict=True)
    for name in ("users", "items", "links", "availability"):
        pd.testing.assert_frame_equal(getattr(stored, name), getattr(direct, name))


def test_the_scale_is_kept_while_the_log_fits_it(night, tmp_path):
    def like_above(scores):
        frame = pd.DataFrame({"user_id": range(len(scores)), "item_id": "a", "rating": scores})
        write(tmp_path, frame.to_csv(index=False), "log/events.csv")
        return night(DAY).likes.like_above

    assert like_above([2, 9]) == 5
    assert like_above([2, 9] + [4] * 30) == 5
    assert like_above([9] * 15 + [4] * 285) == 5
    assert like_above([2, 5] + [4] * 30) == 3


def test_a_failed_expectation_stops_every_run(night, tmp_path):
    write(tmp_path, "user,item\nu,a\n", "log/events.csv")
    check = {"expect": "table_row_count_to_be_between", "min_value": 2}
    for _ in range(2):
        with refused("Validation failed.*found 1"):
            night(expectations=[check])
    assert "found 1" in night(expectations=[check | {"on_failure": "warn"}]).validation.notes[0]
