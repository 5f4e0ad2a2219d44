"""Write the archives of one release from invented data, with a checkout of that release:

    PYTHONPATH=RELEASE RELEASE/.venv/bin/python tests/released/make.py 6c735ba /srv/recsys

The folder that is named must not exist, and is removed. Its path stays in the archives, as does
that of the virtual environment, so keep both in a neutral place.
Imports of `recsys` and `tests` find the release's modules, and so have the release's paths.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import chdir, closing, suppress
from pathlib import Path

import pandas as pd

from tests.logs import day, random_log

# A source is known by its absolute path. A relative database and a module let the folder move.
ENVIRONMENT = {"RECSYS_DATABASE_URL": "sqlite:///shop.db"}
STUDY = """\
source:
  query: select * from events
  items_query: select * from items
  stale_after_days: 0
  max_rejected: 0.1
split: {contexts: 3}
models:
  - popular
  - {name: rp3beta, label: tuned, tune: {trials: 3}}
  - {name: python, label: mine, path: "my_model:MyModel", depends_on: []}
gates: {floors: [{at_least: 0.001}], no_drop: true}
"""
NIGHTLY_STUDY = """\
source:
  query: select * from events
  items_query: select * from items
  value: price
  stale_after_days: 0
  max_rejected: 0.1
surface: next_item
split: {contexts: 3}
layouts: {top: 10, per_category: 1}
models:
  - popular
  - {name: rp3beta, label: tuned, tune: {trials: 3}}
  - name: python
    label: steady
    path: my_model:ByCount
    params: {sign: 1, max_tokens: 50, api_key: invented-key}
    depends_on: []
  - {name: python, label: mine, path: "my_model:ByCount", params: {sign: SIGN}, depends_on: []}
gates: {no_drop: true}
"""
BY_COUNT = """\
class ByCount:
    def __init__(self, sign, max_tokens=None, api_key=None):
        self.sign = sign

    def fit(self, data):
        self.scores = self.sign * data.events.item_id.value_counts()

    def score(self, user_ids):
        return self.scores
"""
SCRAPED_STUDY = ["scraped", "--pivot", "2021-08-08", "--window", "1d", "--models", "popular"]


def add_events(database, before):
    """Move the events before a day's number into the table that the study reads."""
    with closing(sqlite3.connect(database)) as connection, connection:
        until = [str(day(before))]
        connection.execute("insert into events select * from later where timestamp < ?", until)
        connection.execute("delete from later where timestamp < ?", until)


def add_members(site):
    days = pd.date_range("2021-07-01", periods=45, tz="Europe/Paris").tz_convert("UTC")
    for shift, name in enumerate(["ada", "bo", "cy"]):
        member = site.join(name, scouts=["cy"] if name == "ada" else [])
        for number, date in enumerate(days):
            member.score(number + shift, 4 + number % 7, date.isoformat())
        member.wish(90)
        member.score(91, None)
        member.score(92, date=None, text="Beau")


def recsys(*arguments, status=0):
    line = [sys.executable, Path(sys.executable).with_name("recsys"), *arguments]
    environment = os.environ | ENVIRONMENT | {"PYTHONPATH": str(Path("lib").resolve())}
    done = subprocess.run(line, env=environment, text=True, stdout=subprocess.PIPE)
    assert done.returncode == status, done.stdout
    return done.stdout


def write_shop(rows, **columns):
    """Alone, the first 75 days choose ten points and a week, and all 144 five stars and a month."""
    events, items = random_log(events=rows, users=60, items=150, days=144)
    events["timestamp"] = [day(144 / rows * row) for row in range(rows)]
    stays_high = events.index % events.timestamp.lt(day(75)).map({True: 4, False: 16}) == 0
    events["rating"] = events.rating.where(stays_high, events.rating.clip(upper=5))
    events = events.assign(**columns)
    with closing(sqlite3.connect("shop.db")) as connection:
        for name, table in {"events": events[:0], "later": events, "items": items}.items():
            table.to_sql(name, connection, index=False)


def make_first_workspace():
    """Two nights on the home page."""
    import recsys as release

    write_shop(2400)
    Path("study.yaml").write_text(STUDY)
    Path("lib").mkdir()
    shutil.copy(Path(release.__file__).parents[1] / "data/examples/my_model.py", "lib")
    for before in (54, 75):
        add_events("shop.db", before)
        recsys("evaluate", "study.yaml")
    write_expected()


def make_nightly_workspace():
    """Three nights with values, off the home page. In the last, `mine` is turned upside down."""
    write_shop(7200, price=lambda events: events.item_id.str[1:].astype(int) % 9 + 0.5)
    Path("lib").mkdir()
    Path("lib/my_model.py").write_text(BY_COUNT)
    for before, sign, status in [(54, "1", 0), (68, "1", 0), (75, "-1", 3)]:
        add_events("shop.db", before)
        Path("study.yaml").write_text(NIGHTLY_STUDY.replace("SIGN", sign))
        recsys("evaluate", "study.yaml", status=status)
    Path("expected/explained.txt").write_text(recsys("explain", "mine"))
    Path("expected/course.txt").write_text(recsys("runs", "--model", "mine"))
    write_expected("study.yaml")


def write_expected(*study):
    """Keep what the release shows of the workspace. Only the study's file has its secrets."""
    Path("expected/runs.txt").write_text(recsys("runs"))
    Path("expected/changes.txt").write_text(recsys("runs", "previous", "latest"))
    for table in recsys("show").split():
        recsys("show", table, "--export", f"expected/tables/{table}.parquet")
    for model in ("tuned", "mine"):
        recsys("recommend", *study, "--model", model, "--all", f"expected/{model}.parquet")


def make_scraped():
    """A crawl in March 2024, which an outage stops in the middle of the last member."""
    from unittest.mock import patch

    from recsys.sources.senscritique import Scrape, crawl
    from tests.sources.senscritique.conftest import Clock
    from tests.sources.senscritique.standin import Reply, Site

    from recsys.errors import RecsysError

    def outage(request, reply):
        return Reply(503) if request.get("username") == "cy" and request.get("offset") else None

    clock = Clock()
    for module in ("collection", "connection", "crawl", "entries", "links", "state"):
        patch(f"recsys.sources.senscritique.{module}.time", clock).start()
    with closing(Site()) as site:
        add_members(site)
        options = {"usernames": list(site.members), "pause": 0, "endpoint": site.url}
        crawl.scrape(Scrape(out="expected/whole", **options))
        site.mishap = outage
        with suppress(RecsysError):
            crawl.scrape(Scrape(out="scraped", **options))
    recsys("evaluate", *SCRAPED_STUDY)
    recsys("show", "events", "--export", "expected/events.parquet")
    shutil.rmtree("data")


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if "__pycache__" in member.name else member


ARCHIVES = {
    "9f63016": {"workspace": make_first_workspace, "scraped": make_scraped},
    "6c735ba": {"workspace": make_nightly_workspace},
}

if __name__ == "__main__":
    here, release, folder = Path(__file__).parent.resolve(), sys.argv[1], Path(sys.argv[2])
    for name, make in ARCHIVES[release].items():
        folder.mkdir()
        with chdir(folder):
            Path("expected").mkdir()
            make()
        with tarfile.open(here / f"{name}-{release}.tar.xz", "w:xz") as archive:
            archive.add(folder, ".", filter=anonymous)
        shutil.rmtree(folder)
