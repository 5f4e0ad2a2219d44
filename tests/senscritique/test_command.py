"""The command and its flow, as the manual shows them."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from flows.commands.scrape import options_from
from recsys.errors import InputError
from recsys.study import load_study
from tests.senscritique.standin import Reply

MANUAL = (Path(__file__).parents[2] / "docs/how-to/senscritique.md").read_text(encoding="utf-8")


def example(language):
    return re.search(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


def test_the_manuals_commands_scrape_through_an_outage_and_evaluate(site, tmp_path, served_command):
    days = pd.date_range("2021-07-01", periods=20, tz="Europe/Paris").tz_convert("UTC")
    for shift, name in enumerate(["ada", "bo", "cy"]):
        member = site.join(name, scouts=["cy"] if name == "ada" else [])
        for number, day in enumerate(days):
            member.score(number + shift, 4 + number % 7, day.isoformat())
        member.wish(90)
        member.score(91, None)
        member.score(92, date=None, text="Beau")
    site.mishap = lambda request, reply: Reply(503) if 3 <= len(site.requests) < 8 else None
    scraping, evaluating = (shlex.split(line)[1:] for line in example("sh").splitlines())

    def recsys(*arguments):
        done = served_command(*arguments, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    said = recsys(*scraping, "--pause", "0", "--endpoint", site.url)
    assert "Members: 3 (0 skipped, 0 removed). Events: 69" in said
    recsys(*evaluating, "--pivot", "2021-07-20", "--window", "1d", "--models", "popular")
    metrics = pd.read_parquet(next(tmp_path.glob("data/workspace/runs/*/metrics.parquet")))
    # The last scores are of 20 July in Paris, which in UTC is the 19th.
    assert set(metrics.query("segment == 'all' and metric == 'ndcg'").users) == {3}


def test_the_manuals_study_is_read_from_its_own_folder_and_flags_override_it(tmp_path):
    path = tmp_path / "study.yaml"
    path.write_text(example("yaml"))
    options = options_from([str(path)], pause=5, max_users=None)
    assert (options.usernames, options.max_users, options.pause) == (["ada", "bo"], 200, 5)
    assert options.out == load_study(path).source.events == str(tmp_path / "senscritique")


@pytest.mark.parametrize(
    ("usernames", "flags", "message"),
    [
        (["ada"], {"pause": -1}, "options: pause"),
        ([" "], {}, "options: usernames"),
        (["ada", "study.yaml"], {}, "either"),
        (["study.yaml"], {}, "needs a section"),
    ],
)
def test_bad_usage_is_explained(usernames, flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study.yaml").write_text("source: log.csv")
    with pytest.raises(InputError, match=message):
        options_from(usernames, **flags)
