"""A log and an evaluation can be copied, or sent to another process, and give the same results."""

import copy
import pickle
import subprocess
import sys

import pandas as pd
import pytest

import recsys
from tests.conftest import REPOSITORY
from tests.logs import random_log

STUDIES = {
    "home": {"target": ["review"], "personas": [{"name": "Made up", "likes": ["i0"]}]},
    "next_item": {"surface": "next_item", "like_above": 3, "gates": {"floors": [{"at_least": 1}]}},
}


class Counting:
    def __init__(self, sign):
        self.sign = sign

    def fit(self, data):
        self.counts = data.events.item_id.value_counts() * self.sign

    def score(self, user_ids):
        return self.counts


def pickled(value):
    return pickle.loads(pickle.dumps(value))


@pytest.fixture(scope="module")
def log():
    """It has sessions, guests, types of event and values."""
    events, items = random_log()
    events["session_id"] = events.user_id + events.timestamp.dt.strftime(" %j")
    events["price"] = 1.0 + events.index % 7
    events.loc[events.user_id == "u1", "user_id"] = "guest"
    with pytest.warns(UserWarning, match="Guest"):
        made = recsys.log_from_frames(events, items, value="price", guest_ids=["guest"])
    assert made.with_guests and made.events.has("session") and made.events.has("value")
    return made


def evaluate(log, study):
    split = {"window": "7d", "contexts": 1}
    return recsys.evaluate(log, ["popular", Counting(-1)], split=split, **STUDIES[study])


def assert_same(ours, theirs):
    def untimed(frame):
        if "metric" in frame:
            return frame[~frame.metric.str.endswith("seconds")]
        return frame.filter(regex="(?<!seconds)$")

    verdicts = [[line for line in one.answer if " takes " not in line] for one in (ours, theirs)]
    assert verdicts[0] == verdicts[1] and ours.passed == theirs.passed
    for name in ("lists", "truth", "per_request", "metrics", "comparisons"):
        pd.testing.assert_frame_equal(untimed(getattr(ours, name)), untimed(getattr(theirs, name)))
    assert str(ours.explain("Counting")) == str(theirs.explain("Counting"))


@pytest.mark.parametrize("study", STUDIES)
@pytest.mark.parametrize("copied", [copy.deepcopy, pickled])
def test_a_copied_log_gives_the_same_results(log, copied, study):
    twin = copied(log)
    pd.testing.assert_frame_equal(twin.frame(twin.events), log.frame(log.events))
    assert_same(evaluate(twin, study), evaluate(log, study))


@pytest.mark.parametrize("study", STUDIES)
@pytest.mark.parametrize("copied", [copy.deepcopy, pickled])
def test_a_copied_evaluation_is_whole(log, copied, study, monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: 1_700_000_000 * 10**9)  # The report has a duration.
    original = evaluate(log, study)
    before_the_report = copied(original)
    report = original.report()
    for twin in (before_the_report, copied(original)):
        assert_same(twin, original)
        assert twin.tables.keys() == original.tables.keys() >= {"long_tail", "validation"}
        assert twin.report() == report


def test_another_process_can_finish_a_pickled_evaluation(log):
    original = evaluate(log, "home")
    code = (
        "import pickle, sys; found = pickle.load(sys.stdin.buffer); found.report(); "
        "sys.stdout.buffer.write(pickle.dumps(found.tables['persona_pages']))"
    )
    line, given = [sys.executable, "-c", code], pickle.dumps(original)
    pages = pickle.loads(subprocess.check_output(line, input=given, cwd=REPOSITORY))
    assert set(pages.model) == {"popular", "Counting"}
    pd.testing.assert_frame_equal(pages, original.tables["persona_pages"])
