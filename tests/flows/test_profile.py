import re
import shlex
from html import unescape

import pandas as pd

from recsys.ingest.validation.profile import profile
from recsys.library.logs import log_from_frames
from recsys.report.profile import page
from tests.logs import random_log

NAMES = {"film": "<script>alert(1)</script>", "book": "constructor", "game": "__proto__"}


def test_the_command_writes_an_offline_page_in_which_text_stays_text(command, tmp_path):
    events, items = random_log(events=500)
    events = events.drop_duplicates(["user_id", "item_id"])
    events.assign(review=events.rating.map({10: "Superb"})).to_csv(tmp_path / "events.csv")
    items.replace({"category": NAMES}).to_csv(tmp_path / "items.csv")
    done = command("profile", tmp_path, "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr

    activity = events.item_id.value_counts()
    head = ((activity.cumsum() < len(events) / 2).sum() + 1) / len(activity)
    html = (tmp_path / "out/profile.html").read_text(encoding="utf-8")
    for text in (done.stdout, html):
        assert f"{len(events)} events by {events.user_id.nunique()} users" in text
        assert f"{head:.1%} of items make 50% of the activity" in text
        assert f"{(events.rating == 10).sum()} critics" in text
    assert html.count("<svg") == 5
    assert "<script" not in html
    assert all(f">{name}</text>" in html for name in ("constructor", "__proto__"))


def test_the_command_that_a_profile_names_lists_its_rejected_rows(command, tmp_path):
    events, _ = random_log(events=500)
    events.loc[[3, 7], "item_id"] = None
    events.to_csv(log := tmp_path / "my log.csv", index=False)
    command("profile", log, "--out", tmp_path / "out")
    (line,) = re.findall("`recsys (.*?)`", unescape((tmp_path / "out/profile.html").read_text()))
    done = command(*shlex.split(line), "--out", tmp_path / "out")

    assert done.returncode == 0, done.stderr
    assert list(pd.read_csv(tmp_path / "out/rejected.csv").row) == [3 + 2, 7 + 2]


def test_a_log_with_no_times_and_no_scores_says_so():
    log = log_from_frames(pd.DataFrame({"user": ["u"], "item": ["a"]}))
    html = page(profile(log), "clicks", [])
    assert html.count("<svg") == 2
    assert "no dated events" in html
    assert "has no scores" in html
