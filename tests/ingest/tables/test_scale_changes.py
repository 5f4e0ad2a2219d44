"""A log whose scale changes is never read as if it had one."""

import numpy as np
import pytest

from recsys.ingest.source import Source
from recsys.library.logs import log_from_frames, read_source
from recsys.pipeline.stage import Job
from recsys.pipeline.stages.read import read
from recsys.store.workspace import Workspace
from tests.ingest.files import refused
from tests.logs import day, events_of, random_log

EVENTS = random_log()[0].dropna()
EARLY = EVENTS.timestamp < day(20)


def halved(rows):
    return EVENTS.assign(rating=EVENTS.rating.mask(rows, np.ceil(EVENTS.rating / 2)))


CHANGES = {
    "five, then ten": halved(EARLY),
    "ten, then five": halved(EVENTS.timestamp > day(38)),
    "five for a week": halved(EVENTS.timestamp.between(day(20), day(27))),
    "a few strays": halved(EARLY & (EVENTS.index % 50 > 0)),
    "ten, then a hundred": EVENTS.assign(rating=EVENTS.rating * np.where(EARLY, 1, 10)),
    "thumbs, then ten": EVENTS.assign(rating=EVENTS.rating.mask(EARLY, np.sign(EVENTS.rating - 5))),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_of_scale_stops_the_run(change):
    with refused("the scores look like .* keep one period with source.where"):
        log_from_frames(CHANGES[change], max_rejected=1)


def test_a_stated_scale_or_one_period_is_read(tmp_path):
    halved(EARLY).to_csv(file := tmp_path / "events.csv", index=False)
    notes = read_source(file, scale="ten").notes
    assert any("to 2021-07-21 the scores look like five stars" in one for one in notes)
    assert read_source(file, where="timestamp >= 2021-07-21").scale == "ten"


@pytest.mark.slow
def test_the_scale_of_earlier_nights_does_not_hide_a_change(tmp_path):
    job, file = Job(Workspace.create(tmp_path / "workspace")), tmp_path / "events.csv"
    job.records_a_run = True
    EVENTS[EVENTS.timestamp < day(38)].to_csv(file, index=False)
    read(job, Source(events=str(file)), None)
    CHANGES["ten, then five"].to_csv(file, index=False)
    with refused("look like five stars"):
        read(job, Source(events=str(file)), None)


@pytest.mark.parametrize(
    "rows",
    [
        [(f"troll {n}", "i1", 50, 1) for n in range(300)],
        [("importer", f"i{n}", 50, 1 + n % 5) for n in range(300)],
    ],
    ids=["bad reviews", "one harsh user"],
)
def test_a_run_of_low_scores_is_no_change(rows):
    log_from_frames(EVENTS.merge(events_of(*rows), how="outer"))
