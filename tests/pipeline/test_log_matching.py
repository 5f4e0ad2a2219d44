"""A log is known by its events."""

import pandas as pd
import pytest

from recsys.history.logs import how_read
from recsys.ingest.source import Source
from recsys.pipeline.log_matching import reading_of
from recsys.pipeline.stage import Job
from recsys.pipeline.stages.read import read
from recsys.store.runs import new_run_id, publish
from recsys.store.saved_choices import SavedChoices
from recsys.store.workspace import Workspace
from tests.logs import day, random_log

EVENTS, ITEMS = random_log()
FIRST = EVENTS[EVENTS.timestamp < day(30)]


class Remembering(Job):
    def saved_choices(self, *subject):
        return SavedChoices(self.workspace, *subject)


@pytest.fixture
def known(tmp_path):
    """The name, the reading and the scale of those events, in a file of that name."""
    workspace = Workspace.create(tmp_path / "out")
    pd.concat([ITEMS, ITEMS[:1].assign(item_id="a")]).to_csv(tmp_path / "items.csv", index=False)

    def known(events, file="log.csv", **options):
        events.to_csv(tmp_path / file, index=False)
        source = Source(events=str(tmp_path / file), items=str(tmp_path / "items.csv"), **options)
        with Remembering(workspace) as job:
            got = read(job, source, None)
        written = source.model_dump(mode="json")
        how = reading_of(workspace, got.log_id, written, got.same_events)
        log = {"name": got.log_id, "reading": how}
        publish(workspace, {"id": new_run_id(), "log": log, "study": {"source": written}}, {}, "")
        return got.log_id, how, got.ingestion.scale

    return known


def test_a_log_that_moves_and_grows_is_the_same_and_keeps_its_scale(known):
    low = random_log(1, 30_000)[0].assign(timestamp=day(45), rating=4, kind="review")
    assert known(FIRST) == known(pd.concat([EVENTS, low]), "moved.csv")


def test_another_log_in_its_place_is_not_until_the_first_comes_back(known):
    first, other = known(FIRST), known(random_log(1)[0].assign(rating=4, kind="review"))
    assert (other[0] != first[0], other[2]) == (True, "five")
    assert known(EVENTS) == first


def test_a_part_of_a_log_is_another_log(known):
    half = EVENTS[EVENTS.user_id.str[1:].astype(int) % 2 == 0]
    assert known(half, "half.csv")[0] != known(EVENTS)[0]


def test_only_an_option_that_changes_events_changes_the_reading(known):
    first = known(FIRST)
    for idle in ({"exclude_items": ["none", "a"]}, {"where": "user_id != nobody"}):
        assert known(EVENTS, **idle) == first
    name, how, _ = known(EVENTS, exclude_items=["i7"])
    assert name == first[0] and how != first[1]
    assert known(EVENTS, guest_ids=["nobody"]) == first


def test_options_that_did_not_exist_change_nothing():
    today = Source(events="a", columns={"rating": "r"}).model_dump(mode="json")
    assert how_read(today) == how_read({"events": "b", "columns": {"rating": "r"}})
